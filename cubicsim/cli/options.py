"""The options that the commands which simulate have in common."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cubicsim.base.errors import SceneError

if TYPE_CHECKING:
    from cubicsim.scene.scene import Scene

SCENE_HELP = "a built-in name, a .toml file, or a .py file with build(**parameters)"


def add_set_option(parser: argparse.ArgumentParser) -> None:
    """--set and --trust, for every command that loads a scene."""
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a parameter (mu=0.49) or a dotted path (bodies.block.young=1e6); repeatable",
    )
    parser.add_argument("--trust", action="store_true", help="let a scene file run its extensions, as Python")


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--json", action="store_true", help="print one JSON object, and all else on standard error"
    )


def add_simulation_options(parser: argparse.ArgumentParser) -> None:
    """SCENE, --set, --trust, --barrier, --extension, --precision, --device, --quiet and --json."""
    parser.add_argument("scene", metavar="SCENE", help=SCENE_HELP)
    add_set_option(parser)
    parser.add_argument(
        "--barrier", metavar="NAME", help="cubic (the default), quadratic, quadratic-paper, log, or your own"
    )
    parser.add_argument(
        "--extension", action="append", default=[], metavar="FILE", help="Python to run first; repeatable"
    )
    parser.add_argument("--precision", metavar="NAME", help="mixed (the default) or float64")
    parser.add_argument(
        "--device", default="auto", metavar="NAME", help="auto (by the scene's size), cpu or gpu"
    )
    parser.add_argument("--quiet", action="store_true", help="show no progress and no summary")
    add_json_option(parser)


def add_backend_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--backend", metavar="NAME", help="native (the default on a CPU), or xla, which is a GPU's form"
    )


def scene_values(arguments: argparse.Namespace) -> dict[str, Any]:
    """What the options ask of the scene, as keywords of `load_scene`. Each `--extension` is run."""
    from cubicsim.scene.python_files import run_extension
    from cubicsim.scene.toml_files import parse_value

    for name in getattr(arguments, "extension", ()):
        run_extension(Path(name))
    values = {}
    for assignment in arguments.set:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not (key and equals and text):
            raise SceneError(f"--set takes KEY=VALUE, such as mu=0.49, not {assignment!r}")
        if key == "trust":
            raise SceneError("--set: trust is not a scene's parameter. To run its extensions, add --trust.")
        values[key] = parse_value(text)
    for option, path in (("barrier", "contact.barrier"), ("precision", "simulation.precision")):
        if getattr(arguments, option, None) is not None:
            values[path] = getattr(arguments, option)
    return values | {"trust": True} if arguments.trust else values


def load(arguments: argparse.Namespace) -> "Scene":
    from cubicsim.scene.loading import load_scene

    return load_scene(arguments.scene, **scene_values(arguments))


def out_folder(arguments: argparse.Namespace, name: str) -> Path:
    if arguments.out == "":
        raise SceneError("--out needs a folder's name")
    return Path("runs", name) if arguments.out is None else Path(arguments.out)
