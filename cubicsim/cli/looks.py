"""The options that `view` and `render` have in common."""

import argparse
import re
from typing import Any


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser._negative_number_matcher = re.compile(r"-\.?\d")  # or -1,2,3 is taken for an option
    parser.add_argument("runs", nargs="+", metavar="RUN", help="run folders, shown side by side")
    parser.add_argument(
        "--color",
        default="body",
        metavar="NAME",
        help="body (the default), or a field such as speed, strain, stress, force or gap",
    )
    parser.add_argument("--contacts", action="store_true", help="draw the contact points")
    parser.add_argument("--forces", action="store_true", help="draw the contact forces as arrows")
    parser.add_argument("--see-through", action="store_true", help="make mesh colliders faint")
    parser.add_argument("--wireframe", action="store_true", help="draw the meshes' edges")
    parser.add_argument("--slice", metavar="AXIS[=AT]", help="cut the bodies open, as in y or y=0.25")
    parser.add_argument("--hide", action="append", metavar="BODY", help="a name or a pattern; repeatable")
    parser.add_argument(
        "--background",
        default="white",
        metavar="COLOR",
        help="a name, #rrggbb, R,G,B, or none for transparent",
    )
    parser.add_argument(
        "--camera",
        type=_camera,
        metavar="AZIMUTH,ELEVATION",
        help="in degrees, where 0,0 looks along +y; or the camera's place X,Y,Z",
    )
    parser.add_argument("--look-at", metavar="X,Y,Z", help="a point, or a body to follow")
    parser.add_argument("--zoom", type=float, default=1.0, help="above 1 moves closer")
    parser.add_argument("--speed", type=float, default=1.0, help="simulated seconds for each one played")
    parser.add_argument("--label", action="append", dest="labels", metavar="TEXT", help="once for each run")


def chosen(arguments: argparse.Namespace) -> dict[str, Any]:
    names = ("color", "contacts", "forces", "see_through", "camera", "zoom", "speed", "labels")
    own = {name: getattr(arguments, name) for name in (*names, "wireframe", "slice")}
    either = {name: _numbers_or_name(getattr(arguments, name)) for name in ("look_at", "background")}
    return own | either | {"hide": arguments.hide or ()}


def _numbers(text: str) -> tuple[float, ...]:
    return tuple(map(float, re.split(r"\s*[,x]\s*|\s+", text.strip("()[] "))))


def _numbers_or_name(text: str | None) -> tuple[float, ...] | str | None:
    """A body may be called 7, or 2x4."""
    try:
        return numbers if text and "x" not in text and len(numbers := _numbers(text)) > 1 else text
    except ValueError:
        return text


def _camera(text: str) -> tuple[float, ...]:
    try:
        return _numbers(text)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not two numbers or three, such as 30,20 or 1,-2,0.5"
        ) from None


def pair(text: str) -> tuple[float, float]:
    try:
        first, second = _numbers(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not two numbers, such as 640x360") from None
    return first, second
