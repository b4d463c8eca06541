"""Finding a scene by its name or its file."""

import os
from pathlib import Path
from typing import Any

from cubicsim.base.errors import SceneError
from cubicsim.base.messages import refusal, suggestion
from cubicsim.base.values import boolean
from cubicsim.mesh.formats.scenes import Choice
from cubicsim.mesh.reading import read_with_notes
from cubicsim.scene.python_files import PythonScene, run_extension, unknown_parameter
from cubicsim.scene.scene import Scene
from cubicsim.scene.toml_files import read_toml_scene


def built_in_scenes() -> dict[str, Path]:
    """Each built-in scene's file. They lie inside an installed package, and beside it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    folder = package / "_scenes" if (package / "_scenes").is_dir() else package.parent / "scenes"
    files = folder.glob("[!_.]*.py")
    return dict(sorted((path.stem.replace("_", "-"), path) for path in files))


def load_scene(scene: str | os.PathLike[str], /, *, trust: bool = False, **parameters: Any) -> Scene:
    """Loads a built-in scene by name, a `.toml` file or a `.py` file.

    `parameters` are the scene's own, or dotted paths: `load_scene("slope", **{"simulation.dt": 0.005})`.
    A `.toml` file's `extensions` are Python, and it is refused for them unless `trust` is true.
    """
    trust = boolean(trust, "trust")
    name, path = locate(scene)
    own = {key: value for key, value in parameters.items() if "." not in key}
    try:
        if path.suffix.lower() == ".py":
            loaded = PythonScene(path).build(own)
        elif own:
            raise unknown_parameter(next(iter(own)), [])
        else:
            loaded = read_toml_scene(path, run_extension if trust else None)
        loaded._name, loaded._folder = name, loaded._folder or path.absolute().parent
        loaded = loaded._with({key: value for key, value in parameters.items() if key not in own})
        loaded._parameters = loaded._parameters | parameters | {key: loaded._parameters[key] for key in own}
        loaded._draft()
    except SceneError as error:
        given = ", ".join(f"{key}={value}" for key, value in own.items() if isinstance(value, int | float))
        raise SceneError(f"{scene}{f' ({given})' if given else ''}: {error}") from error.__cause__
    return loaded


def mesh_as_scene(path: Path) -> Scene:
    """A scene of one mesh, named "mesh", or one robot, to check that alone."""
    scene = Scene(gravity=(0, 0, 0))
    if path.suffix.lower() in (".urdf", ".xml", ".mjcf", ".xacro"):
        scene.add_robot("robot", path)
    else:
        scene.add_springs("mesh", read_with_notes(path, Choice(animation=False)))
    scene._name = path.stem
    return scene


def locate(scene: str | os.PathLike[str]) -> tuple[str, Path]:
    if not isinstance(scene, str | os.PathLike):
        raise refusal("the scene", "a built-in name or a file's path", scene)
    known, path = built_in_scenes(), Path(scene)
    if path.suffix.lower() in (".toml", ".py"):
        if not os.path.isfile(path):
            nearby = [str(each) for each in path.parent.glob(f"*{path.suffix}")]
            hint = f" {suggestion(scene, nearby)}" if nearby else ""
            raise SceneError(f"there is no scene file {str(scene)!r}.{hint}")
        return path.stem, path
    name = str(scene).lower().replace("_", "-")
    if name in known:
        return name, known[name]
    if os.path.exists(path):
        raise SceneError(f"{str(scene)!r} is not a scene: give a built-in name, a .toml file or a .py file")
    raise SceneError(f"unknown scene {str(scene)!r}. {suggestion(scene, known)}")
