"""The parts of a Linkage, as users hold them."""

from dataclasses import dataclass, field

import numpy as np

from cubicsim.lowdim.inputs import Handle


@dataclass(frozen=True)
class Vertex(Handle):
    position: tuple[float, float]  # m, at the start
    _carrier: int | None = field(repr=False)  # the link that moves it, if any


@dataclass(frozen=True)
class Link(Handle):
    start: Vertex
    end: Vertex
    length: float  # m
    mass: float  # kg
    inertia: float  # kg m², about its centre
    _angle: float = field(repr=False)  # rad from the x axis, at the start
    _turn: int | None = field(repr=False)  # the coordinate that it turns with; None for a wall


@dataclass(frozen=True)
class Polygon:
    vertices: tuple[Vertex, ...]
    links: tuple[Link, ...]  # the first is free, and the others are fixed to it


@dataclass(frozen=True)
class Track:
    """How a point moves: base + Σ slides[j]·q[j] + Σ (arms[j], turned by q[j]), with all q 0 at the start."""

    base: np.ndarray  # (2,) m
    slides: dict[int, np.ndarray]  # (2,) unit directions, by coordinate
    arms: dict[int, np.ndarray]  # (2,) m, by coordinate

    def offset_by(self, turn: int | None, offset: np.ndarray) -> "Track":
        """The track of the point at `offset` from this one, on the body that turns with that coordinate."""
        if turn is None:
            return Track(self.base + offset, self.slides, self.arms)
        return Track(self.base, self.slides, {**self.arms, turn: self.arms.get(turn, 0.0) + offset})
