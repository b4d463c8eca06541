"""A body as it is exported: the user's own mesh, riding on the simulated one."""

import copy
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import TypeVar

import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.base.text import listed
from cubicsim.description.description import Body
from cubicsim.exports import tears
from cubicsim.exports.destination import Destination
from cubicsim.exports.spheres import spheres
from cubicsim.exports.timeline import Timeline
from cubicsim.mesh.authored import Authored
from cubicsim.mesh.mesh import Mesh
from cubicsim.mesh.normals import Normals
from cubicsim.store.fields import material_field
from cubicsim.store.run import Run
from cubicsim.store.stress import Stress

T = TypeVar("T")


class Piece:
    """Its arrays have a row for each of `mesh`'s vertices. Welded ones all show their carrier's values."""

    def __init__(self, run: Run, number: int, timeline: Timeline, as_simulated: bool) -> None:
        self.number, self.timeline = number, timeline
        self.body: Body = run._description.bodies[number]
        self.name = self.body.name
        self.mesh = _bare(self.body.mesh) if as_simulated or not self.body.authored else self.body.authored
        self._rims: np.ndarray | float = 0.0
        if self.body.kind == "grains" and not as_simulated:
            self.mesh, outwards = spheres(len(self.body.mesh.points))
            self._rims = self.body.radius * outwards
        self.size = len(self.mesh.carriers)
        self.is_still = self.body.kind == "collider" and self.body.script is None
        self._frames, self._span = run._frames, run._surface.span(number)
        # For each triangle and each face, the stored frames that it lasts for. None if all last.
        self._lasts: np.ndarray | None = None
        self._face_lasts = self._loose_lasts = np.zeros(0, int)
        if run._frames.torn[-1].any():
            self._cut_up(run)

    def _cut_up(self, run: Run) -> None:
        own, triangles = run._surface.body_of[run.triangles[:, 0]] == self.number, self.body.mesh.triangles
        lasts = np.count_nonzero(~run.torn[:, own], axis=0)
        if (tearing := lasts < len(run.times)).any():
            as_simulated = _bare(self.body.mesh), np.arange(len(triangles))
            self.mesh, parts = tears.cut_up(self.mesh, triangles, tearing) or as_simulated
            self._lasts, self._face_lasts = lasts, np.append(lasts, len(run.times))[parts]
            self.size = len(self.mesh.carriers)

    def torn_faces(self, frame: int) -> np.ndarray:
        """A mask, which is empty for a body that stays whole."""
        return self._face_lasts <= np.ceil(self.timeline.places[frame])

    def standing(self, frame: int) -> "Piece":
        """Without the faces that have torn."""
        gone = self.torn_faces(frame)
        return self._with_mesh(tears.without(self.mesh, gone)) if gone.any() else self

    def shrinking(self) -> "Piece":
        """For formats whose faces are fixed: each that tears has vertices of its own, which then meet."""
        if self._lasts is None:
            return self
        loose = self._face_lasts < self.timeline.stored_frames
        piece = self._with_mesh(tears.unwelded(self.mesh, loose))
        piece._loose_lasts = self._face_lasts[loose]
        return piece

    def _with_mesh(self, mesh: Authored) -> "Piece":
        piece = copy.copy(self)
        piece.mesh, piece.size = mesh, len(mesh.carriers)
        vars(piece).pop("normals", None)
        return piece

    def positions(self, frame: int) -> np.ndarray:
        points = self.mesh.follow(self._sample(self._frames.positions, frame)) + self._rims
        loose = points[len(points) - 3 * len(self._loose_lasts) :].reshape(-1, 3, 3)
        gone = self._loose_lasts <= np.ceil(self.timeline.places[frame])
        loose[gone] = loose[gone, :1]
        return points

    def stored_positions(self, frame: int) -> np.ndarray:
        return self.mesh.follow(self._frames.positions[frame, self._span]) + self._rims

    def attributes(self, frame: int) -> dict[str, np.ndarray]:
        stress = self.timeline.sample(frame, self._stress_at)
        return {
            "velocity": self.mesh.follow(self._sample(self._frames.velocities, frame)),
            "stress": stress[self.mesh.carriers],
            "contact_force": self._sample(self._frames.vertex_forces, frame)[self.mesh.carriers],
        }

    def of_run(self, values: np.ndarray) -> np.ndarray:
        """Its rows of an array over all the run's vertices."""
        return values[self._span][self.mesh.carriers]

    @cached_property
    def normals(self) -> Normals:
        # They were given for the body as drawn, which a pre-roll leaves before frame 0.
        return Normals(self.mesh, self.mesh.follow(self.body.mesh.points) + self._rims)

    @property
    def corner_uvs(self) -> np.ndarray:
        """(corners,), into `mesh.uvs`, and -1 where there is none."""
        return self.mesh.corner_uvs if len(self.mesh.uvs) else np.full(len(self.mesh.corners), -1)

    @property
    def padded_uvs(self) -> np.ndarray:
        """With a last row of zeros, for the index -1."""
        return np.vstack([self.mesh.uvs, [0, 0]])

    @cached_property
    def segments(self) -> np.ndarray:
        """(segments, 2), of the polylines."""
        corners, is_last = self.mesh.line_corners, np.zeros(len(self.mesh.line_corners), bool)
        is_last[np.cumsum(self.mesh.line_counts) - 1] = True
        return np.column_stack([corners, np.roll(corners, -1)])[~is_last]

    def labels(self, kind: str) -> np.ndarray:
        """(faces,), into the mesh's "objects", "groups" or "materials", and -1 where there is none."""
        labels = getattr(self.mesh, f"face_{kind}")
        return labels if len(labels) else np.full(len(self.mesh.counts), -1)

    @cached_property
    def _stress(self) -> Stress:
        return Stress(self.body)

    def _stress_at(self, frame: int) -> np.ndarray:
        stored = material_field(self._frames, "stress")[frame, self._span]
        if self.body.remembers and stored.any():
            return stored.astype(float)
        torn = None if self._lasts is None else self._lasts <= frame
        return self._stress.at(self._frames.positions[frame, self._span], torn)

    def _sample(self, rows: np.ndarray, frame: int) -> np.ndarray:
        return self.timeline.sample(frame, lambda at: rows[at, self._span])


