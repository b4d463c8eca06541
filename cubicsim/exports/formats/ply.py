"""A binary PLY file for each frame."""

from pathlib import Path

import meshio
import numpy as np

from cubicsim.exports.cells import meshio_cells
from cubicsim.exports.destination import Destination
from cubicsim.store.run import Run


def write(run: Run, destination: Destination) -> Path:
    cells = meshio_cells(triangle=run.triangles, line=run._surface.lines)
    data = {"body": run._surface.body_of.astype(np.int32)}

    def write_frame(frame: int, path: Path) -> None:
        meshio.ply.write(path, meshio.Mesh(run.positions[frame], cells, data))

    destination.write_frames(len(run.times), write_frame)
    return destination.path
