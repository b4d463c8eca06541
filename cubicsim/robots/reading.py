"""Reading a robot file, whichever its format."""

from collections.abc import Callable, Mapping
from pathlib import Path

from cubicsim.base.errors import SceneError
from cubicsim.mesh.formats.files import Asset
from cubicsim.robots.document import Document
from cubicsim.robots.looks import Painted
from cubicsim.robots.mjcf import read_mjcf
from cubicsim.robots.robot import Robot
from cubicsim.robots.urdf import read_urdf


def read_file(
    asset: Asset,
    packages: Mapping[str, Path],
    convex: bool | None,
    keyframe: str | None,
    read_mesh: Callable[[Path], list[Painted]],
) -> Robot:
    """Errors do not name the file."""
    document = Document(asset.path)
    if document.root.tag == "mujoco":
        return read_mjcf(document, asset, convex is not False, keyframe)
    if document.root.tag != "robot":
        raise document.fault(document.root, "a URDF starts with <robot> and an MJCF file with <mujoco>")
    if keyframe is not None:
        raise SceneError("a URDF has no keyframes. Give the starting pose as joints.")
    return read_urdf(document, packages, bool(convex), read_mesh)
