"""Lists all that is public, a line for each promise. Run as a script, it adds what is new to the fixture."""

import argparse
import dataclasses
import inspect
import re
from importlib import import_module
from pathlib import Path

import cubicsim as cs
from cubicsim.cli.main import COMMANDS
from cubicsim.description.description import Body, Settings
from cubicsim.scene import schema
from cubicsim.scene.json_schema import json_schema
from cubicsim.scene.loading import built_in_scenes
from cubicsim.scene.python_files import PythonScene
from cubicsim.store.chunk import STATS

FIXTURE = Path(__file__).resolve().parents[1] / "fixtures" / "public-interface.txt"

# Users get these from calls, and never name or make one.
RETURNED = {
    "model.model": "Model",
    "model.views": "BodyView JointView Pose Twist",
    "model.contacts": "ContactPoints",
    "model.kinematics": "JointPositions",
    "description.readings": "CameraImage PadForces Wrench Inertial",
    "model.state": "State Report Trajectory",
    "store.run": "RunBody",
    "store.poses": "Poses",
    "viewer.embedding": "Shown",
    "sweeps.results": "Sweep",
    "studies.comparison": "Comparison",
    "lowdim.ode.marching": "Solution",
    "lowdim.planar.motion": "Motion Impact",
    "lowdim.planar.parts": "Vertex Link Polygon",
    "lowdim.planar.settled": "SketchResult History",
}
NEVER_MADE = {"Run", "ode.Record"}
PRIVATE_FIELDS = {"Report": {"capacity_needed"}, "JointPositions": {"tree_flatten", "tree_unflatten"}}


def signature(function):
    """Without annotations, whose spelling differs between versions of Python and NumPy."""
    parameters = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return str(inspect.Signature(bare))


def fields(kind):
    if kind.__name__ == "Model":  # only its methods are public
        return []
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    made = inspect.getsource(kind.__init__) if inspect.isfunction(kind.__init__) else ""
    return [*getattr(kind, "_fields", ()), *re.findall(r"self\.(\w+)(?=[^=\n]* = )", made)]


def members(label, kind):
    own = vars(kind)
    for name in {*own, *fields(kind)} - PRIVATE_FIELDS.get(label, set()):
        if not name.startswith("_"):
            yield f"{label}.{name}{signature(own[name]) if inspect.isfunction(own.get(name)) else ''}"


def names(module, prefix=""):
    for name in module.__all__:
        value, label = getattr(module, name), prefix + name
        if inspect.ismodule(value):
            yield from names(value, f"{label}.")
        elif value is cs.Status:
            yield from (f"{label}.{status.name} = {status.value}" for status in value)
        elif inspect.isclass(value):
            plain = label in NEVER_MADE or issubclass(value, Exception)
            yield label + ("" if plain else signature(value))
            yield from members(label, value)
        else:
            yield label + signature(value)


def returned():
    for home, kinds in RETURNED.items():
        for name in kinds.split():
            yield from members(name, getattr(import_module(f"cubicsim.{home}"), name))


def options():
    for command in COMMANDS:
        parser = argparse.ArgumentParser(add_help=False)
        import_module(f"cubicsim.cli.{command}").add_arguments(parser)
        yield command
        for action in parser._actions:
            default = f" = {action.default}" if action.default else ""
            for spelling in action.option_strings or [action.metavar or action.dest.upper()]:
                yield f"{command} {spelling}{default}"


def keys(path, node):
    """The keys and the words of a node of the JSON Schema."""
    yield from (f"{path} takes {word}" for word in node.get("enum", ()))
    if "items" in node:
        yield from keys(path, node["items"])
    for key, each in node.get("properties", {}).items():
        yield f"{path}.{key}"
        yield from keys(f"{path}.{key}", each)


def scene_keys():
    for section, node in json_schema()["properties"].items():
        yield from keys(section, node)
    for field in dataclasses.fields(Settings):
        if path := schema.setting_path(field.name):
            yield f"{path} = {field.default}"
    for name in ("density", "young", "poisson", "damping", "self_contact"):
        yield f"bodies.{name} = {getattr(Body, name)}"


def scenes():
    for name, path in built_in_scenes().items():
        yield name
        yield from (f"{name} {parameter}" for parameter in PythonScene(path).defaults)


def actual():
    groups = {
        "python": names(cs),
        "returned": returned(),
        "stat": STATS,
        "command": options(),
        "key": scene_keys(),
        "scene": scenes(),
    }
    return {f"{group} {line}" for group, lines in groups.items() for line in lines}


def promised():
    return set(FIXTURE.read_text(encoding="utf-8").splitlines())


if __name__ == "__main__":
    FIXTURE.write_text("".join(f"{line}\n" for line in sorted(promised() | actual())), encoding="utf-8")
