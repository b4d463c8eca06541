"""A pentagon, a double pendulum and a sliding stick bounce round a box with a slanted wall.

python examples/linkage.py [FOLDER] [--view]
"""

import argparse
import math
from pathlib import Path

from cubicsim import planar


def build(restitution: float = 1.0) -> planar.Linkage:
    world = planar.Linkage(gravity=9.81, restitution=restitution)

    corners = [(-4, -3), (4, -3), (4, 3), (-4, 3)]
    for start, end in zip(corners, corners[1:] + corners[:1], strict=True):
        world.add_fixed_link(start, end)
    world.add_fixed_link((-4, -1), (-1.5, -3), name="slope")

    turns = [2 * math.pi * corner / 5 for corner in range(5)]
    pentagon = [(-2.5 + 0.6 * math.cos(turn), 1.8 + 0.6 * math.sin(turn)) for turn in turns]
    world.add_polygon(pentagon, velocity=(1, 0), angular_velocity=1, name="pentagon")

    pivot = world.add_vertex((0, 1), name="pivot")
    upper = world.add_hinged_link(pivot, angle=0.0, length=1.0, name="upper")
    world.add_hinged_link(upper.end, angle=0.5, length=1.0, name="lower")

    stick = world.add_free_link((2, -1), (3.2, -1), velocity=(-1, 0), name="stick")
    world.hold(stick.start, "y")
    return world


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path("runs/linkage"))
    parser.add_argument("--view", action="store_true", help="play it in a window instead of writing a film")
    options = parser.parse_args()

    motion = build().run(dt=0.001, duration=15.0)
    drift = abs(motion.energy - motion.energy[0]).max() / motion.kinetic_energy.max()
    print(f"{len(motion.impacts)} impacts; the energy strays by {drift:.1e} of the largest kinetic energy")
    print("wrote", motion.to_csv(options.folder / "linkage.csv"))
    if options.view:
        motion.view()
    else:
        print("wrote", motion.render(options.folder / "linkage.mp4"))
