"""One look for every plot, drawn and saved without a display or any global matplotlib setting."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cubicsim.base.errors import SceneError
from cubicsim.base.files import output_path, replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
GREY = "#555555"
PICTURE_SUFFIXES = (".png", ".svg", ".pdf")

_STYLE: dict[Any, Any] = {
    "axes.grid": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "figure.constrained_layout.use": True,
    "figure.dpi": 110,
    "font.size": 10,
    "grid.color": "#e6e6e6",
    "axes.axisbelow": True,
    "legend.frameon": False,
    "lines.linewidth": 1.6,
    "pdf.fonttype": 42,  # journals refuse the default, Type 3
}


@contextmanager
def style() -> Iterator[None]:
    """The project's look, for whatever is drawn inside the block."""
    import matplotlib
    from cycler import cycler

    with matplotlib.rc_context({**_STYLE, "axes.prop_cycle": cycler(color=COLORS)}):
        yield


def new_figure(
    rows: int = 1, columns: int = 1, size: tuple[float, float] | None = None, **options: Any
) -> tuple[Figure, Any]:
    """A figure of `size` inches that needs no display, and its axes as a (rows, columns) array."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    with style():
        figure = Figure(figsize=size or (5.0 * columns, 3.6 * rows))
        FigureCanvasAgg(figure)
        return figure, figure.subplots(rows, columns, squeeze=False, **options)


def plain(text: str) -> str:
    """A user's text as a label: matplotlib would read dollar signs as mathematics."""
    return text.replace("$", r"\$")


def figure_bytes(figure: Figure, format: str = "png") -> bytes:
    """The picture as a file's content, for embedding in a page."""
    buffer = io.BytesIO()
    with style():
        figure.savefig(buffer, format=format)
    return buffer.getvalue()


def save_figure(figure: Figure, path: str | os.PathLike[str]) -> Path:
    """Writes the picture in the format that the suffix names, making its folder if need be."""
    path = output_path(path)
    if path.suffix.lower() not in PICTURE_SUFFIXES:
        raise SceneError(f"cannot write {path}: a picture's name ends in {', '.join(PICTURE_SUFFIXES)}")
    content = figure_bytes(figure, path.suffix.lower()[1:])
    with replacing(path) as draft:
        draft.write_bytes(content)
    return path
