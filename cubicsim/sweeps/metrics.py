"""Telling whether the code that measures a sweep's worlds has changed."""

import ast
import hashlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from cubicsim.scene.python_files import PythonScene
from cubicsim.scene.scene import Scene


def metrics_file(scene: Scene) -> Path | None:
    """The scene file whose `metrics` the scene calls."""
    held = (cell.cell_contents for cell in getattr(scene._metrics, "__closure__", None) or ())
    return next((each._path for each in held if isinstance(each, PythonScene)), None)


def code_digest(files: set[Path]) -> str:
    """Of the files and of the neighbours that they import. Comments, layout and their place don't count."""
    code: dict[Path, str] = {}
    left = [(path, path.parent) for path in files]
    while left:
        path, folder = left.pop()
        if path not in code:
            with suppress(OSError, SyntaxError, ValueError):  # then it cannot have been imported
                tree = ast.parse(path.read_bytes())
                code[path] = ast.unparse(tree)
                left += [(each, folder) for each in _neighbours(tree, folder)]
    return hashlib.sha256(repr(sorted(code.values())).encode()).hexdigest()[:32]


def _neighbours(tree: ast.Module, folder: Path) -> Iterator[Path]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                top = (getattr(node, "module", None) or alias.name).partition(".")[0]
                yield folder / f"{top}.py"
                if top != "cubicsim":  # a scene may lie beside the package, whose version is recorded
                    yield from (folder / top).rglob("*.py")
