"""Films of sketches and linkages."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from cubicsim.lowdim.planar.motion import Motion
from cubicsim.lowdim.planar.settled import SketchResult
from cubicsim.plot.animation import Film
from cubicsim.plot.figures import COLORS, GREY, plain

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SIZE = (6.0, 5.0)
_MOST_LABELS = 30


def linkage_film(motion: Motion) -> Film:
    lines = np.array([(link.start.index, link.end.index) for link in motion._links])
    bodies = list(dict.fromkeys(link._turn for link in motion._links if link._turn is not None))
    colors = [GREY if link._turn is None else COLORS[bodies.index(link._turn) % 6] for link in motion._links]
    still = ~np.ptp(motion.positions, axis=0).any(axis=1)

    def title(row: int) -> str:
        return f"t = {motion.times[row]:.2f} s"

    set_up = _drawing(motion.positions, lines, colors, still, (), title)
    return Film(_SIZE, len(motion.times), float(motion.times[-1]), set_up)


def sketch_film(result: SketchResult) -> Film:
    """The lines of constraints that end unmet are red."""
    order = np.argsort(result._strained, kind="stable")
    colors = [COLORS[int(strained)] for strained in result._strained[order]]
    names = result._names if len(result._names) <= _MOST_LABELS else ()

    def title(row: int) -> str:
        return f"step {row}" + (f" (red: {len(result.unmet)} not met at the end)" if result.unmet else "")

    set_up = _drawing(result.history.positions, result._lines[order], colors, result._fixed, names, title)
    return Film(_SIZE, len(result.history), min((len(result.history) - 1) / 25, 20.0), set_up)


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
