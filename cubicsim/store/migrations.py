"""What exists only so that the folders of earlier releases open and resume.

Opening a folder must not wait for the engine, so that is imported only by the functions that need it.
"""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cubicsim.base.validation import Table
from cubicsim.description.description import (
    ALPHA,
    BACKWARD_EULER,
    Body,
    Description,
    Landmark,
    Plane,
    Settings,
)
from cubicsim.mesh.topology import components
from cubicsim.store.chunk import Audit
from cubicsim.store.encoding import first_difference
from cubicsim.store.layout import Damaged

if TYPE_CHECKING:
    from cubicsim.building.levels import Tables
    from cubicsim.building.setup import Setup
    from cubicsim.scene.robots import Parts
    from cubicsim.scene.scene import Scene

Arrays = dict[str, np.ndarray]

# Of the whole-array solver's checkpoints.
_JOINTS, _STITCHES = "memory.duals['joints']", "memory.duals['stitches']"
_UP_TO_MOTOR = 8  # rows of a joint's multipliers. A brake's follows.
_IMPACT_ROWS = 8  # the last of a contact's traction. The first of them is the speed at which it is to part.
_ON_A_TRIANGLE = 1  # a kind of bond. 0 is none, and those on planes follow.
_ALPHA_LAG = 1 / 8  # of a substep: how far generalised-α's own rates are behind the true ones

_log = logging.getLogger("cubicsim")


def completed_summary(summary: dict[str, Any]) -> dict[str, Any]:
    """With the entries that older folders lack."""
    return {"compiles": 0, "backend": None} | Audit()._asdict() | summary


def completed_description(description: Description) -> Description:
    """A rigid body from before bodies had frames gets the world's axes, at its vertices' mean."""

    def framed(body: Body) -> Body:
        if body.landmarks or body.kind != "rigid":
            return body
        return replace(body, landmarks=(Landmark(body.name, body.mesh.points.mean(axis=0), np.eye(3)),))

    return replace(description, bodies=tuple(map(framed, description.bodies)))


def completed_checkpoint(checkpoint: Arrays, steps: int) -> Arrays:
    """One that does not say how far it has come is taken to be after the record's steps."""
    return {"steps_done": np.array(steps)} | checkpoint


def described_as_stored(scene: "Scene", stored: Description) -> Description:
    """The scene as the release that stored a run of it would describe it, so only a user's changes show."""
    robots = _stored_robots(scene, stored)
    if robots or first_difference(stored.bodies, (wanted := scene._describe()).bodies):
        wanted = _with_stored_bodies(scene, stored, robots)
    settings = _with_stored_step(wanted.settings, stored.settings, scene._tables["simulation"])
    if "integrator" not in scene._tables["simulation"] and stored.settings.integrator == BACKWARD_EULER:
        _log.warning("the stored run is by backward Euler, which it keeps")  # the release's default
        settings = replace(settings, integrator=BACKWARD_EULER)
    return replace(wanted, settings=settings)


def _stored_robots(scene: "Scene", stored: Description) -> dict[str, "Parts"]:
    """The release read robot files in another way, and stored no trees. Its robots go on as they began."""
    from cubicsim.scene.robots import Parts

    if stored.trees:
        return {}
    tables, robots = scene._tables, {}
    named: dict[str, Body | Plane] = {each.name: each for each in stored.bodies}
    named |= {each.name: each for each in stored.planes}
    own = {entry.get("name") for entry in (*tables["bodies"], *tables["joints"])}
    for robot in (entry["name"] for entry in tables["robots"]):
        names = {
            name
            for name in (*named, *(joint.name for joint in stored.joints))
            if name and name.startswith(f"{robot}/") and name not in own
        }
        if bodies := [named[name] for name in stored.order if name in names]:
            joints = [joint for joint in stored.joints if joint.name in names]
            robots[robot] = Parts(bodies, joints, pairs=[], overlaps=[], tendons=[], trees=[], sensors=[])
            _log.warning(
                "the stored run has the robot %r as an earlier release read it, which it keeps, "
                "whatever its file and its keys now say",
                robot,
            )
    return robots


