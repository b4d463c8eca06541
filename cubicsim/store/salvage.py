"""Opening the intact part of a damaged run, for the commands that only show or export it."""

import logging
import math
import os
from pathlib import Path

import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.base.messages import refusal
from cubicsim.description.description import Description
from cubicsim.store import layout
from cubicsim.store.chunk import STATS, FrameData, Waypoints
from cubicsim.store.migrations import completed_description
from cubicsim.store.records import amended, new_record
from cubicsim.store.run import Run, open_run

RunSource = Run | str | os.PathLike[str]

_log = logging.getLogger("cubicsim")


def open_whole(source: RunSource) -> Run:
    """A run with at least one frame. A note says where it is unfinished or damaged."""
    if isinstance(source, Run):
        return source
    if not isinstance(source, str | os.PathLike):
        raise refusal("the run", "a Run or a run folder", source)
    folder = Path(source)
    try:
        run = open_run(folder)
    except layout.Damaged as error:
        run = _salvaged(folder, error.fault)
        cause = run.summary["message"]
        _log.warning(
            "the run in %s is damaged (%s). Using its %d whole frames", folder, cause, len(run.times)
        )
        return run
    if not len(run.times):
        raise SceneError(f"the run in {folder} has no frame yet")
    if run.status not in ("ok", "check"):
        _log.warning(
            "the run in %s is unfinished (status %s): it has %d frames, up to %g s of %g s",
            *(folder, run.status, len(run.times), run.times[-1], run.settings.duration),
        )
    return run


def what_is_saved(folder: Path) -> str:
    """A sentence on what can still be had from a damaged run."""
    try:
        times = _salvaged(folder, "").times
    except SceneError:
        return "None of its frames can be read."
    count = f"{len(times):,} whole frame{'s' * (len(times) > 1)}"
    return f"`cubicsim view`, `render` and `export` still open its {count}, up to {times[-1]:g} s."


def _salvaged(folder: Path, first_fault: str) -> Run:
    """The frames whose positions are whole. Other numbers that are lost read as NaN."""
    stored = layout.read_record(folder)
    description = completed_description(layout.read_description(folder))
    record = new_record(description, folder.resolve().name, {})
    faults: list[str] = []
    expected: float  # the number of waypoints
    try:
        assert stored is not None
        counts = {name: max(0, int(stored["summary"][name])) for name in ("frames", "steps")}
        expected = max(0, int(layout.waypoint_count(stored)))
        record = amended(record | {"scene": str(stored["scene"])}, **counts)
    except (AssertionError, KeyError, TypeError, ValueError, OverflowError):
        record = amended(record, frames=math.inf, steps=math.inf)
        expected = math.inf
        faults.append(f"{layout.RECORD} is missing or unreadable")

    frames = _frames(folder, description, record["summary"]["frames"], faults)
    steps = _whole_rows(folder / layout.STEPS, np.dtype("<f8"), (len(STATS),), record["summary"]["steps"])
    if len(steps) < record["summary"]["steps"] < math.inf:
        faults.append(f"{layout.STEPS} is cut short or missing")
    rows = _whole_rows(folder / layout.WAYPOINTS, layout.waypoint_row(description), (), expected)
    if len(rows) < expected < math.inf:
        faults.append(f"{layout.WAYPOINTS} is cut short or missing")
    cause = "; ".join(faults) or first_fault
    if not len(frames.times):
        raise SceneError(f"the run in {folder} is damaged, and no frame of it is whole: {cause}")
    record = amended(record, status="damaged", message=cause, frames=len(frames.times), steps=len(steps))
    stats, waypoints = dict(zip(STATS, steps.T, strict=True)), Waypoints(rows["times"], rows["positions"])
    return Run(description, record, frames, stats, folder, waypoints=waypoints)


def _frames(folder: Path, description: Description, expected: float, faults: list[str]) -> FrameData:
    fields = layout.frame_fields(description)
    rows = {name: _whole_rows(folder / f"{name}.bin", *fields[name], expected) for name in fields}
    count = len(rows["positions"])
    if count < expected < math.inf or not count:
        faults.append("positions.bin is cut short or missing")
    for name, (dtype, shape) in fields.items():
        whole = rows[name][:count]
        lost = np.broadcast_to(
            np.array(np.nan if dtype.kind == "f" else 0, dtype), (count - len(whole), *shape)
        )
        if lost.size:
            faults.append(f"{name}.bin is cut short or missing")
        rows[name] = np.concatenate([whole, lost]) if len(whole) and len(lost) else max(whole, lost, key=len)
    if np.isnan(rows["times"]).any():
        rows["times"] = np.arange(count) * description.settings.steps_per_frame * description.settings.dt
    return FrameData(**rows)


def _whole_rows(path: Path, dtype: np.dtype, shape: tuple[int, ...], most: float) -> np.ndarray:
    try:
        count = int(min(most, path.stat().st_size // (dtype.itemsize * math.prod(shape))))
        return np.asarray(np.memmap(path, dtype, "r", shape=(count, *shape)))
    except (OSError, ValueError, ZeroDivisionError):
        return np.zeros((0, *shape), dtype)
