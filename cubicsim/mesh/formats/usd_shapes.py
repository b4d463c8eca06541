"""USD's cubes, spheres, capsules, cylinders and cones, as closed surfaces of polygons."""

from typing import Any

import numpy as np

from cubicsim.base.errors import SceneError

SHAPES = ("Cube", "Sphere", "Capsule", "Capsule_1", "Cylinder", "Cylinder_1", "Cone")
SIZES = ("size", "radius", "radiusBottom", "radiusTop", "height")

_SIDES, _RINGS = 32, 8  # the rings are those from an equator to a pole
_CUBE = np.indices((2, 2, 2)).reshape(3, 8).T - 0.5
_CUBE_FACES = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]])


def points(prim: Any, code: float) -> np.ndarray:
    """Those of a round shape are its two poles, and then its rings from the bottom."""
    if prim.GetTypeName() == "Cube":
        return _size(prim, "size", code) * _CUBE
    radii, heights = _profile(prim, code)
    rings = radii[1:-1, None] * np.exp(2j * np.pi * np.arange(_SIDES) / _SIDES)
    around = np.append([0, 0], rings)
    along = np.append(heights[[0, -1]], heights[1:-1].repeat(_SIDES))
    turn = {"X": 1, "Y": 2}.get(str(prim.GetAttribute("axis").Get()), 0) if prim.HasAttribute("axis") else 0
    return np.roll(np.column_stack([around.real, around.imag, along]), turn, axis=1)


def polygons(prim: Any, vertices: int) -> tuple[np.ndarray, np.ndarray]:
    """Their corners, wound outwards, and how many each has."""
    if prim.GetTypeName() == "Cube":
        return _CUBE_FACES.ravel(), np.full(6, 4)
    own = np.arange(2, vertices).reshape(-1, _SIDES)
    beside, pole = np.roll(own, -1, axis=1), np.zeros(_SIDES, np.int64)
    quads = np.stack([own[:-1], beside[:-1], beside[1:], own[1:]], axis=2)
    fans = np.array([[pole, beside[0], own[0]], [pole + 1, own[-1], beside[-1]]]).mT
    return np.append(quads, fans), np.repeat([4, 3], [quads.size // 4, 2 * _SIDES])


def _profile(prim: Any, code: float) -> tuple[np.ndarray, np.ndarray]:
    """Radii and heights, from pole to pole."""
    kind = prim.GetTypeName()
    names = ("radiusBottom", "radiusTop") if kind.endswith("_1") else ("radius", "radius")
    bottom, top = (_size(prim, name, code) for name in names)
    if kind == "Sphere":
        latitudes = np.linspace(-np.pi / 2, np.pi / 2, 2 * _RINGS + 1)
        return top * np.cos(latitudes), top * np.sin(latitudes)
    half = _size(prim, "height", code) / 2
    if kind == "Cone":
        return np.array([0, bottom, 0]), half * np.array([-1, -1, 1])
    if kind.startswith("Cylinder"):
        return np.array([0, bottom, top, 0]), half * np.array([-1, -1, 1, 1])
    # A capsule's side touches both of its spheres at one latitude.
    meeting = np.arcsin(np.clip((bottom - top) / (2 * half or np.finfo(float).tiny), -1, 1))
    latitudes = np.linspace([-np.pi / 2, meeting], [meeting, np.pi / 2], _RINGS + 1).T
    radii = np.array([[bottom], [top]])
    return (radii * np.cos(latitudes)).ravel(), (radii * np.sin(latitudes) + [[-half], [half]]).ravel()


def _size(prim: Any, name: str, code: float) -> float:
    size = prim.GetAttribute(name).Get(code)
    if not isinstance(size, float | int) or not 0 <= size < np.inf:
        raise SceneError(f"the {name} of {prim.GetPath()} must be a number, 0 or more, not {str(size)[:40]}")
    return size