def _with_stored_bodies(scene: "Scene", stored: Description, robots: dict[str, "Parts"]) -> Description:
    """Early runs filled surfaces in another way, and their spheres and capsules were meshes.

    The scene is described afresh, since masses and the moves of `separate` follow from those shapes.
    """
    faceted = frozenset(body.name for body in stored.bodies if not body.rounds)
    if any(body.rounds and body.name in faceted for body in scene._draft().description.bodies):
        _log.warning("the stored run has spheres or capsules that are meshes, which it keeps")
    found = scene._described_like(stored, faceted, True, robots)
    # The release moved bodies that touched apart, if it was asked to.
    return (
        scene._described_like(stored, faceted, False, robots)
        if first_difference(stored.bodies, found.bodies)
        else found
    )


def _with_stored_step(wanted: Settings, stored: Settings, keys: Table) -> Settings:
    """Early runs kept `dt` and rounded `fps` to whole steps. They go on as they began."""
    dt, fps = keys.get("dt", Settings.dt), keys.get("fps")
    if fps and (stored.dt, stored.steps_per_frame) == (dt, max(1, round(1 / (fps * dt)))):
        if wanted.dt != dt:
            _log.warning("the stored run has a step of %g s, which it keeps", dt)
        return replace(wanted, dt=dt, steps_per_frame=stored.steps_per_frame)
    return wanted


def migrated(setup: "Setup", checkpoint: Arrays) -> Arrays:
    """The engine's state, from a checkpoint of the whole-array solver. The engine's own is left as it is."""
    if not checkpoint.keys() & {"positions", "capacity"}:
        return checkpoint
    from cubicsim.engine.clocks import TIME
    from cubicsim.kernel.tables import dtype_of
    from cubicsim.model.state import name_of

    old = _Stored(setup, _latest_variant(setup, checkpoint))
    contacts = _contacts(old)
    tables: Tables = {
        **setup.start,  # in which all tubes are stale, so that the first step looks for pairs
        TIME: np.array([[old.numbers("time"), old.numbers("time_remainder")]]),
        **_positions(old),
        **_motion(old, _rebounding(old, contacts)),
        **dict(_memories(old)),
        **_pairs(old, contacts),
    }
    return {
        name_of(table): rows.astype(dtype_of(table.place.layout.kind, setup.real))
        for table, rows in tables.items()
    }


def _latest_variant(setup: "Setup", checkpoint: Arrays) -> Arrays:
    """With what the whole-array solver's earlier versions did not store."""
    stored, description = dict(checkpoint), setup.description

    def pad_joints(before: int, after: int) -> None:
        if np.ndim(stored.get(_JOINTS, 0)) == 2:
            stored[_JOINTS] = np.pad(stored[_JOINTS], ((max(before, 0), after), (0, 0)))

    if stored.keys() & {"memory.contacts.load", "memory.contacts.grip"}:  # the first release's
        stored.setdefault(_STITCHES, np.zeros((2, sum(len(seam.vertices) for seam in description.stitches))))
        if description.settings.integrator == BACKWARD_EULER:
            stored["history.weight"] = np.zeros(())
        pad_joints(_UP_TO_MOTOR - len(np.atleast_1d(stored.get(_JOINTS, 0))), 0)  # it kept only the last rows
    # Before joints had friction they had no speeds, which are then read from the bodies again.
    if "joint_motion" not in stored and np.shape(stored.get(_JOINTS, 0))[:1] in ((), (_UP_TO_MOTOR,)):
        stored["joint_motion"] = np.zeros((5, len(description.joints)))
        pad_joints(0, 1)
    return stored


