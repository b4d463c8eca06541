"""A robot as its file has it: a tree of links, in metres and radians. Poses are 4×4 matrices."""

from dataclasses import dataclass, field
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
    max_force: float = np.inf
    max_speed: float = np.inf
    motor: Motor | None = None  # a target is replaced by the starting position
    follows: tuple[str, float, float] | None = None  # another joint, a multiplier and an offset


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
    shapes: list[Mesh] = field(default_factory=list)  # that collide, in the link's frame
    looks: list[Mesh] = field(default_factory=list)  # to show, if it has none of those
    friction: float | None = None
    color: Vector | None = None
    lift: float = 0.0  # the part of its weight that is compensated
    weld: str | None = None  # the name of its fixed joint


@dataclass
class Loop:
    """A joint outside the tree."""

    name: str
    kind: str  # "ball" or "weld"
    links: tuple[int, int]
    points: np.ndarray  # (2, 3): in each link's frame


@dataclass
class Robot:
    """A link comes after its parent."""

    links: list[Link]
    loops: list[Loop] = field(default_factory=list)
    planes: dict[str, np.ndarray] = field(default_factory=dict)  # poses, whose z is the normal
    exempt: set[frozenset[int]] = field(default_factory=set)  # pairs of links that do not collide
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


def carried(pose: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ pose[:3, :3].T + pose[:3, 3]


def _screw(dof: Dof, travel: float) -> np.ndarray:
    pose = np.eye(4)
    if dof.kind == "hinge":
        pose[:3, :3] = Rotation.from_rotvec(travel * dof.axis).as_matrix()
        pose[:3, 3] = dof.point - pose[:3, :3] @ dof.point
    elif dof.kind == "slider":
        pose[:3, 3] = travel * dof.axis
    return pose
