"""CSV files of numbers."""

import csv
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from cubicsim.errors import SceneError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft that takes the file's place once it is whole, so a failure leaves an older file as it was."""
    if path.is_dir():
        raise SceneError(f"cannot write {path}: it is a folder")
    draft = path.with_name(f".draft{os.getpid()}-{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.touch()
        try:
            yield draft
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise SceneError(f"cannot write {path}: {error.strerror or error}") from None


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
    with replacing(Path(path)) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        for row, leading in enumerate(np.column_stack(list(totals.values())).tolist()):
            parts = np.column_stack([values[row] for values in quantities.values()])
            writer.writerow(leading + parts.ravel().tolist())
    return Path(path)
