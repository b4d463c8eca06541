"""What a substep asks of the joints, and what it leaves them with.

Dampers, armatures and gains are implicit, with the bodies' own integrator on each joint's position.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.energies.elasticity import Duals, Elasticity, offsets_in
from cubicsim.energies.library.joints import BASES, LIMIT, MOTOR, Drive, Measure, axes, placed_anew
from cubicsim.linalg.double_float import DoubleFloat
from cubicsim.linalg.indexing import NOWHERE, take
from cubicsim.linalg.vectors import apply, cross, dot, epsilon, outer, ratio, total
from cubicsim.linalg.worlds import only_if
from cubicsim.model.model import Model
from cubicsim.model.state import Inputs, JointMotion, State
from cubicsim.model.values import JointValues
from cubicsim.solver.rigid import Frames
from cubicsim.xla.fusion import stored

_BRAKING = 0.5  # of the force that a motor has to spare. The rest is for what it cannot know, as a payload.
_LEAST_SPARE = 0.05  # of its force: a motor that cannot hold its load still heads for its target
_UNLIMITED = 1e18
_ROUNDINGS = 100
_SETTLING = 0.1  # s: over which the linear solves' errors may add up to what one step's may be elsewhere


class Clock(NamedTuple):
    dt: Array  # s: of the substep
    h: Array  # s: the integrator's
    past: Array  # the weight of the substep before
    fraction: Array  # of what is left of the step


class Servo(NamedTuple):
    """What `advanced` and `forces` need. Each is (joints,)."""

    speed: Array  # when the substep began
    drift: Array  # the travel that the past gives this one
    target: Array  # where the motor is to be when it ends
    force: Array  # of a motor that is given one


class Loads(NamedTuple):
    """Of all that each joint moves, taken as one rigid body."""

    inertia: Array  # (joints,), kg·m² or kg
    weight: Array  # (joints,), N·m or N: gravity and outside forces, in the direction of a rising position


def units(model: Model) -> Array:
    """Radians or metres for each of the degrees or metres that users give."""
    return jnp.where(
        model.elements["joints"].shape.turns, np.pi / 180, jnp.ones_like(model.values.motor_goal)
    )


def reported_positions(model: Model, state: State) -> Array:
    if "joints" not in model.elements:
        return state._joints
    return (state._joints + model.elements["joints"].shape.start) / units(model)


def compliance(model: Model, usual: Array, force: Array) -> Array:
    """A linear solve's residual times this must be below 1. `force` is the largest that it began with.

    Stiff joints leave the error in the free motions, where nothing damps it and it adds up from step to
    step. So on their nodes it is bounded as an acceleration, but never below rounding: a light link between
    heavy ones would ask for that, and the solve would go on until it broke down.
    """
    elements = model.elements["joints"]
    nodes = jnp.where(jnp.arange(len(elements.body)) < elements.length, elements.nodes, NOWHERE)
    jointed = jnp.zeros(len(usual), bool).at[nodes].set(True, mode="drop")
    tighter = usual * jnp.maximum(_SETTLING / model.values.dt, 1)
    return jnp.where(jointed, tighter / jnp.maximum(tighter * _ROUNDINGS * epsilon(force) * force, 1), usual)


def _offsets(model: Model, placed: Array) -> Array:
    return offsets_in(placed, model.elements["joints"].nodes, BASES, exact=True)


def drives(
    model: Model,
    state: State,
    inputs: Inputs,
    nodes: DoubleFloat,
    velocities: Array,
    clock: Clock,
    loads: Callable[[], Loads],
) -> tuple[dict[str, Any], Servo]:
    elements, values, (dt, h, past, fraction) = model.elements["joints"], model.values, clock
    shape, own, last = elements.shape, JointValues(*values.joints), JointMotion(*state._joint_motion)
    measure = Measure.of(shape, _offsets(model, jnp.concatenate(nodes)), state._joints)
    exact = stored(placed_anew(shape, measure.position, state._joints))
    position, unit = exact.astype(dt.dtype), units(model)
    corners = take(velocities, elements.nodes)
    speed = jnp.where(
        last.known > 0, last.speed, jnp.sum(dot(measure.slope, corners - corners[:, :1]), axis=0)
    )
    drift, coasting = past * last.travel, speed + past * (speed - last.speed_before)

    goal = values.motor_goal
    if inputs.goals is not None:
        goal = jnp.where(inputs.steered, inputs.goals, goal)
    by_target = ~(shape.by_speed | shape.by_force)
    force = jnp.where(shape.by_force, jnp.clip(goal, -values.motor_force, values.motor_force), 0)
    wanted_speed, target = jnp.where(shape.by_speed, goal * unit, 0), goal * unit - shape.start
    gain = own.motor_stiffness + own.motor_damping / h
    pulled = own.motor_stiffness * (target - position) + own.motor_damping * (wanted_speed + drift / h)

    # A rigid motor keeps pace with a target that moves, and makes up what it lags by as fast as it can stop.
    aimed = jnp.where(last.known > 0, last.target, target)
    ahead, behind = fraction * (target - aimed), aimed - position
    limited = by_target & (gain == 0) & (values.motor_force > 0) & (values.motor_force < _UNLIMITED)

    def braking(share: Array) -> Array:
        inertia, weight = loads()
        most = jnp.where(limited, values.motor_force, 1)
        spare = _BRAKING * jnp.maximum(most - jnp.sign(behind) * weight, _LEAST_SPARE * most)
        stopping = values.dt / 2 + jnp.sqrt(values.dt**2 / 4 + 2 * abs(behind) * inertia / spare)
        return jnp.where(limited, jnp.minimum(share, 2 * dt / stopping), share)

    share = only_if(jnp.any(limited), braking, jnp.full_like(goal, fraction))
    furthest = own.motor_max_speed * unit * dt
    towards = jnp.clip(ahead + share * behind, -furthest, furthest)
    mass = jnp.max(take(values.bodies.density, shape.bodies) * shape.volumes, axis=0)
    spring = own.stiffness * (position + shape.start - own.rest * unit)
    drive = Drive(
        mass=mass,
        position=exact,
        goal=jnp.where(gain > 0, ratio(pulled, gain), jnp.where(by_target, towards, wanted_speed * dt)),
        fraction=jnp.where(by_target & (abs(towards) < furthest), share, 0),
        gain=gain,
        max_force=jnp.where(shape.by_force, 0, values.motor_force),
        friction=own.friction,
        preload=spring - force - (own.damping * drift + own.armature * (coasting + drift / h)) / h,
        stiffness=own.stiffness + (own.damping + own.armature / h) / h,
    )
    found: dict[str, Any] = {"joints": Drive(*map(stored, drive))}
    if "mimics" in model.elements:
        rows = model.elements["mimics"].shape.rows
        found["mimics"] = take(mass, rows), take(exact, rows)
    return found, Servo(speed, drift, aimed + ahead, force)


def loads_of(model: Model, frames: Frames, nodes: DoubleFloat, masses: Array, acceleration: Array) -> Loads:
    """In float64, since the moments are summed about one point for all the joints."""
    elements, rank = model.elements["joints"], frames.bodies.rank
    shape, count = elements.shape, 4 * len(rank)
    points = stored(nodes.float64() - nodes.float64()[:, :1])
    own, mass = points[:, :count], masses[None, :count]
    pull = mass * acceleration[:, :count]
    moments = jnp.concatenate(
        [mass, mass * own, mass * outer(own, own).reshape(9, -1), pull, cross(own, pull)]
    )
    moments = stored(moments).reshape(len(moments), -1, 4).sum(axis=2)
    moved = (rank[:, None] >= shape.moved[0]) & (rank[:, None] < shape.moved[1])
    sums = jnp.matmul(moments, moved.astype(moments.dtype), precision="highest")
    mass, first, second, force, torque = jnp.split(sums, [1, 4, 13, 16])

    point = jnp.sum(shape.weights[:4, 0] * take(points, elements.nodes[:4]), axis=1)
    axis = axes(shape, _offsets(model, jnp.concatenate(nodes)))[:, 5]
    spread = second.reshape(3, 3, -1) - outer(first, point) - outer(point, first - mass * point)
    turning = total(spread[k, k] for k in range(3)) - dot(axis, apply(spread, axis))
    inertia = jnp.where(shape.turns, jnp.maximum(turning, 0), mass[0]).astype(masses.dtype)
    weight = dot(axis, jnp.where(shape.turns, torque - cross(point, force), force)).astype(masses.dtype)
    return Loads(inertia + JointValues(*model.values.joints).armature, shape.lifts * weight)


def _ended(elasticity: Elasticity, displacement: Array) -> tuple[Array, Array, Array]:
    """The joints' offsets, their positions and their travels."""
    model, before = elasticity.model, elasticity.drives["joints"].position
    offsets = _offsets(model, elasticity.placed(displacement))
    position = Measure.of(model.elements["joints"].shape, offsets, before).position
    return offsets, position.astype(displacement.dtype), (position - before).astype(displacement.dtype)