class _Stored:
    """Hands out a checkpoint's arrays once they are tested. Native code would trust whatever it was given."""

    def __init__(self, setup: "Setup", arrays: Arrays) -> None:
        self.setup, self.nodes, self.arrays = setup, setup.nodes, arrays
        self.vertices = len(setup.nodes.of_vertex)
        self.rows = 6 if len(setup.nodes.surface.grains) else 3  # of a vector: a grain's rim has three more

    def numbers(self, name: str, *shape: int, kinds: str = "f") -> np.ndarray:
        own = self.arrays.get(name)
        if own is None or own.shape != shape or own.dtype.kind not in kinds or not np.isfinite(own).all():
            raise self.fault(name)
        return own.astype(np.float64)

    def whole(self, name: str, first: int, last: int, *shape: int, used: int | None = None) -> np.ndarray:
        """Of the last axis only so many are `used`."""
        own = self.numbers(name, *shape, kinds="bi").astype(np.int64)
        own = own if used is None else own[..., :used]
        if (own < first).any() or (own > last).any():
            raise self.fault(name)
        return own

    @staticmethod
    def fault(name: str) -> Damaged:
        return Damaged(f"the checkpoint's {name!r} is missing or does not fit the scene")


class _Contacts(NamedTuple):
    """Those with a force, a row each."""

    nodes: np.ndarray  # (4,): a point and a triangle, or the first ends of two edges and then their second
    is_edges: np.ndarray
    plane: np.ndarray  # the body of the one that the first node touches, or -1
    multiplier: np.ndarray
    force: np.ndarray  # (3,)
    traction: np.ndarray  # (3,)
    roll: np.ndarray  # (3,)
    gap: np.ndarray
    weights: np.ndarray  # (4,)
    rebounds: np.ndarray  # whether the next substep was to make it rebound

    def only(self, rows: np.ndarray) -> "_Contacts":
        return _Contacts(*(field[rows] for field in self))


def _contacts(old: _Stored) -> _Contacts:
    nodes, description, prefix = old.nodes, old.setup.description, "memory.contacts."
    room = int(old.whole("capacity", 0, np.iinfo(np.int32).max, 3)[2])
    used = int(old.whole("memory.length", 0, room))

    def read(name: str, *shape: int) -> np.ndarray:
        return old.numbers(prefix + name, *shape, room)[..., :used].T

    is_first_release = bool(old.arrays.keys() & {prefix + "load", prefix + "grip"})
    load, grip = ("load", "grip") if is_first_release else ("multiplier", "traction")
    bounces = old.setup.rebounds
    traction = read(grip, old.rows + _IMPACT_ROWS * bounces)
    is_due = bounces and old.numbers("rebound.tries") > 0
    # Its planes were numbered in the order that the scene lists them.
    planes = sorted((plane.name for plane in description.planes), key=description.order.index)
    bodies = np.array([*(nodes.first_body[nodes.surface.number_of[name]] for name in planes), -1])
    contacts = _Contacts(
        nodes.of_vertex[old.whole(prefix + "pairs.vertices", 0, old.vertices - 1, 4, room, used=used).T],
        old.whole(prefix + "pairs.edges", 0, 1, room, used=used) > 0,
        bodies[old.whole(prefix + "plane", -1, len(planes) - 1, room, used=used)],
        read(load),
        read("force", 3),
        traction[:, :3],
        traction[:, 3:6] if old.rows > 3 else np.zeros((used, 3)),
        read("gap"),
        read("weights", 4),
        traction[:, old.rows] > 0 if is_due else np.zeros(used, bool),
    )
    return contacts.only(contacts.multiplier > 0)


