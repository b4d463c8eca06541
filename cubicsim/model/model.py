"""What stays, what changes, and what a step reports: plain pytrees.

Users see vertices. The solver moves nodes: a deformable vertex has one, a rigid body has four, and
a collider has none. Private arrays have their long axis last.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.base.errors import SceneError
from cubicsim.model.values import Keys, Values, changed, nearest

# A rigid body's nodes, in its principal axes. Four equal masses here have the identity as their covariance.
TETRAHEDRON = np.array([[1, 1, 1], [1, -1, -1], [-1, -1, 1], [-1, 1, -1]], float)


class Blend(NamedTuple):
    """Each item as a weighted sum of others."""

    index: Array  # type: ignore[assignment]  # (terms, items)
    weight: Array


class Nodes(NamedTuple):
    from_vertices: Blend
    to_vertices: Blend
    offset: Array  # (2, 3, nodes), wide: where the nodes that stand for the world are
    body: Array
    measure: Array  # volume, area or length; 0 for padding
    pinned_until: Array


class RigidBodies(NamedTuple):
    nodes: Array  # (4, rigid bodies): a run that starts on a multiple of 4
    extents: Array  # (3, rigid bodies), m: the mass's root mean square along each principal axis, least first
    source: Array  # (nodes,): each node's own number, or past those its place in `nodes`
    patches: Array  # those of the preconditioner that hold a rigid body
    in_patch: Array  # (patches, 2): the body in each half, or the number of bodies


class Pattern(NamedTuple):
    """Which nodes elasticity links. Rows have one width; the few longer ones spill into a list."""

    links: Array  # (2, links), lower node first
    neighbours: Array  # (width, nodes)
    row_links: Array
    spill: Array  # (2, entries): row and column
    spill_links: Array


class Elements(NamedTuple):
    nodes: Array  # (corners, elements)
    body: Array
    rest: Array  # (corners - 1, 3, elements): from the first corner to the others
    shape: Any  # what else the energy needs to know of each element
    links: Array  # (pairs of corners, elements): out of range where both corners are one node


class Tree(NamedTuple):
    leaves: Array  # (3, leaves): the vertices of each point, edge and triangle
    labels: Array  # (groups, 3, 8): children that share a label don't collide
    first_child: Array
    children: tuple[Array, ...]  # for each level above the leaves
    roots: Array


class Surface(NamedTuple):
    tree: Tree
    body: Array  # of each vertex
    measure: Array  # what a vertex's contacts have to move
    exposed: Array  # whether planes touch the vertex
    margin: Array  # how far the vertex may stray before pairs are looked for again
    start_gap: Array  # of the vertex's closest pair at time 0, where that is within the barrier's range
    reference: Array  # (shapes, 3, vertices) in which neighbours' distances are taken
    group: Array  # of each body, in `exceptions`
    exceptions: (
        Array  # (groups, groups): 0 for none, else a place in `Values.pair_friction`; -1 to pass through
    )


class Planes(NamedTuple):
    body: Array
    point: Array  # (2, 3, planes), wide
    normal: Array


class Script(NamedTuple):
    """Keyed poses, or frames where `frames` is given. All is measured from `start`."""

    times: Array
    start: Array  # (2, 3, vertices), wide
    keys: Array | None  # (9, keys): translation, rotation, and pivot from the first vertex
    frames: Array | None  # (3, vertices, frames)


class Capacity(NamedTuple):
    overlaps: int
    candidates: int
    contacts: int


@dataclass(frozen=True)
class Layout:
    """What the compiled code depends on, beside the arrays' shapes."""

    bodies: tuple[tuple[str, int, int], ...]  # name, first vertex and vertex count, in the scene's order
    body_keys: Keys
    joints: Keys
    barrier: str
    bdf2: bool
    depth: int  # of the preconditioner
    capacity: Capacity
    wide_chunks: bool  # a GPU wants whole lists at once, a CPU what fits its cache

    def chunk(self, capacity: int) -> int:
        """Halves a capacity until the cost of a turn balances that of a part-filled one."""
        wanted = min(capacity // 2, 1 << 18) if self.wide_chunks else min(4 * capacity**0.5, 4800)
        while capacity > wanted and capacity % 64 == 0:
            capacity //= 2
        return capacity


class BodyView(NamedTuple):
    vertices: np.ndarray  # its rows in `state.positions`
    row: int  # its row in `report.contact_forces`


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Model:
    """All that stays the same through a run. Only its methods are public."""

    values: Values
    nodes: Nodes
    rigid: RigidBodies | None
    assemblies: Array  # (bodies,): a label shared by what joints and seams tie together; 0 if it is fixed
    pattern: Pattern
    elements: dict[str, Elements]
    surface: Surface
    planes: Planes
    handles: dict[str, Array]  # the vertices of each pin and mesh collider
    scripts: dict[str, Script]
    layout: Layout = field(metadata={"static": True})

    def body(self, name: str) -> BodyView:
        """Where a body is in the state's and the report's arrays."""
        for row, (known, first, count) in enumerate(self.layout.bodies):
            if known == name:
                return BodyView(np.arange(first, first + count), row)
        raise SceneError(
            f"there is no body {name!r}{nearest(name, [body[0] for body in self.layout.bodies])}"
        )

    def with_values(self, values: Mapping[str, Any]) -> "Model":
        """A copy with other numbers, which may be traced, under dotted keys such as "contact.friction"."""
        return replace(self, values=changed(self.values, values, self.layout.body_keys, self.layout.joints))


class Pairs(NamedTuple):
    vertices: Array  # (4, pairs), in the order of collision/distance.py
    edges: Array
    scale: Array  # of the pair's room and range: below 1 for close neighbours in one mesh


class Candidates(NamedTuple):
    """The pairs that can touch while all vertices are within `margin` of start + t·path, 0 ≤ t ≤ 1."""

    pairs: Pairs
    length: Array
    start: Array
    path: Array
    margin: Array
    reach: Array  # of each vertex, when the list was made
    link: Array  # for each plane slot and then each pair: its place among the contacts, or -1


class Contacts(NamedTuple):
    pairs: Pairs
    plane: Array  # that the first vertex touches, or -1
    weights: Array
    force: Array  # on the first element: what the last solve balanced the bodies with
    gap: Array
    load: Array  # the normal force
    grip: Array  # friction, as a share of its limit
    anchor: Array  # the grip when the step began
    origin: Array  # its place among the contacts then, or -1


class Memory(NamedTuple):
    """What one solve leaves to the next.

    `contacts`, `length` and `duals` are state: friction's anchors, and how far motors and seams lag.
    The rest saves time.
    """

    candidates: Candidates
    contacts: Contacts
    length: Array
    duals: dict[str, Array]  # the multipliers of strain limits, joints and seams
    accelerations: Array  # (2, 3, nodes), m/s²: in each of the last two substeps
    halvings: Array  # of the step, in the next substep to try; not a whole number

    def without_forces(self) -> "Memory":
        """As before a first step. No list fits a reach of zero, so pairs are looked for afresh."""
        blank = jax.tree.map(jnp.zeros_like, self)
        return blank._replace(
            candidates=self.candidates._replace(reach=blank.candidates.reach, link=blank.candidates.link - 1),
            contacts=blank.contacts._replace(pairs=self.contacts.pairs),
        )


class History(NamedTuple):
    """The substep before, for BDF2. `weight` is its share of a step, and 0 where there was none."""

    displacement: Array
    velocities: Array
    weight: Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class State:
    """All that changes: `positions` and `velocities`, both (vertices, 3), and `time`."""

    positions: Array
    velocities: Array
    time: Array
    _remainder: Array
    _time_remainder: Array
    _joints: Array
    _history: History | None
    _memory: Memory

    def replace(self, *, positions: Any = None, velocities: Any = None, time: Any = None) -> "State":
        """A copy with other positions, velocities or time, which may be traced.

        New positions release friction and the motors' loads. With a time too, hinges forget their turns.
        """
        changes: dict[str, Any] = {}
        if positions is not None:
            changes["positions"], changes["_remainder"] = _like(self.positions, positions, "positions")
            with jax.enable_x64(True):
                changes["_memory"] = self._memory.without_forces()
                if time is not None:
                    changes["_joints"] = jnp.zeros_like(self._joints)
        if velocities is not None:
            changes["velocities"] = _like(self.velocities, velocities, "velocities")[0]
        if self._history is not None and changes:
            changes["_history"] = self._history._replace(weight=jnp.zeros_like(self._history.weight))
        if time is not None:
            changes["time"], changes["_time_remainder"] = _like(self.time, time, "time")
        return replace(self, **changes)


def _like(old: Array, new: Any, name: str) -> tuple[Array, Array]:
    """`new` in the type and shape of `old`, and what rounding took from it."""
    with jax.enable_x64(True):
        whole = jnp.asarray(new)
        try:
            whole = jnp.broadcast_to(whole, old.shape)
        except ValueError:
            raise SceneError(f"{name} must have the shape {old.shape}, not {whole.shape}") from None
        rounded = whole.astype(old.dtype)
        if whole.dtype != jnp.float64:
            return rounded, jnp.zeros_like(rounded)
        return rounded, jax.lax.stop_gradient(whole - jax.lax.optimization_barrier(rounded)).astype(old.dtype)


class Report(NamedTuple):
    """What a step did. `status` is a `Status`; store/chunk.py explains the counts."""

    status: Array
    converged: Array
    newton_iterations: Array
    cg_iterations: Array
    contacts: Array
    min_gap: Array
    float64_fallbacks: Array
    pair_fallbacks: Array
    substeps: Array
    kinetic_energy: Array
    elastic_energy: Array
    gravity_energy: Array
    contact_forces: Array  # (bodies, 3), in the scene's order
    joint_positions: Array  # degrees or metres
    room_needed: Array  # private: what `grow` reads


class Trajectory(NamedTuple):
    """A row for each step."""

    times: Array
    positions: Array
    velocities: Array
    reports: Report
