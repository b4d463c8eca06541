"""A run's record and its summary, which is what `run --json` prints."""

import math
from pathlib import Path
from types import NoneType
from typing import Any

import numpy as np

from cubicsim.base.version import VERSION
from cubicsim.description.description import Description
from cubicsim.description.masses import starting_velocities
from cubicsim.store import layout
from cubicsim.store.chunk import STATS, Audit, FrameData
from cubicsim.store.encoding import jsonable
from cubicsim.store.layout import Record
from cubicsim.store.migrations import completed_summary

_TOTALS = ("newton_iterations", "cg_iterations", "float64_fallbacks", "pair_fallbacks")


def new_record(description: Description, name: str, parameters: dict[str, Any]) -> Record:
    """The record of a run that holds frame 0 and has taken no step."""
    settings = description.settings
    summary: dict[str, Any] = {
        "status": "unfinished",
        "message": "",
        "device": None,
        "device_name": None,
        "backend": None,
        "precision": settings.precision,
        "barrier": settings.barrier,
        "steps": 0,
        "frames": 1,
        "sim_time": 0.0,
        "compiles": 0,
        "compile_seconds": 0.0,
        "run_seconds": 0.0,
        **dict.fromkeys((*_TOTALS, "unconverged_steps", "retried_steps"), 0),
        "min_gap": settings.gap,
        **Audit()._asdict(),
        "metrics": {},
    }
    return {
        "kind": layout.KIND,
        "format": layout.FORMAT,
        "cubicsim": VERSION,
        "scene": name,
        "parameters": jsonable(parameters),
        "stats": list(STATS),
        "checkpoint": None,
        "summary": summary,
    }


def check_record(record: Record, description: Description, folder: Path) -> None:
    """Every entry that a new record has must be there, and of the same kind."""
    model: Record = new_record(description, "", {}) | {"waypoints": 0}
    entries: Record = {"waypoints": 0} | record
    if isinstance(summary := record.get("summary"), dict):
        model |= model["summary"]
        entries |= completed_summary(summary)
    for name, wanted in model.items():
        kinds: Any = {float: int | float, NoneType: str | None}.get(type(wanted), type(wanted))
        found = entries.get(name, ...)
        is_sound = isinstance(found, kinds) and (kinds is not int or found >= 0)
        if isinstance(found, float):
            is_sound &= math.isfinite(found)
        if not is_sound or (name == "stats" and {type(each) for each in found} != {str}):
            raise layout.Damaged(f"{layout.RECORD} has no valid {name!r}", folder)


def amended(record: Record, **summary: Any) -> Record:
    return record | {"summary": record["summary"] | summary}


def advanced(record: Record, frames: int, stats: dict[str, np.ndarray], dt: float) -> Record:
    """The record after some more steps and frames."""
    summary = record["summary"]
    steps = summary["steps"] + len(stats["converged"])
    return amended(
        record,
        steps=steps,
        frames=summary["frames"] + frames,
        sim_time=steps * dt,
        **{name: summary[name] + int(stats[name].sum(dtype=np.float64)) for name in _TOTALS},
        unconverged_steps=summary["unconverged_steps"] + int((stats["converged"] == 0).sum()),
        retried_steps=summary["retried_steps"] + int((stats["substeps"] > 1).sum()),
        min_gap=min(summary["min_gap"], float(stats["min_gap"].astype(float).min(initial=np.inf))),
    )


def audited(record: Record, audit: Audit) -> Record:
    """After some more steps. JSON has no numbers that are not finite."""
    had, new = Audit(*(record["summary"][name] for name in Audit._fields)), np.nan_to_num(audit).tolist()
    totals = *map(max, had[:2], new[:2]), had.energy_lost + new[2], had.momentum_error + new[3]
    return amended(record, **Audit(*totals)._asdict())


def starting_frame(description: Description) -> FrameData:
    """Frame 0 as far as it is known without the engine: the contact forces are left at zero."""
    rows = {
        name: np.zeros((1, *shape), dtype)
        for name, (dtype, shape) in layout.frame_fields(description).items()
    }
    rows["positions"][0] = np.concatenate([body.mesh.points for body in description.bodies])
    rows["joint_positions"][0] = [joint.start / joint.unit for joint in description.joints]
    rows["gaps"][:] = description.settings.gap
    rows["velocities"][0] = starting_velocities(description)
    return FrameData(**rows)
