"""Runs one scene on one engine in a process of its own, so that the peak memory is that run's."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from typing import Any

import cubicsim as cs
from benchmarks.engines.common import Result

CHECKOUT = Path(__file__).resolve().parents[1]


@contextmanager
def code_cache(empty: bool = True) -> Iterator[dict[str, str]]:
    """An environment for workers, in which nothing is compiled yet if `empty`."""
    with tempfile.TemporaryDirectory() as folder:
        others = {name: value for name, value in os.environ.items() if name != "JAX_COMPILATION_CACHE_DIR"}
        yield others | {"CUBICSIM_CACHE": folder} if empty else dict(os.environ)


def run_apart(
    engine: str, scene: str, values: dict[str, Any], environment: dict[str, str], **options: Any
) -> Result:
    """A worker that crashes is a result too, with the cause as its failure."""
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder, "result.json")
        job = json.dumps([engine, scene, values, options])
        command = [sys.executable, "-m", "benchmarks.worker", job, str(answer)]
        ended = subprocess.run(
            command, cwd=CHECKOUT, env=environment, capture_output=True, text=True, errors="replace"
        )
        if answer.exists():
            return Result(**json.loads(answer.read_text()))
    last_words = (ended.stderr.strip() or ended.stdout.strip()).rpartition("\n")[2]
    return Result(engine, failure=f"exit {ended.returncode}: {last_words[:200]}")


def _peak_bytes() -> int:
    status = Path("/proc/self/status")
    if status.exists():  # Linux's getrusage would count the parent's peak too
        return 1024 * int(status.read_text().partition("VmHWM:")[2].split()[0])
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # macOS counts in bytes


def _work(job: str, answer: str) -> None:
    engine, scene, values, options = json.loads(job)
    result = import_module(f"benchmarks.engines.on_{engine}").run(cs.load_scene(scene, **values), **options)
    result.peak_bytes = _peak_bytes()
    Path(answer).write_text(json.dumps(asdict(result)))


if __name__ == "__main__":
    _work(*sys.argv[1:])
