"""Inverse kinematics: damped least squares within the joints' limits, begun again elsewhere if it sticks."""

import logging
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from cubicsim.base.errors import SceneError
from cubicsim.description.description import Joint
from cubicsim.model.placing import numbers_of, rotation_of
from cubicsim.model.skeleton import WORLD, Reading, Rig, Skeleton, cross, product
from cubicsim.model.state import State

WITHIN = 1e-4, 0.05  # m and degrees: a pose that is missed by less is reached
_ATTEMPTS, _ITERATIONS = 48, 60
_AIM = 0.05  # of those errors, at which the search ends
_LEVER = 0.3  # of the chain's length: what a radian counts for
_DAMPING = 1e-5  # the least, which float32 needs for a redundant arm
_LONGEST_STEP = 0.5  # radians
_BETTER = 0.9  # of the best error so far: a pose further from the start must miss by less
_INSIDE = 1e-6  # radians or m within a limit, so that rounding does not carry a joint past it

_log = logging.getLogger("cubicsim")


@jax.tree_util.register_pytree_node_class
class JointPositions(dict[str, Any]):
    """Degrees or metres by name, as `place` and `controls` take them, and how near they bring the link."""

    def __init__(self, positions: Any, reached: Any, position_error: Any, rotation_error: Any) -> None:
        super().__init__(positions)
        self.reached = reached
        self.position_error = position_error  # m
        self.rotation_error = rotation_error  # degrees

    def tree_flatten(self) -> tuple[Any, Any]:
        return (*self.values(), self.reached, self.position_error, self.rotation_error), tuple(self)

    @classmethod
    def tree_unflatten(cls, names: Any, leaves: Any) -> "JointPositions":
        return cls(zip(names, leaves, strict=False), *leaves[len(names) :])


class _Problem(NamedTuple):
    """In the state's pose, with points taken from the link. Unknowns are the free joints' travels from it."""

    points: Any  # (joints, 3): from the root outwards
    axes: Any  # (joints, 3)
    turns: Any  # (joints,): whether each is a hinge
    gears: Any  # (joints, free): each joint's travel for a unit of a free one's
    is_hinge: Any  # (free,)
    limits: Any  # (2, free)
    rotation: Any  # (3, 3): the link's
    target: Any  # (3,)
    wanted: Any  # (3, 3)
    is_oriented: Any  # 1, or 0 if any rotation will do


def solved(
    skeleton: Skeleton | None,
    rig: Rig,
    joints: tuple[Joint, ...],
    state: State,
    link: str,
    position: Any,
    rotation: Any,
) -> JointPositions:
    mark = rig.landmark(link)
    assert skeleton is not None
    if state.positions.ndim > 2:
        raise SceneError(
            "inverse_kinematics takes the state of one world. For a batch, call it under jax.vmap."
        )
    reading = Reading(skeleton, rig, state, (position, rotation))
    xp, row, frame = reading.xp, rig.landmarks[mark][1], reading.landmarks[mark]
    chain = _chain(rig, row)
    if not chain:
        raise SceneError(f"no hinge or slider that can be set moves {link!r}")
    free = list(dict.fromkeys(_leader(rig, joints, column)[0] for column, _ in chain))
    gears = np.array([[_gear(rig, joints, column, own) for own in free] for column, _ in chain])
    now = xp.stack([reading.joint(column)[0] + joints[column].start for column in free])

    end = reading.motion(row).at(frame[0])
    carriers = [reading.motion(child).at(reading.joints[column, 0]) for column, child in chain]
    axes = [
        own.turned(reading.joints[column, 3]) * (1 if rig.joints[column].bodies[0] == child else -1)
        for own, (column, child) in zip(carriers, chain, strict=True)
    ]
    present = product(end.rotation, frame[1:].T)
    problem = _Problem(
        xp.stack([own.point - end.point for own in carriers]),
        xp.stack(axes),
        [joints[column].kind == "hinge" for column, _ in chain],
        gears,
        [joints[column].kind == "hinge" for column in free],
        reading.array(np.transpose([_limits(rig, joints, column) for column in free])) - now,
        present,
        numbers_of(reading, position, (3,), "position") - end.point,
        present if rotation is None else rotation_of(reading, rotation, "the target"),
        rotation is not None,
    )
    dtype = jax.dtypes.canonicalize_dtype(state.positions.dtype)
    travels, errors = map(xp.asarray, _search(_Problem(*(xp.asarray(own, dtype) for own in problem))))
    positions = {rig.joints[own].name: (now + travels)[k] / joints[own].unit for k, own in enumerate(free)}
    found = JointPositions(positions, (errors[0] <= WITHIN[0]) & (errors[1] <= WITHIN[1]), *errors)
    if xp is np and not found.reached:
        turned = f" and {errors[1]:.3g}°" * (rotation is not None)
        _log.warning("the target is out of reach of %r, which misses it by %.3g m%s", link, errors[0], turned)
    return found


