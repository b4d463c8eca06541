"""Sets this checkout beside another, such as a release: the wait for a first step, a whole run, and stepping.

The two take turns, each run in a process of its own. A ratio is this checkout's time over the other's.
"""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.peers import SCENES
from benchmarks.tables import figure, markdown, positive
from benchmarks.worker import CHECKOUT, code_cache
from cubicsim.scene.loading import built_in_scenes

Environment = dict[str, str]

# These take minutes, so they run only when they are named.
HARD: dict[str, tuple[str, dict[str, Any]]] = {
    "plates": (str(CHECKOUT / "benchmarks/scenes/plates.py"), {}),
    "skirt": (str(CHECKOUT / "benchmarks/scenes/skirt.py"), {}),
    "grains": ("heap", {"count": 5000, "simulation.duration": 1.0}),
}

# These use only what every release has.
_LOAD = "import json, sys, cubicsim as cs\nscene = cs.load_scene(sys.argv[1], **json.loads(sys.argv[2]))\n"
_FIRST_STEP = """
import sys, cubicsim as cs
dt = cs.load_scene(sys.argv[1])._describe().settings.dt
cs.simulate(cs.load_scene(sys.argv[1], **{"simulation.duration": dt, "simulation.fps": 1 / dt}))
"""
_STEPPING = _LOAD + "print(cs.simulate(scene).summary['run_seconds'])"
_ARM = "from examples.pick_up import pick\nprint(pick('block', duration=3.2)[0].summary['run_seconds'])"
_COMMAND = """
import runpy, sys, tempfile
with tempfile.TemporaryDirectory() as folder:
    sys.argv[1:] = ["run", sys.argv[1], "--quiet", "--out", folder + "/run"]
    runpy.run_module("cubicsim", run_name="__main__")
"""
_GRADIENT = """
import sys, jax, numpy as np, cubicsim as cs
model, state = cs.load_scene("domino-row").build()
def height(friction):
    return cs.rollout(model.with_values({"contact.friction": friction}), state, 2)[0].positions[:, 2].mean()
function, friction = (jax.grad(height), 0.3) if sys.argv[1] == "grad" else (jax.vmap(height), np.ones(4) / 3)
(function if sys.argv[1] == "grad" else jax.jit(function))(friction).block_until_ready()
"""


def seconds(checkout: Path, environment: Environment, program: str, words: Sequence[str]) -> float:
    """What the program prints, or else how long it took."""
    environment = environment | {"PYTHONPATH": str(checkout), "PYTHONDONTWRITEBYTECODE": ""}
    command, began = [sys.executable, "-c", program, *words], time.perf_counter()
    done = subprocess.run(
        command, cwd=checkout, env=environment, stdout=subprocess.PIPE, text=True, check=True
    )
    return float(done.stdout or time.perf_counter() - began)


def shared_scenes(other: Path) -> list[str]:
    """The built-in and benchmark scenes that the other checkout has too."""
    theirs = {path.stem.replace("_", "-") for path in other.glob("scenes/*.py")}
    sources = {name: name for name in built_in_scenes()} | {name: SCENES[name][0] for name in SCENES}
    return [name for name, source in sources.items() if source in theirs]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.against", description=__doc__)
    parser.add_argument("other", type=Path, help="the other checkout's folder")
    parser.add_argument("--parts", default="first-step,command,gradient,stepping")
    parser.add_argument("--scenes", help=f"by default all that both have, and not {', '.join(HARD)}")
    parser.add_argument(
        "--repeats", type=positive, default=3, help="of what needs no compile; the least counts"
    )
    arguments = parser.parse_args()
    checkouts, rows = (CHECKOUT, arguments.other.resolve()), []
    shared = shared_scenes(arguments.other)
    if not shared:
        parser.error(f"{arguments.other} is no checkout of cubicsim: it has none of the built-in scenes")
    chosen = arguments.scenes.split(",") if arguments.scenes else [*shared, "arm"]
    if missing := [name for name in chosen if name not in (*shared, *HARD, "arm")]:
        parser.error(f"the checkouts do not both have {', '.join(missing)}. They share {', '.join(shared)}")

    def measure(label: str, repeats: int, run: Callable[[Path], float]) -> None:
        ours, theirs = map(min, zip(*([*map(run, checkouts)] for _ in range(repeats)), strict=True))
        rows.append((label, figure(ours), figure(theirs), f"{ours / theirs:.2f}"))
        print(*rows[-1], file=sys.stderr, flush=True)

    def cold_and_warm(name: str, what: str, program: str) -> None:
        with code_cache() as empty:
            for label, repeats in (("empty cache", 1), ("warm cache", arguments.repeats)):
                measure(
                    f"`{name}`, {what}, {label}",
                    repeats,
                    lambda at: seconds(at, empty, program, [name]),
                )

    def stepping(name: str, environment: Environment) -> None:
        source, values = (SCENES | HARD).get(name, (name, {}))
        program, words = _ARM if name == "arm" else _STEPPING, (source, json.dumps(values))
        measure(f"`{name}`, stepping", arguments.repeats, lambda at: seconds(at, environment, program, words))

    for name in (name for name in built_in_scenes() if name in chosen):
        if "first-step" in arguments.parts:
            cold_and_warm(name, "first step", _FIRST_STEP)
        if "command" in arguments.parts:
            cold_and_warm(name, "the whole of `run`", _COMMAND)
    for transform in ("grad", "jit(vmap)") if "gradient" in arguments.parts else ():
        with code_cache() as empty:
            measure(
                f"`domino-row`, first `{transform}`",
                1,
                partial(seconds, environment=empty, program=_GRADIENT, words=[transform]),
            )
    with code_cache() as environment:
        for name in chosen if "stepping" in arguments.parts else ():
            stepping(name, environment)
    print(markdown(("what", "this checkout, s", "the other, s", "ratio"), rows))


if __name__ == "__main__":
    main()
