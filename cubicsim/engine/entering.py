"""Taking in a state from outside: a checkpoint's or a user's, who may have changed it.

Native code trusts its indices, so each that a state holds is tested before it is used.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from cubicsim.engine import step
from cubicsim.engine.clocks import CLOCK, TIME, Clock
from cubicsim.engine.collision import candidates, pairs, tubes
from cubicsim.engine.collision.candidates import FREE, FREES, ROWS_USED
from cubicsim.engine.collision.pairs import LENGTH, LISTED, ON_PLANE, PAIR, PAIRS
from cubicsim.engine.collision.tubes import COVER
from cubicsim.engine.dofs import rigid
from cubicsim.engine.dofs.vertices import (
    ALL,
    DISPLACEMENT,
    IS_USED,
    MOTION,
    NODES,
    REMAINDER,
    VALUE,
    VERTEX,
    gathered,
)
from cubicsim.engine.inputs import TARGETS
from cubicsim.engine.integrators import Motion
from cubicsim.engine.memory import SETTLE, Settling
from cubicsim.engine.scene import BODIES, ISLAND, MOVES_UNTIL, OPTIONS, ROLE, TICKS, WORLD, each_mesh
from cubicsim.engine.vectors import blend
from cubicsim.kernel.loops import each, either, when
from cubicsim.kernel.tables import Space, real, real_type, whole, wide

FAULTS = "islands", "substeps", "pairs"


class Edits(NamedTuple):
    """Which of them a user has given since the last step."""

    positions: Any
    velocities: Any
    time: Any
    reset: Any  # positions and a time at once


POSITION, ROUNDING, VELOCITY = (
    Space("vertices").table(name, real(3), padded=False, varies=True)
    for name in ("position", "rounding", "velocity")
)
EDITS = WORLD.table("edits", Edits(*[whole()] * 4))
FAULT = WORLD.table("fault", whole())  # 1 more than its place among FAULTS, or 0
RIDES = NODES.table("rides", whole())  # the vertex that a node is or lies on, or -1
CORNERS = BODIES.table("corners", whole(4))  # the vertices that a rigid body's pose is read from
CORNER_WEIGHTS = BODIES.table("corner_weights", wide(4, 3))  # of the last three, in each of its frame's nodes


def enter() -> None:
    FAULT[0] = fault = _fault()
    when(fault == 0, _take_in)


def _fault() -> Array:
    def within(numbers: Array, first: int, last: Any) -> Array:
        return jnp.all((numbers >= first) & (numbers < last))

    def mesh(body: Array) -> Array:
        island, clock = ISLAND[body], CLOCK[body]
        is_tied = either(within(island, 0, body + 1), lambda: ISLAND[island] == island, lambda: False)
        is_timed = within(clock.wanted, 1, TICKS + 1) & within(jnp.stack(clock), 0, TICKS + 1)
        return jnp.where(is_tied, jnp.where(is_timed, 0, 2), 1)

    def fits(p: Array) -> Array:
        pair, options = PAIR[p], OPTIONS[0]
        is_plane = pair.second >= options.meshes
        is_sound = within(pair.first, 0, options.meshes) & within(pair.second, 0, options.bodies)
        is_sound &= within(pair.kind, 0, len(pairs.KINDS)) & (is_plane == (pair.kind == ON_PLANE))
        is_sound &= within(pair.nodes, 0, NODES.capacity())
        return either(is_sound, lambda: (gathered(IS_USED, pair.nodes) > 0).all(), lambda: False)

    def rows() -> Array:
        listed = each(
            PAIRS,
            0,
            LENGTH[0],
            lambda k: ~either(within(LISTED[k], 0, used), lambda: fits(LISTED[k]), lambda: False),
            "max",
        )
        return (listed > 0) | (each(PAIRS, 0, FREES[0], lambda k: ~within(FREE[k], 0, used), "max") > 0)

    used, counts = ROWS_USED[0], jnp.stack([LENGTH[0], FREES[0], ROWS_USED[0]])
    is_counted = within(counts, 0, PAIRS.capacity() + 1) & (LENGTH[0] + FREES[0] == used)
    return jnp.maximum(each_mesh(mesh, "max"), 3 * either(is_counted, rows, lambda: True))


def _take_in() -> None:
    edits = Edits(*(own > 0 for own in EDITS[0]))

    def forget_pairs() -> None:
        LENGTH[0], FREES[0], ROWS_USED[0] = 0, 0, 0

    def mesh(body: Array) -> None:
        def release() -> None:
            SETTLE(
                body, jnp.where(edits.reset, Settling.RESET.value, Settling.RELEASE.value).astype(np.int32)
            )
            ALL.of_body(
                body, lambda i: MOTION.__setitem__(i, Motion(MOTION.velocity[i], *[jnp.zeros(3)] * 4))
            )
            ISLAND[body], CLOCK[body], COVER.stale[body] = body, Clock(TICKS, 0, TICKS, 0, 0, 0), 1  # type: ignore[arg-type]

        def start_afresh() -> None:
            CLOCK.before[body] = 0

        _read_vertices(body, edits)
        when(edits.positions, release)
        when(edits.velocities, start_afresh)
        # A collider that is elsewhere than its script has it is about to move.
        when(
            (edits.positions | edits.time) & (MOVES_UNTIL[body] >= 0),
            lambda: MOVES_UNTIL.lift(body, TIME[0][0]),
        )
        COVER.stale.lift(body, tubes.are_too_thin(body))
        ALL.of_body(body, lambda i: DISPLACEMENT.__setitem__(i, 0))

    def pair(p: Array) -> None:
        pairs.FIRST_ANCHOR[p], pairs.MEAN_FORCE[p] = pairs.ANCHOR[p], 0
        pairs.ROLL[p] = pairs.FIRST_ROLL[p] = pairs.ROLL_ANCHOR[p]
        pairs.LAW[p] = law = candidates.law_of(PAIR[p])
        known = pairs.SEPARATION[p]
        when(
            abs(known.reach) * (1 + 1e-6) < law.offset + law.d_hat, lambda: pairs.SEPARATION.__setitem__(p, 0)
        )

    when(edits.positions, forget_pairs)
    each_mesh(mesh)
    pairs.each_listed(pair)
    step.IS_READY[0], step.HAS_BEGUN[0] = 0, 0
    wake()


def wake() -> None:
    """Before steps with other inputs. A collider that has ever moved is part of an island."""

    def mesh(body: Array) -> None:
        keep_awake(body)
        is_fixed = MOVES_UNTIL[body] < 0
        step.IS_READY.lower(0, is_fixed == (ROLE.is_fixed[body] > 0))
        ROLE.is_fixed[body] = is_fixed
        when(is_fixed | (MOVES_UNTIL[ISLAND[body]] < 0), lambda: ISLAND.__setitem__(body, body))

    each_mesh(mesh)


def keep_awake(body: Array) -> None:
    def controlled() -> Array:
        return (
            ALL.of_body(body, lambda i: TARGETS.is_given[jnp.maximum(VERTEX[i], 0)] * (VERTEX[i] >= 0), "max")
            > 0
        )

    is_moved = either(ROLE.is_collider[body] > 0, controlled, lambda: False)
    when(is_moved, lambda: MOVES_UNTIL.lift(body, jnp.maximum(TIME[0][0], 0)))


def _read_vertices(body: Array, edits: Edits) -> None:
    """A node keeps its own numbers unless the user gives others, but has the vertices' derivative."""

    def taken(is_given: Array, given: Array, own: Array) -> Array:
        return lax.stop_gradient(jnp.where(is_given, given, own)) + (given - lax.stop_gradient(given))

    def put(i: Array, value: Array, remainder: Array, velocity: Array) -> None:
        VALUE[i], REMAINDER[i] = (
            taken(edits.positions, value, VALUE[i]),
            taken(edits.positions, remainder, REMAINDER[i]),
        )
        MOTION.velocity[i] = taken(edits.velocities | edits.positions, velocity, MOTION.velocity[i])

    @jax.enable_x64(True)
    def put_exactly(i: Array, position: Array, velocity: Array) -> None:
        value = position.astype(real_type())
        put(i, value, lax.stop_gradient(position - value).astype(real_type()), velocity.astype(real_type()))

    def exact(values: Any, remainders: Any, rows: Any) -> Array:
        return gathered(values, rows).astype(np.float64) + gathered(remainders, rows)

    def rider(i: Array) -> None:
        vertex = RIDES[i]
        when(vertex >= 0, lambda: put(i, POSITION[vertex], ROUNDING[vertex], VELOCITY[vertex]))

    @jax.enable_x64(True)
    def frame() -> None:
        corners, nodes, weights = CORNERS[body], rigid.nodes_of(body), CORNER_WEIGHTS[body]
        given = exact(POSITION, ROUNDING, corners), gathered(VELOCITY, corners).astype(np.float64)
        had = exact(VALUE, REMAINDER, nodes), gathered(MOTION.velocity, nodes).astype(np.float64)
        # A grain has one vertex, which tells nothing of its turn or its spin.
        positions, velocities = (
            new[0]
            + jnp.where(
                corners[0] == corners[1],
                old - old.mean(0),
                jnp.stack([blend(w, new[1:] - new[0]) for w in weights]),
            )
            for new, old in zip(given, had, strict=True)
        )

        def carried(i: Array) -> None:
            own = (
                each[0] + blend(rigid.EXACT_WEIGHTS[i], each[1:] - each[0])
                for each in (positions, velocities)
            )
            when(RIDES[i] < 0, lambda: put_exactly(i, *own))

        for node, position, velocity in zip(nodes, positions, velocities, strict=True):
            put_exactly(node, position, velocity)
        rigid.CARRIED.of_body(body, carried)

    ALL.of_body(body, rider)
    when(rigid.FIRST_NODE[body] >= 0, frame)
