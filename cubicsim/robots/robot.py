"""A robot as its file has it: a tree of links, in metres and radians. Poses are 4×4 matrices."""

from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from cubicsim.description.description import Motor, Sensor, Vector
from cubicsim.mesh.mesh import Mesh


@dataclass
class Dof:
    """A joint between a link and its parent. `point` and `axis` are in the link's frame."""

    name: str
    kind: str  # "hinge", "slider", "ball" or "free"
    point: np.ndarray
    axis: np.ndarray
    zero: float = 0.0  # its position where the file places the link
    limits: tuple[float, float] | None = None
    passive: dict[str, float] = field(default_factory=dict)  # damping, friction, armature, stiffness, rest
    forces: tuple[float, ...] = (-np.inf, np.inf)  # the least and the most that its actuators may exert
    max_speed: float = np.inf
    motor: Motor | None = None  # a target is replaced by the starting position
    target: float | None = None  # or by this, a keyframe's
    follows: tuple[str, float, float] | None = None  # another joint, a multiplier and an offset
    turn: np.ndarray = field(default_factory=lambda: np.zeros(3))  # a ball's at the start: axis times angle
    speeds: np.ndarray = field(default_factory=lambda: np.zeros(6))  # at the start, as MuJoCo's qvel

    def limited(self, motor: Motor) -> Motor:
        least, most = self.forces
        return replace(motor, max_force=max(-least, most), forces=None if least == -most else (least, most))


@dataclass(eq=False)
class Shape:
    mesh: Mesh
    pose: np.ndarray  # in its link's frame
    color: Vector | None = None
    friction: float | None = None  # against what is not in the file
    geom: int = -1  # its row of `Robot.frictions`
    cylinder: tuple[float, float] | None = None  # its radius and height, if it is one


@dataclass
class Link:
    name: str
    parent: int  # -1 for the first, which is the file's world
    pose: np.ndarray  # in its parent's frame
    dofs: list[Dof] = field(default_factory=list)  # applied in turn; none, where it is fixed to its parent
    mass: float = 0.0
    centre: np.ndarray = field(default_factory=lambda: np.zeros(3))
    moments: np.ndarray = field(
        default_factory=lambda: np.zeros((3, 3))
    )  # about the centre, in the link's axes
    shapes: list[Shape] = field(default_factory=list)  # that collide
    looks: list[Shape] = field(default_factory=list)  # that are seen, which may be among those
    lift: float = 0.0  # the part of its weight that is compensated
    is_mocap: bool = False
    is_stage: bool = False  # it is not in the file, but lies between two joints of one link
    weld: str | None = None  # the name of its fixed joint


@dataclass
class Loop:
    """A joint outside the tree."""

    name: str
    links: tuple[int, int]
    points: np.ndarray  # (2, 3): in each link's frame
    turn: (
        np.ndarray | None
    )  # (3, 3): of a weld, the second link's axes in the first's. None for a ball joint.


@dataclass
class Cable:
    """A spatial tendon. What follows `points` is as a `Tendon` has it."""

    name: str
    links: list[int]
    points: np.ndarray  # (points, 3): in each link's frame
    shares: np.ndarray
    stiffness: float
    damping: float
    slack: tuple[float, float]
    limits: tuple[float, float] | None


@dataclass
class Ground:
    name: str
    pose: np.ndarray  # whose z is the normal
    geom: int
    friction: float | None


@dataclass
class Robot:
    """A link comes after its parent."""

    links: list[Link]
    loops: list[Loop] = field(default_factory=list)
    cables: list[Cable] = field(default_factory=list)
    planes: list[Ground] = field(default_factory=list)
    frictions: np.ndarray | None = None  # of MJCF's geoms with each other; NaN where they do not collide
    keyframe: dict[str, float] = field(default_factory=dict)  # the positions in the one that was asked for
    notes: list[str] = field(default_factory=list)
    sensors: list[Sensor] = field(default_factory=list)  # each in the frame of the link that it names

    @property
    def dofs(self) -> dict[str, Dof]:
        """The hinges and sliders."""
        return {dof.name: dof for link in self.links for dof in link.dofs if dof.kind in ("hinge", "slider")}

    def poses(self, positions: dict[str, float]) -> list[np.ndarray]:
        """Of each link, in the file's world."""
        poses: list[np.ndarray] = []
        for link in self.links:
            pose = poses[link.parent] @ link.pose if poses else link.pose
            for dof in link.dofs:
                pose = pose @ _screw(dof, positions.get(dof.name, dof.zero) - dof.zero)
            poses.append(pose)
        return poses

    def twists(self, poses: list[np.ndarray]) -> np.ndarray:
        """(links, 2, 3): each one's starting spin, and its velocity at the origin. None has two joints."""
        twists = np.zeros((len(self.links), 2, 3))
        for index, (link, pose) in enumerate(zip(self.links[1:], poses[1:], strict=True), 1):
            twists[index], linear = twists[link.parent], pose[:3, :3]
            for dof in link.dofs:
                spin, slide = {
                    "hinge": (dof.speeds[0] * dof.axis, np.zeros(3)),
                    "slider": (np.zeros(3), dof.speeds[0] * linear @ dof.axis),
                    "ball": (dof.speeds[:3], np.zeros(3)),
                    "free": (dof.speeds[3:], poses[0][:3, :3] @ dof.speeds[:3]),
                }[dof.kind]
                spin = linear @ spin / np.linalg.norm(linear[0])
                twists[index] += spin, slide - np.cross(spin, carried(pose, dof.point))
        return twists

    def ancestors(self, index: int) -> list[int]:
        """The link itself, and on up to the world."""
        line = [index]
        while line[-1]:
            line.append(self.links[line[-1]].parent)
        return line

    def dofs_on_loops(self) -> set[str]:
        sides = [{*self.ancestors(loop.links[0])} ^ {*self.ancestors(loop.links[1])} for loop in self.loops]
        return {dof.name for side in sides for index in side for dof in self.links[index].dofs}


def pose_of(position: Any, quaternion: Any = (1, 0, 0, 0)) -> np.ndarray:
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = (
        Rotation.from_quat(np.array(quaternion), scalar_first=True).as_matrix(),
        position,
    )
    return pose


def unused(name: str, taken: set[str]) -> str:
    """The name, with a number if it is among those `taken`. It then joins them."""
    found = next(each for each in (f"{name}-{n}" if n > 1 else name for n in count(1)) if each not in taken)
    taken.add(found)
    return found


def carried(pose: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ pose[:3, :3].T + pose[:3, 3]


def _screw(dof: Dof, travel: float) -> np.ndarray:
    pose = np.eye(4)
    if dof.kind in ("hinge", "ball"):
        pose[:3, :3] = Rotation.from_rotvec(dof.turn + travel * dof.axis).as_matrix()
        pose[:3, 3] = dof.point - pose[:3, :3] @ dof.point
    elif dof.kind == "slider":
        pose[:3, 3] = travel * dof.axis
    return pose