def chosen_pieces(
    run: Run, destination: Destination, *, planes: bool = False, volumes: bool = False, grains: bool = False
) -> tuple[list[Piece], Timeline]:
    """The flags say what the format holds. A piece of a volume or of grains is then its simulated mesh."""
    timeline, chosen = Timeline(run, destination.fps), set(destination.bodies)
    pieces = [
        Piece(run, number, timeline, grains if body.kind == "grains" else volumes and len(body.mesh.tets) > 0)
        for number, body in enumerate(run._description.bodies)
        if body.name in chosen
    ]
    if not pieces and not planes:
        names = listed(map(repr, destination.bodies), "or")
        raise SceneError(f"{destination.format} cannot hold {names}: a plane has no vertices")
    return pieces, timeline


def as_torn(pieces: list[Piece], make: Callable[[list[Piece]], T]) -> Callable[[int], T]:
    """For each frame, what `make` makes of the faces that are left. It is made again only after a tear."""
    counts = [
        sum(int(each.torn_faces(frame).sum()) for each in pieces) for frame in range(len(pieces[0].timeline))
    ]
    made = lru_cache(1)(lambda count: make([piece.standing(counts.index(count)) for piece in pieces]))
    return lambda frame: made(counts[frame])


def rows_of(values: np.ndarray, counts: np.ndarray) -> list[np.ndarray]:
    """Polygons or polylines, as a table for each run of them with the same number of corners."""
    firsts = np.flatnonzero(np.diff(counts, prepend=0))
    blocks = np.split(values, (np.cumsum(counts) - counts)[firsts[1:]])
    return [
        block.reshape(-1, count, *values.shape[1:])
        for block, count in zip(blocks, counts[firsts], strict=False)
    ]


def _bare(mesh: Mesh) -> Authored:
    return Authored(
        carriers=np.arange(len(mesh.points)),
        counts=np.full(len(mesh.triangles), 3),
        corners=mesh.triangles.ravel(),
        line_counts=np.full(len(mesh.edges), 2),
        line_corners=mesh.edges.ravel(),
    )
