"""The routines that sum a potential over a body's elements. Each potential's compile on their own."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import cache, partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from cubicsim.engine import readout
from cubicsim.engine.clocks import SUBSTEP, seconds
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
from cubicsim.engine.events import tears
from cubicsim.engine.linear import turning
from cubicsim.engine.linear.matrix import FORCE, NEWTON_STEP, RELIEF, add_block
from cubicsim.engine.memory import SETTLE, Memory
from cubicsim.engine.potentials.forms import Form
from cubicsim.engine.potentials.potential import Given, Potential, Response, corner_pairs, with_first
from cubicsim.engine.scene import BODIES, ISLAND, MATERIAL, SETTINGS, TICKS, Parts
from cubicsim.engine.vectors import packed
from cubicsim.kernel.derivatives import is_differentiating
from cubicsim.kernel.loops import Hook, count, either, when
from cubicsim.kernel.tables import Space, Table, real, real_type, whole

# Each is given a body.
AT_REST = Hook("at rest")  # measures its rest shape
POSE = Hook("pose elements")  # as a substep begins
ASSEMBLE = Hook("assemble")  # adds its forces and its Hessian, in the trial pose
WEIGH = Hook("weigh")  # adds to ENERGY, WORK and STRAINING
LIMIT = Hook("limit")  # lowers FRACTION, for the move from the safe pose to the trial
REVISE = Hook("revise")  # moves its multipliers by Newton's step, and lifts ERROR
OVERLOAD = Hook("overload")  # adds to the loads of what can tear, in the trial pose
CONCLUDE = Hook("conclude")  # has its elements remember the trial pose, which is about to be kept
SHOW = Hook("show")  # adds what its elements tell to a frame

ENERGY, WORK = BODIES.table("energy", real(), varies=True), BODIES.table("work", real())  # J
STRAINING = BODIES.table("straining", real())  # J: its elastic forces, times the move
SLACK = BODIES.table("slack", real())  # the fraction of a gap that the move must leave
FRACTION = BODIES.table("fraction", real())  # of the move, that passes no limit
STRAINED = BODIES.table("strained", whole())  # a node of an element that stops it
ERROR = BODIES.table("error", real())  # m: of its multipliers


class Topology(NamedTuple):
    nodes: Array
    links: Array  # for each pair of corners, as `add_block` takes it
    stand_in: Array


class Elements:
    """A potential's tables in a scene.

    With `columns`, each element has those numbers of its own, in place of its body's `Material`.
    With `can_tear`, each has a `support`: the item that it goes with, and those across its hinges, or -1.
    """

    def __init__(
        self, potential: Potential, corners: int, form: Form, columns: tuple[str, ...], can_tear: bool
    ) -> None:
        self.potential, self._form, self.columns, self.can_tear = potential, form, columns, can_tear
        self.key = f"{potential.name} {corners} {form.leaves} {columns} {can_tear}"
        space = Space(potential.name)
        self.parts = Parts(space, potential.name)
        row = Topology(whole(corners), whole(len(corner_pairs(corners))), whole())
        self.topology = space.table("topology", row, tiled=True)
        self.shape = space.table("shape", real(*form.shape), tiled=True)
        self.material = space.table("material", real(len(columns)), tiled=True, varies=True)
        self.support = space.table("support", whole(4), tiled=True)
        self._corners, self._space = corners, space
        size = potential.multipliers + potential.state
        self.memory = Memory(space, size, potential.multipliers)

        wanted: dict[Hook, tuple[Any, Callable[..., None]]] = {
            AT_REST: (True, self.at_rest),
            ASSEMBLE: (True, self.assemble),
            WEIGH: (not potential.safe_fraction, self.weigh),
            LIMIT: (potential.safe_fraction, self.limit),
            REVISE: (potential.multipliers, self.revise),
            OVERLOAD: (can_tear and potential.overload, self.overload),
            CONCLUDE: (size and not potential.safe_fraction, self.conclude),
            SETTLE: (size, self.settle),
            SHOW: (potential.shown, self.show),
        }
        self.routines = {hook: routine for hook, (has, routine) in wanted.items() if has}
        for hook, routine in (potential.routines or {}).items():
            self.routines[hook] = routine.__get__(self)

    def _rest(self) -> Table[Array]:
        like = jax.eval_shape(self.potential.rest, jax.ShapeDtypeStruct((self._corners - 1, 3), real_type()))
        return self._space.table("rest", real(*like.shape), tiled=True, varies=True)

    def _offsets(self, nodes: Array, remainders: Table, values: Table = VALUE) -> Array:
        parts = gathered(values, nodes), gathered(remainders, nodes)
        if not self.potential.exact:
            return offsets_of(*parts)
        value, remainder = (
            own[1:] - jnp.stack([own[base] for base in self.potential.bases])
            for own in (x.astype(np.float64) for x in parts)
        )
        return value + remainder

    def trial(self, given: Given) -> Array:
        return self._offsets(given.nodes, TRIAL)

    def each(self, body: Array, item: Callable[[Given], Any], *reductions: str) -> Any:
        """Over the body's elements."""
        of_body, substep, potential, rest = (
            MATERIAL[body],
            SUBSTEP[ISLAND[body]],
            self.potential,
            self._rest(),
        )
        times = substep.dt, seconds(TICKS), substep.end, SETTINGS.gap[0]

        def element(e: Array) -> Any:
            nodes, material = self.topology.nodes[e], of_body
            if self.columns:
                material = SimpleNamespace(**dict(zip(self.columns, self.material[e], strict=True)))  # type: ignore[assignment]
            given = Given(rest[e], self._form.tree(self.shape[e]), material, False, *times)._replace(
                start=partial(self._offsets, nodes, REMAINDER),
                converged=is_differentiating(),
                nodes=nodes,
                element=e,
            )
            if potential.multipliers + potential.state:
                given = given._replace(
                    latest=lax.stop_gradient(self.memory.latest[e]), carried=self.memory.carried[e]
                )
            if self.can_tear:
                given = given._replace(intact=jnp.stack([tears.is_whole(own) for own in self.support[e][1:]]))
            with jax.enable_x64(True) if potential.exact else nullcontext():
                return item(given)

        return self.parts.of_body(body, element, *reductions)

    def _standing(self, given: Given, value: Any, otherwise: Any = 0) -> Any:
        """What has torn does nothing."""
        if not self.can_tear:
            return value
        is_whole = tears.is_whole(self.support[given.element][0])
        return jax.tree.map(lambda own: jnp.where(is_whole, own, otherwise), value)

    def respond(self, given: Given, offsets: Array | None = None) -> Response:
        if self.potential.drive:
            given = given._replace(drive=self.potential.drive(given))
        assert self.potential.evaluate
        return self.potential.evaluate(given, self.trial(given) if offsets is None else offsets)

    def at_rest(self, body: Array) -> None:
        def element(given: Given) -> None:
            self._rest()[given.element] = self.potential.rest(
                self._offsets(given.nodes, REST_REMAINDER, REST)
            )

        self.each(body, element)

    def weigh(self, body: Array) -> None:
        def element(given: Given) -> tuple[Any, Any, Any]:
            response = self.respond(given, offsets := self.trial(given))
            if self.potential.multipliers:
                return self._standing(given, (0.0, response.work, 0.0))
            straining = (response.gradient * (offsets - given.start())).sum()
            return self._standing(given, (response.energy, response.work, straining))

        for table, own in zip((ENERGY, WORK, STRAINING), self.each(body, element, *["add"] * 3), strict=True):
            table.add(body, own)

    def assemble(self, body: Array) -> None:
        """Damping is a second turn of the same potential, about the shape in which the substep began."""

        def damped(turn: Array, given: Given) -> None:
            rest = either(turn == 0, lambda: given.rest, lambda: self.potential.rest(given.start()))
            scale = jnp.where(turn > 0, given.material.damping / given.dt, 1)
            self._add(given._replace(rest=rest, viscous=turn > 0), scale)

        if self.potential.damped and not self.potential.multipliers:
            is_damped = (MATERIAL.damping[body] > 0) | is_differentiating()  # 0 has a derivative too
            count(0, 1 + is_damped, lambda turn: self.each(body, partial(damped, turn)))
        else:
            self.each(body, lambda given: self._add(given, 1))

    def _add(self, given: Given, scale: Any) -> None:
        (corners, links, stand_in), response = self.topology[given.element], self.respond(given)
        nodes, pairs, block = [*corners], corner_pairs(len(corners)), response.tangent or response.block
        for node, force in zip(
            nodes, with_first(self._standing(given, -scale * response.gradient)), strict=True
        ):
            FORCE.add(node, force)
        if response.state is not None and not (self.potential.multipliers or given.converged):
            self.memory.latest[given.element] = jnp.where(given.viscous, given.latest, response.state)

        def whole_hessian() -> None:
            assert block
            relief = [jnp.zeros(6, given.rest.dtype)] * len(nodes)
            for link, (a, b) in zip(links, pairs, strict=True):
                add_block(link, own := self._standing(given, scale * block(a, b)))
                if response.readout:
                    turning.add_block(nodes[a], nodes[b], own)
                if response.tangent:
                    lost = own - self._standing(given, scale * response.block(a, b) if response.block else 0)
                    lost = jnp.where(nodes[a] == nodes[b], 0, 0.5 * packed(lost + lost.T))
                    relief[a], relief[b] = relief[a] + lost, relief[b] + lost
            for node, own in zip(nodes, relief if response.tangent else (), strict=False):
                RELIEF.add(node, own)

        def in_its_place() -> None:
            for link in links[:3]:
                add_block(link, self._standing(given, scale * response.stand_in), symmetric=True)

        if block:
            whole_hessian() if response.stand_in is None else either(
                stand_in > 0, in_its_place, whole_hessian
            )

    def limit(self, body: Array) -> None:
        def element(given: Given) -> tuple[Array, Array]:
            assert self.potential.safe_fraction
            start, end = (self._offsets(given.nodes, table) for table in (SAFE, TRIAL))
            fraction = self._standing(given, self.potential.safe_fraction(given, start, end, SLACK[body]), 1)
            return fraction, jnp.where(fraction >= 1, -1, given.nodes[0])

        fraction, node = self.each(body, element, "min", "max")
        FRACTION.lower(body, fraction)
        STRAINED.lift(body, node)

    def revise(self, body: Array) -> None:
        """The trial pose is still the one that Newton's model was taken at."""

        def element(given: Given) -> Array:
            revise, step = self.respond(given).revise, gathered(NEWTON_STEP.direction, given.nodes)
            assert revise
            multipliers, error = self._standing(given, revise(step[1:] - step[0]))
            self.memory.latest[given.element] = jnp.concatenate(
                [multipliers, given.latest[len(multipliers) :]]
            )
            return error

        ERROR.lift(body, self.each(body, element, "max"))

    def overload(self, body: Array) -> None:
        def element(given: Given) -> None:
            assert self.potential.overload
            item = self.support[given.element][0]
            when(item >= 0, lambda: tears.LOAD.add(item, self.potential.overload(given, self.trial(given))))  # type: ignore[misc]

        self.each(body, element)

    def remember(self, given: Given) -> Array:
        """Returns the multipliers. They are the solve's own, with the derivative of the law's."""
        response, multipliers = self.respond(given), given.latest[: self.potential.multipliers]
        if given.converged and response.multipliers is not None:
            multipliers += self._standing(
                given, response.multipliers - lax.stop_gradient(response.multipliers)
            )
        state = multipliers[:0] if response.state is None else response.state
        self.memory.latest[given.element] = jnp.concatenate([multipliers, state])
        return multipliers

    def conclude(self, body: Array) -> None:
        if self.potential.state or is_differentiating():
            self.each(body, self.remember)

    def settle(self, body: Array, event: Array) -> None:
        self.parts.of_body(body, lambda e: self.memory.settle(e, event))

    def show(self, body: Array) -> None:
        def element(given: Given) -> None:
            response = self.respond(given, offsets := given.start())
            assert response.readout
            readout.add(
                given.nodes, response.readout, (response.gradient[:, :, None] * offsets[:, None]).sum(0)
            )

        self.each(body, element)


elements_of = cache(Elements)
