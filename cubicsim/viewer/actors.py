"""One run in polyscope as a look asks for it: bodies, planes, cut faces, contacts and faults."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from cubicsim.mesh.topology import is_closed, sides
from cubicsim.store.fields import VECTORS
from cubicsim.viewer import slicing
from cubicsim.viewer.bodies import Bodies
from cubicsim.viewer.camera import Camera
from cubicsim.viewer.looks import COLLIDER, FAULT, body_colors, linear, reverse_tint, scale_colors
from cubicsim.viewer.planes import Patch
from cubicsim.viewer.shadows import Scatter
from cubicsim.viewer.stage import Stage
from cubicsim.viewer.structures import CURVES, POINTS, SURFACE, Manner, Structure, Style

# Lengths on the stage.
_DOT, _LONGEST_ARROW = 0.008, 0.2
_LARGEST = 4.0  # of a body that casts a shadow: a larger one would take all the points

_FAINT, _GLASSY = 0.22, 0.4


class Actor:
    """Each of its pieces is made again only when what it depends on has changed."""

    def __init__(self, stage: Stage, number: int, manner: Manner, plane: str) -> None:
        """`plane` names the slice plane that cuts it."""
        self.number, self.manner = number, manner
        self.set_stage(stage)
        self.bodies = Bodies(self.track, self._manner_now())
        uncut = manner._replace(ignored=(*manner.ignored, plane))
        self.patches = [Patch(each, self.place, uncut) for each in self.track.surface.description.planes]
        self._sections, self._caps = (
            Structure(SURFACE, name, uncut) for name in ("cut solids", "cut surfaces")
        )
        self._owners: dict[Structure, np.ndarray] = {}  # the body of each cut face
        self._contacts = Structure(POINTS, "contacts", manner)
        self._spots = Structure(POINTS, "faulty points", manner)
        self._lines = Structure(CURVES, "faulty edges", manner)

    def set_stage(self, stage: Stage) -> None:
        """Its run may have grown."""
        self.stage, self.track = stage, stage.tracks[self.number]
        self.place = stage.framing.places[self.number]
        self._made: dict[str, object] = {}

    @property
    def structures(self) -> Iterator[Structure]:
        yield from (part.structure for part in self.bodies.parts)
        yield from (patch.structure for patch in self.patches)
        yield from self._overlays

    @property
    def named(self) -> Iterator[tuple[str, Structure]]:
        """Those of the bodies and planes, each with its name in the run."""
        yield from ((self.track.surface.names[part.number], part.structure) for part in self.bodies.parts)
        yield from ((patch.plane.name, patch.structure) for patch in self.patches)

    def show(self, frame: int, camera: Camera, samples: int, behind: tuple[float, ...]) -> None:
        look, cut, picked = self.stage.look, self.stage.cut(self.number, camera), self.stage.picked
        if (manner := self._manner_now()).volumes != self.bodies.manner.volumes:
            self.bodies.remove()
            self.bodies, self._made = Bodies(self.track, manner), {}
        self.bodies.track = self.track
        self.bodies.set_frame(frame)
        lost = () if look.color == "body" else np.flatnonzero(self.bodies.lost(look.color))
        options, where = dict(vars(look)), (frame, None if cut is None else cut.tolist())
        if self._is_new("styles", options, picked, list(lost), self.track.frames.torn[frame].sum()):
            self._set_styles(picked[1] if picked and picked[0] == self.number else None, set(lost))
        if self._is_new("overlays", options, where):
            points = self.track.frames.positions[frame]
            self._set_cut_faces(points, cut)
            self._set_contacts(frame)
            self._set_marks(points)
        right = camera.axes[0].round(2)
        if self.patches and self._is_new("shadows", options, where, samples, right.tolist()):
            self._set_shadows(frame, cut, right, samples)
        if self._is_new("paint", self._made.get("shadows"), behind):
            for patch in self.patches:
                if patch.plane.name not in look.hide:
                    patch.paint(look, behind)

    def set_fields(self, others: bool) -> None:
        """The colouring, and with `others` the rest of the quantities.

        A window gets all at once, and the colouring last: a new one that polyscope remembers as enabled
        would switch it off.
        """
        chosen, given = self.stage.look.color, self.bodies.quantities
        names = [name for name, is_enabled in given.items() if is_enabled]
        if others or not (given or self.manner.split):
            names = list(dict.fromkeys([*given, *self.track.usual_fields]))
        for name in [name for name in names if name != chosen] + [chosen] * (chosen != "body"):
            self.bodies.set_field(name, self.stage.scales.top(VECTORS.get(name, name)), name == chosen)

    def body_at(self, picked: Any) -> str | None:
        """The name of the body that one of polyscope's picks has hit."""
        names = self.track.surface.names
        for structure, owners in self._owners.items():
            if structure.own and structure.name == picked.structure_name:
                corners = 4 if picked.structure_data["element_type"] == "vertex" else 1
                return names[owners[min(picked.structure_data["index"] // corners, len(owners) - 1)]]
        hits = (part.number for part in self.bodies.parts if part.structure.name == picked.structure_name)
        return next((names[number] for number in hits), None)

    def conceal(self) -> None:
        """Until it is shown again."""
        self._made.pop("styles", None)
        self._made.pop("overlays", None)
        for structure in self.structures:
            structure.set_shown(False)

    def set_transform(self, matrix: np.ndarray) -> None:
        for structure in self.structures:
            structure.set_transform(matrix)

    def remove(self) -> None:
        for structure in self.structures:
            structure.remove()

    @property
    def _overlays(self) -> tuple[Structure, ...]:
        return self._sections, self._caps, self._contacts, self._spots, self._lines

    def _is_new(self, piece: str, *causes: object) -> bool:
        before, self._made[piece] = self._made.get(piece), causes
        return before != causes

    def _manner_now(self) -> Manner:
        """All the faces inside a volume mesh would show through it."""
        return self.manner._replace(volumes=self.manner.volumes and self._opacity(False) == 1)

    def _opacity(self, is_collider: bool) -> float:
        """Faults mostly lie inside bodies, and forces point into them."""
        look = self.stage.look
        is_faint = self.track.marks is not None or (look.see_through and is_collider)
        return _FAINT if is_faint else _GLASSY if look.forces else 1.0

    def _is_shown(self) -> np.ndarray:
        """(bodies,), bool."""
        hidden = set(self.stage.look.hide)
        return np.array([body.name not in hidden for body in self.track.surface.bodies])

    def _set_styles(self, picked: str | None, lost: set[int]) -> None:
        look, surface = self.stage.look, self.track.surface
        colors, is_shown, styles = body_colors(surface), self._is_shown().tolist(), []
        for number, body in enumerate(surface.bodies):
            color = reverse_tint(colors[number]) if body.name == picked else colors[number]
            is_sheet = body.thickness and body.kind != "collider"
            styles.append(
                Style(
                    COLLIDER if number in lost else tuple(color.tolist()),
                    is_shown[number],
                    self._opacity(body.kind == "collider"),
                    look.wireframe or body.name == picked,
                    look.slice is not None,
                    "custom" if is_sheet and look.color == "body" else "identical",
                )
            )
        self.bodies.set_styles(styles)
        for patch in self.patches:
            patch.structure.set_style(patch.style._replace(shown=patch.plane.name not in look.hide))

    def _set_cut_faces(self, points: np.ndarray, cut: np.ndarray | None) -> None:
        if cut is None:
            self._sections.remove()
            self._caps.remove()
            return
        look, surface, is_shown = self.stage.look, self.track.surface, self._is_shown()
        colors = reverse_tint(body_colors(surface))[surface.body_of]
        is_collider = np.array([body.kind == "collider" for body in surface.bodies])
        if look.color != "body":  # a scale's colours stay true
            field = scale_colors(
                look.color, self.bodies.values(look.color) / self.stage.scales.top(look.color)
            )
            colors = np.where(is_collider[surface.body_of, None], colors, field)
        table = np.column_stack([self.place(points), linear(colors), surface.body_of])
        is_below = table[:, :3] @ cut[:3] + cut[3] < 0
        is_cut = np.bincount(surface.body_of, is_below) % np.diff(surface.starts) > 0
        is_capped = is_cut & is_shown & self._is_closed & ~(is_collider & look.see_through)
        caps = [
            slicing.cap(table[surface.span(number)], surface.bodies[number].mesh.triangles, cut)
            for number in np.flatnonzero(is_capped).tolist()
        ]
        tets = self._tets[is_shown[surface.body_of[self._tets[:, 0]]]]
        for structure, quads, has_wires in (
            (self._sections, slicing.section(table, tets, cut), look.wireframe),
            (self._caps, np.concatenate([np.zeros((0, 4, 7)), *caps]), False),
        ):
            corners = quads.reshape(-1, 7)
            self._owners[structure] = quads[:, 0, 6].round().astype(int)
            structure.register(self._drawn(corners[:, :3]), np.arange(len(corners)).reshape(-1, 4))
            structure.set_style(Style((0.5, 0.5, 0.5), opacity=self._opacity(False), wireframe=has_wires))
            if own := structure.own:
                own.add_color_quantity("colour", corners[:, 3:6], enabled=True)

    @cached_property
    def _tets(self) -> np.ndarray:
        return self.track.surface.joined("tets")

    @cached_property
    def _is_closed(self) -> np.ndarray:
        """(bodies,), bool: solid without tetrahedra."""
        return np.array(
            [
                body.kind in ("rigid", "collider")
                and not len(body.mesh.tets)
                and is_closed(body.mesh.triangles)
                for body in self.track.surface.bodies
            ]
        )

    def _set_contacts(self, frame: int) -> None:
        look, frames = self.stage.look, self.track.frames
        if not (look.contacts or look.forces):
            return self._contacts.remove()
        forces = np.nan_to_num(frames.vertex_forces[frame]).astype(float)
        pressed = np.flatnonzero(forces.any(axis=1) & self._is_shown()[self.track.surface.body_of])
        places = frames.positions[frame, pressed] + np.nan_to_num(frames.contact_offsets[frame, pressed])
        self._contacts.register(places - self.manner.origin)
        self._contacts.set_style(Style((0.1, 0.1, 0.1) if look.contacts else FAULT))
        self._contacts.set_radii(np.array([self.place.size * _DOT * (1 if look.contacts else 0.2)]))
        if look.forces:
            # Impacts are hundreds of times a resting weight: the square root keeps both visible.
            sizes = np.linalg.norm(forces[pressed], axis=1, keepdims=True)
            lengths = _LONGEST_ARROW * np.sqrt(np.minimum(sizes / self.stage.scales.top("force"), 1))
            self._contacts.set_arrows("forces", forces[pressed] / sizes * lengths * self.place.size)

    def _set_marks(self, points: np.ndarray) -> None:
        if (marks := self.track.marks) is None:
            return
        used, lines = np.unique(np.concatenate([marks.edges, sides(marks.triangles)]), return_inverse=True)
        self._lines.register(points[used] - self.manner.origin, lines)
        self._spots.register(np.concatenate([points[marks.vertices], marks.places]) - self.manner.origin)
        for structure, radius in ((self._lines, 0.4 * _DOT), (self._spots, 1.3 * _DOT)):
            structure.set_style(Style(FAULT))
            structure.set_radii(np.array([radius * self.place.size]))

    def _set_shadows(self, frame: int, cut: np.ndarray | None, right: np.ndarray, samples: int) -> None:
        look, surface, frames = self.stage.look, self.track.surface, self.track.frames
        if self._is_new("scatter", look.hide, look.see_through, frames.torn[frame].sum()):
            start = self.place(frames.positions[0])
            highs, lows = (each.reduceat(start, surface.starts[:-1]) for each in (np.maximum, np.minimum))
            is_small = (highs - lows).max(axis=1) < _LARGEST
            is_dense = [self._opacity(body.kind == "collider") > _FAINT for body in surface.bodies]
            casts = (is_small & is_dense & self._is_shown())[surface.body_of]
            radii = surface.at_vertices("radius") / self.place.size
            self._scatter = Scatter(surface.standing(frames.torn[frame]), start, radii, casts)
        points = self._scatter.at(self.place(frames.positions[frame]))
        points = points if cut is None else points[points @ cut[:3] + cut[3] > 0]
        for patch in self.patches:
            if patch.plane.name not in look.hide:
                patch.set_time(frames.times[frame], self.place)
                patch.cast(points, self._scatter.area, right, samples)

    def _drawn(self, points: np.ndarray) -> np.ndarray:
        """From the stage."""
        return self.place.in_world(points) - self.manner.origin
