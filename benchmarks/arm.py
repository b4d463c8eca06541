"""Times the built-in arm as it picks up a soft block in closed loop, against real time."""

import argparse
import statistics

from benchmarks.tables import positive
from examples.pick_up import pick


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.arm", description=__doc__)
    parser.add_argument("thing", nargs="?", default="block", choices=("block", "cloth"))
    parser.add_argument("--repeats", type=positive, default=3)
    arguments = parser.parse_args()
    rounds = [pick(arguments.thing, duration=3.2) for _ in range(arguments.repeats)]
    (run, height), seconds = rounds[0], statistics.median(run.summary["run_seconds"] for run, _ in rounds)
    steps, simulated = run.summary["steps"], run.summary["sim_time"]
    print(f"{arguments.thing}: lifted by {height:.3f} m, in {steps} steps of {run.settings.dt} s")
    newton, cg = (run.stats[f"{name}_iterations"].mean() for name in ("newton", "cg"))
    print(f"{newton:.1f} Newton and {cg:.0f} CG iterations a step")
    print(
        f"{seconds:.2f} s for {simulated:g} s, with the controller: {simulated / seconds:.2f} times real time"
    )


if __name__ == "__main__":
    main()
