"""What a substep asks of the joints, and what it leaves them with.

`energies/library/joints.py` has their law.
Dampers, armatures and gains are implicit, with the bodies' own integrator on each joint's position.
"""

from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.engine.potentials.library.joints import JOINTS, Drive, JointShape, Measure, axes
from cubicsim.engine.potentials.library.mimics import MIMICS
from cubicsim.engine import report
from cubicsim.engine.dofs.rigid import FIRST_NODE
from cubicsim.engine.dofs.vertices import MASS, MOTION, REMAINDER, VALUE, gathered
from cubicsim.engine.potentials import library
from cubicsim.engine.potentials.library import Form
from cubicsim.engine.potentials.potential import Given, Potential, Response
from cubicsim.engine.scene import BODY, DT, OPTIONS
from cubicsim.engine.vectors import blend, cross, dot, ratio
from cubicsim.kernel.loops import count, either
from cubicsim.kernel.tables import Space, real, real_type, whole, wide
from cubicsim.model.values import JointValues

_BRAKING = 0.5  # of the force that a motor has to spare. The rest is for what it cannot know, as a payload.
_LEAST_SPARE = 0.05  # of its force: a motor that cannot hold its load still heads for its target
_UNLIMITED = 1e18


class Told(NamedTuple):
    """By the host, of each joint."""

    shape: JointShape
    values: JointValues
    max_force: Array
    mass: Array  # kg: of its heavier body
    column: Array  # its place among the scene's joints


class Remembered(NamedTuple):
    """Of its last substep, in radians or metres. An armature needs the integrator's own speed."""

    position: Array  # from the starting pose
    known: Array  # 0 at the start, when the speed is read from the bodies' velocities
    speed: Array
    travel: Array
    speed_before: Array
    target: Array  # where its motor was to be by now


class _Servo(NamedTuple):
    speed: Array  # when the substep began
    drift: Array  # the travel that the past gives this one
    target: Array  # where the motor is to be when it ends


SPACE = Space(JOINTS.name)
GOAL = SPACE.table("goal", real())  # of its motor: a speed or a target, in degrees or metres; or a force
RANKED = Space("ranks").table("body", whole())  # in an order in which all that hangs from a joint is one run
_DRIVE = SPACE.table("drive", Drive(*[wide()] * len(Drive._fields)))
_SERVO = SPACE.table("servo", _Servo(real(), real(), real()))


def _drive_of(joint: Array) -> Drive:
    exact = _DRIVE[joint]
    return Drive(*(own[None].astype(real_type()) for own in exact))._replace(position=exact.position[None])


def _pose(form: Form, given: Given) -> None:
    told, (dt, h, past, _, fraction) = form.tree(given.shape), given.substep
    last, offsets = Remembered(*given.carried[JOINTS.duals :]), given.start()[..., None]
    measure = Measure.of(told.shape, offsets, last.position)
    shape, own, most, mass, _ = jax.tree.map(lambda numbers: numbers[..., 0], told)
    position, unit = (
        measure.position[0].astype(dt.dtype),
        jnp.where(shape.turns, np.pi / 180, jnp.ones_like(dt)),
    )
    velocities = gathered(MOTION.velocity, given.nodes)
    speed = jnp.where(
        last.known > 0, last.speed, (measure.slope[..., 0].T * (velocities - velocities[0])).sum()
    )
    drift, coasting = past * last.travel, speed + past * (speed - last.speed_before)

    goal, by_target = GOAL[given.element], ~(shape.by_speed | shape.by_force)
    force = jnp.where(shape.by_force, jnp.clip(goal, -most, most), 0)
    wanted_speed, target = jnp.where(shape.by_speed, goal * unit, 0), goal * unit - shape.start
    gain = own.motor_stiffness + own.motor_damping / h
    pulled = own.motor_stiffness * (target - position) + own.motor_damping * (wanted_speed + drift / h)

    # A rigid motor keeps pace with a target that moves, and makes up what it lags by as fast as it can stop.
    aimed = jnp.where(last.known > 0, last.target, target)
    ahead, behind = fraction * (target - aimed), aimed - position

    def braking() -> Array:
        inertia, weight = _loads(
            given, shape, offsets[..., 0].astype(dt.dtype), axes(told.shape, offsets)[:, 5, 0]
        )
        spare, step = _BRAKING * jnp.maximum(most - jnp.sign(behind) * weight, _LEAST_SPARE * most), DT[0]
        stopping = step / 2 + jnp.sqrt(step**2 / 4 + 2 * abs(behind) * (inertia + own.armature) / spare)
        return jnp.minimum(fraction, 2 * dt / stopping).astype(dt.dtype)

    share = either(by_target & (gain == 0) & (most > 0) & (most < _UNLIMITED), braking, lambda: fraction)
    furthest = own.motor_max_speed * unit * dt
    towards = jnp.clip(ahead + share * behind, -furthest, furthest)
    spring = own.stiffness * (position + shape.start - own.rest * unit)
    _SERVO[given.element] = _Servo(speed, drift, aimed + ahead)
    _DRIVE[given.element] = Drive(
        mass=mass,
        position=measure.position[0],
        goal=jnp.where(gain > 0, ratio(pulled, gain), jnp.where(by_target, towards, wanted_speed * dt)),
        fraction=jnp.where(by_target & (abs(towards) < furthest), share, 0),
        gain=gain,
        max_force=jnp.where(shape.by_force, 0, most),
        friction=own.friction,
        preload=spring - force - (own.damping * drift + own.armature * (coasting + drift / h)) / h,
        stiffness=own.stiffness + (own.damping + own.armature / h) / h,
    )


