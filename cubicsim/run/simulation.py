"""Running a scene: what is checked before the first step, and what is added after the last."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cubicsim.base.errors import SceneError, SimulationError
from cubicsim.base.messages import refusal
from cubicsim.description.description import Description
from cubicsim.run.devices import choose_device
from cubicsim.run.driver import Driver, Watcher
from cubicsim.run.endings import INTERRUPTED, way_on
from cubicsim.run.space import check_space
from cubicsim.run.steering import Controller, steering_of
from cubicsim.scene.describing import step_count
from cubicsim.scene.scene import Scene
from cubicsim.store import layout
from cubicsim.store.chunk import STATS
from cubicsim.store.encoding import first_difference, jsonable
from cubicsim.store.migrations import completed_checkpoint, completed_summary, described_as_stored
from cubicsim.store.records import amended, new_record, starting_frame
from cubicsim.store.run import Run
from cubicsim.store.salvage import what_is_saved
from cubicsim.store.store import Arrays, FolderStore, MemoryStore, WriteError

_log = logging.getLogger("cubicsim")


class RunStopped(SimulationError):
    """A run that could not go on. `run` holds its frames so far."""

    def __init__(self, message: str, run: Run | None = None) -> None:
        super().__init__(message)
        self.run = run


def simulate(
    scene: Scene,
    out: str | os.PathLike[str] | None = None,
    *,
    resume: bool = False,
    overwrite: bool = False,
    device: str = "auto",
    controller: Controller | None = None,
    controls: Mapping[str, Any] | None = None,
    backend: str | None = None,
) -> Run:
    """Simulates a scene into the folder `out`, or in memory.

    `controller(state)` is called before each step, and returns that step's controls, as `step` takes them.
    `controls` is a table of them: each is the same at every step, or has a row for each.
    `resume` goes on with the run in that folder, and `overwrite` replaces it. Bad input raises SceneError.
    A run that cannot go on raises SimulationError, whose `run` holds the frames so far.
    """
    run = run_scene(
        scene,
        out,
        resume=resume,
        overwrite=overwrite,
        device=device,
        backend=backend,
        controller=controller,
        controls=controls,
    )
    if run.status == INTERRUPTED:
        raise KeyboardInterrupt
    if run.status != "ok":
        raise RunStopped(stop_message(run), run)
    return run


def stop_message(run: Run) -> str:
    advice = way_on(run.status, run.summary.get("controlled", False))
    kept = f" The frames so far are in {run.folder}{advice}" if run.folder else ""
    return f"{run.status.upper()}: {run.summary['message']}{kept}"


def run_scene(
    scene: Scene,
    out: str | os.PathLike[str] | None = None,
    *,
    resume: bool = False,
    overwrite: bool = False,
    device: str = "auto",
    watcher: Watcher | None = None,
    controller: Controller | None = None,
    controls: Mapping[str, Any] | None = None,
    backend: str | None = None,
) -> Run:
    """As `simulate`, but a run that stops early is returned too, with the cause in its status."""
    if not isinstance(scene, Scene):
        raise refusal("the scene", "a Scene, from cubicsim.Scene or cubicsim.load_scene", scene)
    if resume and (overwrite or out is None):
        raise SceneError(
            "give resume or overwrite, not both" if overwrite else "resume needs the run's folder"
        )
    folder = None if out is None else Path(out)
    check_space(scene._draft().description, folder)
    # A stored run need not be fit to start again, so the draft serves until the folder has been read.
    description = scene._draft().description if resume else scene._describe()
    with _explaining_damage(folder, resume), closing(_store(description, folder)) as store:
        record, checkpoint = new_record(description, scene._name, scene._parameters), None
        if store.committed and not (resume or overwrite):
            raise SceneError(
                f"{out} already holds a run. Add --resume to go on with it, or --overwrite to replace it."
            )
        resumed = store if resume and store.committed and isinstance(store, FolderStore) else None
        if resumed:
            description, checkpoint = _stored_state(resumed, scene)
        elif resume:
            _log.warning("%s holds no run to resume, so one starts from the beginning", out)
            description = scene._describe()
        if resume and checkpoint is None and isinstance(store, FolderStore):
            store.lay_out(description)
        steering = steering_of(description, controller, controls)
        chosen = choose_device(device, description.moving_vertices, backend)
        from cubicsim.run.stepper import Stepper

        stepper = Stepper(description, chosen, backend, checkpoint, steering)
        if resumed and checkpoint is not None:
            summary = completed_summary(resumed.committed["summary"])
            record = resumed.committed | {"parameters": record["parameters"], "summary": summary}
            if record["summary"].get("controlled") and not steering:
                raise SceneError(
                    f"cannot resume {out} without its controls: give them to cubicsim.simulate again, "
                    "or controls={} to go on with none"
                )
            resumed.resume(description)
        record = amended(
            record,
            device=chosen.platform,
            device_name=chosen.device_kind,
            backend=stepper.backend,
            metrics={},
        )
        if steering:
            record = amended(record, controlled=True)
        if checkpoint is None:
            store.begin(record, starting_frame(description))
        record = Driver(description, stepper, store, record, watcher).drive()

        run = store.run(record)
        run.summary["metrics"] = scene_metrics(scene, run)
        with suppress(WriteError):  # the frames are safe, and the metrics are returned
            store.commit(record)
        return run


def _store(description: Description, folder: Path | None) -> MemoryStore | FolderStore:
    return MemoryStore(description) if folder is None else FolderStore(description, folder)


@contextmanager
def _explaining_damage(folder: Path | None, resume: bool) -> Iterator[None]:
    try:
        yield
    except layout.Damaged as error:
        assert folder is not None
        # Without its record, a folder cannot be told from a user's own, and is never written to.
        cure = "use --overwrite" if layout.read_record(folder) else "move or delete the folder"
        raise SceneError(
            f"cannot {'resume' if resume else 'write to'} {folder}, which is damaged: {error.fault}. "
            f"{what_is_saved(folder)} To start again, {cure}, or give another --out."
        ) from None


def _stored_state(store: FolderStore, scene: Scene) -> tuple[Description, Arrays | None]:
    """The stored scene with its new duration and looks, and the state to go on from, if it has stepped."""
    if isinstance(summary := store.committed.get("summary"), dict) and summary.get("frames") == 0:
        return scene._describe(), None
    run = store.run(store.committed)
    wanted = described_as_stored(scene, run._description)
    stored = replace(run._description, settings=replace(run.settings, duration=wanted.settings.duration))
    if difference := first_difference(stored, wanted):
        raise SceneError(
            f"cannot resume {store.folder}, because the scene has changed: {difference}. "
            "Only the duration may change. Use --overwrite, or another --out."
        )
    if run.summary["steps"] > step_count(wanted.settings):
        raise SceneError(
            f"cannot resume {store.folder}: it has reached {run.summary['sim_time']:g} s, "
            f"which is past the duration of {wanted.settings.duration:g} s"
        )
    if run.summary["steps"] == 0:
        return scene._describe(), None
    if first_difference(stored.sensors, wanted.sensors, ".sensors"):
        _log.warning("the scene has other sensors than the stored run, which keeps those that it began with")
    looks = zip(stored.bodies, wanted.bodies, strict=True)
    stored = replace(
        stored,
        bodies=tuple(
            replace(old, color=new.color, authored=new.authored, landmarks=new.landmarks)
            for old, new in looks
        ),
        planes=tuple(
            replace(old, color=new.color) for old, new in zip(stored.planes, wanted.planes, strict=True)
        ),
    )
    if store.committed.get("checkpoint") is None:
        raise SceneError(f"cannot resume {store.folder}: it was stored without a checkpoint")
    path = store.folder / Path(store.committed["checkpoint"]).name
    steps = run.summary["steps"]
    checkpoint = completed_checkpoint(layout.read_arrays(path), steps)
    if not np.array_equal(checkpoint["steps_done"], steps):
        raise layout.Damaged(f"{path.name} is not the state after the {steps:,} steps in {layout.RECORD}")
    if unknown := sorted(run._steps.keys() - set(STATS)):
        raise layout.Damaged(f"{layout.RECORD} names the unknown stat {unknown[0]!r}")
    return stored, checkpoint


def scene_metrics(scene: Scene, run: Run) -> dict:
    """A fault in the scene's own function must not cost the run, so it is only reported."""
    if scene._metrics is None or len(run.times) < 2:
        return {}
    try:
        metrics = scene._metrics(run)
        if not isinstance(metrics, Mapping):
            raise refusal("its result", "a dict", metrics)
    except SceneError as error:
        _log.warning("the scene's metrics() failed: %s", error)
        return {}
    return jsonable(metrics)
