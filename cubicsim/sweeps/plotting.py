"""A sweep's picture: each of the scene's figures against the key with the most values."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from cubicsim.plot.figures import COLORS, GREY, new_figure, plain, save_figure, style
from cubicsim.sweeps.results import Row, names_in, sign_changes
from cubicsim.sweeps.worlds import spelled

EXPECTED = "expected_"  # a metric of this prefix is drawn as the exact line of the one that it names

_MOST_PANELS = 9
_LABEL_LETTERS = 40


def plot_sweep(path: Path, title: str, rows: list[Row]) -> Path:
    key = max(rows[0]["values"], key=lambda name: len({json.dumps(row["values"][name]) for row in rows}))
    series: dict[str, list[Row]] = {}
    for row in rows:
        series.setdefault(spelled({k: v for k, v in row["values"].items() if k != key}), []).append(row)
    part = "metrics" if _numeric_names(rows, "metrics") else "final"
    numeric = _numeric_names(rows, part)
    names = [
        name for name in numeric if not name.startswith(EXPECTED) or name[len(EXPECTED) :] not in numeric
    ]
    names = names[:_MOST_PANELS] or ["no world has a figure to show"]
    columns = 2 if len(names) == 4 else min(len(names), 3)
    figure, grid = new_figure(-(-len(names) // columns), columns)
    with style():
        failed = sum(row["status"] != "ok" for row in rows)
        figure.suptitle(plain(f"{title}: {len(rows):,} worlds" + (f", {failed:,} failed" if failed else "")))
        for axes, name in zip(grid.flat, names, strict=False):
            _draw(axes, key, part, name, series, rows)
            if axes.get_legend_handles_labels()[0] and (axes is grid.flat[0] or len(series) == 1):
                axes.legend(fontsize=8)
        for axes in grid.flat[len(names) :]:
            axes.set_visible(False)
    return save_figure(figure, path)


def _numeric_names(rows: list[Row], part: str) -> list[str]:
    return [name for name in names_in(rows, part) if np.isfinite(_column(rows, part, name)).any()]


def _column(rows: list[Row], part: str, name: str) -> np.ndarray:
    """NaN for a world that failed, since its figures are of a shorter run."""
    values = (row.get(part, {}).get(name) if row["status"] == "ok" else None for row in rows)
    return np.array([value if isinstance(value, int | float) else np.nan for value in values], float)


def _draw(axes: Any, key: str, part: str, name: str, series: dict[str, list[Row]], rows: list[Row]) -> None:
    places = _places(axes, [row["values"][key] for row in rows])
    for index, (label, members) in enumerate(series.items()):
        members = sorted(members, key=lambda row: places[row["world"]])
        x, few = places[[row["world"] for row in members]], len(series) <= len(COLORS)
        color = COLORS[index if few else 0]
        exact = _column(members, part, EXPECTED + name)
        has_exact = np.isfinite(exact).any()
        axes.plot(
            x,
            _column(members, part, name),
            "o" if has_exact or not few else "o-",
            color=color,
            markersize=2.5 if len(x) > 50 else 4,
            linewidth=0.8,
            label=_short(label or ("simulated" if has_exact else "")) if few else "",
        )
        if has_exact:
            axes.plot(x, exact, color="black", linewidth=0.7, label="" if index else "exact")
    if len(failed := places[[row["status"] != "ok" for row in rows]]):
        axes.plot(
            failed, 0.03 + 0 * failed, "x", color=GREY, transform=axes.get_xaxis_transform(), label="failed"
        )
    if part == "metrics" and (zero := sign_changes(rows).get(name)) is not None:
        axes.axvline(zero, color=GREY, linestyle=":", linewidth=1, label=f"changes sign at {zero:.5g}")
    axes.set(xlabel=_short(key), ylabel=_short(name if part == "metrics" else f"final {name}"))


def _places(axes: Any, values: list[Any]) -> np.ndarray:
    """Where each world is along the x axis, which this sets up."""
    if all(type(value) in (int, float) for value in values):
        numbers = np.array(values, float)
        if (
            numbers.min() > 0
            and numbers.max() >= 100 * numbers.min()
            and np.median(numbers) < 0.3 * numbers.max()
        ):
            axes.set_xscale("log")
        return numbers
    order = {text: place for place, text in enumerate(dict.fromkeys(map(str, values)))}
    axes.set_xticks(range(len(order)), map(_short, order), rotation=20, ha="right")
    return np.array([order[str(value)] for value in values], float)


def _short(text: str) -> str:
    return plain(text if len(text) <= _LABEL_LETTERS else f"...{text[3 - _LABEL_LETTERS :]}")
