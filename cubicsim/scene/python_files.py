"""Users' Python files: extensions, and scenes with `build(**parameters)` and perhaps `metrics(run)`."""

import inspect
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from cubicsim.base import values
from cubicsim.base.errors import SceneError
from cubicsim.base.messages import suggestion
from cubicsim.base.validation import Table
from cubicsim.scene.scene import Scene
from cubicsim.scene.schema import setting_path
from cubicsim.scene.toml_files import read_text

_NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
_extensions: dict[Path, str] = {}  # the text that each was last run with


class _PythonFile:
    def __init__(self, path: Path) -> None:
        self._path = path.resolve()
        self._module = ModuleType("_cubicsim_scene")
        self._module.__file__ = str(self._path)
        source = read_text(path)
        with self._running():
            exec(compile(source, self._path, "exec", dont_inherit=True), vars(self._module))

    @contextmanager
    def _running(self) -> Iterator[None]:
        """Lets the file import its neighbours, as a script can, and turns its faults into SceneError."""
        folder = self._path.parent
        before = set(sys.modules)
        sys.modules[self._module.__name__] = self._module  # dataclasses look their module up
        sys.path.insert(0, str(folder))
        try:
            yield
        except SceneError:
            raise
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [f"line {frame.lineno}: " for frame in frames if frame.filename == str(self._path)]
            raise SceneError(f"{lines[-1] if lines else ''}{type(error).__name__}: {error}") from error
        finally:
            sys.path.remove(str(folder))
            # Another scene's folder may hold other helpers of the same names.
            for name in set(sys.modules) - before:
                if (
                    "." not in name
                    and Path(getattr(sys.modules[name], "__file__", "") or "").parent == folder
                ):
                    del sys.modules[name]


def run_extension(path: Path) -> None:
    """Once for each text, since a sweep loads its scene for every world."""
    try:
        if _extensions.get(path.resolve()) != (source := read_text(path)):
            _PythonFile(path)
            _extensions[path.resolve()] = source
    except SceneError as error:
        raise SceneError(f"the extension {path}: {error}") from error.__cause__


class PythonScene(_PythonFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        if not callable(getattr(self._module, "build", None)):
            raise SceneError("has no function build(**parameters) that returns a Scene")
        self.description = inspect.getdoc(self._module) or inspect.getdoc(self._module.build) or ""
        named, self._takes_any = _keywords(self._module.build)
        self._required = [name for name, default in named.items() if default is inspect.Parameter.empty]
        self.defaults = {name: default for name, default in named.items() if name not in self._required}

    def build(self, given: Table) -> Scene:
        parameters = self.defaults | {name: self._read(name, value) for name, value in given.items()}
        for name in self._required:
            if name not in parameters:
                raise SceneError(f"the parameter {name!r} has no default. Give it with --set {name}=VALUE.")
        with self._running():
            scene = self._module.build(**parameters)
        if not isinstance(scene, Scene):
            raise SceneError(f"build() must return a Scene, not {type(scene).__name__}")
        scene._parameters = parameters
        if callable(getattr(self._module, "metrics", None)):
            scene._metrics = lambda run: self._metrics(run, parameters)
        return scene

    def _read(self, name: str, value: Any) -> Any:
        """A parameter is read as what its default is."""
        known = [*self._required, *self.defaults]
        if name not in known and not self._takes_any:
            raise unknown_parameter(name, known)
        default = self.defaults.get(name)
        if isinstance(default, bool):
            return values.boolean(value, name)
        if isinstance(default, int | float) and not values.is_sequence(value):
            number = values.number(value, name)
            return int(number) if isinstance(default, int) and number.is_integer() else number
        return value

    def _metrics(self, run: Any, parameters: Table) -> Any:
        named, takes_any = _keywords(self._module.metrics)
        wanted = {name: value for name, value in parameters.items() if takes_any or name in named}
        with self._running():
            return self._module.metrics(run, **wanted)


def unknown_parameter(name: str, known: list[str]) -> SceneError:
    if path := setting_path(name):
        hint = f"Did you mean {path!r}?"
    elif known:
        hint = suggestion(name, known)
    else:
        hint = "This scene has none, but takes dotted paths such as simulation.dt."
    return SceneError(f"unknown parameter {name!r}. {hint}")


def _keywords(function: Any) -> tuple[Table, bool]:
    """A function's named parameters with their defaults, and whether it takes any other."""
    parameters = inspect.signature(function).parameters.values()
    named = {each.name: each.default for each in parameters if each.kind in _NAMED}
    return named, any(each.kind is each.VAR_KEYWORD for each in parameters)
