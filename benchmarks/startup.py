"""How long the command takes to store one step, from the start of Python to its exit."""

import math
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import cubicsim as cs
from benchmarks.tables import Check
from benchmarks.worker import CHECKOUT, code_cache
from cubicsim.scene.loading import built_in_scenes

_COLD, _WARM, _HELP = 30, 3, 0.5  # seconds


def checks(device: str, scenes: Iterable[str] | None = None) -> list[Check]:
    with code_cache() as environment:
        seconds = statistics.median(_command_seconds(["--help"], environment) for _ in range(5))
    found = [Check("`cubicsim --help`: seconds", seconds, 0, _HELP)]
    for scene in scenes or built_in_scenes():
        dt = cs.load_scene(scene)._draft().description.settings.dt
        with code_cache() as environment:
            for label, step, most in (
                ("cold", dt, _COLD),
                ("warm", dt, _WARM),
                ("warm, another dt", dt / 2, _WARM),
            ):
                seconds = _first_step_seconds(scene, step, device, environment)
                print(f"{scene}, {label}: {seconds:.3g} s", file=sys.stderr)
                found.append(Check(f"{scene}, first step, {label}: seconds", seconds, 0, most))
    return found


def _first_step_seconds(scene: str, dt: float, device: str, environment: dict[str, str]) -> float:
    settings = {"dt": dt, "duration": dt, "fps": 1 / dt}
    words = [f"--set=simulation.{name}={value!r}" for name, value in settings.items()]
    with tempfile.TemporaryDirectory() as folder:
        out = str(Path(folder, "run"))
        return _command_seconds(
            ["run", scene, "--out", out, "--device", device, "--quiet", *words], environment
        )


def _command_seconds(words: list[str], environment: dict[str, str]) -> float:
    """Not a number if the command fails, which then says why."""
    command, began = [sys.executable, "-m", "cubicsim", *words], time.perf_counter()
    # A package that pip installed has its bytecode, so the checkout must be let to keep it too.
    environment = environment | {"PYTHONDONTWRITEBYTECODE": ""}
    ended = subprocess.run(command, cwd=CHECKOUT, env=environment, stdout=subprocess.DEVNULL)
    return math.nan if ended.returncode else time.perf_counter() - began
