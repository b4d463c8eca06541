"""Setting joints' positions and speeds and bodies' poses and twists: forward kinematics on a state."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.model.skeleton import WORLD, Motion, Reading, Rig, Skeleton, cross, product
from cubicsim.model.state import State


class Wanted(NamedTuple):
    joints: Mapping[str, Any]
    speeds: Mapping[str, Any]
    poses: Mapping[str, Any]
    twists: Mapping[str, Any]


def placed(
    skeleton: Skeleton | None, rig: Rig, spans: Sequence[tuple[int, int]], state: State, wanted: Wanted
) -> State:
    """`spans` are each body's first vertex and the one after its last. What is not named keeps its value."""
    if skeleton is None:
        raise SceneError("the model has no rigid body. Give other bodies new positions with state.replace.")
    reading = Reading(skeleton, rig, state, [list(each.values()) for each in wanted])
    if state.positions.ndim > 2:
        raise SceneError("place takes the state of one world. For a batch, call it under jax.vmap.")
    travels, speeds = (
        _joint_values(reading, wanted.joints, "joints"),
        _joint_values(reading, wanted.speeds, "speeds"),
    )
    top_of: dict[int, int] = {}
    for row, column in rig.tree:
        parent = WORLD if column is None else sum(rig.joints[column].bodies) - row
        top_of[row] = row if parent == WORLD else top_of[parent]
    rows = [rig.joints[column].bodies for column in (*travels, *speeds)]
    tops = {top_of[row] for pair in rows for row in pair if row != WORLD}
    held = {key: _floating(rig, top_of, getattr(wanted, key), key) for key in ("poses", "twists")}
    tops |= {*held["poses"], *held["twists"]}

    motions = {WORLD: reading.motion(WORLD)}
    for row, column in rig.tree:
        if top_of[row] in tops:
            motions[row] = (
                reading.motion(row)
                if column is None
                else _hung(reading, motions, row, column, travels, speeds)
            )
    for top in {*held["poses"], *held["twists"]}:
        members = [row for row in top_of if top_of[row] == top]
        if name := held["poses"].get(top):
            motions |= _posed(reading, motions, members, name, wanted.poses[name])
        if name := held["twists"].get(top):
            motions |= _thrown(reading, motions, members, name, wanted.twists[name])
    del motions[WORLD]

    positions, velocities = (
        reading.array(state.positions) + reading.array(state._remainder),
        reading.array(state.velocities).copy(),
    )
    for row, motion in motions.items():
        own = slice(*spans[row])
        moved = motion.at(reading.points[own])
        positions, velocities = _set(positions, own, moved.point), _set(velocities, own, moved.velocity)
    carried = _carried(rig, motions, {*travels, *speeds})
    for row, carrier in carried.items():
        own = slice(*spans[row])
        points, rates = _along(reading.motion(carrier), motions[carrier], positions[own], velocities[own])
        positions, velocities = _set(positions, own, points), _set(velocities, own, rates)
    turns = reading.array(state._joints.position).copy()
    for column, travel in travels.items():
        turns = _set(turns, column, travel)
    new = state.replace(positions=positions, velocities=velocities)
    if reading.xp is not np:  # traced positions are rounded, and what stays must not be
        kept: Any = np.ones((len(positions), 1), bool)
        for row in (*motions, *carried):
            kept[slice(*spans[row])] = False
        new = replace(new, _remainder=kept * (state.positions - new.positions + state._remainder))
    return new._with_turns(turns)


def _carried(rig: Rig, motions: dict[int, Motion], driven: set[int]) -> dict[int, int]:
    """For each deformable body that moves along, the rigid one that carries it.

    One whose holders do not all move as one has no pose that follows from theirs, and stays.
    """
    piece = {WORLD: WORLD}  # the same for bodies with no joint between them that is set
    for row, column in rig.tree:
        parent = row if column is None or column in driven else sum(rig.joints[column].bodies) - row
        piece[row] = piece.get(parent, row)
    return {
        row: carriers[0]
        for rows, carriers in rig.riders
        if len({piece[each] for each in carriers}) == 1 and carriers[0] in motions
        for row in rows
    }