def _chain(rig: Rig, row: int) -> list[tuple[int, int]]:
    """The joints above a body that can be set, from the root outwards, each with the body below it."""
    hangs_by, chain = dict(rig.tree), []
    while row != WORLD and (column := hangs_by.get(row)) is not None:
        joint = leader = rig.joints[column]
        while leader.leader is not None:
            leader = rig.joints[leader.leader]
        if joint.kind in ("hinge", "slider") and not (joint.on_loop or leader.on_loop):
            chain.append((column, row))
        row = sum(joint.bodies) - row
    return chain[::-1]


def _leader(rig: Rig, joints: tuple[Joint, ...], column: int) -> tuple[int, float]:
    """The free joint that it follows, which may be itself, and its travel for a unit of that one's."""
    leader, mimic = rig.joints[column].leader, joints[column].mimic
    if leader is None or mimic is None:
        return column, 1.0
    leader, gear = _leader(rig, joints, leader)
    return leader, gear * mimic.multiplier


def _gear(rig: Rig, joints: tuple[Joint, ...], column: int, free: int) -> float:
    leader, gear = _leader(rig, joints, column)
    return gear * (leader == free)


def _limits(rig: Rig, joints: tuple[Joint, ...], free: int) -> tuple[float, float]:
    """Within its own, and those of all that follow it."""
    low, high = -np.inf, np.inf
    for column, joint in enumerate(joints):
        if joint.limits and (gear := _gear(rig, joints, column, free)):
            ends = np.sort((np.array(joint.limits) - joint.start) / gear + joints[free].start)
            low, high = max(low, ends[0]), min(high, ends[1])
    margin = min(_INSIDE, (high - low) / 2)
    return low + margin, high - margin


