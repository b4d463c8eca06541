"""What exists only so that the folders of earlier releases open and resume."""

import logging
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cubicsim.base.validation import Table
from cubicsim.description.description import Description, Settings
from cubicsim.store.encoding import first_difference

if TYPE_CHECKING:
    from cubicsim.scene.scene import Scene

_log = logging.getLogger("cubicsim")


def completed_summary(summary: dict[str, Any]) -> dict[str, Any]:
    """With the entries that older folders lack."""
    return {"compiles": 0, "backend": None} | summary


def completed_checkpoint(checkpoint: dict[str, np.ndarray], steps: int) -> dict[str, np.ndarray]:
    """One that does not say how far it has come is taken to be after the record's steps."""
    return {"steps_done": np.array(steps)} | checkpoint


def described_as_stored(scene: "Scene", stored: Description) -> Description:
    """The scene as the release that stored a run of it would describe it, so only a user's changes show."""
    wanted = scene._describe()
    if first_difference(stored.bodies, wanted.bodies):
        wanted = _with_stored_bodies(scene, stored)
    settings = _with_stored_step(wanted.settings, stored.settings, scene._tables["simulation"])
    return replace(wanted, settings=settings)


def _with_stored_bodies(scene: "Scene", stored: Description) -> Description:
    """Early runs filled surfaces in another way, and their spheres and capsules were meshes.

    The scene is described afresh, since masses and the moves of `separate` follow from those shapes.
    """
    faceted = frozenset(body.name for body in stored.bodies if not body.rounds)
    if any(body.rounds and body.name in faceted for body in scene._describe().bodies):
        _log.warning("the stored run has spheres or capsules that are meshes, which it keeps")
    return scene._described_like(stored, faceted)


def _with_stored_step(wanted: Settings, stored: Settings, keys: Table) -> Settings:
    """Early runs kept `dt` and rounded `fps` to whole steps. They go on as they began."""
    dt, fps = keys.get("dt", Settings.dt), keys.get("fps")
    if fps and (stored.dt, stored.steps_per_frame) == (dt, max(1, round(1 / (fps * dt)))):
        if wanted.dt != dt:
            _log.warning("the stored run has a step of %g s, which it keeps", dt)
        return replace(wanted, dt=dt, steps_per_frame=stored.steps_per_frame)
    return wanted
