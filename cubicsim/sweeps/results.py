"""What a sweep gives: a row for each world, and the table of them."""

import json
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from cubicsim.base.tables import write_table
from cubicsim.store.encoding import jsonable
from cubicsim.store.run import Run

Row = dict[str, Any]  # plain JSON

UNFINISHED = "unfinished"

_FIGURES = (
    "steps",
    "newton_iterations",
    "cg_iterations",
    "unconverged_steps",
    "float64_fallbacks",
    "min_gap",
)


@dataclass(frozen=True)
class Sweep:
    """`worlds` has a dict for each world, with its `values`, `status` and `metrics`, in the grid's order."""

    worlds: list[Row] = field(repr=False)
    folder: Path | None
    device: str
    devices: int  # this process's cores or cards
    setup_seconds: float  # loading and checking the worlds
    compile_seconds: float
    run_seconds: float
    compiles: int  # programs compiled, and not loaded


def blank_row(number: int, values: dict[str, Any]) -> Row:
    return {"world": number, "values": jsonable(values), "status": UNFINISHED, "metrics": {}}


def row_of(number: int, values: dict[str, Any], run: Run) -> Row:
    figures = {name: run.summary[name] for name in ("status", "message", "metrics", *_FIGURES)}
    return blank_row(number, values) | jsonable(figures | {"final": _final(run)})


def _final(run: Run) -> dict[str, float]:
    """Figures that every scene has: where all that moves has ended up, and its kinetic energy."""
    masses, energies = np.concatenate(run._masses), run._steps["kinetic_energy"]
    if not masses.sum() or not len(energies):
        return {}
    centre = masses @ run.positions[-1] / masses.sum()
    return dict(zip("xyz", centre, strict=True)) | {"kinetic_energy": energies[-1]}


def names_in(rows: list[Row], part: str) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row.get(part, ())))


def sign_changes(rows: list[Row]) -> dict[str, float]:
    """Where one number is varied: its value at the zero of each metric that changes sign just once."""
    key, *others = rows[0]["values"]
    if others or any(type(row["values"][key]) not in (int, float) for row in rows):
        return {}
    found = {}
    for name in names_in(rows, "metrics"):
        pairs = ((row["values"][key], row["metrics"].get(name)) for row in rows if row["status"] == "ok")
        points = sorted((x, y) for x, y in pairs if type(y) in (int, float) and y != 0)
        zeros = [x + (u - x) * y / (y - v) for (x, y), (u, v) in pairwise(points) if (y > 0) != (v > 0)]
        if len(zeros) == 1:
            found[name] = zeros[0]
    return found


def write_worlds(path: Path, rows: list[Row]) -> Path:
    columns: dict[str, list[Any]] = {}

    def add(name: str, part: str | None = None, heading: str | None = None) -> None:
        heading = heading or name
        # A scene's own names give way to the fixed ones.
        if part and heading in (*columns, "status", "message", *_FIGURES):
            heading = f"{part}.{name}"
        columns[heading] = [_cell((row.get(part, {}) if part else row).get(name)) for row in rows]

    add("world")
    for name in names_in(rows, "values"):
        add(name, "values")
    add("status")
    for name in names_in(rows, "metrics"):
        add(name, "metrics")
    for name in names_in(rows, "final"):
        add(name, "final", f"final.{name}")
    for name in (*_FIGURES, "message"):
        add(name)
    return write_table(path, list(columns), zip(*columns.values(), strict=True))


def _cell(value: Any) -> Any:
    return json.dumps(value) if isinstance(value, list | dict | bool) else value