def _rebounding(old: _Stored, contacts: _Contacts) -> np.ndarray:
    """The vertices that a stop has slowed, which a rebound was to follow.

    They include those of all that shared the blow, or putting their velocities back would make momentum.
    """
    from cubicsim.engine.scene import ROLE

    nodes, count = old.nodes, len(old.nodes.source)
    moves = np.pad(~nodes.is_collider, (0, count - nodes.meshes))
    first, second = nodes.body[contacts.nodes[:, :2]].T
    sides = np.stack([first, np.where(contacts.plane < 0, second, contacts.plane)])
    links = np.hstack([sides, [np.arange(count), old.setup.tables[ROLE].assembly]])
    groups = components(count, *links[:, moves[links].all(axis=0)])
    return (moves & np.isin(groups, groups[sides[:, contacts.rebounds]]))[nodes.body_of_vertex]


def _at_nodes(old: _Stored, vectors: np.ndarray) -> np.ndarray:
    """From a row for each vertex. Three more columns are the vectors of the grains' rims."""
    from cubicsim.engine.entering import CORNER_WEIGHTS, CORNERS

    nodes, tables, rigid = old.nodes, old.setup.tables, old.nodes.is_rigid
    found = np.where(nodes.rides[:, None] >= 0, vectors[nodes.rides, :3], 0)
    corners = vectors[tables[CORNERS][rigid], :3]
    first = corners[:, :1]
    found[nodes.of_frame[rigid]] = first + tables[CORNER_WEIGHTS][rigid] @ (corners[:, 1:] - first)
    if vectors.shape[1] > 3:
        grains = nodes.surface.grains
        frames = nodes.of_frame[nodes.body_of_vertex[grains]]
        spins = vectors[grains, 3:] / nodes.radius[nodes.of_vertex[grains], None]
        found[frames] += np.cross(spins[:, None], _arms(nodes.points[frames]))
    return found


def _arms(frames: np.ndarray) -> np.ndarray:
    return frames - frames.mean(axis=1, keepdims=True)


def _node_positions(old: _Stored) -> np.ndarray:
    """A grain had no frame, and so gets the one that it started with."""
    nodes = old.nodes
    exact = old.numbers("positions", old.vertices, 3) + old.numbers("remainder", old.vertices, 3)
    return nodes.points + _at_nodes(old, exact - nodes.surface.points)


def _positions(old: _Stored) -> "Tables":
    from cubicsim.building.nodes import split
    from cubicsim.engine.dofs.vertices import REMAINDER, VALUE

    rides = old.nodes.rides
    parts = zip(("positions", "remainder"), split(_node_positions(old), old.setup.real), strict=True)
    # The vertices keep their very bits, since it is those that were proved not to intersect.
    value, remainder = (
        np.where(rides[:, None] >= 0, old.numbers(name, old.vertices, 3)[rides], own) for name, own in parts
    )
    return {VALUE: value, REMAINDER: remainder}


