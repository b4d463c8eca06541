"""Times the small systems.

python benchmarks/small_systems.py
"""

import itertools
import runpy
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from cubicsim import ode, planar

EXAMPLE = Path(__file__).parents[1] / "examples" / "linkage.py"


def chain(count: int) -> ode.System:
    system = ode.System()
    bodies = [system.add_body(mass=0)]
    bodies += [system.add_body(position=i, velocity=(-1) ** i) for i in range(1, count + 1)]
    for a, b in itertools.pairwise(bodies):
        system.add_spring(a, b, stiffness=1000)
        system.add_damper(a, b, coefficient=1)
    return system


def triangle(gravity: float, height: float) -> planar.Linkage:
    world = planar.Linkage(gravity, restitution=0.5)
    world.add_fixed_link((-5, 0), (5, 0))
    world.add_polygon([(0, height), (1, height), (0.5, height + 1)])
    return world


def measure(name: str, run: Callable[[], object]) -> None:
    """Prints the first run, which compiles, and the median of three more."""
    seconds = []
    for _ in range(4):
        start = time.perf_counter()
        run()
        seconds.append(time.perf_counter() - start)
    median = sorted(seconds[1:])[1]
    print(f"{name:<38}{seconds[0]:>9.2f}{median:>12.2f}", flush=True)


def main() -> None:
    print(f"{'':<38}{'first, s':>9}{'compiled, s':>12}")
    system, linkage = chain(10_000), runpy.run_path(str(EXAMPLE))["build"]()
    for name in ("fe", "rk", "be", "se"):
        measure(f"10,000 masses, 1,000 steps, {name}", partial(system.run, 0.001, 1.0, name))
    measure("linkage example, 15,000 steps", partial(linkage.run, 0.001, 15.0))
    measure("triangle afloat, 15,000 steps", partial(triangle(0, 1).run, 0.001, 15.0))
    measure("triangle at rest, 15,000 steps", partial(triangle(9.81, 0).run, 0.001, 15.0))


if __name__ == "__main__":
    main()
