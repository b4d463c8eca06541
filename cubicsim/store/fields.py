"""A number or a vector for each vertex of a frame, to colour by or to export."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.base.messages import shown, suggestion
from cubicsim.description.surface import Surface
from cubicsim.mesh.topology import unique_edges
from cubicsim.store.chunk import FrameData
from cubicsim.store.stress import Stress

CAPTIONS = {"speed": "speed (m/s)", "strain": "strain", "force": "contact force (N)", "gap": "gap (m)"}
CAPTIONS |= {"plastic_strain": "plastic strain", "twist": "twist (degrees/m)", "stress": "stress (Pa)"}
VECTORS = {"velocity": "speed", "contact_force": "force"}  # and the field that is the size of each
FIELDS = (*CAPTIONS, *VECTORS)
MATERIAL = ("stress", "plastic_strain", "twist")  # the columns of `FrameData.material`


def field_name(given: object, place: str, known: Sequence[str] = FIELDS) -> str:
    """As a user has typed it, perhaps with a dash or a space for the underscore."""
    name = given.strip().lower().replace("-", "_").replace(" ", "_") if isinstance(given, str) else None
    if name is None or name not in known:
        raise SceneError(f"{place}: {shown(given)} is not known. {suggestion(name, known)}")
    return name


def material_field(frames: FrameData, name: str) -> np.ndarray:
    """(frames, vertices), and zero in a run where nothing yields or twists."""
    if frames.material.shape[1]:
        return frames.material[..., MATERIAL.index(name)]
    return np.broadcast_to(np.float32(0), frames.gaps.shape)


class Fields:
    def __init__(self, surface: Surface) -> None:
        self._surface = surface

    def values(self, name: str, frames: FrameData, frame: int) -> np.ndarray:
        if name == "strain":
            return self._strain(frames.positions[frame], frames.torn[frame])
        if name == "stress":
            return self._stress(frames, frame)
        if name in MATERIAL:
            return material_field(frames, name)[frame]
        if name == "gap":
            return frames.gaps[frame]
        vectors = (frames.velocities if name in ("speed", "velocity") else frames.vertex_forces)[frame]
        return vectors if name in VECTORS else np.linalg.norm(vectors, axis=1)

    def _stress(self, frames: FrameData, frame: int) -> np.ndarray:
        """Von Mises's. A body that yields or twists has it stored, since its positions do not tell."""
        surface, points = self._surface, frames.positions[frame]
        stress, torn = material_field(frames, "stress")[frame].astype(float), surface.torn(frames.torn[frame])
        ends = np.cumsum([len(body.mesh.triangles) for body in surface.bodies])
        for number, gone in enumerate(np.split(torn, ends[:-1])):
            span = surface.span(number)
            if not (surface.bodies[number].remembers and stress[span].any()):
                stress[span] = self._stresses[number].at(points[span], gone if gone.any() else None)
        return stress

    @cached_property
    def _stresses(self) -> list[Stress]:
        return [Stress(body) for body in self._surface.bodies]

    def _strain(self, points: np.ndarray, torn: np.ndarray) -> np.ndarray:
        """At each vertex, the largest |length / rest length − 1| of its edges."""
        edges, rest = Fields(self._surface.standing(torn))._rest if torn.any() else self._rest
        change = np.abs(_lengths(points, edges) / rest - 1)
        strain = np.zeros(len(points))
        for ends in edges.T:
            np.maximum.at(strain, ends, change)
        return strain

    @cached_property
    def _rest(self) -> tuple[np.ndarray, np.ndarray]:
        surface = self._surface
        edges = np.concatenate(
            [surface.lines, unique_edges(surface.triangles), unique_edges(surface.joined("tets"))]
        )
        rest = _lengths(np.concatenate([body.rest_points for body in surface.bodies]), edges)
        is_material = np.array([body.kind != "collider" for body in surface.bodies])
        kept = is_material[surface.body_of[edges[:, 0]]] & (rest > 0)
        return edges[kept], rest[kept]


def _lengths(points: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return np.linalg.norm(points[edges[:, 0]] - points[edges[:, 1]], axis=1)