def _along(old: Motion, new: Motion, points: Any, velocities: Any) -> tuple[Any, Any]:
    """Points keep their places and their velocities in a body's frame."""
    back = old._replace(rotation=old.rotation.T)
    starts = old.anchor + back.turned(points - old.point)
    moved = new.at(starts)
    return moved.point, moved.velocity + new.turned(back.turned(velocities - old.at(starts).velocity))


def _set(array: Any, place: Any, value: Any) -> Any:
    if not isinstance(array, np.ndarray):
        return array.at[place].set(value)
    array[place] = value
    return array


def numbers_of(reading: Reading, value: Any, shape: tuple[int, ...], label: str) -> Any:
    try:
        array = reading.array(value)
    except (TypeError, ValueError):
        array = None
    if array is None or array.shape != shape or (reading.xp is np and not np.isfinite(array).all()):
        wanted = f"finite numbers of shape {shape}" if shape else "one finite number"
        raise SceneError(f"{label} must be {wanted}, not {value!r}")
    return array


def _joint_values(reading: Reading, given: Mapping[str, Any], key: str) -> dict[int, Any]:
    """By column, in radians or metres from the start, with those of the joints that mimic them."""
    rig, values = reading.rig, {}
    for name, value in given.items():
        joint = rig.joints[column := rig.column(name)]
        if joint.kind not in ("hinge", "slider"):
            raise SceneError(f"{key}: {name!r} is a {joint.kind}, which has no position or speed")
        if joint.leader is not None:
            raise SceneError(f"{key}: {name!r} cannot be set{rig.hint(name)}")
        start = reading.joints[column, 4, 0] if key == "joints" else 0
        values[column] = numbers_of(reading, value, (), f"{key}[{name!r}]") * joint.unit - start
    for leader in (waiting := list(values)):
        if rig.joints[leader].on_loop:
            raise SceneError(
                f"{key}: {rig.joints[leader].name!r} is part of a closed loop, and cannot be set alone"
            )
        for column, joint in enumerate(rig.joints):
            if joint.leader == leader:
                values[column] = reading.joints[column, 4, 2] * values[leader]
                waiting.append(column)
    return values


def _floating(rig: Rig, top_of: dict[int, int], given: Mapping[str, Any], key: str) -> dict[int, str]:
    """The name that is given in each floating tree, by the tree's root."""
    found: dict[int, str] = {}
    for name in given:
        top = top_of.get(rig.landmarks[rig.landmark(name)][1])
        if top is None or dict(rig.tree)[top] is not None:
            raise SceneError(f"{key}: {name!r} is held to the world, so only its joints can move it")
        if found.setdefault(top, name) != name:
            raise SceneError(f"{key}: {name!r} and {found[top]!r} are jointed, so give only one of them")
    return found


def _hung(
    reading: Reading,
    motions: dict[int, Motion],
    row: int,
    column: int,
    travels: dict[int, Any],
    speeds: dict[int, Any],
) -> Motion:
    """A body's motion from its parent's new one. Outside loops, the joint's give is taken out."""
    xp, joint, (point, _, _, axis, _) = reading.xp, reading.rig.joints[column], reading.joints[column]
    parent = motions[above := sum(joint.bodies) - row]
    turn, shift, slide, spin = xp.eye(3, dtype=reading.dtype), 0 * axis, 0 * axis, 0 * axis
    if joint.kind == "ball" or joint.on_loop:
        own, before = reading.motion(row).at(point), reading.motion(above).at(point)
        back, apart = before._replace(rotation=before.rotation.T), own.point - before.point
        turn, shift, spin = (
            product(back.rotation, own.rotation),
            back.turned(apart),
            back.turned(own.spin - before.spin),
        )
        slide = back.turned(own.velocity - before.velocity - cross(before.spin, apart))
    elif joint.kind != "weld":
        travel, speed = reading.joint(column)
        travel, speed = travels.get(column, travel), speeds.get(column, speed)
        axis = axis if joint.bodies[0] == row else -axis
        if joint.kind == "slider":
            shift, slide = travel * axis, speed * axis
        else:
            along = axis[:, None] * axis
            turn, spin = (
                along + xp.cos(travel) * (turn - along) + xp.sin(travel) * cross(turn, axis),
                speed * axis,
            )
    there = parent.at(point + shift)
    return Motion(
        point,
        there.point,
        product(parent.rotation, turn),
        there.velocity + parent.turned(slide),
        parent.spin + parent.turned(spin),
    )


