"""Times the backward pass of a rollout against its forward pass, and sizes what it keeps for each step."""

import argparse
import statistics
import time
from typing import Any

import jax
import jax.numpy as jnp

import cubicsim as cs
from benchmarks.tables import positive


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gradient", description=__doc__)
    parser.add_argument("scene", nargs="?", default="domino-row")
    parser.add_argument("--steps", type=positive, default=100)
    parser.add_argument("--repeats", type=positive, default=5)
    arguments = parser.parse_args()
    model, state = cs.load_scene(arguments.scene).build()

    def height(friction: Any) -> Any:
        end, _ = cs.rollout(model.with_values({"contact.friction": friction}), state, arguments.steps)
        return end.positions[:, 2].mean()

    forward = jax.jit(lambda friction: jax.vjp(height, friction))
    backward = jax.jit(lambda pull: pull(jnp.float32(1))[0])
    rounds = []
    for _ in range(arguments.repeats + 1):  # the first compiles
        began = time.perf_counter()
        _, pull = jax.block_until_ready(forward(jnp.float32(0.3)))
        middle = time.perf_counter()
        slope = float(backward(pull))
        rounds.append((middle - began, time.perf_counter() - middle))

    there, back = (statistics.median(times) for times in zip(*rounds[1:], strict=True))
    kept, whole = (sum(leaf.nbytes for leaf in jax.tree.leaves(tree)) for tree in (pull, state))
    print(f"{arguments.scene}, {arguments.steps} steps: d(mean height)/dμ = {slope:.4g}")
    print(f"forward {there:.3f} s, backward {back:.3f} s: {back / there:.2f} times")
    print(f"kept for each step: {kept / arguments.steps / 1e3:.0f} kB; a state is {whole / 1e3:.0f} kB")


if __name__ == "__main__":
    main()
