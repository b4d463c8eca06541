"""What the host tells the engine of a scene, and the loops over a body's items and an island's bodies.

An island is the bodies that are solved together, and goes by the number of its first.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from cubicsim.kernel.loops import count, each, either
from cubicsim.kernel.tables import TILE, Space, real, whole

WORLD = Space("world")  # has one item
BODIES = Space("bodies")  # the meshes, with each grain as one, and then the planes
TICKS = 1 << 30  # in a step. Whole numbers let islands compare their times exactly.
MOST_LEVELS = 12


class Settings(NamedTuple):
    gravity: Array  # (3,), m/s²
    tolerance: Array  # m/s
    gap: Array  # m: the barrier's range d̂
    friction: Array
    restitution: Array


class Options(NamedTuple):
    meshes: Array
    bodies: Array
    sources: Array  # the bodies that the scene names
    max_iterations: Array
    retry: Array
    integrator: Array
    longest_substep: Array  # in ticks: a whole step, but for tests of what cutting a step changes
    steps_per_frame: Array
    vertices: Array
    joints: Array
    tears: Array  # items that can tear
    relieved: Array  # whether any potential gives Newton other blocks than it gives the barrier
    indefinite: Array  # whether any potential may make Newton's matrix so
    excuses: Array  # the most bodies that a vertex passes through
    weak_seams: Array  # whether any can part
    pauses: Array  # whether an island does after each change of its state, as derivatives need


class Material(NamedTuple):
    """A number that was not given, and has no default, is negative."""

    density: Array
    young: Array
    poisson: Array
    damping: Array
    thickness: Array
    radius: Array
    section: Array  # what turns an area or a length into a volume
    stiffness: Array
    bending: Array
    strain_limit: Array
    tear_stress: Array
    friction: Array
    restitution: Array
    rolling_resistance: Array


class Body(NamedTuple):
    acceleration: Array  # (3,), m/s²: under gravity and its own force
    margin: Array  # m: the widest of its vertices' tubes
    element_size: Array  # m: of the largest


class Role(NamedTuple):
    is_collider: Array
    is_fixed: Array  # a collider that never moves is in no island
    self_contact: Array
    shapes: Array  # 2 if it starts in another shape than its rest shape, or else 1
    assembly: Array  # the first body that joints, seams and attachments tie it to
    is_held: Array  # whether that is tied to the world, or lies in a field
    source: Array  # the body of the scene that it is, or of which it is one grain
    adheres: Array  # whether its vertices bond to others


class Range(NamedTuple):
    first: Array
    last: Array  # one past it


SETTINGS = WORLD.table("settings", Settings(real(3), *[real()] * 4), varies=True)
OPTIONS = WORLD.table("options", Options(*[whole()] * len(Options._fields)))
PRE_ROLL = WORLD.table("pre_roll", real())  # s: the scene starts so long before time 0
STEP = WORLD.table("step", whole())  # how many are complete
ROWS = WORLD.table("rows", whole())  # of those, how many the report holds
FRAMES = WORLD.table("frames", whole())  # and how many frames
MATERIAL = BODIES.table("material", Material(*[real()] * 14), varies=True)
BODY = BODIES.table("body", Body(real(3), real(), real()), varies=True)
ROLE = BODIES.table("role", Role(*[whole()] * 8))
MOVES_UNTIL = BODIES.table(
    "moves_until", real()
)  # s: infinite but for a collider, and negative if it never has
ISLAND = BODIES.table("island", whole())  # of each body
MEMBERS = BODIES.table("members", whole())  # the bodies, island by island
MEMBERS_OF = BODIES.table("members_of", Range(whole(), whole()))
MEMBERS_A_NODE = BODIES.table("members_a_node", real())  # of an island


class Grains(NamedTuple):
    """Of the loops that threads share. With less, moving the data between cores costs what is saved."""

    islands: int = 128  # vertices
    nodes: int = 2560
    body: int = 24  # nodes, that each body counts for beside its own
    contacts: int = 2048
    tests: int = 8192  # of pairs, that are mostly apart


GRAIN = Grains()


def each_mesh(body: Callable[[Array], Any], *reductions: str) -> Any:
    return each(BODIES, 0, OPTIONS.meshes[0], body, *reductions)


def each_member(island: Array, body: Callable[[Array], Any], *reductions: str, grain: Any = None) -> Any:
    """No number but an island's has any members. A `grain` counts their nodes."""
    grain = grain and 1 + (grain * MEMBERS_A_NODE[island]).astype(np.int32)
    return each(BODIES, *MEMBERS_OF[island], lambda k: body(MEMBERS[k]), *reductions, grain=grain)


def each_island(body: Callable[[Array], Any], grain: int | None = None) -> Any:
    """Returns whether it is true of any. A `grain` counts vertices."""

    def mesh(island: Array) -> Any:
        has_members = MEMBERS_OF.last[island] > MEMBERS_OF.first[island]
        return either(has_members, lambda: False if (own := body(island)) is None else own, lambda: False)

    meshes = OPTIONS.meshes[0]
    bodies = grain and 1 + grain // (1 + OPTIONS.vertices[0] // meshes)
    return each(BODIES, 0, meshes, mesh, "max", grain=bodies) > 0


class Parts:
    """A list whose items lie body by body, each body's from the start of a tile.

    If it is `padded`, a body has whole tiles, and its loops need no mask.
    """

    def __init__(self, space: Space, name: str, padded: bool = False) -> None:
        self.space, self.padded = space, padded
        self.ranges = BODIES.table(name, Range(whole(), whole()))  # in tiles, but for an unpadded last

    def of_body(self, body: Array, item: Callable[[Array], Any], *reductions: str, grain: Any = None) -> Any:
        first, last = self.ranges[body]
        return each(
            self.space, TILE * first, TILE * last if self.padded else last, item, *reductions, grain=grain
        )

    def of_island(
        self, island: Array, item: Callable[[Array], Any], *reductions: str, grain: Any = None
    ) -> Any:
        def member(body: Array) -> Any:
            return self.of_body(body, item, *reductions, grain=grain)

        return each_member(island, member, *reductions, grain=grain)


class Hierarchy:
    """For each body, levels of items in which each tile has one parent in the next level."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self.parents = space.table("parents", whole())  # a row for each tile; -1 at the top
        self.depths = BODIES.table(f"{space.name}.depth", whole())
        self.levels = BODIES.times(MOST_LEVELS).table(f"{space.name}.levels", Range(whole(), whole()))

    def parent(self, item: Array) -> Array:
        return self.parents[item >> 3]

    def of_level(
        self, body: Array, level: Any, item: Callable[[Array], Any], *reductions: str, grain: Any = None
    ) -> Any:
        first, last = self.levels[MOST_LEVELS * body + level]
        return each(self.space, TILE * first, TILE * last, item, *reductions, grain=grain)

    def upwards(
        self, body: Array, first_level: int, item: Callable[[Array], None], grain: Any = None
    ) -> None:
        count(first_level, self.depths[body], lambda level: self.of_level(body, level, item, grain=grain))