def _pair(value: Any, label: str, wanted: str) -> Any:
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise SceneError(f"{label} must be {wanted}, not {value!r}")
    return value


def _posed(
    reading: Reading, motions: dict[int, Motion], members: list[int], name: str, pose: Any
) -> dict[int, Motion]:
    """The bodies moved as one, so that the named frame has this pose. Their velocities turn along."""
    label, mark = f"poses[{name!r}]", reading.rig.landmark(name)
    position, rotation = _pair(pose, label, "a position and a rotation")
    frame = reading.landmarks[mark]
    now, wanted = motions[reading.rig.landmarks[mark][1]].at(frame[0]), rotation_of(reading, rotation, label)
    turn = product(product(wanted, frame[1:]), now.rotation.T)
    move = Motion(
        now.point,
        numbers_of(reading, position, (3,), f"{label}'s position"),
        turn,
        0 * now.spin,
        0 * now.spin,
    )
    return {
        row: Motion(
            old.anchor,
            move.at(old.point).point,
            _squared_up(product(turn, old.rotation)),
            *map(move.turned, old[3:]),
        )
        for row, old in motions.items()
        if row in members
    }


def _thrown(
    reading: Reading, motions: dict[int, Motion], members: list[int], name: str, twist: Any
) -> dict[int, Motion]:
    label, mark = f"twists[{name!r}]", reading.rig.landmark(name)
    velocity, spin = (
        numbers_of(reading, each, (3,), label) for each in _pair(twist, label, "a velocity and a spin")
    )
    now = motions[reading.rig.landmarks[mark][1]].at(reading.landmarks[mark, 0])
    faster, more = velocity - now.velocity, spin * (np.pi / 180) - now.spin
    return {
        row: old._replace(
            velocity=old.velocity + faster + cross(more, old.point - now.point), spin=old.spin + more
        )
        for row, old in motions.items()
        if row in members
    }


def rotation_of(reading: Reading, given: Any, label: str) -> Any:
    """From a matrix, or from degrees about the fixed x, y and z in turn."""
    xp, is_matrix = reading.xp, sum(map(np.size, jax.tree.leaves(given))) > 3
    numbers = numbers_of(reading, given, (3, 3) if is_matrix else (3,), f"{label}'s rotation")
    if is_matrix:
        if xp is np and (abs(numbers @ numbers.T - np.eye(3)).max() > 1e-3 or np.linalg.det(numbers) < 0):
            raise SceneError(f"{label}'s matrix is not a rotation")
        return _squared_up(numbers)
    eye = rotation = xp.eye(3, dtype=reading.dtype)
    for axis, angle in zip(eye, numbers * (np.pi / 180), strict=True):
        along = axis[:, None] * axis
        rotation = product(along + xp.cos(angle) * (eye - along) + xp.sin(angle) * cross(eye, axis), rotation)
    return rotation


def _squared_up(rotation: Any) -> Any:
    """A step of Newton and Schulz, so that rounding does not add up over many resets."""
    return 1.5 * rotation - 0.5 * product(rotation, product(rotation.T, rotation))
