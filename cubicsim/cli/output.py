"""Printing results, for people and as JSON."""

import argparse
import json
from collections.abc import Mapping
from typing import Any

_LIST_ITEMS = 16  # a longer list is shown by its ends


def print_json(arguments: argparse.Namespace, result: Mapping[str, Any]) -> None:
    """Under `--json`, the one thing that reaches standard output. Otherwise nothing."""
    if arguments.json_stream:
        print(json.dumps(result, allow_nan=False), file=arguments.json_stream, flush=True)


def print_rows(rows: Mapping[str, Any]) -> None:
    width = max(map(len, rows), default=0)
    for name, value in rows.items():
        print(f"  {name:<{width}}  {readable(value)}")


def readable(value: Any) -> str:
    if isinstance(value, list):
        if len(value) > _LIST_ITEMS:
            value = [*value[:6], "...", *value[-6:]]
        return " ".join(f"[{readable(each)}]" if isinstance(each, list) else readable(each) for each in value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.5g}"
    return "-" if value is None else str(value)
