"""Escaping users' names for the place where they are written, and listing names in a sentence."""

import re
from collections.abc import Iterable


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


def spreadsheet_text(text: str) -> str:
    """Puts the apostrophe that marks text before whatever a spreadsheet would take for a formula."""
    # Some locales split a row at semicolons, whatever the file meant.
    return re.sub(r"(^|;)(?=\s*[=+\-@'])", r"\1'", text)


def listed(names: Iterable[str], conjunction: str = "and") -> str:
    *first, last = names
    return f"{', '.join(first)} {conjunction} {last}" if first else last
