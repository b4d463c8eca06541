"""A VTU file for each frame, and ParaView's index of them."""

from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import meshio
import numpy as np

from cubicsim.base.files import replacing
from cubicsim.exports.cells import meshio_cells
from cubicsim.exports.destination import Destination
from cubicsim.store.fields import Fields
from cubicsim.store.run import Run


def write(run: Run, destination: Destination) -> Path:
    """A destination NAME.pvd is the index, and the frames then go in the folder NAME."""
    index = destination.path / "frames.pvd"
    if destination.path.suffix.lower() == ".pvd":
        index, destination = destination.path, replace(destination, path=destination.path.with_suffix(""))
    surface, frames, fields = run._surface, run._frames, Fields(run._surface)
    cells = meshio_cells(triangle=surface.triangles, line=surface.lines, tetra=surface.joined("tets"))

    def write_frame(frame: int, path: Path) -> None:
        data = {name: fields.values(name, frames, frame) for name in ("speed", "strain", "gap")}
        data["velocity"], data["contact_force"] = frames.velocities[frame], frames.vertex_forces[frame]
        data["body"] = surface.body_of.astype(np.int32)
        meshio.vtu.write(path, meshio.Mesh(frames.positions[frame], cells, point_data=data))

    _write_index(run, destination.write_frames(len(run.times), write_frame, [index]), index)
    return index


def _write_index(run: Run, paths: list[Path], index: Path) -> None:
    root = ElementTree.Element("VTKFile", type="Collection", version="0.1")
    collection = ElementTree.SubElement(root, "Collection")
    for time, path in zip(run.times.tolist(), paths, strict=True):
        file = path.relative_to(index.parent).as_posix()
        ElementTree.SubElement(collection, "DataSet", timestep=repr(time), part="0", file=file)
    ElementTree.indent(root)
    with replacing(index) as draft:
        ElementTree.ElementTree(root).write(draft, encoding="utf-8", xml_declaration=True)
