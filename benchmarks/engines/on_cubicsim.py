"""cubicsim, at the settings that users get."""

import time
from typing import Any

import numpy as np

import cubicsim as cs
from benchmarks.engines.common import Result
from cubicsim.description.description import Description
from cubicsim.run.devices import choose_device
from cubicsim.run.simulation import RunStopped
from cubicsim.scene.scene import Scene


def run(scene: Scene, device: str = "auto", window: tuple[int, int] | None = None) -> Result:
    """The whole run, or only the steps in `window`, after those before it have been taken untimed."""
    chosen = choose_device(device, scene._describe().moving_vertices)
    if window:
        return _run_window(scene._describe(), chosen, *window)
    try:
        done = cs.simulate(scene, device=device)
    except RunStopped as error:
        if error.run is None:
            raise
        done = error.run
    result = _result(done._description, chosen, done.stats)
    result.seconds, result.compile_seconds = done.summary["run_seconds"], done.summary["compile_seconds"]
    result.metrics, result.failure = done.metrics, "" if done.status == "ok" else done.status
    return result


def _run_window(description: Description, device: Any, first: int, last: int) -> Result:
    from cubicsim.run.stepper import Stepper

    stepper, failure = Stepper(description, device), None
    stats: list[dict[str, np.ndarray]] = []
    began = time.perf_counter()
    while stepper.steps_done < last and failure is None:
        if stepper.steps_done == first:
            began, stats = time.perf_counter() - stepper.compile_seconds, []
        chunk = stepper.advance(1)  # so that no frames pile up in memory
        stats.append(chunk.stats)
        failure = chunk.failure
    seconds = time.perf_counter() - stepper.compile_seconds - began
    columns = {name: np.concatenate([each[name] for each in stats]) for name in stats[0]}
    result = _result(description, device, columns)
    result.seconds, result.compile_seconds = seconds, stepper.compile_seconds
    result.failure = failure.status.name.lower() if failure else ""
    return result


def _result(description: Description, device: Any, stats: dict[str, np.ndarray]) -> Result:
    steps = len(stats["converged"])
    troubles = {
        "steps unconverged": steps - int(stats["converged"].sum()),
        "steps redone in float64": int(stats["float64_fallbacks"].sum()),
    }
    return Result(
        f"cubicsim ({device.device_kind})",
        steps=steps,
        iterations={"Newton": int(stats["newton_iterations"].sum()), "CG": int(stats["cg_iterations"].sum())},
        warnings=[f"{count} {what}" for what, count in troubles.items() if count],
        vertices=description.moving_vertices,
        contacts=float(stats["contacts"].sum() / max(steps, 1)),
        device_peak_bytes=(device.memory_stats() or {}).get("peak_bytes_in_use", 0),
    )
