"""Rigid bodies as unknowns: the four nodes of a frame, which its vertices follow.

Newton's system is confined to the six directions that shift or turn the frame, and each step is applied as
a true rotation. So there is no stiffness to choose, and no load can strain a body.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.engine import integrators, line_search
from cubicsim.engine.clocks import SUBSTEP, is_jump
from cubicsim.engine.dofs import vertices
from cubicsim.engine.dofs.frames import Frame, across, at_nodes, moment, split, turned
from cubicsim.engine.dofs.vertices import (
    DISPLACEMENT,
    INERTIA,
    MASS,
    MOTION,
    NODES,
    REMAINDER,
    VALUE,
    gathered,
)
from cubicsim.engine.integrators import Motion, flight
from cubicsim.engine.linear import matrix, subspace
from cubicsim.engine.memory import SETTLE, Memory
from cubicsim.engine.positive import positive_part
from cubicsim.engine.scene import BODIES, ISLAND, Parts
from cubicsim.engine.vectors import blend, dot, identity, outer, ratio
from cubicsim.kernel.derivatives import is_differentiating
from cubicsim.kernel.loops import Hook, either, when
from cubicsim.kernel.tables import Table, real, real_type, whole, wide

_TURN = 0.8  # radians: a body's vertices move in straight lines, which cut inside its true path
_SIGN_ROUNDS = 6

FIRST_NODE = BODIES.table("first_frame_node", whole())  # or -1, for a body that is not rigid
EXTENTS = BODIES.table("extents", real(3))
IS_SPHERE = BODIES.table("is_sphere", whole())  # in its shape and its inertia
IS_TIED = BODIES.table("is_tied", whole())  # of any body: by a joint, a pin, a seam or a field
CARRIED = Parts(NODES, "carried")  # its vertices
WEIGHTS = NODES.table("frame_weights", real(4))  # of the frame's nodes in each
EXACT_WEIGHTS = NODES.table("exact_weights", wide(3), tiled=True)  # the last three


class _Start(NamedTuple):
    """Of a substep."""

    axes: Array
    momentum: Array  # angular, of a unit mass
    flight: Array  # how the axes would change under inertia alone


_START = BODIES.table("frame", _Start(real(3, 3), real(3), real(3, 3)), varies=True)
# The integrator takes a body's angular momentum as a velocity. This is the rest of that `Motion`.
SPINNING = Memory(BODIES, 12, forces=12, name="spinning.")


def nodes_of(body: Array) -> list[Array]:
    first = FIRST_NODE[body]
    return [first + k for k in range(4)]


def _add(table: Table[Array], body: Array, by_axis: Array) -> None:
    for node, own in zip(nodes_of(body), at_nodes(by_axis), strict=True):
        table.add(node, own)


def _change(table: Table[Array], body: Array) -> Array:
    return split(gathered(table, nodes_of(body)))[1]


def _frame(body: Array) -> Frame:
    return Frame(_START.axes[body], EXTENTS[body])


def frame_of(body: Array) -> Frame:
    """Where the body is, between substeps."""
    nodes = nodes_of(body)
    offsets = vertices.offsets_of(gathered(VALUE, nodes), gathered(REMAINDER, nodes))
    return Frame(split(jnp.pad(offsets, ((1, 0), (0, 0))))[1], EXTENTS[body])


def momentum_of(body: Array, frame: Frame) -> Array:
    """Angular, of a unit mass."""
    return moment(frame.axes, _change(MOTION.velocity, body))


def trial_frame(body: Array) -> tuple[Frame, Array]:
    """Also the rotation that takes it there."""
    frame, change = _frame(body), _change(DISPLACEMENT, body)
    return frame.after(change), frame.rotation(change)


def _spinning(body: Array, momentum: Array) -> Motion:
    return Motion(momentum, *SPINNING.carried[body].reshape(4, 3))


@jax.enable_x64(True)
def _squaring(body: Array) -> Array:
    """How `squared_up` changes the axes. In float32 that is mostly rounding, which would shake the joints."""
    nodes = nodes_of(body)
    exact = gathered(VALUE, nodes).astype(np.float64) + gathered(REMAINDER, nodes)
    frame = Frame(split(exact)[1], EXTENTS[body].astype(np.float64))
    return (frame.squared_up().axes - frame.axes).astype(real_type())


def pose(body: Array, afresh: Array) -> None:
    """Under inertia alone it flies freely, so only forces cost it any spin."""
    substep, frame = SUBSTEP[ISLAND[body]], frame_of(body)
    momentum = momentum_of(body, frame)
    turning, angle = frame.flight(flight(_spinning(body, momentum), substep))
    turning += either(
        IS_TIED[body] > 0, lambda: _squaring(body) - (frame.squared_up().axes - frame.axes), lambda: 0.0
    )
    moves = Motion._make(_change(getattr(MOTION, name), body) for name in Motion._fields)
    straight = flight(moves, substep)
    _START[body], vertices.ROOM[body] = _Start(frame.axes, momentum, turning), _TURN / angle
    for table in INERTIA.predicted, vertices.FLIGHT:
        _add(table, body, turning - straight)

    def guess() -> None:
        linear = _change(DISPLACEMENT, body)
        _add(DISPLACEMENT, body, _rotated(frame, turning, linear - straight) - linear)

    when(afresh > 0, guess)


def push(body: Array, i: Array, force: Array, h: Array) -> None:
    """Adds an outside force on any body's vertex to where inertia would take it."""

    def on(node: Array, own: Array) -> None:
        INERTIA.predicted.add(node, own * ratio(h**2, MASS[node]))

    def on_frame() -> None:
        for node, weight in zip(nodes_of(body), WEIGHTS[i], strict=True):
            on(node, weight * force)

    either(FIRST_NODE[body] >= 0, on_frame, lambda: on(i, force))


