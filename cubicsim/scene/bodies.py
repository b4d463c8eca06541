"""From a body's keys to a placed, mended Body or Plane."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from cubicsim import shapes
from cubicsim.base.errors import SceneError
from cubicsim.base.validation import Table
from cubicsim.base.values import LARGEST
from cubicsim.description.description import Body, Frames, KeyedMotion, Number, Plane, Variation
from cubicsim.engine.potentials.parameters import ELASTIC, MOVING
from cubicsim.engine.potentials.registry import DECLARED
from cubicsim.mesh.formats.scenes import Choice
from cubicsim.mesh.joining import joined_solids
from cubicsim.mesh.mending import mend_and_join
from cubicsim.mesh.mesh import Mesh
from cubicsim.mesh.repair import is_thin, shell_apart
from cubicsim.mesh.topology import used_vertices
from cubicsim.scene.air import with_pressure
from cubicsim.scene.assets import placed_authored, tie, with_animation
from cubicsim.scene.elements import Elements, elements_for
from cubicsim.scene.fabrics import with_fabric
from cubicsim.scene.fields import split_fields, spread, with_arrays
from cubicsim.scene.grains import grains_of
from cubicsim.scene.ignoring import with_ignored
from cubicsim.scene.placement import MeshFiles, Placement, Source, with_points
from cubicsim.scene.rigid_bodies import with_stated_mass
from cubicsim.scene.schema import DEFAULT_RADIUS, DEFAULT_THICKNESS, GEOMETRIES, KINDS, SHAPES
from cubicsim.scene.scripts import read_frames, read_motion
from cubicsim.scene.weaves import weave_of, with_moduli

# These keys are errors on other kinds, which would silently ignore the behaviour asked for.
_ONLY_FOR = {
    "velocity": MOVING,
    "spin": MOVING,
    "force": MOVING,
    "rest_mesh": ELASTIC,
    **dict.fromkeys(("weave", "fabric"), ("shell",)),
    "twist": ("rod",),
    **dict.fromkeys(("mass", "center_of_mass", "inertia"), ("rigid",)),
    "shapes": ("rigid", "collider"),
    "count": ("grains",),
    "motion": ("collider",),
    "pivot": ("collider",),
    "frames": ("collider",),
    "ignore": ("collider",),
}
# Unused material parameters give only a note, so that one body can be tried as several kinds.
_MATTERS_TO = {"density": MOVING, "young": ELASTIC, "damping": ELASTIC, "repair": ("solid", "shell")}
_COPIED = (
    "velocity",
    "density",
    "young",
    "poisson",
    "damping",
    "stiffness",
    "strain_limit",
    "friction",
    "self_contact",
    "force",
    "color",
)


def read_body(
    entry: Table,
    files: MeshFiles,
    notes: list[str],
    earlier: Body | None = None,
    faceted: bool = False,
    pre_roll: float = 0.0,
) -> tuple[Body | Plane, Source]:
    """`earlier` is this body in a stored run. Its tetrahedra serve again if they fill the same surface.

    With `faceted`, its spheres and capsules stay meshes.
    """
    place, kind = f"bodies.{entry['name']}", entry["kind"]
    _check_keys_suit_kind(entry, place, notes)
    geometry, solids = _geometry(entry, files, place, notes)
    entry = with_arrays(entry, None if isinstance(geometry, shapes.PlaneShape) else geometry, place)
    entry = with_pressure(with_moduli(with_fabric(entry), place, notes))
    placement = Placement.of(entry)
    if isinstance(geometry, shapes.PlaneShape):
        return _plane(entry, geometry, placement, place, pre_roll), Source(
            placement, np.zeros(0, bool), False, np.zeros(0, int)
        )

    notes.extend(f"{place}: {note}" for note in geometry._notes)
    entry, fields = split_fields(entry, geometry)
    if np.abs(geometry.points).max(initial=0) * np.abs(placement.scale).max() > LARGEST:
        raise SceneError(f"{place} reaches more than {LARGEST:g} m from its origin")
    start = geometry.points * placement.scale
    # Elements are checked in the rest shape, because the starting shape may be flat or inverted.
    rest = placement.scaled(geometry, _rest_points(entry, geometry, files, place))

    def fill(surface: Mesh) -> Mesh:
        return _filled_before(surface, earlier, placement) or files.filled(surface, place, placement.scale)

    if kind == "grains":
        return _grains(entry, grains_of(entry, rest, place, notes), placement, place)
    if "shapes" in entry:  # each is mended already, and mending them together would hollow those that nest
        elements = Elements(rest, np.arange(len(rest.points)))
    else:
        elements = elements_for(entry, rest, fill, place, notes)
    mesh, joined, has_volume = elements.mesh, elements.joined, len(elements.mesh.tets) > 0
    start = _with_interior(start, rest.points, mesh.points) if "rest_mesh" in entry else mesh.points
    kept = np.ones(len(start), dtype=bool)
    if kind not in ("springs", "solid") and has_volume:
        kept[mesh.tets] = False
        kept[mesh.triangles] = True
        mesh = Mesh(mesh.points, mesh.triangles)
    if kind == "shell" and entry.get("repair"):
        apart, welded = shell_apart(with_points(mesh, start), "rest_mesh" not in entry, place, notes)
        start, joined = apart.points, welded[joined]
        mesh = with_points(apart, mesh.points) if "rest_mesh" in entry else apart
        kept = np.append(kept, used_vertices(apart)[len(kept) :])
    ties = tie(
        rest, joined, with_points(mesh, start), entry.get("repair", False) and kind in ("solid", "shell")
    )
    kept[: len(joined)] &= ~ties.replaced
    has_volume |= "shapes" in entry
    stand_ins = np.append(ties.stand_ins, np.arange(len(joined), len(kept)))
    source = Source(placement, kept, has_volume, stand_ins, geometry)
    if elements.spent in fields:
        raise SceneError(f"{place}.{elements.spent} must be one number, since repair makes a solid of it")
    variation = tuple(Variation(key, spread(each, rest, mesh)[kept]) for key, each in fields.items())
    mesh = _only(mesh, kept)
    points = placement.pose(start[kept])
    thickness, radius = _cross_section(entry, elements, mesh, place)
    body = Body(
        name=entry["name"],
        kind=kind,
        mesh=with_points(mesh, points),
        rest_points=placement.pose(mesh.points),
        spin=_vector(np.radians(entry.get("spin", (0.0, 0.0, 0.0)))),
        thickness=thickness,
        radius=radius,
        twist=entry.get("twist", kind == "rod" and "yield_stress" in entry),
        script=_script(entry, mesh, points, source, files, place, pre_roll),
        numbers=tuple(Number(key, entry[key]) for key in DECLARED if key in entry and key not in _COPIED),
        variation=variation,
        authored=placed_authored(geometry, ties, source, place, notes),
        **{key: entry[key] for key in _COPIED if key in entry},
    )
    if "weave" in entry:
        body = replace(body, weave=weave_of(body, entry["weave"], placement, place, notes))
    if kind == "rigid":
        exact = not (faceted or elements.thickness or elements.spent)
        body = with_stated_mass(body, (solids or [geometry]) if exact else [], entry, placement, place)
    body = with_ignored(body, entry, source, place)
    return with_animation(body, geometry, source, place, notes, pre_roll), source


def _grains(entry: Table, mesh: Mesh, placement: Placement, place: str) -> tuple[Body, Source]:
    if entry.get("thickness"):
        raise SceneError(f"{place}.thickness does not apply to grains, which have a radius")
    points = placement.pose(mesh.points)
    body = Body(
        name=entry["name"],
        kind="grains",
        mesh=with_points(mesh, points),
        rest_points=points,
        spin=_vector(np.radians(entry.get("spin", (0.0, 0.0, 0.0)))),
        radius=entry["radius"],
        numbers=tuple(Number(key, entry[key]) for key in DECLARED if key in entry and key not in _COPIED),
        **{key: entry[key] for key in _COPIED if key in entry},
    )
    return body, Source(placement, np.ones(len(points), bool), False, np.arange(len(points)))


def _only(mesh: Mesh, kept: np.ndarray) -> Mesh:
    if kept.all():
        return mesh
    number = np.cumsum(kept) - 1
    return Mesh(mesh.points[kept], number[mesh.triangles], number[mesh.tets], number[mesh.edges])


def _filled_before(surface: Mesh, earlier: Body | None, placement: Placement) -> Mesh | None:
    """Another version of the mesher may fill a surface in another way, and its runs must still resume."""
    if earlier is None or len(surface.tets) or not len(earlier.mesh.tets):
        return None
    ours, theirs = (np.unique(np.sort(mesh.triangles), axis=0) for mesh in (surface, earlier.mesh))
    if not np.array_equal(ours, theirs):
        return None
    inside = (earlier.rest_points[len(surface.points) :] - earlier.rest_points[0]) @ placement.rotation
    return with_points(earlier.mesh, np.vstack([surface.points, surface.points[0] + inside]))


def _check_keys_suit_kind(entry: Table, place: str, notes: list[str]) -> None:
    kind = entry["kind"]
    for key in entry:
        if kind not in (kinds := DECLARED[key].kinds if key in DECLARED else _ONLY_FOR.get(key, KINDS)):
            hint = {"velocity": " Give it a motion.", "motion": " Move it with a pin."}.get(key, "")
            raise SceneError(
                f"{place}.{key} does not apply to kind {kind!r}, only to {', '.join(kinds)}.{hint}"
            )
        if kind not in _MATTERS_TO.get(key, KINDS):
            notes.append(f"{place}.{key} has no effect on kind {kind!r}")
    if "hardening" in entry and "yield_stress" not in entry:
        raise SceneError(f"{place}.hardening raises a yield_stress, and there is none")
    if "yield_stress" in entry and (others := entry.keys() & {"weave", "fabric", "tear_stress"}):
        raise SceneError(f"{place}.yield_stress cannot be combined with {min(others)}")
    if "yield_stress" in entry and not entry.get("twist", True):
        raise SceneError(f"{place}.twist must be true with a yield_stress, or its kinks would roll freely")
    if "stiffness" in entry and "young" in entry:
        notes.append(f"{place}.young has no effect, because stiffness is given")


def _geometry(
    entry: Table, files: MeshFiles, place: str, notes: list[str], known: tuple[str, ...] = GEOMETRIES
) -> tuple[Mesh | shapes.PlaneShape, list[Mesh]]:
    """Also returns the solids that it is joined from, if it is."""
    given = [key for key in GEOMETRIES if key in entry]
    if len(given) != 1:
        found = f"it has {' and '.join(given)}" if given else "it has none"
        raise SceneError(f"{place} needs exactly one of {', '.join(known)}; {found}")
    key = given[0]
    if isinstance(entry[key], str):
        choice = Choice(entry.get("part"), entry.get("animation", True))
        return files.mesh(entry[key], f"{place}.mesh", choice), []
    for chooser in ("part", "animation"):
        if chooser in entry:
            raise SceneError(f"{place}.{chooser} applies only where mesh is a file's name")
    if key == "mesh":
        return entry[key], []
    if key == "shapes":
        if not entry[key]:
            raise SceneError(f"{place}.shapes is empty")
        solids = [_solid(each, files, f"{place}.shapes[{at}]", notes) for at, each in enumerate(entry[key])]
        return joined_solids(solids), solids
    try:
        return getattr(shapes, key)(**entry[key]), []
    except SceneError as error:
        raise SceneError(f"{place}.{error}") from None


def _solid(shape: Table, files: MeshFiles, place: str, notes: list[str]) -> Mesh:
    """One of a body's `shapes`, in the body's frame."""
    given, placement = _geometry(shape, files, place, notes, SHAPES)[0], Placement.of(shape)
    if isinstance(given, shapes.PlaneShape):
        raise SceneError(f"{place}: a plane is endless, so it must be a collider of its own")
    notes.extend(f"{place}: {note}" for note in given._notes)
    mesh, mended, _ = mend_and_join(placement.scaled(given, given.points * placement.scale), place, True)
    notes.extend(mended)
    if is_thin(mesh):
        raise SceneError(f"{place} must be a solid, and not a sheet or a line")
    core = given._core
    return Mesh(placement.pose(mesh.points), mesh.triangles)._drawing(core and placement.core(*core))


def _plane(
    entry: Table, shape: shapes.PlaneShape, placement: Placement, place: str, pre_roll: float
) -> Plane:
    if entry["kind"] != "collider":
        raise SceneError(f"{place}: a plane is endless, so its kind must be 'collider'")
    for key in ("frames", "thickness", "radius", "ignore"):
        if key in entry:
            raise SceneError(f"{place}.{key} does not apply to a plane")
    normal = placement.rotation @ (np.array(shape.normal) / placement.scale)
    return Plane(
        name=entry["name"],
        point=_vector(placement.position),
        normal=_vector(normal / math.hypot(*normal)),
        friction=entry.get("friction"),
        script=read_motion(entry, placement.position, place, pre_roll),
        color=entry.get("color"),
        numbers=tuple(Number(key, entry[key]) for key in DECLARED if key in entry),
    )


def _rest_points(entry: Table, mesh: Mesh, files: MeshFiles, place: str) -> np.ndarray:
    if "rest_mesh" not in entry:
        return mesh.points
    rest = files.points(entry["rest_mesh"], f"{place}.rest_mesh")
    if len(rest) != len(mesh.points):
        raise SceneError(f"{place}.rest_mesh has {len(rest)} vertices, but the mesh has {len(mesh.points)}")
    return rest


def _with_interior(start: np.ndarray, rest: np.ndarray, filled_rest: np.ndarray) -> np.ndarray:
    """Maps the points that filling added from the rest shape to the starting shape."""
    if len(filled_rest) == len(rest):
        return start
    from scipy.interpolate import RBFInterpolator

    sample = np.unique(rest, axis=0, return_index=True)[1]
    sample = sample[:: 1 + len(sample) // 2000]  # the fit is dense; it is exact for any affine change
    interpolate = RBFInterpolator(rest[sample], start[sample], kernel="linear", degree=1)
    return np.concatenate([start, interpolate(filled_rest[len(rest) :])])


def _cross_section(entry: Table, elements: Elements, mesh: Mesh, place: str) -> tuple[float, float]:
    kind = entry["kind"]
    entry = {key: value for key, value in entry.items() if key != elements.spent}
    if elements.thickness:
        entry["thickness"] = elements.thickness
    is_sheet = kind in ("springs", "shell", "collider") and len(mesh.triangles) > 0 and not len(mesh.tets)
    is_sheet |= elements.thickness > 0
    sizes = []
    for key, applies, default, what in (
        (
            "thickness",
            is_sheet,
            DEFAULT_THICKNESS,
            "a shell, to other kinds made of a sheet, and to a solid with repair = true",
        ),
        ("radius", len(mesh.edges) > 0, DEFAULT_RADIUS, "a rod, and to other kinds made of lines"),
    ):
        if entry.get(key) and not applies:
            raise SceneError(f"{place}.{key} applies only to {what}")
        size = entry.get(key, default if applies and kind != "collider" else 0.0)
        if applies and kind != "collider" and size == 0:
            raise SceneError(f"{place}.{key} must be positive: it sets the body's mass")
        sizes.append(size)
    return sizes[0], sizes[1]


def _script(
    entry: Table,
    mesh: Mesh,
    points: np.ndarray,
    source: Source,
    files: MeshFiles,
    place: str,
    pre_roll: float,
) -> KeyedMotion | Frames | None:
    motion = read_motion(entry, points[used_vertices(mesh)].mean(axis=0), place, pre_roll)
    if "frames" not in entry:
        return motion
    return read_frames(
        entry["frames"], points, np.arange(len(points)), source, files, f"{place}.frames", pre_roll
    )


def _vector(parts: Any) -> tuple[float, float, float]:
    x, y, z = map(float, parts)
    return x, y, z