def _motion(old: _Stored, rebounding: np.ndarray) -> "Tables":
    """The velocities, and the integrator's history."""
    from cubicsim.engine.clocks import CLOCK
    from cubicsim.engine.dofs.rigid import SPINNING
    from cubicsim.engine.dofs.vertices import MOTION
    from cubicsim.engine.scene import TICKS
    from cubicsim.kernel.machines import fields_of, rows_of

    def history(name: str, *shape: int) -> np.ndarray:
        return old.numbers(f"history.{name}", *shape, old.rows, old.vertices).swapaxes(-1, -2)

    setup, nodes, settings = old.setup, old.nodes, old.setup.description.settings
    names = ("velocities", "spins")[: old.rows // 3]
    velocities = np.hstack([old.numbers(name, old.vertices, 3) for name in names])
    if rebounding.any():  # the engine rebounds at once from a pair that is near and still approaches
        velocities[rebounding] = history("velocities")[rebounding]
    velocity, size = _at_nodes(old, velocities), float(old.numbers("history.weight"))
    if not 0 <= size <= 1:
        raise old.fault("history.weight")
    if size == 0:
        return {MOTION: rows_of(MOTION, (velocity, 0, 0, 0, 0))}

    dt, is_alpha = size * settings.dt, settings.integrator == ALPHA
    before, moved = _at_nodes(old, history("velocities")), _at_nodes(old, history("displacement")[:, :3])
    mean = (velocity - before) / dt
    past = [_at_nodes(old, own) for own in history("rates", 3)] if is_alpha else [moved, before, mean]
    clock = fields_of(CLOCK, setup.start[CLOCK])._replace(before=round(size * TICKS))  # type: ignore[arg-type]
    # The acceleration is taken to have been steady, or the next substep would seem a sudden stop.
    tables: Tables = {MOTION: rows_of(MOTION, (velocity, *past, past[2])), CLOCK: rows_of(CLOCK, clock)}
    if SPINNING in setup.memories:
        # The history was of a frame's nodes, and is now of its angular momentum: that is taken to have
        # changed steadily through the last substep.
        frames = nodes.of_frame[nodes.is_rigid]
        places = _node_positions(old)[frames]
        now = np.cross(_arms(places), velocity[frames]).mean(axis=1)
        then = np.cross(_arms(places - moved[frames]), before[frames]).mean(axis=1)
        rate, spinning = (now - then) / dt, np.zeros((nodes.meshes, 4, 3))
        own = (now - _ALPHA_LAG * dt * rate, rate) if is_alpha else (dt * (now + then) / 2, then)
        spinning[nodes.is_rigid, :3] = np.stack([*own, rate], axis=1)
        tables[SPINNING.latest] = spinning.reshape(-1, 12)
    return tables


def _memories(old: _Stored) -> Iterator[tuple[Any, np.ndarray]]:
    """What the elements, the joints, the tears and the bonds remember."""
    from cubicsim.engine.events import seams, tears
    from cubicsim.engine.potentials.adhesion import BONDED
    from cubicsim.engine.potentials.motors import MOTION_OF

    setup, nodes = old.setup, old.nodes

    def placed(memory: Any, places: np.ndarray, rows: np.ndarray) -> tuple[Any, np.ndarray]:
        table = np.zeros(setup.start[memory.latest].shape)
        table[places] = rows.reshape(len(places), table.shape[1])
        return memory.latest, table

    for elements, where in setup.elements.items():
        potential = elements.potential
        # The last attachments hold the grains' handles, which are new.
        count = len(where.places) - len(nodes.handled) * (potential.name == "attachments")
        sizes = {potential.name: potential.multipliers, f"{potential.name}.state": potential.state}
        if elements.memory in setup.memories and count:
            parts = [
                old.numbers(f"memory.duals[{key!r}]", size, count) for key, size in sizes.items() if size
            ]
            yield placed(elements.memory, where.places[:count], np.vstack(parts).T)
    if joints := len(setup.description.joints):
        motion = np.vstack([old.numbers("joints", joints), old.numbers("joint_motion", 5, joints)])
        yield MOTION_OF.latest, motion.T
    if setup.tears.count:
        is_torn = old.whole("memory.torn.items", tears.WHOLE, tears.OLD, setup.tears.count) != tears.WHOLE
        yield placed(tears.TORN, setup.tears.places, tears.OLD * is_torn)
    if mates := len(setup.tears.mates):
        yield placed(seams.APART, setup.tears.mate_places, old.whole("memory.torn.apart", 0, 1, mates))
    if BONDED in setup.memories:
        most = max(old.vertices - 1, _ON_A_TRIANGLE + len(setup.description.planes))
        kind, other = old.whole("memory.bonds", 0, most, 4, old.vertices)[:2]
        if kind.max() > _ON_A_TRIANGLE + len(setup.description.planes) or other.max() >= old.vertices:
            raise old.fault("memory.bonds")
        own, other = nodes.of_vertex, nodes.of_vertex[other]
        # Of two grains, it is now the lower node that has the bond.
        are_grains = (kind == _ON_A_TRIANGLE) & (nodes.radius[own] > 0) & (nodes.radius[other] > 0)
        bonded = np.where(are_grains, np.minimum(own, other), own)[kind > 0]
        yield placed(BONDED, bonded, np.ones(len(bonded)))


def _pairs(old: _Stored, contacts: _Contacts) -> "Tables":
    """A contact that is to rebound is left out: only a new one is an impact."""
    from cubicsim.engine.collision import candidates, pairs
    from cubicsim.kernel.machines import rows_of

    own = _as_searched(old, contacts.only(~contacts.rebounds))
    count, on_plane, (first, second) = len(own.plane), own.plane >= 0, old.nodes.body[own.nodes[:, :2]].T
    kinds = np.where(on_plane, pairs.ON_PLANE, np.where(own.is_edges, pairs.EDGE_EDGE, pairs.POINT_TRIANGLE))
    fields: dict[Any, Any] = {
        pairs.PAIR: (own.nodes, first, np.where(on_plane, own.plane, second), kinds),
        pairs.LOADED: np.ones(count),
        pairs.DUAL: (own.multiplier, own.force, own.traction, own.gap, own.weights),
        pairs.ANCHOR: (own.multiplier, own.traction),
        pairs.ROLL_ANCHOR: own.roll,
        pairs.LISTED: np.arange(count),
    }
    return dict.fromkeys((pairs.LENGTH, candidates.ROWS_USED), np.array([[count]])) | {
        table: rows_of(table, fields[table]) if table in fields else np.zeros((count, table.place.size))
        for table in old.setup.of_pairs
    }


def _as_searched(old: _Stored, contacts: _Contacts) -> _Contacts:
    """With their nodes in the order that a search gives, or it would add each pair a second time.

    Those that no search could find are left out.
    """
    from cubicsim.engine.collision import tree
    from cubicsim.engine.dofs.vertices import IS_BALL, IS_USED

    tables, given = old.setup.tables, contacts.nodes
    corners, on_plane, is_edges = tables[tree.LEAF].corners, contacts.plane >= 0, contacts.is_edges

    def leaves(root: int, columns: list[int]) -> list[int]:
        own = np.flatnonzero((tables[tree.ROOT] == root) & (tables[tree.LEAF].body >= 0))
        own = own[np.isin(corners[own, 0], given)]
        known = dict(zip(map(frozenset, corners[own].tolist()), own.tolist(), strict=True))
        return [known.get(frozenset(each), -1) for each in given[:, columns].tolist()]

    face = np.array(leaves(tree.TRIANGLES, [1, 2, 3]), np.int64)
    edges = np.array([leaves(tree.EDGES, [0, 2]), leaves(tree.EDGES, [1, 3])], np.int64)
    low, high = corners[np.sort(edges, axis=0)]
    are_balls = tables[IS_BALL][given].all(axis=1)
    nodes = np.select(
        [on_plane[:, None], is_edges[:, None], are_balls[:, None]],
        [
            given[:, [0, 0, 0, 0]],
            np.column_stack([low[:, 0], high[:, 0], low[:, 1], high[:, 1]]),
            np.sort(given[:, :2])[:, [0, 1, 1, 1]],
        ],
        np.column_stack([given[:, 0], corners[face]]),
    )
    is_swapped = ~on_plane & np.where(is_edges, edges[0] > edges[1], nodes[:, 0] != given[:, 0])
    sign, is_same = np.where(is_swapped, -1, 1)[:, None], nodes[:, :, None] == given[:, None]
    is_repeated = np.tril(nodes[:, :, None] == nodes[:, None], -1).any(axis=2)
    ordered = contacts._replace(
        nodes=nodes,
        force=sign * contacts.force,
        traction=sign * contacts.traction,
        roll=sign * contacts.roll,
        weights=np.where(is_repeated, 0, sign * (is_same * contacts.weights[:, None]).sum(axis=2)),
    )
    is_found = on_plane | (np.where(is_edges, edges.min(axis=0), face) >= 0)
    return ordered.only(is_found & tables[IS_USED][nodes].all(axis=1))
