"""Islands: the bodies that candidate pairs, joints and seams tie together. What can't move ties nothing.

An island is labelled by its first body, so what is known of the islands is an array over the bodies.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from cubicsim.collision.islands import connected
from cubicsim.linalg.indexing import NOWHERE, take
from cubicsim.linalg.partition import QUAD, Partition
from cubicsim.model.model import Model, candidate_list, node_list
from cubicsim.model.state import Pairs


class Islands(NamedTuple):
    of_body: Array  # (bodies,)
    active: Array  # (bodies,), bool: whether its island is still being solved
    of_vertex: Array  # (vertices,): NOWHERE for a collider's, and where the island is not active

    @staticmethod
    def of(model: Model, of_body: Array, active: Array) -> "Islands":
        return Islands(of_body, active, _at_vertices(model, jnp.where(active, of_body, NOWHERE)))

    @staticmethod
    def one(model: Model) -> "Islands":
        return Islands.of(model, jnp.zeros_like(model.ties), jnp.ones(len(model.ties), bool))

    def of_pairs(self, pairs: Pairs) -> Array:
        return jnp.minimum(*take(self.of_vertex, pairs.vertices[:2]))

    def partition(self, model: Model, free: Array) -> Partition:
        moves = jnp.any(free.reshape(-1, QUAD) > 0, axis=1)
        labels = jnp.where(moves, take(self.of_body, model.nodes.body[::QUAD]), NOWHERE)
        return Partition(node_list(model), labels, len(self.of_body))


def labelled(model: Model, pairs: Pairs, length: Array) -> Array:
    """`Islands.of_body`, given the candidate pairs."""
    tie = _at_vertices(model, model.ties)
    labels = connected(
        jnp.arange(len(model.ties), dtype=jnp.int32),
        candidate_list(model, length),
        lambda span: take(tie, span.view(pairs.vertices[:2])),
    )
    return take(labels, model.ties)


def _at_vertices(model: Model, by_body: Array) -> Array:
    return jnp.where(model.surface.measure > 0, take(by_body, model.surface.body), NOWHERE)
