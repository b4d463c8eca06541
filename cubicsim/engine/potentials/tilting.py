"""The part of Newton's matrix by which an element that is pressed on a round surface resists tilting.

Its point of contact runs by the radius times the tilt, so the stiffness is λ·r. Under a ball far larger than
its elements that is more than a cloth's own, and without it Newton's steps would overshoot.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from cubicsim.engine.clocks import is_jump
from cubicsim.engine.collision.narrow_phase import CONTACT, contacts_start, each_contact, polygon_at
from cubicsim.engine.collision.pairs import EDGE_EDGE, ON_PLANE, PAIR, PAIRS
from cubicsim.engine.dofs import rigid, rounds
from cubicsim.engine.dofs.vertices import INERTIA, TRIAL, gathered
from cubicsim.engine.linear import matrix
from cubicsim.engine.potentials import contact
from cubicsim.engine.scene import BODIES
from cubicsim.engine.vectors import blend, dot, norm, outer, packed, ratio
from cubicsim.kernel.derivatives import is_differentiating
from cubicsim.kernel.loops import Hook, append, count, each
from cubicsim.kernel.tables import real, whole


class _Tilt(NamedTuple):
    slopes: Array  # (2, 4), 1/m: of the nodes' weights, along two axes of the element
    normal: Array  # (3,), times the root of the stiffness


_TILTED, _COUNT = PAIRS.table("tilted", whole()), BODIES.table("tilted", whole())  # some of the contacts
_NODES = PAIRS.table("tilted_nodes", whole(4), tiled=True)
_TILT = PAIRS.table("tilt", _Tilt(real(2, 4), real(3)), tiled=True)


def _each(island: Array, body: Callable[[Array], Array | None], *reductions: str) -> Array:
    return each(PAIRS, first := contacts_start(island), first + _COUNT[island], body, *reductions)


def linearise(island: Array) -> None:
    def select(c: Array) -> None:
        pair = PAIR[CONTACT[c]]
        first, second = rounds.radii_of(pair)
        on_second = (first > 0) & (pair.kind != ON_PLANE) & (INERTIA.mass[pair.nodes[1]] > 0)
        on_first = (second > 0) & (pair.kind == EDGE_EDGE) & (rigid.FIRST_NODE[pair.first] < 0)
        append(
            (on_first | on_second) & (contact.BEFORE.multiplier[c] > 0) & ~is_jump(island),
            _COUNT,
            island,
            contacts_start(island),
            (_TILTED, c),
        )

    def tilt(k: Array) -> None:
        pair = PAIR[CONTACT[c := _TILTED[k]]]
        radii, (_, a, b) = rounds.radii_of(pair), polygon_at(pair, TRIAL)
        lean = ratio(dot(a, b), dot(a, a))
        across = norm(b - lean * a)
        of_a = jnp.where(pair.kind == EDGE_EDGE, jnp.array([1, 0, -1, 0]), jnp.array([0, 1, -1, 0])).astype(
            a.dtype
        )
        of_b = jnp.array([0, 1, 0, -1], a.dtype)
        in_face = jnp.where(pair.nodes[2] == pair.nodes[3], 0, (of_b - lean * of_a) / across)
        slopes = jnp.stack([of_a / norm(a), jnp.where(pair.kind == EDGE_EDGE, of_b / norm(b), in_face)])
        slopes = jnp.where(gathered(INERTIA.mass, pair.nodes) > 0, slopes, 0)
        normal = jnp.sqrt(contact.BEFORE.multiplier[c] * radii.max()) * contact.MODEL.normal[c]
        _NODES[k], _TILT[k] = pair.nodes, _Tilt(slopes, normal)
        count(
            0,
            2,
            lambda axis: matrix.add_quad(pair.nodes, slopes[axis], packed(outer(normal, normal)), 0 * normal),
        )

    if not is_differentiating():
        _COUNT[island] = 0
        each_contact(island, select)
        _each(island, tilt)


def multiply(island: Array) -> None:
    def tilt(k: Array) -> Array:
        nodes, (slopes, normal) = _NODES[k], _TILT[k]
        tilted = dot(slopes, dot(matrix.vectors_at(nodes), normal))
        for node, load in zip(nodes, blend(tilted, slopes), strict=True):
            matrix.SPRING_IMAGE.add(node, load * normal)
        return dot(tilted, tilted)

    matrix.PRODUCT.add(island, _each(island, tilt, "add"))


ROUTINES: dict[Hook, Callable[[Array], None]] = {contact.LINEARISE: linearise, matrix.MULTIPLY: multiply}
