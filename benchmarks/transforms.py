"""Times a world of the arm through each way of calling the engine, and what a first call waits for."""

import argparse
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import cubicsim as cs
from benchmarks.tables import figure, markdown, positive
from examples.pick_up import scene_with


def timed(function: Callable[[], Any], repeats: int) -> tuple[float, float]:
    """The first call's seconds, and the least of the others'."""
    seconds = []
    for _ in range(1 + repeats):
        began = time.perf_counter()
        jax.block_until_ready(function())
        seconds.append(time.perf_counter() - began)
    return seconds[0], min(seconds[1:])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.transforms", description=__doc__)
    parser.add_argument("--steps", type=positive, default=100)
    parser.add_argument("--worlds", type=positive, default=8)
    parser.add_argument("--repeats", type=positive, default=3)
    arguments = parser.parse_args()
    steps, (model, state) = arguments.steps, scene_with("block").build()
    start = model.joint("arm/turn").position(state)

    def height(turn: Any) -> Any:
        controls = {"arm/turn": start + turn * np.linspace(0, 1, steps)}
        return cs.rollout(model, state, steps, controls=controls)[0].positions[:, 1].mean()

    def in_a_loop() -> Any:
        now = state
        for turn in np.linspace(0, 30, steps):
            now, _ = cs.step(model, now, controls={"arm/turn": start + turn})
        return now

    lone, batch, slope = jax.jit(height), jax.jit(jax.vmap(height)), jax.jit(jax.grad(height))
    ways = {
        "`rollout`": (lambda: height(30.0), 1),
        "A loop of `step`": (in_a_loop, 1),
        "`jit`": (lambda: lone(30.0), 1),
        f"`jit(vmap)` of {arguments.worlds}": (
            lambda: batch(np.linspace(25, 35, arguments.worlds)),
            arguments.worlds,
        ),
        "`jit(grad)`": (lambda: slope(30.0), 1),
    }
    rows = []
    for name, (function, worlds) in ways.items():
        first, later = timed(function, arguments.repeats)
        rows.append((name, figure(first), figure(1e3 * later / steps / worlds)))
    print(markdown(("call", "the first, s", "a world's step, ms"), rows))


if __name__ == "__main__":
    main()
