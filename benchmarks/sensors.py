"""Times a depth image of the built-in arm and its block, and the other sensors and inverse kinematics."""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jax

import cubicsim as cs
from benchmarks.tables import positive
from examples.pick_up import HOME, Picker, scene_with

RENDER_SECONDS = 0.15  # of `render` for such a picture, through OpenGL in software


def seconds_of(call: Callable[[], Any], repeats: int) -> float:
    times = []
    for _ in range(repeats + 1):  # the first compiles
        began = time.perf_counter()
        jax.block_until_ready(call())
        times.append(time.perf_counter() - began)
    return statistics.median(times[1:])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sensors", description=__doc__)
    parser.add_argument("thing", nargs="?", default="block", choices=("block", "cloth"))
    parser.add_argument("--size", type=positive, default=84, help="the image's side, in pixels")
    parser.add_argument("--repeats", type=positive, default=200)
    arguments = parser.parse_args()
    scene = scene_with(arguments.thing)
    view = {"position": (0.9, -0.6, 0.55), "rotation": (72, 0, 48), "size": (arguments.size,) * 2}
    face = {"position": (0, -0.005, 0.04), "rotation": (90, 0, 0), "size": (0.05, 0.08)}
    scene.add_sensor("camera", "camera", **view)
    scene.add_sensor("tactile", "tactile", body="arm/left_finger", **face)
    scene.add_sensor("force", "force", body="arm/hand")
    scene.add_sensor("imu", "imu", body="arm/hand")
    model, state = scene.build()
    picker = Picker(model, arguments.thing)
    for _ in range(200):  # by then it holds the thing
        state = cs.step(model, state, controls=picker(state))[0]
    seen = model.sense(state, "camera").body
    print(f"{len(set(seen[seen >= 0].tolist()))} bodies fill {(seen >= 0).mean():.0%} of the image")

    calls = {name: partial(model.sense, name=name) for name in ("camera", "tactile", "force", "imu")}
    calls["inverse kinematics"] = partial(
        model.inverse_kinematics, link="arm/tip", position=HOME, rotation=(0, 180, 0)
    )
    with jax.enable_x64(True):
        placed = jax.device_put(state)
    for name, call in calls.items():
        plain = seconds_of(partial(call, state), arguments.repeats)
        jitted = seconds_of(partial(jax.jit(call), placed), arguments.repeats)
        against = f": {RENDER_SECONDS / plain:.0f} times as fast as render" * (name == "camera")
        print(f"{name}: {1e3 * jitted:.3f} ms under jit, and {1e3 * plain:.3f} ms in a plain call{against}")


if __name__ == "__main__":
    main()
