"""How long the command takes to store one step, from the start of Python to its exit."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cubicsim as cs
from benchmarks.tables import figure, markdown
from benchmarks.worker import CHECKOUT, code_cache
from cubicsim.scene.loading import built_in_scenes


def table(device: str) -> str:
    rows = []
    for scene in built_in_scenes():
        dt = cs.load_scene(scene)._draft().description.settings.dt
        with code_cache() as environment:
            seconds = [_first_step_seconds(scene, step, device, environment) for step in (dt, dt, dt / 2)]
        rows.append((f"`{scene}`", *map(figure, seconds)))
        print(*rows[-1], file=sys.stderr)
    with code_cache() as environment:
        helping = statistics.median(_command_seconds(["--help"], environment) for _ in range(5))
    header = "first step of", "empty cache, s", "warm cache, s", "at another dt, s"
    return f"{markdown(header, rows)}\n\n`cubicsim --help` takes {figure(helping)} s."


def _first_step_seconds(scene: str, dt: float, device: str, environment: dict[str, str]) -> float:
    settings = {"dt": dt, "duration": dt, "fps": 1 / dt}
    words = [f"--set=simulation.{name}={value!r}" for name, value in settings.items()]
    with tempfile.TemporaryDirectory() as folder:
        out = str(Path(folder, "run"))
        return _command_seconds(
            ["run", scene, "--out", out, "--device", device, "--quiet", *words], environment
        )


def _command_seconds(words: list[str], environment: dict[str, str]) -> float:
    command, began = [sys.executable, "-m", "cubicsim", *words], time.perf_counter()
    # A package that pip installed has its bytecode, so the checkout must be let to keep it too.
    environment = environment | {"PYTHONDONTWRITEBYTECODE": ""}
    subprocess.run(command, cwd=CHECKOUT, env=environment, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - began
