"""Repair a mesh, and report each repair. No vertex moves or changes its number."""

import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.mesh import degenerate, topology
from cubicsim.mesh.mesh import Mesh
from cubicsim.mesh.welding import weld_rims
from cubicsim.mesh.winding import wrongly_wound

_LISTED = 5  # element numbers in one message


def mend(mesh: Mesh, label: str) -> tuple[Mesh, list[str]]:
    """The mended mesh, and a line starting with `label` for each kind of repair.

    Its tetrahedra are positive, and its triangles are their outward boundary if there are any. Otherwise
    the triangles are wound alike, and outwards where closed. Messages number elements as in `mesh`.
    """
    return mend_and_join(mesh, label)[:2]


def mend_and_join(mesh: Mesh, label: str, may_open: bool = False) -> tuple[Mesh, list[str], np.ndarray]:
    """Also returns each vertex's representative: itself, or a coincident vertex with a lower number.

    With `may_open`, a triangle of no area is dropped even if that leaves a slit.
    """
    log = _Log(label)
    try:
        given = Mesh(mesh.points, mesh.triangles, mesh.tets, mesh.edges)  # Its arrays may have been edited.
    except SceneError as error:
        raise SceneError(f"{label}: {error}") from None
    joined = np.arange(len(given.points)) if len(given.tets) else _join_vertices(given, log)
    mended = _mend_solid(given, log) if len(given.tets) else _mend_surface(given, joined, may_open, log)
    used = topology.used_vertices(mended)
    if not used.any():
        raise SceneError(f"{label}: the mesh has no tetrahedron, triangle or segment of any size")
    log.note("ignored vertices that no element uses", np.flatnonzero(~used))
    if np.array_equal(np.sort(mended.tets, axis=1), np.sort(given.tets, axis=1)) and len(given.tets):
        mended._cells = mesh._cells
    return mended, log.lines, joined


class _Log:
    def __init__(self, label: str) -> None:
        self.label = label
        self.lines: list[str] = []

    def note(self, what: str, numbers: np.ndarray) -> None:
        if len(numbers):
            self.lines.append(f"{self.label}: {what} ({_listed(numbers)})")

    def refuse(self, what: str, numbers: np.ndarray, place: np.ndarray) -> SceneError:
        near = ", ".join(f"{value:.6g}" for value in place.mean(axis=0))
        return SceneError(f"{self.label}: {what} ({_listed(numbers)}), near ({near}); remesh that part")


def _listed(numbers: np.ndarray) -> str:
    rest = f" and {len(numbers) - _LISTED:,} more" if len(numbers) > _LISTED else ""
    return f"number{'s' if len(numbers) > 1 else ''} {', '.join(map(str, numbers[:_LISTED]))}{rest}"


def _distinct(elements: np.ndarray, name: str, extent: str, log: _Log) -> np.ndarray:
    """The numbers of the elements that repeat neither a corner nor an earlier element."""
    collapsed = degenerate.has_repeated_corner(elements)
    repeated = np.ones(len(elements), dtype=bool)
    repeated[topology.first_occurrences(elements)] = False
    log.note(f"dropped {name} of no {extent}", np.flatnonzero(collapsed))
    log.note(f"dropped repeated {name}", np.flatnonzero(repeated & ~collapsed))
    return np.flatnonzero(~collapsed & ~repeated)


def _mend_solid(mesh: Mesh, log: _Log) -> Mesh:
    points = mesh.points
    numbers = _distinct(mesh.tets, "tetrahedra", "volume", log)
    given = mesh.tets[numbers]
    flat = degenerate.flat_tets(points, given)
    if flat.any():
        raise log.refuse("tetrahedra have no volume", numbers[flat], points[given[flat][0]])
    tets = topology.positive_tets(points, given)
    log.note("turned flipped tetrahedra right side out", numbers[(tets != given).any(axis=1)])

    # Two positive tetrahedra that wind a face the same way lie on the same side of it.
    faces = topology.faces(tets)
    _, face, counts = np.unique(topology.set_keys(faces), return_inverse=True, return_counts=True)
    rising = (faces < np.roll(faces, -1, axis=1)).sum(axis=1) == 2
    same_side = 2 * face + rising
    overlapping = np.flatnonzero(np.bincount(same_side)[same_side] > 1)
    if len(overlapping):
        culprits = numbers[np.unique(overlapping // 4)]
        raise log.refuse("tetrahedra overlap their neighbours", culprits, points[faces[overlapping[0]]])

    in_solid = np.zeros(len(points), dtype=bool)
    in_solid[tets] = True
    for name, elements in (("triangles", mesh.triangles), ("segments", mesh.edges)):
        log.note(f"dropped {name} outside the tetrahedra", np.flatnonzero(~in_solid[elements].all(axis=1)))
    return Mesh(points, triangles=faces[counts[face] == 1], tets=tets)


def _mend_surface(mesh: Mesh, joined: np.ndarray, may_open: bool, log: _Log) -> Mesh:
    points = mesh.points
    triangles, edges = joined[mesh.triangles], joined[mesh.edges]
    edges = edges[_distinct(edges, "segments", "length", log)]
    numbers = _distinct(triangles, "triangles", "area", log)
    triangles = triangles[numbers]

    flat = degenerate.flat_triangles(points, triangles)
    if flat.any():
        log.note("merged triangles of no area into their neighbours", numbers[flat])
        triangles, kept = degenerate.flip_flat_triangles(points, triangles)
        kept = np.flatnonzero(kept)[topology.first_occurrences(triangles[kept])]
        triangles, numbers = triangles[kept], numbers[kept]
        flat = degenerate.flat_triangles(points, triangles)
        if flat.any() and not may_open:
            raise log.refuse("triangles have no area", numbers[flat], points[triangles[flat][0]])
        log.note("dropped triangles of no area that no neighbour could take", numbers[flat])
        triangles, numbers = triangles[~flat], numbers[~flat]

    if len(triangles):
        turn, one_sided = wrongly_wound(points, triangles)
        triangles[turn] = triangles[turn][:, [0, 2, 1]]
        log.note("reversed the winding of triangles that faced the wrong way", numbers[turn])
        log.note("kept the winding of triangles on a one-sided surface", numbers[one_sided])
    return Mesh(points, triangles=triangles, edges=edges)


def _join_vertices(mesh: Mesh, log: _Log) -> np.ndarray:
    count = len(mesh.points)
    links = degenerate.links_of_no_length(mesh.points, mesh.triangles, mesh.edges)
    joined = degenerate.lowest_linked(count, links)

    # Exporters split a closed surface at its seams and creases. A cut in an open one may be intended.
    welded, closes = weld_rims(mesh.points, joined[mesh.triangles])
    if closes:
        joined = welded[joined]
    log.note("joined vertices to earlier ones in the same place", np.flatnonzero(joined != np.arange(count)))
    return joined
