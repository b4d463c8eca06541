"""Times the default integrator against backward Euler, on the benchmark scenes. The two take turns."""

import argparse

import cubicsim as cs
from benchmarks.tables import figure, markdown, positive


def seconds(scene: str, integrator: str) -> float:
    return cs.simulate(cs.load_scene(scene, **{"simulation.integrator": integrator})).summary["run_seconds"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.integrators", description=__doc__)
    parser.add_argument("--repeats", type=positive, default=5, help="the least counts")
    repeats, rows = parser.parse_args().repeats, []
    for scene in "slope", "domino-row", "domino", "pile", "drape":
        rounds = [[seconds(scene, own) for own in ("adaptive", "backward-euler")] for _ in range(repeats)]
        default, plain = map(min, zip(*rounds, strict=True))
        rows.append((f"`{scene}`", figure(default), figure(plain), f"{default / plain:.2f}"))
    print(markdown(("scene", "the default, s", "backward Euler, s", "ratio"), rows))


if __name__ == "__main__":
    main()