def _rotated(frame: Frame, change: Array, further: Array) -> Array:
    """A change of the axes, and then the rotation that is in a further one."""
    now = frame.after(change)
    return change + turned(now.spin_of(moment(now.axes, further)), now.axes)


def carry(body: Array) -> None:
    """Moves the vertices with the frame. In float64, since no force undoes their rounding."""
    with jax.enable_x64(True):
        corners = jnp.stack(
            [VALUE[i].astype(np.float64) + (REMAINDER[i] + DISPLACEMENT[i]) for i in nodes_of(body)]
        )
        origin, sides = corners[0], corners[1:] - corners[0]

        def vertex(i: Array) -> None:
            remainder = (origin - VALUE[i]) + blend(EXACT_WEIGHTS[i], sides)
            DISPLACEMENT[i] = remainder.astype(real_type()) - REMAINDER[i]  # so that the pose is rounded once

        CARRIED.of_body(body, vertex)


def _virial(body: Array, frame: Frame) -> Array:
    """Of the forces on a node, in the frame's own axes. It is negative under pressure."""
    by_axis = split(gathered(matrix.FORCE, nodes_of(body)))[1]
    return frame.extents[:, None] * dot(by_axis[:, None], frame.directions)


def confine(body: Array) -> None:
    """Its load resists turning it, as a pendulum's does."""
    frame = _frame(body).after(_change(DISPLACEMENT, body))
    scale = 1 / jnp.sqrt(frame.inertia)
    turns = [0.5 * at_nodes(across(axis, frame.axes)) for axis in frame.directions * scale[:, None]]
    virial = _virial(body, frame)
    is_ball = (IS_SPHERE[body] > 0) & (IS_TIED[body] == 0)
    turning = identity(virial[0, 0] + virial[1, 1] + virial[2, 2]) - 0.5 * (virial + virial.T)
    subspace.confine(
        body,
        FIRST_NODE[body],
        jnp.stack(turns),
        # A sphere's contacts act along its radii, however it turns. In a jump nothing turns.
        either(
            is_ball | is_jump(ISLAND[body]),
            lambda: jnp.zeros_like(turning),
            lambda: positive_part(turning * outer(scale, scale), _SIGN_ROUNDS),
        ),
        frame.directions * (0.5 * scale)[:, None],
    )


def move(body: Array) -> None:
    """Bends the straight move that the line search has made into a rotation."""
    linear, further = _change(DISPLACEMENT, body), _change(line_search.LAST.move, body)
    _add(DISPLACEMENT, body, _rotated(_frame(body), linear - further, further) - linear)


def measure_turn(body: Array) -> None:
    vertices.ROOM.lower(body, _TURN / _frame(body).turn(_change(DISPLACEMENT, body)))


