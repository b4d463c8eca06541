"""A VTU file for each frame, and ParaView's index of them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import meshio
import numpy as np

from cubicsim.base.files import refuse_link, replacing
from cubicsim.exports.destination import Destination
from cubicsim.exports.joining import Joined
from cubicsim.exports.pieces import as_torn, chosen_pieces, rows_of
from cubicsim.store.fields import Fields, material_field
from cubicsim.store.run import Run


def write(run: Run, destination: Destination) -> Path:
    """A destination NAME.pvd is the index, and the frames then go in the folder NAME."""
    index = destination.path / "frames.pvd"
    if destination.path.suffix.lower() == ".pvd":
        index, destination = destination.path, replace(destination, path=destination.path.with_suffix(""))
        refuse_link(destination.path)
    pieces, timeline = chosen_pieces(run, destination, volumes=True)
    mesh, fields = Joined(pieces), Fields(run._surface)
    cells = as_torn(pieces, lambda left: _cells(Joined(left)))
    fixed = {
        name: each
        for name, each in (("body", mesh.body), ("uv", mesh.uvs), ("color", mesh.colors))
        if each is not None
    }

    samplers: dict[str, Callable[[int], np.ndarray]] = {
        name: partial(fields.values, name, run._frames) for name in ("speed", "strain", "gap")
    }
    if run._frames.material.size:
        samplers |= {
            name: material_field(run._frames, name).__getitem__ for name in ("plastic_strain", "twist")
        }

    def write_frame(frame: int, path: Path) -> None:
        points, data = mesh.at(frame)
        for name, at in samplers.items():
            values = timeline.sample(frame, at)
            data[name] = np.concatenate([piece.of_run(values) for piece in pieces])
        meshio.vtu.write(path, meshio.Mesh(points, cells(frame), point_data=data | fixed))

    _write_index(timeline.times, destination.write_frames(len(timeline), write_frame, [index]), index)
    return index


def _cells(mesh: Joined) -> list[tuple[str, np.ndarray]]:
    """A volume's boundary is the faces of its tetrahedra, and is not there again as triangles."""
    tets = [piece.body.mesh.tets for piece in mesh.pieces]
    is_sheet = np.repeat([not len(each) for each in tets], [len(piece.mesh.counts) for piece in mesh.pieces])
    polygons = rows_of(mesh.corners[np.repeat(is_sheet, mesh.counts)], mesh.counts[is_sheet])
    blocks = [({3: "triangle", 4: "quad"}.get(rows.shape[1], "polygon"), rows) for rows in polygons]
    blocks += [("line", mesh.segments), ("tetra", mesh.renumbered(tets))]
    return [(kind, rows.astype(np.int32)) for kind, rows in blocks if len(rows)]


def _write_index(times: np.ndarray, paths: list[Path], index: Path) -> None:
    root = ElementTree.Element("VTKFile", type="Collection", version="0.1")
    collection = ElementTree.SubElement(root, "Collection")
    for time, path in zip(times.tolist(), paths, strict=True):
        file = path.relative_to(index.parent).as_posix()
        ElementTree.SubElement(collection, "DataSet", timestep=repr(time), part="0", file=file)
    ElementTree.indent(root)
    with replacing(index) as draft:
        ElementTree.ElementTree(root).write(draft, encoding="utf-8", xml_declaration=True)
