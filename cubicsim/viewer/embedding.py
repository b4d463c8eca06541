"""A run in a user's own polyscope program."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cubicsim.base import values
from cubicsim.base.errors import SceneError
from cubicsim.base.messages import refusal
from cubicsim.store.fields import VECTORS, field_name
from cubicsim.store.run import frame_number
from cubicsim.store.salvage import RunSource, open_whole
from cubicsim.viewer import framing
from cubicsim.viewer.graphics import imported_polyscope
from cubicsim.viewer.looks import Look, body_colors
from cubicsim.viewer.scales import Scales
from cubicsim.viewer.tracks import Track

_MARGIN = 0.25  # of a plane around the action, on the stage

_added: dict[str, list[Any]] = {}  # the structures of each name that was asked for


def add_to_polyscope(run: RunSource, *, prefix: str = "", fields: Sequence[str] | None = None) -> "Shown":
    """Registers each body as a structure of its name, in the first frame, and leaves all else alone.

    `fields` become its quantities: by default all that the run has. It replaces the bodies that an earlier
    call registered under the same names, so a second run needs a `prefix`.
    """
    if not isinstance(prefix, str):
        raise refusal("prefix", "text", prefix)
    track = Track.of(open_whole(run), "")
    names = (*track.usual_fields, "stress") if fields is None else fields
    names = values.list_of(values.name, None, "a list of fields' names")(names, "fields")
    names = [field_name(name, "fields") for name in names]
    if not imported_polyscope().is_initialized():
        raise SceneError("polyscope has not been started: call polyscope.init() before add_to_polyscope")
    return Shown(track, prefix, names)


class Shown:
    """A run's structures. One that has been removed from polyscope stays away."""

    def __init__(self, track: Track, prefix: str, fields: Sequence[str]) -> None:
        from cubicsim.viewer.bodies import Bodies
        from cubicsim.viewer.planes import Patch
        from cubicsim.viewer.structures import Manner, Style

        self._track, self._fields, self._scales = track, fields, Scales([track])
        (self._place,) = framing.frame([track], [framing.action(track, ())], Look()).places
        surface, manner = track.surface, Manner(np.zeros(3), self._place.size, prefix)
        for name in surface.names:
            for earlier in _added.pop(prefix + name, ()):
                earlier.drop()
        self._bodies = Bodies(track, manner)
        self._bodies.set_styles([Style(tuple(color)) for color in body_colors(surface)])
        self._patches = [Patch(plane, self._place, manner, _MARGIN) for plane in surface.description.planes]
        self._structures = [(surface.names[part.number], part.structure) for part in self._bodies.parts]
        for patch in self._patches:
            patch.structure.set_style(patch.style)
            self._structures.append((patch.plane.name, patch.structure))
        for name, structure in self._structures:
            _added.setdefault(prefix + name, []).append(structure)
        self.set_frame(0)

    @property
    def structures(self) -> dict[str, Any]:
        """Polyscope's structure of each body, by the body's name."""
        return {name: own for name, structure in reversed(self._structures) if (own := structure.own)}

    def set_frame(self, frame: int) -> None:
        """Moves the bodies, and renews their quantities. Frame -1 is the last."""
        frame = frame_number(frame, self._track.frames)
        self._bodies.set_frame(frame)
        for name in self._fields:
            self._bodies.set_field(name, self._scales.top(VECTORS.get(name, name)))
        for patch in self._patches:
            patch.set_time(self._track.frames.times[frame], self._place)

    def remove(self) -> None:
        for _, structure in self._structures:
            structure.drop()
