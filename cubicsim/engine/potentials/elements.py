"""The routines that sum a potential over a body's elements. Each potential's compile on their own."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from cubicsim.engine.clocks import SUBSTEP
from cubicsim.engine.dofs.vertices import (
    REMAINDER,
    REST,
    REST_REMAINDER,
    SAFE,
    TRIAL,
    VALUE,
    gathered,
    offsets_of,
)
from cubicsim.engine.linear.matrix import FORCE, NEWTON_STEP, add_block
from cubicsim.engine.potentials.potential import Given, Linearised, Potential, corner_pairs, with_first
from cubicsim.engine.scene import BODIES, ISLAND, MATERIAL, Parts
from cubicsim.kernel.loops import Hook, count, either
from cubicsim.kernel.tables import Space, Table, real, whole

# Each is given a body.
AT_REST = Hook("at rest")  # measures its rest shape
ASSEMBLE = Hook("assemble")  # adds its forces and its Hessian, in the trial pose
WEIGH = Hook("weigh")  # adds to ENERGY
LIMIT = Hook("limit")  # lowers FRACTION, for the move from the safe pose to the trial
REVISE = Hook("revise")  # moves its multipliers by Newton's step, and lifts ERROR
SETTLE = Hook("settle")  # is also given one of the following, for what its elements remember
BEGIN, KEEP, DROP, REWIND = range(4)

ENERGY = BODIES.table("energy", real())  # J
SLACK = BODIES.table("slack", real())  # the fraction of a gap that the move must leave
FRACTION = BODIES.table("fraction", real())  # of the move, that passes no limit
STRAINED = BODIES.table("strained", whole())  # a node of an element that stops it
ERROR = BODIES.table("error", real())  # m: of its multipliers


class Topology(NamedTuple):
    nodes: Array
    links: Array  # for each pair of corners, as `add_block` takes it
    stand_in: Array


class Elements:
    def __init__(self, potential: Potential) -> None:
        self.potential, space, corners = potential, Space(potential.name), potential.corners
        self.parts = Parts(space, potential.name)
        row = Topology(whole(corners), whole(len(corner_pairs(corners))), whole())
        self.topology = space.table("topology", row, tiled=True)
        self.shape = space.table("shape", real(*potential.shape), tiled=True)
        self._rest = space.table("rest", real(potential.rest_size), tiled=True)
        self.routines: dict[Hook, Callable[..., None]] = {AT_REST: self.at_rest, ASSEMBLE: self.assemble}
        self.state: list[Table] = []  # what a checkpoint must hold
        if not potential.constraint:
            self.routines[WEIGH] = self.weigh
            return
        k = potential.constraint.multipliers
        self._model = space.table("model", Linearised(real(k), real(k, corners - 1, 3), real()), tiled=True)
        # Now, as the substep began, and as the step did.
        self.state = [space.table(name, real(k), tiled=True) for name in ("dual", "anchor", "first_anchor")]
        self.routines |= {LIMIT: self.limit, REVISE: self.revise, SETTLE: self.settle}

    def _offsets(self, e: Array, remainders: Table, values: Table = VALUE) -> Array:
        nodes = self.topology.nodes[e]
        return offsets_of(gathered(values, nodes), gathered(remainders, nodes))

    def _given(self, body: Array) -> Callable[[Array], Given]:
        material, dt = MATERIAL[body], SUBSTEP.dt[ISLAND[body]]
        return lambda e: Given(
            self._rest[e],
            self.shape[e],
            material,
            dt=dt,
            multipliers=self.state[0][e] if self.state else None,
        )

    def at_rest(self, body: Array) -> None:
        def element(e: Array) -> None:
            self._rest[e] = self.potential.rest(self._offsets(e, REST_REMAINDER, REST))

        self.parts.of_body(body, element)

    def weigh(self, body: Array) -> None:
        def element(e: Array) -> Array:
            return self.potential.evaluate(given(e), self._offsets(e, TRIAL)).energy

        given = self._given(body)
        ENERGY.add(body, self.parts.of_body(body, element, "add"))

    def assemble(self, body: Array) -> None:
        """Damping is a second turn of the same potential, about the shape in which the substep began."""
        given, damping = self._given(body), MATERIAL.damping[body] / SUBSTEP.dt[ISLAND[body]]

        def damped(turn: Array) -> None:
            def element(e: Array) -> None:
                own = given(e)
                rest = either(
                    turn > 0, lambda: self.potential.rest(self._offsets(e, REMAINDER)), lambda: own.rest
                )
                self._add(e, own._replace(rest=rest, viscous=turn > 0), scale)

            scale = jnp.where(turn > 0, damping, 1)
            self.parts.of_body(body, element)

        if self.potential.constraint:
            self.parts.of_body(body, lambda e: self._add(e, given(e), 1))
        else:
            count(0, 1 + (damping > 0), damped)

    def _add(self, e: Array, given: Given, scale: Any) -> None:
        nodes, links, stand_in = self.topology[e]
        response = self.potential.evaluate(given, self._offsets(e, TRIAL))
        for node, force in zip(nodes, with_first(-scale * response.gradient), strict=True):
            FORCE.add(node, force)
        if response.linearised:
            self._model[e] = response.linearised

        def whole_hessian() -> None:
            for link, (a, b) in zip(links, corner_pairs(len(nodes)), strict=True):
                add_block(link, scale * response.block(a, b))

        def in_its_place() -> None:
            for link in links[:3]:
                add_block(link, scale * response.stand_in, symmetric=True)

        whole_hessian() if response.stand_in is None else either(stand_in > 0, in_its_place, whole_hessian)

    def limit(self, body: Array) -> None:
        def element(e: Array) -> tuple[Array, Array]:
            assert self.potential.constraint
            start, end = self._offsets(e, SAFE), self._offsets(e, TRIAL)
            fraction = self.potential.constraint.safe_fraction(given(e), start, end, SLACK[body])
            return fraction, jnp.where(fraction >= 1, -1, self.topology.nodes[e][0])

        given = self._given(body)
        fraction, node = self.parts.of_body(body, element, "min", "max")
        FRACTION.lower(body, fraction)
        STRAINED.lift(body, node)

    def revise(self, body: Array) -> None:
        def element(e: Array) -> Array:
            model, step = self._model[e], gathered(NEWTON_STEP.direction, self.topology.nodes[e])
            predicted = model.force + (model.slopes * (step[1:] - step[0])).sum((1, 2))
            self.state[0][e] = jnp.maximum(predicted, 0)
            return -predicted.min() / model.firmness

        ERROR.lift(body, self.parts.of_body(body, element, "max"))

    def settle(self, body: Array, event: Array) -> None:
        def element(e: Array) -> None:
            now, anchor, first = (table[e] for table in self.state)
            settled = jnp.where(event == REWIND, first, jnp.where(event == DROP, anchor, now))
            for table, own in zip(
                self.state, (settled, settled, jnp.where(event == BEGIN, now, first)), strict=True
            ):
                table[e] = own

        self.parts.of_body(body, element)


elements_of = cache(Elements)
