"""A user's mesh as their file had it, and how it rides on the simulated one."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np


def _no_integers(*shape: int) -> Callable[[], np.ndarray]:
    return lambda: np.zeros((0, *shape), dtype=np.int64)


def _no_floats(*shape: int) -> Callable[[], np.ndarray]:
    return lambda: np.zeros((0, *shape))


@dataclass(frozen=True)
class Authored:
    """What an export gives back. Vertices are the file's, in its order.

    An array has no rows where the file has none of that data, and an index is -1 where just one
    corner or face lacks it.
    """

    carriers: np.ndarray  # (vertices,): the body's vertex that carries each. Welded ones share it.
    counts: np.ndarray  # (faces,): each polygon's corners
    corners: np.ndarray  # (corners,): vertices, one polygon after another, wound as placed
    line_counts: np.ndarray = field(default_factory=_no_integers())  # (polylines,)
    line_corners: np.ndarray = field(default_factory=_no_integers())
    uvs: np.ndarray = field(default_factory=_no_floats(2))  # with v upwards, as in OBJ and USD
    corner_uvs: np.ndarray = field(default_factory=_no_integers())  # (corners,), into `uvs`
    normals: np.ndarray = field(default_factory=_no_floats(3))  # in the world, at the start
    corner_normals: np.ndarray = field(default_factory=_no_integers())  # (corners,), into `normals`
    colors: np.ndarray = field(default_factory=_no_floats(3))  # (vertices, 3 or 4): sRGB, 0 to 1
    objects: tuple[str, ...] = ()
    face_objects: np.ndarray = field(default_factory=_no_integers())  # (faces,), into `objects`
    groups: tuple[str, ...] = ()
    face_groups: np.ndarray = field(default_factory=_no_integers())  # (faces,), into `groups`
    materials: tuple[str, ...] = ()
    face_materials: np.ndarray = field(default_factory=_no_integers())  # (faces,), into `materials`
    library: str = ""  # the materials in MTL's syntax, whatever the file's format
    texture_names: tuple[str, ...] = ()  # plain file names, as the last word of the library's `map_` lines
    textures: tuple[str, ...] = ()  # those files, in base64
    # Only where the body has another mesh, as after `repair`. `carriers` are then the nearest of these.
    anchors: np.ndarray = field(default_factory=_no_integers(4))  # (vertices, 4): the body's vertices
    weights: np.ndarray = field(default_factory=_no_floats(4))  # (vertices, 4), summing to 1
    is_drawn: bool = False  # whether pictures show it too, in place of the body: a robot's visual shapes

    @property
    def material_colors(self) -> list[tuple[float, float, float] | None]:
        """sRGB, for each of `materials` that has a plain one."""
        found, name = {}, ""
        for key, *words in filter(None, map(str.split, self.library.splitlines())):
            name = " ".join(words) if key == "newmtl" else name
            with suppress(ValueError):
                if key == "Kd" and len(words) == 3:
                    found[name] = tuple(np.nan_to_num(np.array(words, float)).clip(0, 1).tolist())
        return [found.get(each) for each in self.materials]

    def follow(self, values: np.ndarray) -> np.ndarray:
        """(..., vertices, 3): positions or velocities, from those of the body's vertices."""
        if not len(self.anchors):
            return values[..., self.carriers, :]
        return np.einsum("...vki,vk->...vi", values[..., self.anchors, :], self.weights)