def _loads(given: Given, shape: JointShape, offsets: Array, axis: Array) -> tuple[Array, Array]:
    """The inertia of all that a joint moves, taken as one rigid body, and the weight on it."""
    origin, point = given.nodes[0], blend(shape.weights[1:4, 0], offsets[:3])

    def add(rank: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
        body = RANKED[rank]
        nodes = FIRST_NODE[body] + np.arange(4, dtype=np.int32)
        arms = (
            (gathered(VALUE, nodes) - VALUE[origin])
            + (gathered(REMAINDER, nodes) - REMAINDER[origin])
            - point
        )
        mass, pull = MASS[nodes[0]], BODY.acceleration[body]
        inertia = jnp.where(shape.turns, jnp.maximum((dot(arms, arms) - dot(arms, axis) ** 2).sum(), 0), 4)
        weight = dot(axis, jnp.where(shape.turns, cross(arms.sum(0), pull), 4 * pull))
        return sums[0] + mass * inertia, sums[1] + mass * weight

    inertia, weight = count(shape.moved[0], shape.moved[1], add, (jnp.zeros_like(point[0]),) * 2)
    return inertia, shape.lifts * weight


def _evaluate(form: Form, given: Given, offsets: Array) -> Response:
    shape, drive, servo = form.tree(given.shape).shape, _drive_of(given.element), _SERVO[given.element]
    exact = Measure.of(shape, offsets[..., None], drive.position).position
    position, travel = (own[0].astype(real_type()) for own in (exact, exact - drive.position))
    speed = (travel - servo.drift) / given.substep.h
    state = jnp.stack(Remembered(position, jnp.ones_like(travel), speed, travel, servo.speed, servo.target))
    return library.respond(JOINTS, given, offsets, shape, drive)._replace(state=state)


def _show(form: Form, given: Given) -> None:
    row = report.FRAMES[0] * OPTIONS.joints[0] + form.tree(given.shape).column[0]
    report.JOINT_POSITIONS[row] = Remembered(*given.carried[JOINTS.duals :]).position


def _evaluate_mimic(form: Form, given: Given, offsets: Array) -> Response:
    shape = form.tree(given.shape)
    both = jax.tree.map(lambda *own: jnp.stack(own), *(_drive_of(row[0]) for row in shape.rows))
    return library.respond(MIMICS, given, offsets, shape, (both.mass, both.position))


@cache
def potential_of(name: str, corners: int, form: Form, parameters: tuple[str, ...]) -> Potential:
    plain: Any = library.potential_of(name, corners, form, parameters)
    if name == MIMICS.name:
        return replace(plain, evaluate=partial(_evaluate_mimic, form))
    return replace(
        plain,
        evaluate=partial(_evaluate, form),
        pose=partial(_pose, form),
        show=partial(_show, form),
        state=len(Remembered._fields),
    )
