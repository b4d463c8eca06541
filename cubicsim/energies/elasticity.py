"""All the energies, summed over the nodes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from cubicsim.energies.element import Energy, Given, Response, corner_pairs, with_first
from cubicsim.energies.joints import joints
from cubicsim.energies.membrane import membrane
from cubicsim.energies.rod_bending import rod_bending
from cubicsim.energies.shell_bending import shell_bending, soft_bending
from cubicsim.energies.solid import solid
from cubicsim.energies.springs import springs, stitches
from cubicsim.energies.strain_limits import rod_limit, safe_share, shell_limit
from cubicsim.linalg.indexing import add_rows, add_vectors, take, vector_sums, vectors_in, zero_rows
from cubicsim.linalg.vectors import least_with_label
from cubicsim.model.model import Elements, Model
from cubicsim.xla.fusion import once, stored

MATERIALS: dict[str, Energy] = {
    "springs": springs,
    "solid": solid,
    "membrane": membrane,
    "shell_bending": shell_bending,
    "soft_bending": soft_bending,
    "rod_bending": rod_bending,
}
LIMITS: dict[str, Energy] = {"shell_limit": shell_limit, "rod_limit": rod_limit}
CONSTRAINTS: dict[str, Energy] = {
    "stitches": stitches,
    "joints": joints,
    **LIMITS,
}  # never damped
DUALS = {"shell_limit": 2, "rod_limit": 1, "joints": 8, "stitches": 2}  # rows that each carries

Duals = dict[str, Array]


class Linearised(NamedTuple):
    gradient: Array  # (3, nodes)
    blocks: Array  # (links + 1, 9)
    revise: Callable[[Array], tuple[Duals, Array]]


def offsets_in(elements: Elements, by_node: Array) -> Array:
    corners = take(by_node, elements.nodes).swapaxes(0, 1)
    return corners[1:] - corners[0]


class Elasticity(NamedTuple):
    """The energies of one step, as functions of the nodes' displacement."""

    model: Model
    givens: dict[str, Given]

    def offsets(self, name: str, displacement: Array) -> Array:
        return once(self.givens[name].start + offsets_in(self.model.elements[name], displacement))

    def energy(self, displacement: Array) -> Array:
        names = [name for name in self.givens if name in MATERIALS]
        parts = [
            MATERIALS[name](self.givens[name], self.offsets(name, displacement)).energy.sum()
            for name in names
        ]
        return sum(parts, jnp.zeros((), displacement.dtype))

    def gradient(self, displacement: Array, duals: Duals) -> Array:
        """At a solution with these `duals`, in a form that can be differentiated."""
        rows = vector_sums(displacement.shape[1], displacement.dtype)
        for name, given in self.givens.items():
            offsets = self.offsets(name, displacement)
            if name in MATERIALS:
                rows = self._add_gradient(rows, name, MATERIALS[name](given, offsets), 1)
                rows = self._add_gradient(rows, name, *self._damper(name, offsets))
            else:
                # A joint's force is told far better by its multiplier than by its rounded strain.
                given = given._replace(dual=duals[name] if name == "joints" else None)
                rows = self._add_gradient(rows, name, CONSTRAINTS[name](given, offsets), 1)
        return vectors_in(rows)

    def linearise(self, displacement: Array, duals: Duals) -> Linearised:
        links, dtype = self.model.pattern.links.shape[1], displacement.dtype
        sums = vector_sums(displacement.shape[1], dtype), zero_rows(links + 1, 9, dtype)

        def add_materials(damping: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
            for name in sorted(self.givens.keys() & MATERIALS.keys()):
                sums = self._add(
                    sums, name, *self._damper(name, self.offsets(name, displacement), damping > 0)
                )
            return sums

        # A second turn of the same code adds damping, and costs nothing in a scene that has none.
        turns = 1 + jnp.any(self.model.values.bodies.damping > 0).astype(jnp.int32)
        sums = lax.fori_loop(jnp.int32(0), turns, add_materials, sums)
        revisers = {}
        for name in sorted(self.givens.keys() & CONSTRAINTS.keys()):
            response = CONSTRAINTS[name](
                self.givens[name]._replace(dual=duals.get(name)), self.offsets(name, displacement)
            )
            sums = self._add(sums, name, response, 1)
            if response.revise is not None:
                revisers[name] = response.revise

        def revise(step: Array) -> tuple[Duals, Array]:
            revised, worst = {}, jnp.zeros((), step.dtype)
            for name, reviser in revisers.items():
                revised[name], error = reviser(offsets_in(self.model.elements[name], step))
                worst = jnp.maximum(worst, error)
            return revised, worst

        return Linearised(vectors_in(sums[0]), sums[1], revise)

    def within_limits(self, start: Array, end: Array, slack: Array) -> tuple[Array, Array]:
        """The share of a move that passes no strain limit, and a node of the element that stops it."""
        share, node = jnp.ones((), start.dtype), jnp.int32(0)
        for name in sorted(self.givens.keys() & LIMITS.keys()):
            shares = safe_share(self.givens[name], self.offsets(name, start), self.offsets(name, end), slack)
            least, stopped = least_with_label(shares, self.model.elements[name].nodes[0])
            share, node = jnp.minimum(share, least), jnp.where(least < share, stopped, node)
        return share, node

    def _damper(self, name: str, offsets: Array, damping: Array | bool = True) -> tuple[Response, Array]:
        """Damping is the same energy about the shape in which the step began, so no rigid motion feels it."""
        given = self.givens[name]
        damped = damping & (given.material.damping > 0)
        response = MATERIALS[name](
            given._replace(rest=once(jnp.where(damped, given.start, given.rest))), offsets
        )
        return response, jnp.where(damping, given.material.damping / given.dt, 1)

    def _add_gradient(self, rows: Array, name: str, response: Response, scale: Array | float) -> Array:
        by_corner = stored(scale * jnp.stack(with_first(once(response.gradient)), 1))
        return add_vectors(rows, self.model.elements[name].nodes, by_corner)

    def _add(
        self, sums: tuple[Array, Array], name: str, response: Response, scale: Array | float
    ) -> tuple[Array, Array]:
        elements, blocks = self.model.elements[name], sums[1]

        def add(blocks: Array, block: Array, links: Array, a: Any, b: Any) -> Array:
            block = once(scale * block)
            upward = jnp.where(elements.nodes[a] < elements.nodes[b], block, block.swapaxes(0, 1))
            return add_rows(blocks, links, upward.reshape(9, *links.shape))

        pairs = corner_pairs(len(elements.nodes))
        if callable(response.block):
            for pair, links in zip(pairs, elements.links, strict=False):
                blocks = add(blocks, response.block(*pair), links, *pair)
        else:
            blocks = add(blocks, response.block, elements.links, *np.transpose(pairs))
        return self._add_gradient(sums[0], name, response, scale), blocks
