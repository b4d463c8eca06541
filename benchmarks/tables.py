"""Text in and out: counts, figures, and Markdown tables that also read well in a terminal."""

import math
from collections.abc import Sequence


def markdown(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    cells = [[str(cell).replace("|", r"\|") for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(
        "| " + " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) + " |"
        for row in cells
    )


def figure(value: float) -> str:
    """Three digits, with no exponent for a large number."""
    if math.isnan(value):
        return "none"
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:.3g}"


def positive(text: str) -> int:
    """A count on the command line."""
    if int(text) < 1:
        raise ValueError(text)
    return int(text)
