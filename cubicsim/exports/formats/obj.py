"""An OBJ file for each frame, with an object for each body."""

from pathlib import Path

from cubicsim.base.text import identifiers
from cubicsim.exports.destination import Destination
from cubicsim.store.run import Run


def write(run: Run, destination: Destination) -> Path:
    bodies = run._description.bodies
    names = identifiers((body.name for body in bodies), unfit=r"[^\w\-]")
    elements = [
        "".join(f"f {a} {b} {c}\n" for a, b, c in (body.mesh.triangles + start + 1).tolist())
        + "".join(f"l {a} {b}\n" for a, b in (body.mesh.edges + start + 1).tolist())
        for body, start in zip(bodies, run._surface.starts, strict=False)
    ]

    def write_frame(frame: int, path: Path) -> None:
        with path.open("w", encoding="utf-8", newline="\n") as file:
            file.write(f"# time {run.times[frame]:.9g} s\n")
            for number, name in enumerate(names):
                points = run.positions[frame, run._surface.span(number)].tolist()
                file.writelines(
                    [f"o {name}\n", *(f"v {x} {y} {z}\n" for x, y, z in points), elements[number]]
                )

    destination.write_frames(len(run.times), write_frame)
    return destination.path
