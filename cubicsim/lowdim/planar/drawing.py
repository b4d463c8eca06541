"""Films of sketches and linkages."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from cubicsim.lowdim.planar.parts import Link
from cubicsim.plot.animation import Film
from cubicsim.plot.figures import COLORS, GREY, plain

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SIZE = (6.0, 5.0)
_MOST_LABELS = 30


def linkage_film(times: np.ndarray, positions: np.ndarray, links: Sequence[Link]) -> Film:
    """`positions` is (times, vertices, 2). Each rigid body has a colour, and walls are grey."""
    lines = np.array([(link.start.index, link.end.index) for link in links])
    bodies = list(dict.fromkeys(link._turn for link in links if link._turn is not None))
    colors = [GREY if link._turn is None else COLORS[bodies.index(link._turn) % 6] for link in links]
    still = ~np.ptp(positions, axis=0).any(axis=1)
    set_up = _drawing(positions, lines, colors, still, (), lambda row: f"t = {times[row]:.2f} s")
    return Film(_SIZE, len(times), float(times[-1]), set_up)


def sketch_film(
    positions: np.ndarray,
    names: Sequence[str],
    fixed: np.ndarray,
    lines: np.ndarray,
    strained: np.ndarray,
    unmet: int,
) -> Film:
    """`positions` is (steps + 1, points, 2). The `strained` lines, of the `unmet` constraints, are red."""
    order = np.argsort(strained, kind="stable")
    colors = [COLORS[int(each)] for each in strained[order]]

    def title(row: int) -> str:
        return f"step {row}" + (f" (red: {unmet} not met at the end)" if unmet else "")

    set_up = _drawing(
        positions, lines[order], colors, fixed, names if len(names) <= _MOST_LABELS else (), title
    )
    return Film(_SIZE, len(positions), min((len(positions) - 1) / 25, 20.0), set_up)


def _drawing(
    positions: np.ndarray,
    lines: np.ndarray,
    colors: Sequence[str],
    fixed: np.ndarray,
    names: Sequence[str],
    title: Callable[[int], str],
) -> Callable[[Figure], Callable[[int], None]]:
    def set_up(figure: Figure) -> Callable[[int], None]:
        from matplotlib.collections import LineCollection

        low, high = positions.min(axis=(0, 1)), positions.max(axis=(0, 1))
        span = (high - low).max() or 1.0
        centre, half = (low + high) / 2, np.maximum(high - low, 0.4 * span) / 2 + 0.06 * span
        x_limits, y_limits = np.column_stack([centre - half, centre + half])
        axes = figure.subplots()
        axes.set(xlim=x_limits, ylim=y_limits, aspect="equal", xlabel="x (m)", ylabel="y (m)")
        segments = LineCollection([], colors=list(colors), linewidths=2.5, capstyle="round")
        axes.add_collection(segments)
        axes.plot(*positions[0, fixed].T, "s", color=GREY, markersize=5)
        (dots,) = axes.plot([], [], "o", color="black", markersize=3.5)
        labels = [axes.annotate(plain(name), (0, 0), (5, 5), textcoords="offset points") for name in names]

        def show(row: int) -> None:
            segments.set_segments(positions[row, lines])
            dots.set_data(*positions[row, ~fixed].T)
            for label, point in zip(labels, positions[row], strict=False):
                label.xy = tuple(point)
            axes.set_title(title(row))

        return show

    return set_up
