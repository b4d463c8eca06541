"""Runs every built-in scene with jittered starts, and seeded random scenes. ipctk judges every frame.

    python tools/soak.py [--repeats 10] [--random 200] [--first SEED] [--scenes A,B]

Exits with 1 on any intersection or NaN, on a built-in run that doesn't finish, or if more than 1%
of the random scenes don't.
"""

import argparse
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np

import cubicsim as cs
from cubicsim.runs.simulation import run_scene

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "physics"))
from judging import G, assert_clear

SCENES = Path(__file__).resolve().parents[1] / "scenes"
STEPS = 10  # after the bodies have met
KINDS = ("springs", "solid", "rigid", "shell", "rod")
ON_A_TIP = (45, -np.degrees(np.arctan(np.sqrt(0.5))), 0)


def random_scene(seed: int) -> cs.Scene:
    """One body of each kind, thrown down a column onto a collider. Mesh sizes stay, to spare compiles."""
    rng = np.random.default_rng(seed)

    def between(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    size, speed = between(1e-3, 100), between(0.1, 100)
    flight = (np.sqrt(speed**2 + 4 * G * size) - speed) / G  # by when bodies have met, however large they are
    dt = between(np.clip(flight / 50, 1e-3, 0.04), 0.05)
    aligned = seed % 3 == 0  # tips over tips, and edges along edges
    scene = cs.Scene(
        dt=dt,
        duration=(STEPS + flight // dt) * dt,
        gap=size / 100,
        tolerance=size / 100,
        friction=rng.uniform(0, 1),
    )
    cube = cs.shapes.box(size=(size,) * 3)

    def rotation(solid: bool) -> tuple[float, ...]:
        if aligned:
            return [(0, 0, 0), (45, 0, 0), ON_A_TIP][rng.integers(3)] if solid else (0, 0, 0)
        return tuple(rng.uniform(-180, 180, 3))

    scene.add_collider("floor", cs.shapes.plane(), position=(0, 0, -0.9 * size))
    scene.add_collider("anvil", cube, rotation=rotation(True))
    meshes = {
        "springs": cube,
        "solid": cs.shapes.box(size=(size,) * 3, cells=(2, 2, 2)),
        "rigid": cube,
        "shell": cs.shapes.sheet(size=(size, size), cells=(4, 4)),
        "rod": cs.shapes.line(start=(-size / 2, 0, 0), end=(size / 2, 0, 0), cells=6),
    }
    extras = {
        "shell": {"thickness": size * between(1e-3, 0.03)},
        "rod": {"radius": size * between(3e-3, 0.04)},
    }
    for kind, level in zip(KINDS, rng.permutation(len(KINDS)), strict=True):
        sideways = np.zeros(2) if aligned else rng.uniform(-0.3, 0.3, 2)
        scene.add_body(
            kind,
            kind,
            meshes[kind],
            position=(*(size * sideways), 1.85 * size * (level + 1)),
            rotation=rotation(kind not in extras),
            velocity=speed * (level + 1) / len(KINDS) * np.array([*(0.2 * sideways), -0.99]),
            density=between(100, 8000),
            **({} if kind == "rigid" else {"young": between(1e4, 1e10)}),
            **extras.get(kind, {}),
        )
    return scene


def jittered(name: str, seed: int) -> cs.Scene:
    """Every body that can move starts with up to 1 mm/s more along each axis."""
    scene, rng = cs.load_scene(name), np.random.default_rng(seed)
    moving = [body for body in scene._describe().bodies if body.kind != "collider"]
    return scene._with(
        {
            f"bodies.{body.name}.velocity": (body.velocity + rng.uniform(-1e-3, 1e-3, 3)).tolist()
            for body in moving
        }
    )


def judge(label: str, scene: cs.Scene, tally: Counter[str]) -> None:
    began = time.perf_counter()
    run = run_scene(scene, None)
    try:
        assert_clear(run)
        verdict = run.status
    except AssertionError as fault:
        verdict = "unsafe"
        print(f"{label}: {fault}")
    stats = run.stats
    counts = {
        "steps": len(stats["converged"]),
        "in contact": int(np.count_nonzero(stats["contacts"])),
        "unconverged": int(np.count_nonzero(~stats["converged"])),
        "in float64": int(stats["float64_fallbacks"].sum()),
    }
    tally.update({"runs": 1, verdict: 1, **counts})
    print(
        f"{label}: {verdict}, {counts}, {stats['newton_iterations'].sum()} iterations, "
        f"{time.perf_counter() - began:.1f} s",
        flush=True,
    )


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--repeats", type=int, default=10, help="of each built-in scene")
    parser.add_argument("--random", type=int, default=200, help="how many random scenes")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--scenes", help="built-in scenes, all by default")
    arguments = parser.parse_args()
    names = (
        arguments.scenes.split(",")
        if arguments.scenes
        else sorted(path.stem.replace("_", "-") for path in SCENES.glob("[!_]*.py"))
    )
    built_in: Counter[str] = Counter()
    random: Counter[str] = Counter()
    for name in names:
        for seed in range(arguments.first, arguments.first + arguments.repeats):
            judge(f"{name} {seed}", jittered(name, seed), built_in)
    for seed in range(arguments.first, arguments.first + arguments.random):
        judge(f"random {seed}", random_scene(seed), random)
    print(f"built-in: {dict(built_in)}\nrandom: {dict(random)}")
    return int(
        built_in["ok"] < built_in["runs"] or random["unsafe"] > 0 or random["ok"] < 0.99 * random["runs"]
    )


if __name__ == "__main__":
    sys.exit(main())
