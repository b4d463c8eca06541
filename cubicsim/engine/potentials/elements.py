"""The routines that sum a potential over a body's elements. Each potential's compile on their own."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import cache, partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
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
from cubicsim.engine.linear.matrix import FORCE, NEWTON_STEP, RELIEF, add_block
from cubicsim.engine.potentials.potential import Given, Potential, Response, corner_pairs, with_first
from cubicsim.engine.scene import BODIES, ISLAND, MATERIAL, Parts
from cubicsim.engine.vectors import packed
from cubicsim.kernel.loops import Hook, count, either
from cubicsim.kernel.tables import Space, Table, real, whole

# Each is given a body.
AT_REST = Hook("at rest")  # measures its rest shape
POSE = Hook("pose elements")  # as a substep begins
ASSEMBLE = Hook("assemble")  # adds its forces and its Hessian, in the trial pose
WEIGH = Hook("weigh")  # adds to ENERGY and WORK
LIMIT = Hook("limit")  # lowers FRACTION, for the move from the safe pose to the trial
REVISE = Hook("revise")  # moves its multipliers by Newton's step, and lifts ERROR
CONCLUDE = Hook("conclude")  # has its elements remember the trial pose, which is about to be kept
SETTLE = Hook("settle", 2)  # is also given one of the following, for what its elements remember
BEGIN, KEEP, DROP, REWIND = range(4)
SHOW = Hook("show")  # adds what its elements tell to a frame

ENERGY, WORK = BODIES.table("energy", real()), BODIES.table("work", real())  # J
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
        self.material = space.table("material", real(len(potential.parameters)), tiled=True)
        self._rest = space.table("rest", real(potential.rest_size), tiled=True)
        size = potential.multipliers + potential.state
        # What it remembers: now, as the substep began, and as the step did.
        names = ("latest", "carried", "first_carried") if size else ()
        self.memory: list[Table] = [space.table(name, real(size), tiled=True) for name in names]
        wanted: dict[Hook, tuple[Any, Callable[..., None]]] = {
            AT_REST: (True, self.at_rest),
            POSE: (potential.pose, self.pose),
            ASSEMBLE: (True, self.assemble),
            WEIGH: (not potential.safe_fraction, self.weigh),
            LIMIT: (potential.safe_fraction, self.limit),
            REVISE: (potential.multipliers, self.revise),
            CONCLUDE: (potential.state, self.conclude),
            SETTLE: (size, self.settle),
            SHOW: (potential.show, self.show),
        }
        self.routines = {hook: routine for hook, (has, routine) in wanted.items() if has}

    def _offsets(self, e: Array, remainders: Table, values: Table = VALUE) -> Array:
        nodes, bases = self.topology.nodes[e], self.potential.bases
        parts = gathered(values, nodes), gathered(remainders, nodes)
        if not self.potential.exact:
            return offsets_of(*parts)
        with jax.enable_x64(True):
            value, remainder = (
                own[1:] - jnp.stack([own[base] for base in bases])
                for own in (x.astype(np.float64) for x in parts)
            )
            return value + remainder

    def _given(self, body: Array) -> Callable[[Array], Given]:
        of_body, substep, names = MATERIAL[body], SUBSTEP[ISLAND[body]], self.potential.parameters

        def given(e: Array) -> Given:
            material = (
                SimpleNamespace(**dict(zip(names, self.material[e], strict=True))) if names else of_body
            )
            latest, carried = [table[e] for table in self.memory[:2]] or (None, None)
            start, nodes = partial(self._offsets, e, REMAINDER), self.topology.nodes[e]
            return Given(
                self._rest[e], self.shape[e], material, False, substep, latest, carried, start, e, nodes
            )

        return given

    def _each(self, body: Array, item: Callable[[Given], Any], *reductions: str) -> Any:
        given = self._given(body)

        def element(e: Array) -> Any:
            with jax.enable_x64(True) if self.potential.exact else nullcontext():
                return item(given(e))

        return self.parts.of_body(body, element, *reductions)

    def _respond(self, given: Given) -> Response:
        return self.potential.evaluate(given, self._offsets(given.element, TRIAL))

    def at_rest(self, body: Array) -> None:
        def element(given: Given) -> None:
            self._rest[given.element] = self.potential.rest(
                self._offsets(given.element, REST_REMAINDER, REST)
            )

        self._each(body, element)

    def pose(self, body: Array) -> None:
        assert self.potential.pose
        self._each(body, self.potential.pose)

    def weigh(self, body: Array) -> None:
        def element(given: Given) -> tuple[Any, Any]:
            response = self._respond(given)
            return 0.0 if self.potential.multipliers else response.energy, response.work

        energy, work = self._each(body, element, "add", "add")
        ENERGY.add(body, energy)
        WORK.add(body, work)

    def assemble(self, body: Array) -> None:
        """Damping is a second turn of the same potential, about the shape in which the substep began."""

        def damped(turn: Array, given: Given) -> None:
            rest = either(turn > 0, lambda: self.potential.rest(given.start()), lambda: given.rest)
            scale = jnp.where(turn > 0, given.material.damping / given.substep.dt, 1)
            self._add(given._replace(rest=rest, viscous=turn > 0), scale)

        if self.potential.damped and not self.potential.multipliers:
            count(0, 1 + (MATERIAL.damping[body] > 0), lambda turn: self._each(body, partial(damped, turn)))
        else:
            self._each(body, lambda given: self._add(given, 1))

    def _add(self, given: Given, scale: Any) -> None:
        (corners, links, stand_in), response = self.topology[given.element], self._respond(given)
        nodes, pairs, block = [*corners], corner_pairs(len(corners)), response.tangent or response.block
        for node, force in zip(nodes, with_first(-scale * response.gradient), strict=True):
            FORCE.add(node, force)
        if response.state is not None and not self.potential.multipliers:
            self.memory[0][given.element] = jnp.where(given.viscous, given.latest, response.state)

        def whole_hessian() -> None:
            assert block
            relief = [jnp.zeros(6, given.rest.dtype)] * len(nodes)
            for link, (a, b) in zip(links, pairs, strict=True):
                add_block(link, own := scale * block(a, b))
                if response.tangent:
                    lost = own - (scale * response.block(a, b) if response.block else 0)
                    lost = jnp.where(nodes[a] == nodes[b], 0, 0.5 * packed(lost + lost.T))
                    relief[a], relief[b] = relief[a] + lost, relief[b] + lost
            for node, own in zip(nodes, relief if response.tangent else (), strict=False):
                RELIEF.add(node, own)

        def in_its_place() -> None:
            for link in links[:3]:
                add_block(link, scale * response.stand_in, symmetric=True)

        if block:
            whole_hessian() if response.stand_in is None else either(
                stand_in > 0, in_its_place, whole_hessian
            )

    def limit(self, body: Array) -> None:
        def element(given: Given) -> tuple[Array, Array]:
            assert self.potential.safe_fraction
            start, end = (self._offsets(given.element, table) for table in (SAFE, TRIAL))
            fraction = self.potential.safe_fraction(given, start, end, SLACK[body])
            return fraction, jnp.where(fraction >= 1, -1, given.nodes[0])

        fraction, node = self._each(body, element, "min", "max")
        FRACTION.lower(body, fraction)
        STRAINED.lift(body, node)

    def revise(self, body: Array) -> None:
        """The trial pose is still the one that Newton's model was taken at."""

        def element(given: Given) -> Array:
            revise, step = self._respond(given).revise, gathered(NEWTON_STEP.direction, given.nodes)
            assert revise
            multipliers, error = revise(step[1:] - step[0])
            self.memory[0][given.element] = jnp.concatenate([multipliers, given.latest[len(multipliers) :]])
            return error

        ERROR.lift(body, self._each(body, element, "max"))

    def conclude(self, body: Array) -> None:
        def element(given: Given) -> None:
            multipliers, state = given.latest[: self.potential.multipliers], self._respond(given).state
            assert state is not None
            self.memory[0][given.element] = jnp.concatenate([multipliers, state])

        self._each(body, element)

    def settle(self, body: Array, event: Array) -> None:
        def element(e: Array) -> None:
            latest, carried, first = (table[e] for table in self.memory)
            settled = jnp.where(event == REWIND, first, jnp.where(event == DROP, carried, latest))
            self.memory[0][e] = self.memory[1][e] = settled
            self.memory[2][e] = jnp.where(event == BEGIN, latest, first)

        self.parts.of_body(body, element)

    def show(self, body: Array) -> None:
        assert self.potential.show
        self._each(body, self.potential.show)


elements_of = cache(Elements)
