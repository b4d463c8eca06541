"""One run's bodies, planes, contacts and marks, as polyscope structures."""

from typing import Any

import numpy as np

from cubicsim.description.description import Plane
from cubicsim.mesh.topology import sides
from cubicsim.scene.clashes import Marks
from cubicsim.scene.scripts import plane_at
from cubicsim.viewer.framing import Place
from cubicsim.viewer.looks import FAULT, Look, body_colors, scale_colors
from cubicsim.viewer.tracks import Track

# Lengths on the stage.
_THINNEST = 0.002
_DOT = 0.008
_LONGEST_ARROW = 0.2
_TILE = 0.1
_SINK = 6e-4  # a shadow lies this far under its plane and the tiles twice as far, so that none flickers

_TILE_COLORS = np.array([(0.9, 0.9, 0.91), (0.84, 0.84, 0.86)])
_SHADOW = (0.62, 0.62, 0.66)
_FAINT = 0.35
_GLASSY = 0.5


class Actor:
    def __init__(self, number: int, track: Track, place: Place) -> None:
        import polyscope

        self._ps, self._prefix, self._track, self._place = polyscope, f"run {number} ", track, place
        self._body_colors = body_colors(track.surface)
        surface = track.surface
        self._drawn = np.isin(surface.names, track.only or surface.names)[surface.body_of]
        self._parts: list[tuple[Any, np.ndarray]] = []  # a structure, and the vertices that it shows
        self._colliders: list[Any] = []
        self._shadows: list[tuple[Any, np.ndarray]] = []
        self._colored_by: str | None = None
        planes = surface.description.planes
        self._planes = [(plane, *self._add_plane(number, plane)) for number, plane in enumerate(planes)]
        grounds = [plane for plane in planes if place.rotation[2] @ plane.normal > 0.5]
        self._ground = max(grounds, key=lambda plane: place.rotation[2] @ plane.normal, default=None)
        self._add_bodies()
        # Faults mostly lie inside bodies or under planes. Polyscope remembers opacities: always set them.
        for structure in (*(part for part, _ in self._parts + self._shadows), *(p[1] for p in self._planes)):
            structure.set_transparency(1.0 if track.marks is None else _FAINT)
        if track.marks is not None:
            self._add_marks(track.marks)

    def show(self, frame: int, look: Look, color_range: float, force_range: float) -> None:
        frames, place = self._track.frames, self._place
        points, time = place(frames.positions[frame]), frames.times[frame]
        for structure, vertices in self._parts:
            _move(structure, points[vertices])
        self._color(frame, look.color, color_range)
        for structure, _ in self._parts if self._track.marks is None else ():
            is_faint = look.see_through and structure in self._colliders
            # Forces point into the bodies that they act on.
            structure.set_transparency(_FAINT if is_faint else _GLASSY if look.forces else 1.0)
        for plane, structure, grid in self._planes:
            if plane.script is not None:
                _move(structure, self._on_plane(plane, grid, time))
        if self._ground is not None:
            point, normal = plane_at(self._ground, time)
            point, normal = place(point), place.rotation @ normal
            flat = points - np.outer((points - point) @ normal + _SINK, normal)
            for structure, vertices in self._shadows:
                _move(structure, flat[vertices])
        self._show_contacts(frame, look, force_range)

    def _add_bodies(self) -> None:
        """Bodies that are drawn alike share a structure, so a thousand of them cost no more than one."""
        surface = self._track.surface
        kinds = np.array(
            [
                "colliders" if b.kind == "collider" else "sheets" if b.thickness else "solids"
                for b in surface.bodies
            ]
        )[surface.body_of]
        for kind in ("solids", "sheets", "colliders"):
            if len(triangles := surface.triangles[(self._drawn & (kinds == kind))[surface.triangles[:, 0]]]):
                self._parts.append(self._surface(kind, triangles, smooth_shade=kind == "sheets"))
                if kind == "colliders":
                    self._colliders.append(self._parts[-1][0])
                elif self._ground is not None:
                    self._shadows.append(
                        self._surface(f"{kind}' shadow", triangles, color=_SHADOW, material="flat")
                    )
        lines = surface.lines[self._drawn[surface.lines[:, 0]]]
        radii = np.array([body.radius for body in surface.bodies])[surface.body_of[lines[:, 0]]]
        radii = np.maximum(radii / self._place.size, _THINNEST)
        for number, radius in enumerate(np.unique(radii)):
            self._parts.append(self._lines(f"lines {number}", lines[radii == radius], radius))
        if len(lines) and self._ground is not None:
            self._shadows.append(
                self._lines("lines' shadow", lines, 2 * _SINK, color=_SHADOW, material="flat")
            )

    def _surface(self, name: str, triangles: np.ndarray, **options: Any) -> tuple[Any, np.ndarray]:
        vertices, points, faces = self._renumbered(triangles)
        options["back_face_policy"] = "identical"
        return self._ps.register_surface_mesh(self._prefix + name, points, faces, **options), vertices

    def _lines(self, name: str, lines: np.ndarray, radius: float, **options: Any) -> tuple[Any, np.ndarray]:
        vertices, points, edges = self._renumbered(lines)
        network = self._ps.register_curve_network(self._prefix + name, points, edges, **options)
        network.set_radius(radius, relative=False)
        return network, vertices

    def _dots(self, name: str, points: np.ndarray, radius: float, color: tuple) -> Any:
        cloud = self._ps.register_point_cloud(self._prefix + name, points, color=color)
        cloud.set_radius(radius, relative=False)
        return cloud

    def _renumbered(self, elements: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        vertices, inverse = np.unique(elements, return_inverse=True)
        return (
            vertices,
            self._place(self._track.frames.positions[0, vertices]),
            inverse.reshape(elements.shape),
        )

    def _add_plane(self, number: int, plane: Plane) -> tuple[Any, np.ndarray]:
        """Tiles that are seen from the front only, so that no wall hides the action."""
        _, spans = self._place.patch(np.array(plane.point), np.array(plane.normal))
        nx, ny = np.ceil(np.linalg.norm(spans, axis=1) / (_TILE * self._place.size)).astype(int)
        grid = np.indices((nx + 1, ny + 1)).reshape(2, -1).T / (nx, ny)
        i, j = np.indices((nx, ny)).reshape(2, -1)
        tiles = (i * (ny + 1) + j)[:, None] + [0, ny + 1, ny + 2, 1]
        mesh = self._ps.register_surface_mesh(
            f"{self._prefix}plane {number}",
            self._on_plane(plane, grid, 0.0),
            tiles,
            material="flat",
            back_face_policy="cull",
        )
        shade = 0.92 + 0.08 * (self._place.rotation[2] @ plane.normal)
        mesh.add_color_quantity("tiles", shade * _TILE_COLORS[(i + j) % 2], defined_on="faces", enabled=True)
        return mesh, grid

    def _on_plane(self, plane: Plane, grid: np.ndarray, time: float) -> np.ndarray:
        point, normal = plane_at(plane, time)
        corner, spans = self._place.patch(point, normal)
        return self._place(corner + grid @ spans - 2 * _SINK * self._place.size * normal)

    def _add_marks(self, marks: Marks) -> None:
        if len(lines := np.concatenate([marks.edges, sides(marks.triangles)])):
            self._lines("marked edges", lines, 1.5 * _THINNEST, color=FAULT)
        spots = np.concatenate([self._track.frames.positions[0, marks.vertices], marks.places])
        if len(spots):
            self._dots("marked places", self._place(spots), 1.3 * _DOT, FAULT)

    def _color(self, frame: int, name: str, top: float) -> None:
        if name == self._colored_by == "body":
            return
        colors = self._body_colors
        if name != "body":
            colors = scale_colors(name, self._track.fields.values(name, self._track.frames, frame) / top)
        for structure, vertices in self._parts:
            if self._colored_by is None or structure not in self._colliders:
                own = self._body_colors if structure in self._colliders else colors
                structure.add_color_quantity("color", own[vertices], enabled=True)
        self._colored_by = name

    def _show_contacts(self, frame: int, look: Look, force_range: float) -> None:
        self._ps.remove_point_cloud(f"{self._prefix}contacts", error_if_absent=False)
        if not (look.contacts or look.forces):
            return
        frames = self._track.frames
        forces = np.nan_to_num(frames.vertex_forces[frame])
        if not len(pressed := np.flatnonzero(forces.any(axis=1) & self._drawn)):
            return
        places = self._place(frames.positions[frame, pressed] + frames.contact_offsets[frame, pressed])
        cloud = self._dots("contacts", places, _DOT if look.contacts else _SINK, (0.1, 0.1, 0.1))
        if look.forces:
            # Impacts are hundreds of times a resting weight: the square root keeps both visible.
            sizes = np.linalg.norm(forces[pressed].astype(float), axis=1, keepdims=True)
            lengths = _LONGEST_ARROW * np.sqrt(np.minimum(sizes / force_range, 1))
            arrows = (forces[pressed] / sizes * lengths) @ self._place.rotation.T
            pixel = 1 / self._ps.get_window_size()[0]
            radius = max(2 * _THINNEST, 3 * pixel) / self._ps.get_length_scale()
            cloud.add_vector_quantity(
                "force", arrows, vectortype="ambient", radius=radius, color=FAULT, enabled=True
            )


def _move(structure: Any, points: np.ndarray) -> None:
    is_mesh = hasattr(structure, "update_vertex_positions")
    (structure.update_vertex_positions if is_mesh else structure.update_node_positions)(points)
