"""What a substep asks of the joints, and what it leaves them with. `library/joints.py` has their law.

Dampers, armatures and gains are implicit, with the bodies' own integrator on each joint's position.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.engine import report
from cubicsim.engine.clocks import SUBSTEP
from cubicsim.engine.dofs.rigid import FIRST_NODE
from cubicsim.engine.dofs.vertices import MASS, MOTION, REMAINDER, VALUE, gathered
from cubicsim.engine.inputs import GOALS
from cubicsim.engine.integrators import bdf_h
from cubicsim.engine.memory import SETTLE, Memory, Settling
from cubicsim.engine.potentials import elements
from cubicsim.engine.potentials.elements import Elements
from cubicsim.engine.potentials.joint_frames import LIMIT, MOTOR, Measure, axes, placed_anew, wrench
from cubicsim.engine.potentials.potential import Given
from cubicsim.engine.scene import BODY, FRAMES, ISLAND, OPTIONS
from cubicsim.engine.vectors import blend, cross, dot, ratio
from cubicsim.kernel.loops import Hook, count, either, when
from cubicsim.kernel.tables import Space, real, real_type, whole, wide

_BRAKING = 0.5  # of the force that a motor has to spare. The rest is for what it cannot know, as a payload.
_LEAST_SPARE = 0.05  # of its force: a motor that cannot hold its load still heads for its target
_UNLIMITED = 1e18
# A goal is a speed, a target or a force. Gains are per radian or metre, and the rest in degrees or metres.
NUMBERS = (
    *("goal", "max_force", "motor_stiffness", "motor_damping", "max_speed"),
    *("damping", "friction", "armature", "stiffness", "rest"),
)
ENTRIES = tuple(f"joint.{name}" for name in NUMBERS)


class Drive(NamedTuple):
    """What the substep asks of a joint. Travels are from `position`."""

    mass: Array  # kg: of its heavier body
    position: Array  # when the substep began, in float64
    goal: Array  # the travel at which the motor has no force
    fraction: Array  # of how far a rigid motor lags, that it makes up in this substep
    gain: Array  # the motor's force for each unit of travel, or 0 if it is rigid
    max_force: Array  # N or N·m: of a motor with a speed or a target
    friction: Array
    # A spring, a damper, an armature and a motor's plain force resist with preload + stiffness·travel.
    preload: Array
    stiffness: Array


class JointMotion(NamedTuple):
    """Of its last substep, in radians or metres. An armature needs the integrator's own speed."""

    position: Array  # from the starting pose
    known: Array  # 0 at the start and after a reset, when the speed is read from the bodies' velocities
    speed: Array
    travel: Array
    speed_before: Array
    target: Array  # where its motor was to be by now


class _Servo(NamedTuple):
    speed: Array  # when the substep began
    drift: Array  # the travel that the past gives this one
    target: Array  # where the motor is to be when it ends
    force: Array  # of a motor that is given one


COLUMNS = Space("joint_columns")  # the joints in the scene's order
MOTION_OF = Memory(COLUMNS, len(JointMotion._fields))
BORNE = COLUMNS.table("borne", real(7), varies=True)  # over the step: its `wrench`, and its motor's force
RANKED = Space("ranks").table("body", whole())  # in an order in which all that hangs from a joint is one run
_DRIVE = COLUMNS.table("drive", Drive(*[wide()] * len(Drive._fields)), varies=True)
_SERVO = COLUMNS.table("servo", _Servo(*[real()] * 4), varies=True)


def drive_of(column: Array) -> Drive:
    exact = _DRIVE[column]
    return Drive(*(own.astype(real_type()) for own in exact))._replace(position=exact.position)


