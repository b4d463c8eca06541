"""CSV files of numbers."""

import csv
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cubicsim.base.files import output_path, replacing


def write_csv(
    path: str | os.PathLike[str],
    totals: dict[str, np.ndarray],
    names: Sequence[str],
    quantities: dict[str, np.ndarray],
) -> Path:
    """A row a step: the `totals`, then each of the (steps, names) `quantities` for each name.

    A column is headed QUANTITY_NAME, so that no name can start a spreadsheet formula.
    """
    header = [*totals, *(f"{quantity}_{name}" for name in names for quantity in quantities)]
    with replacing(output_path(path)) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        for row, leading in enumerate(np.column_stack(list(totals.values())).tolist()):
            parts = np.column_stack([values[row] for values in quantities.values()])
            writer.writerow(leading + parts.ravel().tolist())
    return Path(path)
