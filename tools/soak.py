"""Runs every built-in scene with jittered starts, and seeded random scenes, and judges their motion.

    python tools/soak.py [--repeats 10] [--random 500] [--materials 50] [--long 50] [--first SEED]
                         [--scenes A,B] [--kinds A,B]

Exits with 1 on any failed check, on a run that doesn't finish, or if more than 5% of the random scenes have
an unconverged step. To share the work, give each process its own --first and --random.
"""

import argparse
import sys
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path

import ipctk
import numpy as np

import cubicsim as cs
from cubicsim.audit.checking import audit
from cubicsim.audit.paths import path_to
from cubicsim.run.simulation import run_scene
from cubicsim.run.stepper import Stepper

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "physics"))
from judging import assert_clear, standing

from tools.soak_long import Trial, faults_of, long_trial
from tools.soak_scenes import MATERIALS, material_scene, random_scene

SCENES = Path(__file__).resolve().parents[1] / "scenes"
UNCONVERGED_SHARE = 0.05
CHECKS = (
    "intersection",
    "ipctk_path",
    "passing_through",
    "momentum",
    "energy",
    "rigid_shape",
    "joint_drift",
    "closed_form",
    "finer_step",
)
COUNTS = ("runs", "finished", "with an unconverged step", "with a cut step", "steps", "in float64")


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


def assert_paths_clear(run: cs.Run, ghosts: set[str]) -> None:
    """ipctk as a second judge of the paths that are known."""
    real = np.isin(run._surface.body_of, [n for n, name in enumerate(run.bodies) if name not in ghosts])
    real &= np.isin(np.arange(len(real)), run.edges)  # a solid's inner vertices are no part of its surface
    # Its test is conservative, and at its default precision would take a tight contact for a crossing.
    exact = ipctk.TightInclusionCCD(tolerance=1e-10, conservative_rescaling=1.0)
    for frame in range(1, len(run.times)):
        edges, triangles = (cells[real[cells[:, 0]]] for cells in standing(run, frame))
        mesh = ipctk.CollisionMesh(real.tolist(), [False] * len(real), run.positions[0], edges, triangles)
        _, poses, doubt = path_to(run, frame)
        for start, end in () if doubt else pairwise(poses):
            is_free = ipctk.is_step_collision_free(mesh, start[real], end[real], narrow_phase_ccd=exact)
            assert is_free, f"a crossing on the way to frame {frame}"


def ghosts_in_turn(run: cs.Run) -> list[set[str]]:
    """Jointed links may overlap, as may a pair that does not collide. ipctk is shown one side at a time."""
    if "link-1" in run.bodies:
        return [{"link-1"}, {"link-0", "link-2"}]
    exempt = [pair.bodies for pair in run._description.pairs if not pair.collide]
    return [set(side) for side in zip(*exempt, strict=True)] or [set()]


def judge(
    label: str, scene: cs.Scene, tally: Counter[str], second_opinion: bool = False, trial: Trial | None = None
) -> None:
    began = time.perf_counter()
    run = run_scene(scene, None)
    faults = faults_of(trial, run) if trial and run.status == "ok" else {}
    judges = {"intersection": assert_clear} | ({"ipctk_path": assert_paths_clear} if second_opinion else {})
    for ghosts in ghosts_in_turn(run):
        for check, assertion in judges.items():
            try:
                assertion(run, ghosts)
            except AssertionError as fault:
                faults[check] = str(fault)
    for check, verdict in audit(run).items():
        tally[f"unjudged {check}"] += sum(verdict.unjudged.values())
        if verdict.faults:
            frame, what = min(verdict.faults.items())
            faults[check] = f"{len(verdict.faults)} frames, first {frame}: {what}"
    stats = run.stats
    counts = {
        "steps": len(stats["converged"]),
        "in contact": int(np.count_nonzero(stats["contacts"])),
        "unconverged": int(np.count_nonzero(~stats["converged"])),
        "cut": int(np.count_nonzero(stats["substeps"] > 1)),
        "in float64": int(stats["float64_fallbacks"].sum()),
    }
    tally.update(counts | dict.fromkeys(faults, 1))
    tally["runs"] += 1
    tally["finished"] += run.status == "ok"
    tally["with an unconverged step"] += counts["unconverged"] > 0
    tally["with a cut step"] += counts["cut"] > 0
    print(
        f"{label}: {run.status}, {counts}, {stats['newton_iterations'].sum()} iterations, "
        f"{time.perf_counter() - began:.1f} s",
        *(f"{label}: FAILED {check}: {what}" for check, what in faults.items()),
        sep="\n",
        flush=True,
    )


def passed(built_in: Counter[str], random: Counter[str]) -> bool:
    both = built_in + random
    return (
        both["finished"] == both["runs"]
        and not any(both[check] for check in CHECKS)
        and random["with an unconverged step"] <= UNCONVERGED_SHARE * random["runs"]
    )


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--repeats", type=int, default=10, help="of each built-in scene")
    parser.add_argument("--random", type=int, default=500, help="how many random scenes")
    parser.add_argument("--materials", type=int, default=50, help="how many more for each kind of material")
    parser.add_argument("--long", type=int, default=50, help="how many that run for seconds")
    parser.add_argument("--kinds", default=",".join(MATERIALS), help="of material, all by default")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--scenes", help="built-in scenes, all by default")
    arguments = parser.parse_args()
    # So that the most violent steps have their whole path judged.
    Stepper.waypoint_vertices = 1 << 19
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
        judge(f"random {seed}", random_scene(seed), random, second_opinion=True)
    for seed in range(arguments.first, arguments.first + arguments.long):
        trial = long_trial(seed)
        judge(f"long {seed}", trial.scene, random, trial=trial)
    for name in arguments.kinds.split(","):
        for seed in range(arguments.first, arguments.first + arguments.materials):
            judge(f"{name} {seed}", material_scene(name, seed), random, second_opinion=True)
    rows = {name: name for name in COUNTS} | {f"runs that failed {check}": check for check in CHECKS}
    rows |= {f"frames with {key}": key for key in built_in + random if key.startswith("unjudged")}
    print(f"{'':40}{'built-in':>10}{'random':>10}")
    for label, key in rows.items():
        print(f"{label:40}{built_in[key]:10,}{random[key]:10,}")
    return int(not passed(built_in, random))


if __name__ == "__main__":
    sys.exit(main())
