"""Finding the files that a robot names, as ROS would, or else near the robot's own file."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import unquote

from cubicsim.base.errors import SceneError

_OURS = {"cubicsim": Path(__file__).resolve().parent}


def located(name: str, folder: Path, packages: Mapping[str, Path]) -> Path:
    """`folder` is the one that a plain name is relative to."""
    scheme, _, rest = name.strip().replace("\\", "/").rpartition("://")
    if scheme not in ("", "file", "package", "model"):
        raise SceneError(f"{name!r} is not a local file, and nothing is downloaded")
    in_package = scheme in ("package", "model")
    for spelling in dict.fromkeys([rest, unquote(rest)]):
        tried = (
            _in_package(spelling, folder, {**_OURS, **packages}) if in_package else _near(spelling, folder)
        )
        if found := next((path for path in tried if os.path.isfile(path)), None):
            return found
    if not in_package:
        raise SceneError(f"there is no file {str(folder / rest)!r}")
    package, _, inner = rest.partition("/")
    if package in packages:
        raise SceneError(f"there is no file {str(packages[package] / inner)!r}, for {name!r}")
    raise SceneError(
        f"{name!r} is not in a folder above the robot's file, nor on ROS_PACKAGE_PATH or AMENT_PREFIX_PATH. "
        f'Give its folder, as in packages = {{ {package} = "FOLDER" }}.'
    )


def _near(name: str, folder: Path) -> Iterator[Path]:
    yield folder / name
    yield folder.absolute().parent / name  # a package has its meshes beside its folder of URDFs


def _in_package(name: str, folder: Path, packages: Mapping[str, Path]) -> Iterator[Path]:
    package, _, inner = name.partition("/")
    if package in packages:
        yield packages[package] / inner
        return
    near = [folder := Path(os.path.abspath(folder)), *folder.parents]
    above = [*near, *folder.resolve().parents]
    yield from (each / name for each in above)
    for variable, within in (("ROS_PACKAGE_PATH", ""), ("AMENT_PREFIX_PATH", "share")):
        for root in filter(None, os.environ.get(variable, "").split(os.pathsep)):
            yield Path(root, within, name)
            if Path(root).name == package:
                yield Path(root, inner)
    # The package's folder may have another name, or only a part of it may have been copied.
    parts = Path(inner).parts
    yield from (each.joinpath(*parts[cut:]) for cut in range(max(len(parts) - 1, 1)) for each in near[:4])