def _landed(body: Array) -> tuple[Frame, Motion]:
    """In the trial pose."""
    substep, frame, start = SUBSTEP[ISLAND[body]], _frame(body), _START[body]
    change, spinning = _change(DISPLACEMENT, body), _spinning(body, start.momentum)
    after = frame.after(change)

    def by_chords() -> Array:
        virial = jax.lax.stop_gradient(_virial(body, after) / MASS[FIRST_NODE[body]])
        return substep.h * frame.landing(start.momentum, start.flight, change, substep.h, virial)

    # The solve's torque is that of the end pose. Under backward Euler only a sphere can take it as it is.
    swept = either(
        (substep.past > 0) | (IS_SPHERE[body] > 0),
        lambda: flight(spinning, substep) + moment(after.axes, change - start.flight),
        by_chords,
    )
    return after, integrators.advanced(spinning, substep, swept, True)


def weigh_spin(body: Array) -> None:
    frame, spinning = _landed(body)
    vertices.SPIN_ENERGY[body] = 0.5 * dot(spinning.velocity, frame.spin_of(spinning.velocity))


def land(body: Array) -> None:
    """Once its nodes are kept as any others are."""
    substep, start, change = SUBSTEP[ISLAND[body]], _START[body], _change(DISPLACEMENT, body)
    after, (momentum, *history) = _landed(body)
    SPINNING.latest[body] = jnp.concatenate(history)
    _add(MOTION.velocity, body, across(after.spin_of(momentum), after.axes) - _change(MOTION.velocity, body))
    _add(
        MOTION.acceleration, body, (change - start.flight) / substep.h**2 - _change(MOTION.acceleration, body)
    )
    carry_velocities(body)
    if not is_differentiating():
        _straighten(body)


@jax.enable_x64(True)
def _straighten(body: Array) -> None:
    """Takes the rounding of the substep's travel out of the vertices. ACCD has allowed for far more."""
    corners = jnp.stack([VALUE[i].astype(np.float64) + REMAINDER[i] for i in nodes_of(body)])

    def vertex(i: Array) -> None:
        remainder = (corners[0] - VALUE[i]) + blend(EXACT_WEIGHTS[i], corners[1:] - corners[0])
        REMAINDER[i] = vertices.TRIAL[i] = vertices.SAFE[i] = remainder.astype(real_type())

    CARRIED.of_body(body, vertex)


def carry_velocities(body: Array) -> None:
    velocities = gathered(MOTION.velocity, nodes_of(body))

    def vertex(i: Array) -> None:
        MOTION.velocity[i] = velocities[0] + blend(WEIGHTS[i][1:], velocities[1:] - velocities[0])

    CARRIED.of_body(body, vertex)


def turn_with_start(body: Array) -> None:
    """For derivatives: the same rotation, of a frame that began otherwise, ends otherwise too."""
    frame = _frame(body)
    fixed, change = jax.lax.stop_gradient((frame, _change(DISPLACEMENT, body)))
    ended = dot(
        dot(frame.squared_up().axes[:, None], fixed.directions)[:, None], fixed.after(change).directions.T
    )
    _add(DISPLACEMENT, body, ended - frame.axes)


def spin_with_frame(body: Array, velocities: Table[Array]) -> None:
    """For derivatives: the same spin moves the nodes of a frame that lies otherwise in other directions."""
    frame = _frame(body)
    spin = jax.lax.stop_gradient(frame.spin_of(moment(frame.axes, _change(velocities, body))))
    _add(velocities, body, across(spin, frame.axes))


def resultant(body: Array) -> None:
    """For derivatives: leaves of the forces on its nodes only what shifts or turns it."""
    frame, (centre, by_axis) = trial_frame(body)[0], split(gathered(matrix.FORCE, nodes_of(body)))
    fixed = jax.lax.stop_gradient(frame)
    turning = at_nodes(across(fixed.spin_of(moment(frame.axes, by_axis)), fixed.axes))
    for node, own in zip(nodes_of(body), turning, strict=True):
        matrix.FORCE[node] = centre + own


def only_if_rigid(routine: Callable[..., None], body: Array, *others: Array) -> None:
    when(FIRST_NODE[body] >= 0, lambda: routine(body, *others))


ROUTINES: dict[Hook, Callable[..., None]] = {
    vertices.POSE: pose,
    vertices.CARRY: carry,
    subspace.CONFINE: confine,
    vertices.MOVE: move,
    vertices.MEASURE_ROOM: measure_turn,
    vertices.WEIGH_SPIN: weigh_spin,
    vertices.LAND: land,
    SETTLE: SPINNING.settle,
}
