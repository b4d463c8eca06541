"""A scene after validation: plain data in world coordinates, SI units and radians."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from cubicsim.mesh.authored import Authored
from cubicsim.mesh.mesh import Mesh

Vector = tuple[float, float, float]
ALPHA = "generalized-alpha"  # the default integrator, but with a restitution of 1 by default
BACKWARD_EULER = "backward-euler"


@dataclass(frozen=True)
class Gusts:
    """A wind that is interpolated linearly, and is steady before the first key and after the last."""

    times: np.ndarray  # (keys,), s
    velocities: np.ndarray  # (keys, 3), m/s


@dataclass(frozen=True)
class Settings:
    dt: float = 0.01
    duration: float = 2.0
    steps_per_frame: int = 1
    gravity: Vector = (0.0, 0.0, -9.81)
    integrator: str = "adaptive"
    tolerance: float = 1e-3
    max_iterations: int = 100
    retry: bool = True
    precision: str = "mixed"
    barrier: str = "cubic"
    gap: float = 1e-3
    friction: float = 0.3
    wind: Vector | Gusts = (0.0, 0.0, 0.0)
    air_density: float = 1.2
    air_pressure: float = 101325.0
    restitution: float | None = None
    pre_roll: float = 0.0  # s, in whole steps: the clock starts so long before 0


@dataclass(frozen=True)
class KeyedMotion:
    """Poses measured from the start, interpolated linearly. The first key is at time 0 or before."""

    times: np.ndarray  # (keys,), s
    translations: np.ndarray  # (keys, 3), m
    rotations: np.ndarray  # (keys, 3), rad: an axis scaled by its angle
    pivots: np.ndarray  # (keys, 3), m


@dataclass(frozen=True)
class Frames:
    """Positions interpolated linearly. The first is the start: at time 0, or as the pre-roll begins."""

    times: np.ndarray  # (frames,), s
    positions: np.ndarray  # (frames, vertices, 3), m


@dataclass(frozen=True)
class Number:
    """The value of a parameter that an energy declares, and that `Body` has no field for."""

    name: str
    value: float


@dataclass(frozen=True)
class Weave:
    warp: np.ndarray  # (triangles, 3): the way that it runs in the rest shape. The weft is square to it.


@dataclass(frozen=True)
class Variation:
    """How a parameter varies over a body, whose own number is the mean of its size."""

    name: str
    factors: np.ndarray  # (vertices,)


@dataclass(frozen=True)
class Inertia:
    """How a rigid body's mass lies, where that is not as its mesh has it."""

    volume: float  # m³, or m² of a thin shell: what the body's density is multiplied by
    centre: np.ndarray  # (3,), m
    spread: np.ndarray  # (3, 3), m²: the covariance of the mass about its centre


@dataclass(frozen=True)
class Landmark:
    """A named frame that is fixed in a body, as it starts."""

    name: str
    origin: np.ndarray  # (3,), m
    rotation: np.ndarray  # (3, 3): its axes, as columns


@dataclass(frozen=True)
class Round:
    """A true sphere or capsule of a rigid body: all that lies within `radius` of a segment."""

    ends: np.ndarray  # (2, 3), m, in the world as the body starts; equal for a sphere
    radius: float
    first: int  # the run of the body's vertices that only draws it
    count: int


@dataclass(frozen=True)
class Ignored:
    """The elements of a collider that touch nothing, by their numbers."""

    triangles: np.ndarray
    edges: np.ndarray


