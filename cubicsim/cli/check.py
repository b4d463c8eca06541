"""Validate a scene without simulating it, or test a run's frames and motion in float64."""

import argparse
import os
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cubicsim.base.errors import SceneError
from cubicsim.cli import exits, options
from cubicsim.cli.output import print_json

if TYPE_CHECKING:
    from cubicsim.audit.verdict import Verdict
    from cubicsim.scene.clashes import Clash
    from cubicsim.scene.scene import Scene
    from cubicsim.store.run import Run

_ADVISED = 10  # clashes for which a clearing move is worked out
_FRAMES_SHOWN = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "scene", metavar="SCENE|RUN", help=f"{options.SCENE_HELP}; a mesh or robot file; or a run folder"
    )
    options.add_set_option(parser)
    parser.add_argument(
        "--out", metavar="DIR", help="where to put a scene's faults for `view` (runs/NAME-check)"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace the run in that folder")
    options.add_json_option(parser)


def execute(arguments: argparse.Namespace) -> int:
    from cubicsim.scene.loading import built_in_scenes, mesh_as_scene
    from cubicsim.store.layout import RECORD

    target = Path(arguments.scene)
    is_built_in = arguments.scene in built_in_scenes()
    if os.path.exists(target / RECORD) or (not is_built_in and os.path.isdir(target)):
        return _check_run(arguments, target)
    if not is_built_in and os.path.isfile(target) and target.suffix.lower() not in (".toml", ".py"):
        values = options.scene_values(arguments)
        values.pop("trust", None)  # a mesh or a robot has no code to run
        return _check_scene(arguments, mesh_as_scene(target)._with(values))
    if len(target.parts) > 1 and not os.path.exists(target):
        raise SceneError(f"there is no scene file or run folder {arguments.scene!r}")
    return _check_scene(arguments, options.load(arguments))


def _check_scene(arguments: argparse.Namespace, scene: "Scene") -> int:
    from cubicsim.audit.checking import write_marked
    from cubicsim.scene.crossings import self_crossings
    from cubicsim.scene.describing import step_count

    inspection = scene._inspect()
    description, clashes = inspection.description, inspection.clashes
    notes = [*inspection.notes, *self_crossings(description, scene._draft().sources)]
    for note in notes:
        print(f"warning: {note}", file=sys.stderr)
    result: dict[str, Any] = {
        "status": "bad_input" if clashes else "ok",
        "bodies": len(description.bodies) + len(description.planes),
        "vertices": sum(len(body.mesh.points) for body in description.bodies),
        "steps": step_count(description.settings),
        "warnings": notes,
        "intersections": [_as_json(clash) for clash in clashes],
    }
    for number, clash in enumerate(clashes):
        _print_clash("error: ", clash)
        if number < _ADVISED and (advice := inspection.advice(clash)):
            print(f"  {advice}", file=sys.stderr)
    if clashes:
        folder = options.out_folder(arguments, f"{scene._name}-check")
        try:
            write_marked(inspection, scene._name, folder, arguments.overwrite)
            result["out"] = str(folder)
            print(f"See the marked elements with: cubicsim view {shlex.quote(str(folder))}", file=sys.stderr)
        except SceneError as error:
            print(f"warning: the marked elements were not saved: {error}", file=sys.stderr)
    else:
        counts = ", ".join(f"{what}: {result[what]:,}" for what in ("bodies", "vertices", "steps"))
        print(f"{scene._name}: ok ({counts})")
    print_json(arguments, result)
    return exits.BAD_INPUT if clashes else exits.DONE


def _check_run(arguments: argparse.Namespace, folder: Path) -> int:
    from cubicsim.audit.checking import audit, clashes_by_frame
    from cubicsim.store.run import open_run

    if arguments.set or arguments.out:
        raise SceneError(f"--set and --out apply to a scene, and {folder} is a run folder")
    run = open_run(folder)
    bad_frames, shown = 0, []
    for frame, clashes in enumerate(clashes_by_frame(run)):
        bad_frames += bool(clashes)
        for clash in clashes if bad_frames <= _FRAMES_SHOWN else ():
            _print_clash(f"frame {frame}, at {run.times[frame]:g} s: ", clash)
            shown.append({"frame": frame, "time": float(run.times[frame])} | _as_json(clash))
    verdict = f"intersections in {bad_frames:,} of" if bad_frames else "ok, no intersection in"
    print(f"{folder}: {verdict} {len(run.times):,} frames")
    result = {"frames": len(run.times), "intersecting_frames": bad_frames, "intersections": shown}
    motion = {name: _report(run, name.replace("_", " "), each) for name, each in audit(run).items()}
    is_wrong = any(each["faulty_frames"] for each in motion.values())
    status = "intersection" if bad_frames else "wrong_motion" if is_wrong else "ok"
    print_json(arguments, {"status": status} | result | {"motion": motion})
    return exits.DONE if status == "ok" else exits.FAILED


def _report(run: "Run", check: str, verdict: "Verdict") -> dict[str, Any]:
    """Prints what one check of the motion says, and returns it for JSON."""
    faults = [
        {"frame": frame, "time": float(run.times[frame]), "what": what}
        for frame, what in list(verdict.faults.items())[:_FRAMES_SHOWN]
    ]
    for fault in faults:
        print(f"frame {fault['frame']}, at {fault['time']:g} s: {fault['what']}", file=sys.stderr)
    if verdict.judged:
        found = f"WRONG in {len(verdict.faults):,} of" if faults else "ok in"
        print(f"  {check}: {found} {verdict.judged:,} frames")
        if verdict.left_out:
            names = ", ".join(map(repr, verdict.left_out))
            print(f"  {check}: leaves out what a pin or a joint holds to the world: {names}")
    for reason, count in verdict.unjudged.items():
        print(f"  {check}: could not be judged in {count:,} frames: {reason}")
    return {
        "judged_frames": verdict.judged,
        "faulty_frames": len(verdict.faults),
        "unjudged_frames": verdict.unjudged,
        "left_out": verdict.left_out,
        "worst": verdict.worst,
        "faults": faults,
    }


def _print_clash(prefix: str, clash: "Clash") -> None:
    rest = clash.count - len(clash.examples)
    lines = [prefix + clash.headline, *clash.examples, *([f"and {rest:,} more"] if rest else [])]
    print("\n  ".join(lines), file=sys.stderr)


def _as_json(clash: "Clash") -> dict[str, Any]:
    return {"bodies": clash.bodies, "what": clash.headline, "count": clash.count, "examples": clash.examples}
