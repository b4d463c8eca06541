"""Sets the working tree's stepping beside a commit's, on the benchmark scenes, in under a minute.

The two take turns, and the least of each scene's runs counts. A ratio is the working tree's time over the
commit's. The exit status is 1 if their geometric mean is over 1.05.
"""

import argparse
import io
import json
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.peers import SCENES
from benchmarks.tables import figure, markdown
from benchmarks.worker import CHECKOUT

_NAMES = "slope", "domino-row", "domino", "pile", "drape"
_SECONDS_A_SCENE = 3.0  # after which it is not run again
_MOST_RUNS = 20
_ALLOWED = 1.05
# It uses only what every release has.
_WORKER = """
import json, sys, cubicsim as cs
for line in sys.stdin:
    name, values = json.loads(line)
    print(cs.simulate(cs.load_scene(name, **values)).summary["run_seconds"], flush=True)
"""


@contextmanager
def stepping_in(checkout: Path) -> Iterator[Callable[[str], float]]:
    """A function from a scene's name to its seconds of stepping, in a process that stays."""
    environment = os.environ | {"PYTHONPATH": str(checkout), "CUBICSIM_CHECKED": ""}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", _WORKER], cwd=checkout, env=environment, **pipes) as worker:

        def seconds(name: str) -> float:
            print(json.dumps(SCENES[name]), file=worker.stdin, flush=True)
            return float(worker.stdout.readline() or sys.exit(f"{name} failed in {checkout}"))

        yield seconds


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.quick", description=__doc__)
    parser.add_argument("commit", nargs="?", default="HEAD")
    parser.add_argument("--scenes", nargs="+", default=_NAMES, choices=SCENES, metavar="NAME")
    arguments = parser.parse_args()
    archive = subprocess.run(
        ["git", "archive", "--end-of-options", arguments.commit, "cubicsim", "scenes"],
        cwd=CHECKOUT,
        capture_output=True,
    )
    if archive.returncode:
        parser.error(
            f"git cannot give {arguments.commit!r}: {archive.stderr.decode(errors='replace').strip()}"
        )
    rows, ratios = [], []
    with tempfile.TemporaryDirectory() as other:
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(other, filter="data")
        with stepping_in(CHECKOUT) as ours, stepping_in(Path(other)) as theirs:
            for name in arguments.scenes:
                runs = [(ours(name), theirs(name))]  # this one may compile
                end = time.perf_counter() + _SECONDS_A_SCENE - sum(runs[0])
                while time.perf_counter() < end and len(runs) < _MOST_RUNS:
                    runs.append((ours(name), theirs(name)))
                new, old = map(min, zip(*runs, strict=True))
                ratios.append(new / old)
                rows.append((name, figure(new), figure(old), f"{new / old:.2f}"))
    mean = statistics.geometric_mean(ratios)
    rows.append(("geometric mean", "", "", f"{mean:.2f}"))
    print(markdown(("scene", "working tree, s", f"{arguments.commit}, s", "ratio"), rows))
    return int(mean > _ALLOWED)


if __name__ == "__main__":
    sys.exit(main())
