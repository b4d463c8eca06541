"""Rigid bodies' motions and joints' positions, read from a state's vertices.

Plain arrays are worked on by NumPy in float64, which compiles nothing, and traced ones by JAX.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.base.messages import nearest
from cubicsim.engine.potentials.joint_frames import PUT_ELSEWHERE
from cubicsim.model.state import State
from cubicsim.xla.calling import is_traced

WORLD = -1


class Skeleton(NamedTuple):
    """As the scene starts."""

    corners: np.ndarray  # (bodies, 4): the vertices that a rigid body's pose is read from
    points: np.ndarray  # (vertices, 3), m
    landmarks: np.ndarray  # (landmarks, 4, 3): an origin and three axes
    joints: np.ndarray  # (joints, 5, 3): the same, and then its start, its limits' middle and its multiplier


class Coupling(NamedTuple):
    name: str
    kind: str
    bodies: tuple[int, int]
    leader: int | None  # the joint that it mimics
    on_loop: bool

    @property
    def unit(self) -> float:
        return np.pi / 180 if self.kind == "hinge" else 1.0


@dataclass(frozen=True)
class Rig:
    """The part of a skeleton that is never traced."""

    landmarks: tuple[tuple[str, int], ...] = ()  # each one's name and body
    joints: tuple[Coupling, ...] = ()
    tree: tuple[tuple[int, int | None], ...] = ()  # each rigid body after its parent, and the joint to that
    # Deformable bodies that are tied to each other, and the rigid ones that they are attached to.
    riders: tuple[tuple[tuple[int, ...], tuple[int, ...]], ...] = ()

    def column(self, name: str | int) -> int:
        names = [joint.name for joint in self.joints]
        if str(name) not in names:
            raise SceneError(f"there is no joint {name!r}{nearest(str(name), names)}")
        return names.index(str(name))

    def landmark(self, name: str) -> int:
        names = [mark[0] for mark in self.landmarks]
        if name not in names:
            raise SceneError(f"there is no rigid body or link {name!r}{nearest(name, names)}")
        return names.index(name)

    def hint(self, name: str) -> str:
        leader = self.joints[self.column(name)].leader
        return "" if leader is None else f": it mimics {self.joints[leader].name!r}"


class Motion(NamedTuple):
    """Of a body since the start. What was at `anchor` is now at `point`, which has the `velocity`."""

    anchor: Any  # (3,), m
    point: Any  # (..., 3), m
    rotation: Any  # (..., 3, 3)
    velocity: Any  # (..., 3), m/s
    spin: Any  # (..., 3), rad/s

    def turned(self, vectors: Any) -> Any:
        """Written out, so that no product runs at reduced precision on a GPU."""
        return (self.rotation * vectors[..., None, :]).sum(axis=-1)

    def at(self, start: Any) -> "Motion":
        """The same motion, of what was at another point."""
        arm = self.turned(start - self.anchor)
        return Motion(
            start, self.point + arm, self.rotation, self.velocity + cross(self.spin, arm), self.spin
        )


def cross(a: Any, b: Any) -> Any:
    return a[..., [1, 2, 0]] * b[..., [2, 0, 1]] - a[..., [2, 0, 1]] * b[..., [1, 2, 0]]


def product(a: Any, b: Any) -> Any:
    return (a[..., None] * b[..., None, :, :]).sum(axis=-2)


class Reading:
    """Of one state, or a batch of them. `others` are further numbers that may be traced."""

    def __init__(self, skeleton: Skeleton, rig: Rig, state: State, others: Any = ()) -> None:
        if not isinstance(state, State) or state.positions.shape[-2:] != skeleton.points.shape[-2:]:
            raise SceneError("the state must be a state of this model")
        traced = is_traced((state.positions, state.velocities, state._joints, others))
        self.xp: Any = jnp if traced else np
        self.dtype = state.positions.dtype if traced else np.float64
        self.rig, self._state, self._corners = rig, state, self.xp.asarray(skeleton.corners)
        self._rigid = dict(rig.tree)
        self.points, self.landmarks, self.joints = (self.array(each) for each in skeleton[1:])

    def array(self, values: Any) -> Any:
        return self.xp.asarray(values, self.dtype)

    def motion(self, row: int) -> Motion:
        xp, state = self.xp, self._state
        if row not in self._rigid:
            still = xp.zeros((*state.positions.shape[:-2], 3), self.dtype)
            return Motion(
                xp.zeros(3, self.dtype), still, still[..., None] + xp.eye(3, dtype=self.dtype), still, still
            )
        corners = self._corners[row]
        rounded, remainder, velocities, start = (
            self.array(xp.asarray(each)[..., corners, :])
            for each in (state.positions, state._remainder, state.velocities, self.points)
        )
        sides = start[1:] - start[0]
        inverse = cross(sides[np.array([1, 2, 0])], sides[np.array([2, 0, 1])])
        inverse = inverse / (inverse[0] * sides[0]).sum()

        def linear(values: Any) -> Any:
            return product((values[..., 1:, :] - values[..., :1, :]).swapaxes(-1, -2), inverse)

        rotation = linear(rounded) + linear(remainder)
        spin = cross(rotation.swapaxes(-1, -2), linear(velocities).swapaxes(-1, -2)).sum(axis=-2) / 2
        return Motion(
            start[0], rounded[..., 0, :] + remainder[..., 0, :], rotation, velocities[..., 0, :], spin
        )

    def joint(self, column: int) -> tuple[Any, Any]:
        """Its travel from the start and its speed, in radians or metres, as the next step will find them."""
        xp, joint, (point, x, y, z, (_, middle, _)) = self.xp, self.rig.joints[column], self.joints[column]
        first, second = (self.motion(row).at(point) for row in joint.bodies)
        last = type(self._state._joints)(*(self.array(own)[..., column] for own in self._state._joints))
        axis, apart = second.turned(z), first.point - second.point
        if joint.kind == "slider":
            travel = (apart * axis).sum(axis=-1)
            rate = first.velocity - second.velocity - cross(second.spin, apart)
        else:
            travel = xp.arctan2(*((first.turned(x) * second.turned(each)).sum(axis=-1) for each in (y, x)))
            left_at, rate = last.position, first.spin - second.spin
            travel = travel + 2 * np.pi * xp.round((left_at - travel) / (2 * np.pi))
            turns = xp.where(
                abs(travel - left_at) > PUT_ELSEWHERE, xp.round((middle - travel) / (2 * np.pi)), 0
            )
            travel = travel + 2 * np.pi * turns
        return travel, xp.where(last.known > 0, last.speed, (rate * axis).sum(axis=-1))[()]