@dataclass(frozen=True)
class Body:
    """A body with a mesh.

    `mesh.triangles` is its contact surface, wound outwards where closed, and `mesh.edges` its line
    elements. `mesh.tets` have positive volume, and are present only for solids and solid springs.
    Vertices that no element uses keep their place in the numbering and take no part. A grain is a line
    element from a vertex to itself.
    """

    name: str
    kind: str
    mesh: Mesh
    rest_points: np.ndarray  # (vertices, 3), m
    velocity: Vector = (0.0, 0.0, 0.0)
    spin: Vector = (0.0, 0.0, 0.0)
    density: float = 1000.0
    young: float = 1e6
    poisson: float = 0.3
    damping: float = 0.0
    stiffness: float | None = None
    thickness: float = 0.0  # of a sheet; contact keeps half of it on each side
    radius: float = 0.0  # of a line, or of each grain
    strain_limit: float | None = None
    friction: float | None = None
    self_contact: bool = True
    force: Vector = (0.0, 0.0, 0.0)
    script: KeyedMotion | Frames | None = None
    numbers: tuple[Number, ...] = ()
    color: Vector | None = None  # sRGB, 0 to 1
    authored: Authored | None = None  # of a mesh from a file of polygons
    inertia: Inertia | None = None
    passes_through: tuple[str, ...] = ()  # the names of other bodies
    ghost: bool = False  # it touches nothing
    landmarks: tuple[Landmark, ...] = ()  # a rigid body's own frame, and those of the links that it carries
    weave: Weave | None = None  # its moduli are among the numbers
    variation: tuple[Variation, ...] = ()
    twist: bool = False  # whether a rod resists it
    rounds: tuple[Round, ...] = ()  # their vertices and triangles touch nothing
    lift: float = 0.0  # the part of its weight that is compensated
    ignored: Ignored | None = None

    @property
    def remembers(self) -> bool:
        """Whether its stress follows from more than its positions."""
        return self.twist or any(each.name == "yield_stress" for each in self.numbers)

    def factors(self, name: str) -> np.ndarray:
        """(vertices,): what a parameter is multiplied by."""
        return next(
            (each.factors for each in self.variation if each.name == name), np.ones(len(self.rest_points))
        )

    def at_vertices(self, name: str) -> np.ndarray:
        given = vars(self) | {each.name: each.value for each in self.numbers}
        return given[name] * self.factors(name)

    @property
    def sections(self) -> np.ndarray:
        """(vertices,): what turns its area or length into volume: m, m², or 1."""
        if self.thickness:
            return self.at_vertices("thickness")
        return np.pi * self.at_vertices("radius") ** 2 if self.radius else np.ones(len(self.rest_points))


@dataclass(frozen=True)
class Plane:
    name: str
    point: Vector
    normal: Vector  # of unit length
    friction: float | None = None
    script: KeyedMotion | None = None
    color: Vector | None = None
    numbers: tuple[Number, ...] = ()


@dataclass(frozen=True)
class Pin:
    name: str | None
    body: str
    vertices: np.ndarray  # (pinned,), in the body's own numbering; no vertex is in two pins
    until: float = float("inf")
    script: KeyedMotion | Frames | None = None
    stiffness: float | None = None  # N/m for each vertex, if it is soft
    parent: str | None = None  # the collider that it follows, in place of a script
    key: str | None = None  # of a soft one: its entry's dotted path


@dataclass(frozen=True)
class Attachment:
    """To a body that moves. One to a collider is a `Pin`."""

    body: str
    vertices: np.ndarray  # (attached,), in the body's own numbering
    to: str
    stiffness: float | None = None  # N/m for each vertex, if it is soft
    key: str | None = None  # of a soft one: its entry's dotted path

    @property
    def bodies(self) -> tuple[str, str]:
        return self.body, self.to


@dataclass(frozen=True)
class Overlap:
    """The first body's elements that have any of these vertices pass through the second."""

    bodies: tuple[str, str]
    vertices: np.ndarray  # in the first body's own numbering


@dataclass(frozen=True)
class Pair:
    bodies: tuple[str, str]
    friction: float | None = None
    collide: bool = True
    restitution: float | None = None
    adhesion: float | None = None  # Pa


@dataclass(frozen=True)
class Stitch:
    bodies: tuple[str, str]
    vertices: np.ndarray  # (seams, 2), each in its body's own numbering
    strength: float | None = None  # N, of each pair
    tear_stress: float | None = None  # Pa


@dataclass(frozen=True)
class Motor:
    """Exactly one of `speed`, `target` and `force` is given. Without gains, a motor is rigid."""

    speed: float | None = None
    target: float | None = None
    max_force: float = float("inf")
    force: float | None = None
    stiffness: float = 0.0
    damping: float = 0.0
    max_speed: float = float("inf")
    forces: tuple[float, float] | None = None  # the least and the most, where they are not ±max_force

    @property
    def goal(self) -> str:
        """The key that controls set."""
        return next(key for key in ("speed", "target", "force") if getattr(self, key) is not None)


@dataclass(frozen=True)
class Mimic:
    """A joint moves `multiplier` times as far from its start as the one that it follows."""

    joint: str
    multiplier: float = 1.0


