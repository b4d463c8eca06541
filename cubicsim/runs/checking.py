"""`check`: testing a run's frames, and keeping a scene's faults where `view` can show them."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from cubicsim.errors import SceneError
from cubicsim.runs.records import amended, new_record, starting_frame
from cubicsim.runs.run import Run
from cubicsim.runs.store import FolderStore
from cubicsim.scene.clashes import Clash, Marks, find_clashes
from cubicsim.scene.inspection import Inspection

_ROOM_ROUNDING = 1e-6  # the engine holds thicknesses in float32


def clashes_by_frame(run: Run) -> Iterator[list[Clash]]:
    surface = run._surface
    margin = -_ROOM_ROUNDING * surface.room.max()
    for time, points in zip(run.times, run.positions, strict=True):
        yield find_clashes(surface, points, time, margin)


def write_marked(inspection: Inspection, name: str, folder: Path, overwrite: bool) -> None:
    """Writes the start as a run of one frame. It replaces an earlier check freely, but not a real run."""
    description = inspection.description
    with closing(FolderStore(description, folder)) as store:
        if store.committed and store.committed.get("summary", {}).get("status") != "check" and not overwrite:
            raise SceneError(f"{folder} already holds a run. Add --overwrite to replace it.")
        record = amended(
            new_record(description, name, {}), status="check", message=str(inspection.clashes[0])
        )
        store.begin(
            record, starting_frame(description), Marks.joined([clash.marks for clash in inspection.clashes])
        )
