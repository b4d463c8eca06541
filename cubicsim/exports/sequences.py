"""A file for each frame: VTU with its index, OBJ and PLY."""

import re
from collections.abc import Callable
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from cubicsim.base.files import replacing
from cubicsim.base.text import identifiers
from cubicsim.store.fields import Fields
from cubicsim.store.run import Run

INDEX = "frames.pvd"

Writer = Callable[[int, Path], None]


def existing_frames(folder: Path, format: str) -> list[Path]:
    return sorted(path for path in folder.glob("frame-*") if re.fullmatch(rf"frame-\d+\.{format}", path.name))


def write_frames(run: Run, format: str, folder: Path) -> list[Path]:
    """Replaces any earlier sequence, whose last frames would otherwise pass for this run's."""
    write = {"vtu": _vtu_writer, "obj": _obj_writer, "ply": _ply_writer}[format](run)
    digits = max(5, len(str(len(run.times) - 1)))
    paths = [folder / f"frame-{frame:0{digits}}.{format}" for frame in range(len(run.times))]
    for frame, path in enumerate(paths):
        with replacing(path) as draft:
            write(frame, draft)
    for stale in set(existing_frames(folder, format)) - set(paths):
        stale.unlink()
    return paths


def write_index(run: Run, paths: list[Path], index: Path) -> None:
    root = ElementTree.Element("VTKFile", type="Collection", version="0.1")
    collection = ElementTree.SubElement(root, "Collection")
    for time, path in zip(run.times.tolist(), paths, strict=True):
        file = path.relative_to(index.parent).as_posix()
        ElementTree.SubElement(collection, "DataSet", timestep=repr(time), part="0", file=file)
    ElementTree.indent(root)
    with replacing(index) as draft:
        ElementTree.ElementTree(root).write(draft, encoding="utf-8", xml_declaration=True)


def _cells(**blocks: np.ndarray) -> list[tuple[str, np.ndarray]]:
    return [(kind, rows.astype(np.int32)) for kind, rows in blocks.items() if len(rows)]


def _vtu_writer(run: Run) -> Writer:
    import meshio

    surface, frames, fields = run._surface, run._frames, Fields(run._surface)
    cells = _cells(triangle=surface.triangles, line=surface.lines, tetra=surface.joined("tets"))

    def write(frame: int, path: Path) -> None:
        data = {name: fields.values(name, frames, frame) for name in ("speed", "strain", "gap")}
        data["velocity"], data["contact_force"] = frames.velocities[frame], frames.vertex_forces[frame]
        data["body"] = surface.body_of.astype(np.int32)
        meshio.vtu.write(path, meshio.Mesh(frames.positions[frame], cells, point_data=data))

    return write


def _ply_writer(run: Run) -> Writer:
    import meshio

    cells = _cells(triangle=run.triangles, line=run._surface.lines)
    data = {"body": run._surface.body_of.astype(np.int32)}
    return lambda frame, path: meshio.ply.write(path, meshio.Mesh(run.positions[frame], cells, data))


def _obj_writer(run: Run) -> Writer:
    bodies = run._description.bodies
    names = identifiers((body.name for body in bodies), unfit=r"[^\w\-]")
    elements = [
        "".join(f"f {a} {b} {c}\n" for a, b, c in (body.mesh.triangles + start + 1).tolist())
        + "".join(f"l {a} {b}\n" for a, b in (body.mesh.edges + start + 1).tolist())
        for body, start in zip(bodies, run._surface.starts, strict=False)
    ]

    def write(frame: int, path: Path) -> None:
        with path.open("w", encoding="utf-8", newline="\n") as file:
            file.write(f"# time {run.times[frame]:.9g} s\n")
            for number, name in enumerate(names):
                points = run.positions[frame, run._surface.span(number)].tolist()
                file.writelines(
                    [f"o {name}\n", *(f"v {x} {y} {z}\n" for x, y, z in points), elements[number]]
                )

    return write