def advanced(elasticity: Elasticity, servo: Servo, displacement: Array, h: Array) -> tuple[Array, Array]:
    """The joints' positions, and their `JointMotion`."""
    _, position, travel = _ended(elasticity, displacement)
    motion = JointMotion(jnp.ones_like(travel), (travel - servo.drift) / h, travel, servo.speed, servo.target)
    return position, jnp.stack(motion)


def forces(
    elasticity: Elasticity, servo: Servo | None, displacement: Array, duals: Duals
) -> tuple[Array, Array]:
    """The force and torque of each joint on its first body, (joints, 6), and of its motor along it."""
    model = elasticity.model
    if servo is None:
        return jnp.zeros((0, 6), displacement.dtype), jnp.zeros(0, displacement.dtype)
    shape, drive, rows = model.elements["joints"].shape, elasticity.drives["joints"], duals["joints"]
    offsets, _, travel = _ended(elasticity, displacement)
    x, _, z, *other = axes(shape, offsets).swapaxes(0, 1)
    along = jnp.sum(rows[LIMIT:], axis=0) + drive.preload + drive.stiffness * travel
    if "mimics" in duals:
        gears, geared = model.elements["mimics"].shape, duals["mimics"][0]
        along = along.at[gears.rows].add(jnp.stack([geared, -gears.multiplier * geared]))
    force = total(rows[k] * other[k] for k in range(3)) + jnp.where(shape.turns, 0, along) * other[2]
    torque = cross(z, rows[3] * other[0] + rows[4] * other[1]) + rows[5] * cross(x, other[1])
    torque += jnp.where(shape.turns, along, 0) * other[2]
    return -jnp.concatenate([force, torque]).T, servo.force - rows[MOTOR]
