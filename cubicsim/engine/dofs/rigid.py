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

from cubicsim.engine import line_search
from cubicsim.engine.clocks import SUBSTEP
from cubicsim.engine.dofs import vertices
from cubicsim.engine.dofs.frames import Frame, across, at_nodes, moment, split, turned
from cubicsim.engine.dofs.vertices import DISPLACEMENT, INERTIA, MOTION, NODES, REMAINDER, VALUE, gathered
from cubicsim.engine.integrators import flight
from cubicsim.engine.linear import matrix, subspace
from cubicsim.engine.scene import BODIES, ISLAND, Parts
from cubicsim.engine.vectors import blend, dot, identity, outer
from cubicsim.kernel.loops import Hook, count, when
from cubicsim.kernel.tables import Table, real, real_type, whole, wide

_TURN = 0.8  # radians: a body's vertices move in straight lines, which cut inside its true path
_SIGN_ROUNDS = 6

FIRST_NODE = BODIES.table("first_frame_node", whole())  # or -1, for a body that is not rigid
EXTENTS = BODIES.table("extents", real(3))
CARRIED = Parts(NODES, "carried")  # its vertices
WEIGHTS = NODES.table("frame_weights", real(4))  # of the frame's nodes in each
EXACT_WEIGHTS = NODES.table("exact_weights", wide(3), tiled=True)  # the last three


class _Start(NamedTuple):
    """Of a substep."""

    axes: Array
    momentum: Array  # angular, of a unit mass
    flight: Array  # how the axes would change under inertia alone


_START = BODIES.table("frame", _Start(real(3, 3), real(3), real(3, 3)))


def _nodes(body: Array) -> list[Array]:
    first = FIRST_NODE[body]
    return [first + k for k in range(4)]


def _add(table: Table[Array], body: Array, by_axis: Array) -> None:
    for node, own in zip(_nodes(body), at_nodes(by_axis), strict=True):
        table.add(node, own)


def _change(table: Table[Array], body: Array) -> Array:
    return split(gathered(table, _nodes(body)))[1]


def _frame(body: Array) -> Frame:
    return Frame(_START.axes[body], EXTENTS[body])


def pose(body: Array, afresh: Array) -> None:
    """Under backward Euler it flies freely, so only forces cost it any spin."""
    substep, nodes = SUBSTEP[ISLAND[body]], _nodes(body)
    offsets = vertices.offsets_of(gathered(VALUE, nodes), gathered(REMAINDER, nodes))
    frame = Frame(split(jnp.pad(offsets, ((1, 0), (0, 0))))[1], EXTENTS[body])
    momentum = moment(frame.axes, _change(MOTION.velocity, body))
    turning, angle = frame.flight(substep.dt * momentum)
    straight = split(jnp.stack([flight(MOTION[node], substep) for node in nodes]))[1]
    own = jnp.where(substep.past > 0, straight, turning)  # carried on as any nodes are, for the second order
    _START[body], vertices.ROOM[body] = _Start(frame.axes, momentum, own), _TURN / angle
    _add(INERTIA.predicted, body, own - straight)

    def guess() -> None:
        linear = _change(DISPLACEMENT, body)
        _add(DISPLACEMENT, body, _rotated(frame, turning, (own - turning) + (linear - straight)) - linear)

    when(afresh > 0, guess)


def _rotated(frame: Frame, change: Array, further: Array) -> Array:
    """A change of the axes, and then the rotation that is in a further one."""
    now = frame.after(change)
    return change + turned(now.spin_of(moment(now.axes, further)), now.axes)


def carry(body: Array) -> None:
    """Moves the vertices with the frame. In float64, since no force undoes their rounding."""
    with jax.enable_x64(True):
        corners = jnp.stack(
            [VALUE[i].astype(np.float64) + (REMAINDER[i] + DISPLACEMENT[i]) for i in _nodes(body)]
        )
        origin, sides = corners[0], corners[1:] - corners[0]

        def vertex(i: Array) -> None:
            remainder = (origin - VALUE[i]) + blend(EXACT_WEIGHTS[i], sides)
            DISPLACEMENT[i] = remainder.astype(real_type()) - REMAINDER[i]  # so that the pose is rounded once

        CARRIED.of_body(body, vertex)


def confine(body: Array) -> None:
    """Its load resists turning it, as a pendulum's does."""
    frame, forces = _frame(body).after(_change(DISPLACEMENT, body)), gathered(matrix.FORCE, _nodes(body))
    scale = 1 / jnp.sqrt(frame.inertia)
    turns = [0.5 * at_nodes(across(axis, frame.axes)) for axis in frame.directions * scale[:, None]]
    virial = frame.extents[:, None] * dot(split(forces)[1][:, None], frame.directions)
    turning = identity(virial[0, 0] + virial[1, 1] + virial[2, 2]) - 0.5 * (virial + virial.T)
    subspace.confine(FIRST_NODE[body], jnp.stack(turns), _positive_part(turning * outer(scale, scale)))


def _positive_part(symmetric: Array) -> Array:
    """By Newton and Schulz's iteration for its sign. It is never indefinite."""

    def times(a: Array, b: Array) -> Array:
        return dot(a[:, None], b.T)

    size = abs(symmetric).sum(1).max()
    scaled = symmetric * (1 / jnp.where(size > 0, size, 1))
    sign = count(0, _SIGN_ROUNDS, lambda _, x: 1.5 * x - 0.5 * times(x, times(x, x)), scaled)
    keep = 0.5 * (sign + identity(jnp.ones_like(size)))
    return size * times(times(keep, keep), times(scaled, sign))


def move(body: Array) -> None:
    """Bends the straight move that the line search has made into a rotation."""
    linear, further = _change(DISPLACEMENT, body), _change(line_search.LAST.move, body)
    _add(DISPLACEMENT, body, _rotated(_frame(body), linear - further, further) - linear)


def measure_turn(body: Array) -> None:
    vertices.ROOM.lower(body, _TURN / _frame(body).turn(_change(DISPLACEMENT, body)))


def land(body: Array) -> None:
    """Once its nodes are kept as any others are."""
    substep, frame, start, change = (
        SUBSTEP[ISLAND[body]],
        _frame(body),
        _START[body],
        _change(DISPLACEMENT, body),
    )
    after = frame.after(change)
    spinning = across(
        after.spin_of(frame.landing(start.momentum, start.flight, change, substep.h)), after.axes
    )
    _add(MOTION.velocity, body, jnp.where(substep.past > 0, 0, spinning - _change(MOTION.velocity, body)))
    _add(
        MOTION.acceleration, body, (change - start.flight) / substep.h**2 - _change(MOTION.acceleration, body)
    )
    velocities = gathered(MOTION.velocity, _nodes(body))

    def vertex(i: Array) -> None:
        MOTION.velocity[i] = velocities[0] + blend(WEIGHTS[i][1:], velocities[1:] - velocities[0])

    CARRIED.of_body(body, vertex)


def only_if_rigid(routine: Callable[..., None], body: Array, *others: Array) -> None:
    when(FIRST_NODE[body] >= 0, lambda: routine(body, *others))


ROUTINES: dict[Hook, Callable[..., None]] = {
    vertices.POSE: pose,
    vertices.CARRY: carry,
    subspace.CONFINE: confine,
    vertices.MOVE: move,
    vertices.MEASURE_ROOM: measure_turn,
    vertices.LAND: land,
}
