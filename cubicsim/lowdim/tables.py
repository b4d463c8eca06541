"""The columns of a small system's CSV file."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cubicsim.base.files import output_path
from cubicsim.base.tables import write_table


def write_steps(
    path: str | os.PathLike[str],
    totals: dict[str, np.ndarray],
    names: Sequence[str],
    quantities: dict[str, np.ndarray],
) -> Path:
    """A row a step: the `totals`, then a column QUANTITY_NAME for each of the (steps, names) `quantities`."""
    header = [*totals, *(f"{quantity}_{name}" for name in names for quantity in quantities)]
    rows = (
        leading + np.column_stack([values[step] for values in quantities.values()]).ravel().tolist()
        for step, leading in enumerate(np.column_stack(list(totals.values())).tolist())
    )
    return write_table(output_path(path), header, rows)