@jax.jit
def _search(given: _Problem) -> tuple[Array, Array]:
    """The travels, and the errors in m and degrees."""
    problem = lax.stop_gradient(given)
    (low, high), dtype = problem.limits, problem.target.dtype
    spans = jnp.diff(problem.points, axis=0, append=jnp.zeros((1, 3), dtype))
    length = jnp.maximum(jnp.linalg.norm(spans, axis=1).sum(), jnp.linalg.norm(problem.target)) + WITHIN[0]
    units = jnp.where(problem.is_hinge > 0, 1, length)
    weights = jnp.repeat(jnp.stack([1 / length, _LEVER * problem.is_oriented]), 3)

    def errors_of(miss: Array) -> Array:
        sizes = jnp.linalg.norm(miss.reshape(2, 3), axis=1)
        return jnp.stack([sizes[0], jnp.degrees(sizes[1]) * problem.is_oriented])

    def excess(miss: Array) -> Array:
        return (errors_of(miss) / jnp.array(WITHIN, dtype)).max()

    def step_of(travels: Array, miss: Array, slopes: Array, share: float) -> Array:
        """Sugihara's damping is a `share` of the squared error. Joints that press on a limit are left out."""
        miss, slopes = weights * miss, units[:, None] * slopes * weights
        pull = (slopes * miss).sum(axis=1)
        is_free = ~(((travels <= low) & (pull < 0)) | ((travels >= high) & (pull > 0)))
        slopes *= is_free[:, None]
        damping = (_DAMPING + share * (miss**2).sum()) * jnp.eye(len(pull), dtype=dtype)
        return jnp.linalg.solve(product(slopes, slopes.T) + damping, pull * is_free)

    def descend(loop: Any) -> Any:
        count, travels, miss, slopes = loop
        step = step_of(travels, miss, slopes, 0.25)
        travels += units * step / jnp.maximum(abs(step).max() / _LONGEST_STEP, 1)
        return count + 1, (travels := jnp.clip(travels, low, high)), *_measured(problem, travels)

    def attempt(loop: Any) -> Any:
        number, best, best_miss = loop
        ends = (
            jnp.maximum(low, jnp.minimum(high, 0) - 2 * np.pi * units),
            jnp.minimum(high, jnp.maximum(low, 0) + 2 * np.pi * units),
        )
        start = jnp.where(number > 0, ends[0] + (ends[1] - ends[0]) * shares[number], best)
        _, travels, miss, _ = lax.while_loop(
            lambda now: (now[0] < _ITERATIONS) & (excess(now[2]) > _AIM),
            descend,
            (0, start, *_measured(problem, start)),
        )
        sizes = [jnp.linalg.norm(weights * own) for own in (miss, best_miss)]
        is_better = (number == 0) | (sizes[0] < _BETTER * sizes[1]) | (excess(miss) <= 1)
        return number + 1, jnp.where(is_better, travels, best), jnp.where(is_better, miss, best_miss)

    shares = jnp.asarray(np.random.default_rng(0).random((_ATTEMPTS, len(low))), dtype)
    first = 0, jnp.clip(jnp.zeros_like(low), low, high), jnp.full(6, np.inf, dtype)
    _, travels, miss = lax.while_loop(
        lambda now: (now[0] == 0) | ((now[0] < _ATTEMPTS) & (excess(now[2]) > 1)), attempt, first
    )
    # A hinge takes the shorter way round, if its limits allow and it is geared to nothing.
    shorter = travels - 2 * np.pi * jnp.round(travels / (2 * np.pi))
    is_plain = (
        (problem.is_hinge > 0) & (abs(problem.gears).sum(axis=0) == 1) & (problem.gears.max(axis=0) == 1)
    )
    travels = jnp.where(is_plain & (shorter >= low) & (shorter <= high), shorter, travels)
    # One more step, which is not taken, has the solution's derivative.
    further = units * step_of(travels, _measured(given, travels)[0], _measured(problem, travels)[1], 0)
    return travels + (further - lax.stop_gradient(further)), errors_of(miss)


def _measured(problem: _Problem, travels: Array) -> tuple[Array, Array]:
    """The shift and the turn that the link lacks, (6,), and its own for each free joint, (free, 6)."""
    eye = jnp.eye(3, dtype=travels.dtype)

    def joint(above: tuple[Array, Array], own: tuple[Array, ...]) -> tuple[tuple[Array, Array], Array]:
        (turn, shift), (point, axis, turns, travel) = above, own
        along, angle = axis[:, None] * axis, turns * travel
        further = along + jnp.cos(angle) * (eye - along) + jnp.sin(angle) * cross(eye, axis)
        point_now, axis_now = (turn * point).sum(axis=1) + shift, (turn * axis).sum(axis=1)
        turn = product(turn, further)
        shift = point_now - (turn * point).sum(axis=1) + (1 - turns) * travel * axis_now
        return (turn, shift), jnp.stack([point_now, axis_now])

    moves = (problem.gears * travels).sum(axis=1)
    (turn, place), screws = lax.scan(joint, (eye, 0 * eye[0]), (*problem[:3], moves))
    points, axes, turns = screws[:, 0], screws[:, 1], problem.turns[:, None]
    slopes = jnp.hstack([turns * cross(axes, place - points) + (1 - turns) * axes, turns * axes])
    lacking = product(problem.wanted, product(turn, problem.rotation).T)
    sine = cross(eye, lacking.T).sum(axis=0) / 2
    size, cosine = jnp.sqrt((sine**2).sum() + 1e-20), (jnp.trace(lacking) - 1) / 2
    # A half turn has no sine to tell its axis, so any will do to begin with.
    rotation = jnp.where(
        size > 1e-4, sine * (jnp.arctan2(size, cosine) / size), jnp.where(cosine > 0, sine, np.pi * eye[0])
    )
    return jnp.append(problem.target - place, rotation), product(problem.gears.T, slopes)
