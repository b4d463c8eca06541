"""One of polyscope's structures, which a user may restyle or remove at any time."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polyscope as ps

from cubicsim.viewer.looks import COLLIDER, FAULT, linear, reverse_tint

_ARROW, _LONGEST_ARROW = 0.003, 0.15  # of the scene's length
_PLAIN: dict[str, Any] = {"material": "clay", "transform": np.eye(4), "enabled": True, "transparency": 1.0}


class Kind(NamedTuple):
    register: Callable[..., Any]
    exists: Callable[[str], bool]
    buffer: str  # of its positions
    move: str  # the method


SURFACE = Kind(ps.register_surface_mesh, ps.has_surface_mesh, "vertexPositions", "update_vertex_positions")
VOLUME = Kind(ps.register_volume_mesh, ps.has_volume_mesh, "vertexPositions", "update_vertex_positions")
CURVES = Kind(ps.register_curve_network, ps.has_curve_network, "nodePositions", "update_node_positions")
POINTS = Kind(ps.register_point_cloud, ps.has_point_cloud, "points", "update_point_positions")


class Style(NamedTuple):
    color: tuple[float, ...]  # sRGB
    shown: bool = True
    opacity: float = 1.0
    wireframe: bool = False
    capped: bool = False  # its cut face is drawn for it, so a slice goes through its cells
    back: str = "identical"  # or "cull", or "custom" for a paler colour, which also hides a quantity


class Manner(NamedTuple):
    """How a run's structures are made."""

    origin: np.ndarray  # (3,), m: is taken off every position
    size: float  # m, of the action
    prefix: str = ""  # of each name
    material: str = "clay"
    ignored: tuple[str, ...] = ()  # slice planes
    volumes: bool = True  # or else a solid is its surface, which can be smooth or translucent
    split: bool = False  # whether vertices are doubled along creases, which spoils their numbers
    supersampling: int = 1


