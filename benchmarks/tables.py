"""Text in and out: counts, figures, and Markdown tables that also read well in a terminal."""

import math
from collections.abc import Sequence
from typing import NamedTuple


class Check(NamedTuple):
    """A figure against its target. One that is not a number misses it."""

    what: str
    value: float
    least: float = 0.0
    most: float = math.inf

    @property
    def met(self) -> bool:
        return self.least <= self.value <= self.most


def check_table(checks: Sequence[Check]) -> str:
    rows = [
        (
            check.what,
            figure(check.value),
            f"at least {figure(check.least)}" if check.least else f"at most {figure(check.most)}",
            "yes" if check.met else "NO",
        )
        for check in checks
    ]
    return markdown(("measure", "figure", "target", "met"), rows)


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
