"""Times stepping on all cores against one, on an idle machine and on a busy one. For Linux."""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import jax
import numpy as np

import cubicsim as cs
from benchmarks.against import HARD
from benchmarks.tables import figure, markdown, positive


def stepping(scene: str, duration: float, **values: object) -> float:
    return cs.simulate(cs.load_scene(scene, **values, **{"simulation.duration": duration})).summary[
        "run_seconds"
    ]


def batch(scene: str, steps: int) -> Callable[[], float]:
    model, state = cs.load_scene(scene).build()

    @jax.jit
    @jax.vmap
    def end(friction: jax.Array) -> jax.Array:
        return cs.rollout(model.with_values({"contact.friction": friction}), state, steps)[0].positions

    def seconds() -> float:
        began = time.perf_counter()
        end(np.linspace(0.4, 0.6, 256)).block_until_ready()
        return time.perf_counter() - began

    return seconds


@contextmanager
def busy(cores: int) -> Iterator[None]:
    spinning = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(cores)]
    try:
        yield
    finally:
        for process in spinning:
            process.kill()
            process.wait()


def on(cores: set[int], seconds: Callable[[], float]) -> float:
    """The engine counts its cores as it starts, but the system must still choose where its threads run."""
    whole = os.sched_getaffinity
    os.sched_getaffinity = lambda _: cores  # type: ignore[assignment]
    try:
        return seconds()
    finally:
        os.sched_getaffinity = whole


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.threads", description=__doc__)
    parser.add_argument("--repeats", type=positive, default=2, help="the least counts")
    repeats, cores, rows = parser.parse_args().repeats, os.sched_getaffinity(0), []
    copies = partial(stepping, "drape", 0.5, copies=4)
    cases = {
        "256 slopes under `jit(vmap)`": batch("slope", 200),
        "256 rows of dominoes likewise, 0.5 s": batch("domino-row", 50),
        "4 drapes, 0.5 s": copies,
        "A row of 1,000 dominoes": partial(stepping, "domino-row", 2.5, count=1000),
        "`drape` at 64, 0.5 s": partial(stepping, "drape", 0.5, cells=64),
        "`drape` at 128, 0.25 s": partial(stepping, "drape", 0.25, cells=128),
        "The house of plates, 0.2 s": partial(stepping, HARD["plates"][0], 0.2),
    }

    def measure(name: str, seconds: Callable[[], float]) -> None:
        rounds = [[on(own, seconds) for own in ({min(cores)}, cores)] for _ in range(repeats)]
        one, many = map(min, zip(*rounds, strict=True))
        rows.append((name, figure(one), figure(many), f"{one / many:.2f}"))

    for name, seconds in cases.items():
        measure(name, seconds)
    with busy(len(cores)):
        measure("4 drapes, on a busy machine", copies)
    print(markdown(("what", "one thread, s", f"{len(cores)} threads, s", "ratio"), rows))


if __name__ == "__main__":
    main()
