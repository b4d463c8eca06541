"""Keeping users' names plain text wherever they are written."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from cubicsim.base.files import replacing


def identifiers(names: Iterable[str], unfit: str) -> list[str]:
    """Distinct names in which each character that matches `unfit` is an underscore."""
    taken: dict[str, None] = {}
    for name in names:
        stem = candidate = re.sub(unfit, "_", name)
        number = 1
        while candidate in taken:
            number += 1
            candidate = f"{stem}_{number}"
        taken[candidate] = None
    return list(taken)


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> Path:
    """A CSV file in UTF-8, with every digit of its numbers."""
    with replacing(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(map(_cell, header))
        writer.writerows(map(_cell, row) for row in rows)
    return path


def _cell(value: Any) -> Any:
    """Text that a spreadsheet would take for a formula gets the apostrophe that marks it as text."""
    if isinstance(value, str):
        # Some locales split a row at semicolons, whatever the file meant.
        return re.sub(r"(^|;)(?=\s*[=+\-@'])", r"\1'", value)
    return value