@dataclass(frozen=True)
class Joint:
    name: str | None
    kind: str
    bodies: tuple[str, str]  # either may be "world"; the position is the first's, relative to the second
    point: Vector
    axis: Vector  # of unit length
    limits: tuple[float, float] | None = None
    motor: Motor | None = None
    start: float = 0.0  # its position as the bodies are placed
    damping: float = 0.0
    friction: float = 0.0
    armature: float = 0.0
    stiffness: float = 0.0
    rest: float = 0.0  # the position at which that spring is slack
    mimic: Mimic | None = None
    turn: Vector = (0.0, 0.0, 0.0)  # of a ball as placed, from where its spring and limits are measured
    collide: bool = False  # whether its two bodies do

    @property
    def unit(self) -> float:
        """Radians or metres for each of the degrees or metres that users give."""
        return np.pi / 180 if self.kind == "hinge" else 1.0

    @property
    def moving_body(self) -> str:
        return next(name for name in self.bodies if name != "world")


@dataclass(frozen=True)
class Tendon:
    """Straight runs from each point to the next. Its length has a spring, a damper and limits."""

    name: str
    bodies: tuple[str, ...]  # that carry the points: rigid ones, or "world"
    points: np.ndarray  # (points, 3), m, at the start
    shares: np.ndarray  # (points - 1,): of each run's length in the tendon's. A pulley's branches have less.
    stiffness: float = 0.0
    damping: float = 0.0
    slack: tuple[float, float] = (0.0, 0.0)  # the lengths between which the spring does nothing
    limits: tuple[float, float] | None = None


@dataclass(frozen=True)
class Tree:
    """The bodies of one robot that are joined by other than free joints, or through its fixed base."""

    links: tuple[str, ...]


@dataclass(frozen=True)
class Sensor:
    name: str
    kind: str
    body: str  # the body or the plane that carries it, or "world"
    origin: Vector  # m, as the scene starts
    axes: tuple[float, ...]  # its x, y and z then, one after another
    grid: tuple[int, ...] = ()  # the rows and columns of a camera's pixels or a pad's taxels
    size: tuple[float, ...] = ()  # m: of a pad, along its x and y, and z if it is a box
    fov: float = np.pi / 4  # from the top of a camera's image to the bottom
    near: float = 1e-3  # m
    far: float = 100.0  # m

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """Of the fields of its reading."""
        grid = tuple(self.grid)
        by_kind: dict[str, list[tuple[int, ...]]] = {
            "camera": [grid, grid],
            "tactile": [(*grid, 3)],
            "force": [(3,), (3,)],
            "imu": [(3,), (3,), (3, 3)],
        }
        return by_kind[self.kind]

    @property
    def width(self) -> int:
        """How many numbers a reading has."""
        return sum(map(math.prod, self.shapes))


@dataclass(frozen=True)
class Description:
    """A run's vertices are those of `bodies`, one body after another."""

    settings: Settings
    bodies: tuple[Body, ...]
    planes: tuple[Plane, ...] = ()
    pins: tuple[Pin, ...] = ()
    pairs: tuple[Pair, ...] = ()
    stitches: tuple[Stitch, ...] = ()
    joints: tuple[Joint, ...] = ()
    written_order: tuple[str, ...] = ()
    attachments: tuple[Attachment, ...] = ()
    overlaps: tuple[Overlap, ...] = ()
    tendons: tuple[Tendon, ...] = ()
    trees: tuple[Tree, ...] = ()  # each robot has one at least
    sensors: tuple[Sensor, ...] = ()

    @property
    def tethers(self) -> list[Pin | Attachment]:
        """The pins and attachments that are soft."""
        links: list[Pin | Attachment] = [*self.pins, *self.attachments]
        return [link for link in links if link.stiffness is not None]

    @property
    def moving_vertices(self) -> int:
        return sum(len(body.mesh.points) for body in self.bodies if body.kind != "collider")

    @property
    def order(self) -> tuple[str, ...]:
        """The names of the bodies and planes together, as the scene lists them."""
        return self.written_order or (*(b.name for b in self.bodies), *(p.name for p in self.planes))

    @property
    def ties(self) -> list[tuple[str, str]]:
        """The pairs that a joint, a seam, an attachment or a gear holds together. One may be the world."""
        links: list[Joint | Stitch | Attachment] = [*self.joints, *self.stitches, *self.attachments]
        moving = {joint.name: joint.moving_body for joint in self.joints}
        geared = [(each.moving_body, moving[each.mimic.joint]) for each in self.joints if each.mimic]
        strung = [pair for each in self.tendons for pair in pairwise(each.bodies)]
        return [link.bodies for link in links] + geared + strung
