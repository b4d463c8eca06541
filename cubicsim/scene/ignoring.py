"""A collider's `ignore`: the parts of its mesh that touch nothing."""

from dataclasses import replace

import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.base.validation import Table
from cubicsim.description.description import Body, Ignored
from cubicsim.mesh.point_data import spelled
from cubicsim.scene.links import in_group
from cubicsim.scene.placement import Source


def with_ignored(body: Body, entry: Table, source: Source, place: str) -> Body:
    """A vertex takes each element that has it. A group of faces takes only its own, not their neighbours."""
    if not (items := entry.get("ignore")):
        return body
    mesh, given, place = body.mesh, source.given, f"{place}.ignore"
    assert given is not None
    numbers = np.array([each for each in items if not isinstance(each, str)], np.int64)
    if numbers.max(initial=0) >= len(source.kept):
        raise SceneError(
            f"{place}: {body.name!r} has vertices 0 to {len(source.kept) - 1}, and no {numbers.max()}"
        )
    numbers = source.stand_ins[numbers]
    vertices = [(np.cumsum(source.kept) - 1)[numbers[source.kept[numbers]]]]
    triangles, edges = np.zeros(len(mesh.triangles), bool), np.zeros(len(mesh.edges), bool)
    for name in (each for each in items if isinstance(each, str)):
        own = in_group(name, body, source, place)
        faces = _faces_called(spelled(name, given._groups) or name, body)
        if faces.any() and name not in given.point_data:
            triangles |= _cut_from(faces, body)
            edges |= np.isin(mesh.edges, own).all(axis=1)
        else:
            vertices.append(own)
    triangles |= np.isin(mesh.triangles, np.concatenate(vertices)).any(axis=1)
    edges |= np.isin(mesh.edges, np.concatenate(vertices)).any(axis=1)
    if triangles.all() and edges.all():
        return replace(body, ghost=True)
    return replace(body, ignored=Ignored(np.flatnonzero(triangles), np.flatnonzero(edges)))


def _faces_called(name: str, body: Body) -> np.ndarray:
    """A mask of its file's polygons. In OBJ, one label may list several groups."""
    if not (authored := body.authored):
        return np.zeros(0, bool)
    faces = np.zeros(len(authored.counts), bool)
    for kind in ("groups", "objects", "materials"):
        labels = [
            number
            for number, label in enumerate(getattr(authored, kind))
            if name == label or (kind == "groups" and name in label.split())
        ]
        if labels:
            faces |= np.isin(getattr(authored, f"face_{kind}"), labels)
    return faces


def _cut_from(faces: np.ndarray, body: Body) -> np.ndarray:
    """A mask of the triangles whose corners all belong to one of these polygons."""
    from scipy.sparse import csr_array  # slow to import

    def incidence(counts: np.ndarray, corners: np.ndarray) -> csr_array:
        rows = np.repeat(np.arange(len(counts)), counts)
        shape = len(counts), len(body.mesh.points)
        return csr_array((np.ones(len(rows)), (rows, corners)), shape=shape).sign()

    authored, triangles = body.authored, body.mesh.triangles
    assert authored is not None
    polygons = incidence(authored.counts, authored.carriers[authored.corners])[faces]
    shared = (incidence(np.full(len(triangles), 3), triangles.ravel()) @ polygons.T).tocoo()
    return np.isin(np.arange(len(triangles)), shared.row[shared.data == 3])
