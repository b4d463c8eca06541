"""Times each feature through each way of using it, on a small scene and on ten copies of it.

A cell is the seconds that a user waits with a warm cache, for the small scene and for the large. Those of
the commands count from Python's start. The scenes are none of the built-in ones.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

import cubicsim as cs
from benchmarks.tables import figure, markdown

STEPS, WORLDS, LARGE = 50, 4, 10

_HEAD = """
simulation = { duration = 0.5 }
[[bodies]]
name = "floor"
kind = "collider"
plane = { normal = [0, 0, 1] }
"""
_BODY = '[[bodies]]\nname = "{name}-$"\nposition = [$.{x}, 0, {z}]\nrotation = [{tilt}, 5, 30]\n{keys}\n'


def _body(name: str, z: float, keys: str, tilt: float = 10, x: int = 0) -> str:
    return _BODY.format(name=name, x=x, z=z, tilt=tilt, keys=keys)


_BLOCK = _body("block", 0.07, 'kind = "rigid"\nbox = { size = [0.1, 0.08, 0.1] }', 0)
# In each, $ is the number of the copy.
FEATURES = {
    "rigid": _BLOCK + _body("top", 0.22, 'kind = "rigid"\nbox = { size = [0.2, 0.05, 0.03] }'),
    "solid": _body(
        "bar", 0.12, 'kind = "solid"\nbox = { size = [0.2, 0.1, 0.1], cells = [6, 3, 3] }\nyoung = 2e5'
    ),
    "cloth": _BLOCK + _body("cloth", 0.2, 'kind = "shell"\nsheet = { size = 0.4, cells = 14 }\nyoung = 2e5'),
    "rod": _BLOCK
    + _body("cord", 0.18, 'kind = "rod"\nline = { start = [-0.3, 0, 0], end = [0.3, 0, 0], cells = 40 }'),
    "plastic": _body(
        "clay", 0.2, 'kind = "solid"\nbox = { size = 0.1, cells = 4 }\nyoung = 1e6\nyield_stress = 5e3'
    ),
    "joint": _body("arm", 0.25, 'kind = "rigid"\nbox = { size = [0.4, 0.04, 0.04] }', x=2)
    + '[[joints]]\nkind = "hinge"\nbodies = ["arm-$", "world"]\npoint = [$.0, 0, 0.25]\naxis = [0, 1, 0]\n',
    "grains": _body("sand", 0.1, 'kind = "grains"\nbox = { size = 0.12 }\nradius = 0.012'),
}


def command(*words: Any) -> None:
    subprocess.run([sys.executable, "-m", "cubicsim", *map(str, words)], check=True, capture_output=True)


def ways(file: Path) -> dict[str, Callable[[], Any]]:
    """In an order in which each finds the files that it needs."""
    model, state = cs.load_scene(file).build()
    run, frictions = file.with_suffix(""), np.linspace(0.2, 0.5, WORLDS)

    def height(friction: Any) -> Any:
        changed = model.with_values({"contact.friction": friction})
        return cs.rollout(changed, state, STEPS)[0].positions[:, 2].mean()

    def in_a_loop() -> None:
        now = state
        for _ in range(STEPS):
            now, _ = cs.step(model, now)

    return {
        "build": lambda: cs.load_scene(file).build(),
        "simulate": lambda: cs.simulate(cs.load_scene(file)),
        "step": in_a_loop,
        "jit": partial(jax.jit(height), 0.3),
        "vmap": partial(jax.jit(jax.vmap(height)), frictions),
        "grad": partial(jax.jit(jax.grad(height)), 0.3),
        "sweep": lambda: cs.sweep(file, {"contact.friction": frictions.tolist()}),
        "run": lambda: command("run", file, "--out", run, "--overwrite"),
        "check": lambda: command("check", run),
        "export": lambda: command("export", run, "--format", "gltf", "--out", f"{run}.glb", "--overwrite"),
        "render": lambda: command("render", run, "--out", f"{run}.png"),
        "compare": lambda: command("compare", file, "--out", f"{run}-report", "--overwrite"),
    }


def seconds(way: Callable[[], Any]) -> float:
    began = time.perf_counter()
    jax.block_until_ready(way())
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.interfaces", description=__doc__)
    parser.add_argument("--features", default=",".join(FEATURES))
    parser.add_argument("--ways", help="by default all")
    arguments = parser.parse_args()
    features, cells = arguments.features.split(","), {}
    with tempfile.TemporaryDirectory() as folder:
        for feature, copies in ((feature, copies) for feature in features for copies in (1, LARGE)):
            file = Path(folder, f"{feature}-{copies}.toml")
            file.write_text(_HEAD + "".join(FEATURES[feature].replace("$", str(k)) for k in range(copies)))
            for name, way in ways(file).items():
                if arguments.ways is None or name in arguments.ways.split(","):
                    if copies == 1 or name in ("jit", "vmap", "grad"):  # the others' code serves any size
                        seconds(way)
                    cells.setdefault(name, {}).setdefault(feature, []).append(figure(seconds(way)))
                    print(feature, copies, name, cells[name][feature][-1], file=sys.stderr, flush=True)
    rows = [[f"`{name}`", *("; ".join(own[feature]) for feature in features)] for name, own in cells.items()]
    print(markdown(("seconds", *features), rows))


if __name__ == "__main__":
    main()
