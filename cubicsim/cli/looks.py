"""The options that `view` and `render` have in common."""

import argparse
import re
from typing import Any


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", metavar="RUN", help="run folders, shown side by side")
    parser.add_argument(
        "--color", default="body", metavar="NAME", help="body (the default), speed, strain, force or gap"
    )
    parser.add_argument("--contacts", action="store_true", help="draw the contact points")
    parser.add_argument("--forces", action="store_true", help="draw the contact forces as arrows")
    parser.add_argument("--see-through", action="store_true", help="make mesh colliders faint")
    parser.add_argument(
        "--camera", type=pair, metavar="AZIMUTH,ELEVATION", help="in degrees; 0,0 looks along +y"
    )
    parser.add_argument("--zoom", type=float, default=1.0, help="above 1 moves closer")
    parser.add_argument("--speed", type=float, default=1.0, help="simulated seconds for each one played")
    parser.add_argument("--label", action="append", dest="labels", metavar="TEXT", help="once for each run")


def chosen(arguments: argparse.Namespace) -> dict[str, Any]:
    names = ("color", "contacts", "forces", "see_through", "camera", "zoom", "speed", "labels")
    return {name: getattr(arguments, name) for name in names}


def pair(text: str) -> tuple[float, float]:
    try:
        first, second = map(float, re.split("[,x]", text))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not two numbers, such as 640x360 or 30,20") from None
    return first, second
