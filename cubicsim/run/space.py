"""Refusing a run that would not fit, before any time is spent on it."""

import os
from contextlib import suppress
from pathlib import Path

from cubicsim.base import limits
from cubicsim.base.errors import SceneError
from cubicsim.description.description import Description
from cubicsim.scene.describing import step_count
from cubicsim.store import layout
from cubicsim.store.chunk import STATS


def run_bytes(description: Description) -> int:
    steps = step_count(description.settings)
    frames = steps // description.settings.steps_per_frame + 1
    return frames * sum(layout.row_bytes(description).values()) + steps * 8 * len(STATS)


def check_space(description: Description, folder: Path | None) -> None:
    """`folder` is None for a run in memory."""
    needed = run_bytes(description)
    if folder is not None:
        with suppress(OSError):  # the store says what is wrong with such a folder
            rows = [folder / f"{name}.bin" for name in layout.frame_fields(description)]
            limits.check_disk_space(
                needed - sum(path.stat().st_size for path in rows if path.exists()), folder
            )
        return
    needed *= 2  # joining the chunks copies them
    if hasattr(os, "sysconf") and needed > os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"):
        raise SceneError(
            f"the run needs {needed / 1e9:,.1f} GB, which is more than this machine's memory. "
            "Give it a folder with out=, or lower simulation.fps."
        )