def _pose(joints: Elements, body: Array) -> None:
    substep = SUBSTEP[ISLAND[body]]
    dt, h, past, fraction = substep.dt, bdf_h(substep), substep.past, substep.fraction

    def joint(given: Given) -> None:
        shape, offsets = given.shape, given.start()
        own = SimpleNamespace(**{name: getattr(given.material, f"joint.{name}") for name in NUMBERS})
        last, most = JointMotion(*MOTION_OF.carried[shape.column]), own.max_force
        measure = Measure.of(shape, offsets, last.position)
        exact = placed_anew(shape, measure.position, last.position)
        position, unit = exact.astype(dt.dtype), jnp.where(shape.turns, np.pi / 180, jnp.ones_like(dt))
        velocities = gathered(MOTION.velocity, given.nodes)
        speed = jnp.where(last.known > 0, last.speed, (measure.slope * (velocities - velocities[0])).sum())
        drift, coasting = past * last.travel, speed + past * (speed - last.speed_before)

        goal = GOALS.of(shape.column, lambda goal: goal, lambda: own.goal)
        by_target = ~(shape.by_speed | shape.by_force)
        force = jnp.where(shape.by_force, jnp.clip(goal, *jnp.clip(shape.forces, -most, most)), 0)
        wanted_speed, target = jnp.where(shape.by_speed, goal * unit, 0), goal * unit - shape.start
        gain = own.motor_stiffness + own.motor_damping / h
        pulled = own.motor_stiffness * (target - position) + own.motor_damping * (wanted_speed + drift / h)
        # A rigid motor keeps pace with a moving target, and makes up its lag as fast as it can stop.
        aimed = jnp.where(last.known > 0, last.target, target)
        ahead, behind = fraction * (target - aimed), aimed - position

        def braking() -> Array:
            inertia, weight = _loads(given, offsets.astype(dt.dtype), axes(shape, offsets)[5])
            spare, step = (
                _BRAKING * jnp.maximum(most - jnp.sign(behind) * weight, _LEAST_SPARE * most),
                given.step,
            )
            stopping = step / 2 + jnp.sqrt(step**2 / 4 + 2 * abs(behind) * (inertia + own.armature) / spare)
            return jnp.minimum(fraction, 2 * dt / stopping)

        share = either(by_target & (gain == 0) & (most > 0) & (most < _UNLIMITED), braking, lambda: fraction)
        furthest = own.max_speed * unit * dt
        towards = jnp.clip(ahead + share * behind, -furthest, furthest)
        spring = own.stiffness * (position + shape.start - own.rest * unit)
        _SERVO[shape.column] = _Servo(speed, drift, aimed + ahead, force)
        _DRIVE[shape.column] = Drive(
            mass=4 * jnp.maximum(MASS[given.nodes[0]], MASS[given.nodes[4]]),
            position=exact,
            goal=jnp.where(gain > 0, ratio(pulled, gain), jnp.where(by_target, towards, wanted_speed * dt)),
            fraction=jnp.where(by_target & (abs(towards) < furthest), share, 0),
            gain=gain,
            max_force=jnp.where(shape.by_force, 0, most),
            friction=own.friction,
            preload=spring - force - (own.damping * drift + own.armature * (coasting + drift / h)) / h,
            stiffness=own.stiffness + (own.damping + own.armature / h) / h,
        )

    joints.each(body, joint)


def _loads(given: Given, offsets: Array, axis: Array) -> tuple[Array, Array]:
    """The inertia of all that a joint moves, taken as one rigid body, and the weight on it."""
    shape, origin = given.shape, given.nodes[0]
    point = blend(shape.weights[1:4, 0], offsets[:3])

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


def _conclude(joints: Elements, body: Array) -> None:
    substep = SUBSTEP[ISLAND[body]]

    def joint(given: Given) -> None:
        shape, offsets = given.shape, joints.trial(given)
        drive, servo = drive_of(shape.column), _SERVO[shape.column]
        multipliers = joints.remember(given) if given.converged else given.latest
        exact = Measure.of(shape, offsets, drive.position).position
        position, travel = (own.astype(real_type()) for own in (exact, exact - drive.position))
        speed = (travel - servo.drift) / bdf_h(substep)
        motion = JointMotion(position, jnp.ones_like(travel), speed, travel, servo.speed, servo.target)
        MOTION_OF.latest[shape.column] = jnp.stack(motion)
        along = multipliers[LIMIT:].sum() + drive.preload + drive.stiffness * travel
        borne = jnp.append(
            wrench(shape, offsets, multipliers[:LIMIT], along), servo.force - multipliers[MOTOR]
        )
        BORNE.add(shape.column, substep.share * borne)

    joints.each(body, joint)


def _settle(joints: Elements, body: Array, event: Array) -> None:
    def joint(given: Given) -> None:
        # A state's own methods see to new positions, since they must know what the next step will find.
        MOTION_OF.settle(given.shape.column, jnp.where(event >= Settling.RELEASE, Settling.KEEP.value, event))
        when(
            (event == Settling.BEGIN) | (event == Settling.REWIND),
            lambda: BORNE.__setitem__(given.shape.column, 0),
        )

    joints.settle(body, event)
    joints.each(body, joint)


def _show(joints: Elements, body: Array) -> None:
    def joint(given: Given) -> None:
        shape, row = given.shape, FRAMES[0] * OPTIONS.joints[0] + given.shape.column
        position = MOTION_OF.latest[shape.column][0] + shape.start
        report.JOINT_POSITIONS[row] = jnp.where(shape.turns, jnp.degrees(position), position)
        report.JOINT_FORCES[row], BORNE[shape.column] = BORNE[shape.column], 0

    joints.each(body, joint)


ROUTINES: dict[Hook, Callable[..., None]] = {
    elements.POSE: _pose,
    elements.CONCLUDE: _conclude,
    SETTLE: _settle,
    elements.SHOW: _show,
}