class Structure:
    """Only changes are passed on, so what a user sets in polyscope's panels stays.

    Polyscope remembers settings by a structure's name, even through a shutdown. So all are set at first, none
    when it is registered again, and at the end those that would spoil a later one of that name are put back.
    """

    def __init__(self, kind: Kind, name: str, manner: Manner, **settings: Any) -> None:
        """Each of `settings` names one of the structure's `set_` methods."""
        self.kind, self._manner = kind, manner
        self.name = allowed(manner.prefix + name)
        self._settings = _PLAIN | {"material": manner.material} | settings
        self._own: Any = None
        self._positions: Any = None
        self._is_dropped, self._transform = False, _PLAIN["transform"]
        self._style: Style | None = None
        self._fields: dict[str, tuple[float, Any]] = {}  # the top of each one's scale, and its buffer
        self._enabled: dict[str, bool] = {}

    @property
    def own(self) -> Any:
        """Polyscope's, or None. To use one that has been removed would crash."""
        return self._own if self._own and self._positions.buffer_weak_ref.is_valid() else None

    @property
    def is_dropped(self) -> bool:
        """Whether it has been removed for good, as by a user."""
        return self._is_dropped or (self._own is not None and self.own is None)

    def register(self, points: np.ndarray, cells: np.ndarray | None = None) -> None:
        """In place of what it was. Nothing is registered for no elements."""
        if not len(points if cells is None else cells):
            return self.remove()
        if earlier := self.own:
            earlier.remove()
        self.name = _free(self.name)
        own = self._own = self.kind.register(self.name, points, *([] if cells is None else [cells]))
        self._positions, self._fields = own.get_buffer(self.kind.buffer), {}
        if not earlier:
            self._style, self._enabled, self._transform = None, {}, _PLAIN["transform"]
            _apply(own, self._settings)
            for plane in self._manner.ignored:
                own.set_ignore_slice_plane(plane, True)

    def remove(self) -> None:
        if own := self.own:
            _apply(own, _PLAIN | ({"back_face_policy": "different"} if self.kind is SURFACE else {}))
            own.remove()
        self._own = None

    def drop(self) -> None:
        self.remove()
        self._is_dropped = True

    def move(self, points: np.ndarray) -> None:
        if own := self.own:
            getattr(own, self.kind.move)(points)

    def set_radii(self, radii: np.ndarray) -> None:
        if not (own := self.own):
            return
        own.set_radius(float(radii.max()), relative=False)
        if np.ptp(radii):
            own.add_scalar_quantity("radius", radii)
            setter = own.set_node_radius_quantity if self.kind is CURVES else own.set_point_radius_quantity
            setter("radius", autoscale=False)

    def set_style(self, style: Style) -> None:
        if style == self._style or not (own := self.own):
            return
        before, self._style = self._style, style
        changed = {
            name for name in Style._fields if not before or getattr(before, name) != getattr(style, name)
        }
        if "shown" in changed:
            own.set_enabled(style.shown)
        if "opacity" in changed:
            own.set_transparency(style.opacity)
        if "color" in changed:
            self._paint(own, np.array(style.color))
        if "wireframe" in changed and self.kind in (SURFACE, VOLUME):
            own.set_edge_width(
                (0.4 + 0.5 / self._manner.supersampling) * style.wireframe
            )  # it loses half a sample
        if "back" in changed and self.kind is SURFACE:
            own.set_back_face_policy(style.back)
        if "capped" in changed:
            own.set_cull_whole_elements(
                self.kind is not SURFACE and not (self.kind is VOLUME and style.capped)
            )

    def set_shown(self, shown: bool) -> None:
        self.set_style((self._style or Style(COLLIDER))._replace(shown=shown))

    def set_transform(self, matrix: np.ndarray) -> None:
        """Quick for the very matrix that it has already."""
        if matrix is not self._transform and (own := self.own):
            self._transform = matrix
            own.set_transform(matrix)

    def is_toggled(self) -> bool:
        """Whether it has been shown or hidden in polyscope's own panel."""
        return bool((own := self.own) and self._style and own.is_enabled() != self._style.shown)

    def set_field(self, name: str, values: np.ndarray, top: float, enabled: bool) -> None:
        """A quantity of scalars from 0 to `top`, or of vectors that are at most that long."""
        if not (own := self.own):
            return
        is_switched = self._enabled.get(name) != enabled
        if is_switched or self._fields.get(name, (None,))[0] != top:
            switch = {"enabled": enabled} if is_switched else {}
            if values.ndim == 1:
                ends = (top, 0.0) if name == "gap" else (0.0, top)  # what matters is bright
                own.add_scalar_quantity(name, values, vminmax=ends, cmap="viridis", **switch)
            else:  # polyscope scales arrows by the longest that it is first given
                longest = np.broadcast_to((top, 0.0, 0.0), values.shape)
                own.add_vector_quantity(name, longest, length=_LONGEST_ARROW, radius=_ARROW, **switch)
            self._enabled[name], self._fields[name] = enabled, (top, own.get_quantity_buffer(name, "values"))
        if (buffer := self._fields[name][1]).buffer_weak_ref.is_valid():
            buffer.update_data(values)

    def set_arrows(self, name: str, vectors: np.ndarray) -> None:
        """Of these very lengths."""
        if own := self.own:
            look = {"color": linear(FAULT), "radius": 1.6 * _ARROW}
            own.add_vector_quantity(name, vectors, vectortype="ambient", enabled=True, **look)

    def _paint(self, own: Any, color: np.ndarray) -> None:
        own.set_color(linear(color))
        if self.kind in (SURFACE, VOLUME):
            is_dark = linear(color).max() < 0.05
            own.set_edge_color(linear(color) + 0.2 if is_dark else 0.06 * linear(color))
            inner = own.set_back_face_color if self.kind is SURFACE else own.set_interior_color
            inner(linear(reverse_tint(color)))


def allowed(name: str) -> str:
    """Polyscope refuses a # in a name, and what is not Unicode."""
    return name.replace("#", "_").encode(errors="replace").decode()


def _apply(own: Any, settings: dict[str, Any]) -> None:
    for name, value in settings.items():
        getattr(own, f"set_{name}")(value)


def _free(name: str) -> str:
    """Another structure's name is left to it."""
    names = itertools.chain([name], (f"{name} ({number})" for number in itertools.count(2)))
    kinds = (SURFACE, VOLUME, CURVES, POINTS)
    return next(each for each in names if not any(kind.exists(each) for kind in kinds))
