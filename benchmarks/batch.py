"""Times many slopes, each with its own friction: as one batch, one after another, and in MuJoCo."""

import argparse
import sys
import time
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import jax
import numpy as np

import cubicsim as cs
from benchmarks import host
from benchmarks.tables import Check, check_table, figure, markdown, positive
from cubicsim.runs.compiling import compiled
from cubicsim.scene.describing import step_count


def timed(function: Callable[..., Any], calls: list[tuple]) -> tuple[float, float, list[Any]]:
    """Seconds of compiling, seconds of all the calls, and their results."""
    began = time.perf_counter()
    program = compiled(function, *calls[0])
    jax.block_until_ready(program(*calls[0]))  # a program's first call also loads it
    ready = time.perf_counter()
    results = [jax.block_until_ready(program(*arguments)) for arguments in calls]
    return ready - began, time.perf_counter() - ready, results


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.batch", description=__doc__)
    parser.add_argument("--worlds", type=positive, default=256, metavar="N")
    frictions = np.linspace(0.4, 0.6, parser.parse_args().worlds, dtype=np.float32)
    scene = cs.load_scene("slope")
    steps, (model, state) = step_count(scene._describe().settings), scene.build()

    def world(model: Any, state: Any, friction: jax.Array) -> tuple[jax.Array, jax.Array]:
        end, trajectory = cs.rollout(model.with_values({"contact.friction": friction}), state, steps)
        return end.positions, (trajectory.reports.status != cs.Status.OK).any()

    *alone_seconds, alone = timed(world, [(model, state, friction) for friction in frictions])
    *batch_seconds, (batch,) = timed(jax.vmap(world, (None, None, 0)), [(model, state, frictions)])
    positions, failed = map(np.stack, zip(*alone, strict=True))
    rows: list[tuple[Any, ...]] = [
        ("cubicsim, one batch", *batch_seconds),
        ("cubicsim, one after another", *alone_seconds),
    ]
    if find_spec("mujoco"):
        from benchmarks.engines import on_mujoco

        runs = [on_mujoco.run(cs.load_scene("slope", mu=float(friction))) for friction in frictions]
        totals = sum(run.compile_seconds for run in runs), sum(run.seconds for run in runs)
        rows.append((f"{runs[0].engine}, one after another", *totals))

    found = [
        Check("one after another over the batch: time", alone_seconds[1] / batch_seconds[1], least=8),
        Check("worlds that failed", int((failed | batch[1]).sum()), most=0),
    ]
    cells = [
        (name, figure(first), figure(then), figure(then / batch_seconds[1])) for name, first, then in rows
    ]
    print(
        f"{len(frictions)} worlds of {steps} steps on {jax.devices()[0].device_kind} ({host.describe()}).",
        markdown(("engine", "set-up, s", "seconds", "× the batch's"), cells),
        f"A world ends within {np.abs(positions - batch[0]).max():.1e} m of its own single run.",
        check_table(found),
        sep="\n\n",
    )
    return 0 if all(check.met for check in found) else 1


if __name__ == "__main__":
    sys.exit(main())
