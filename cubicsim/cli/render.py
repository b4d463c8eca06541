"""Draw runs into a .png, a sequence of them, a .gif or an .mp4, without a display."""

import argparse

from cubicsim.cli import exits, looks


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", required=True, metavar="FILE", help="a .png, .gif or .mp4, or frame_%%04d.png"
    )
    parser.add_argument("--time", type=float, metavar="T", help="of a .png, in seconds (default: the end)")
    parser.add_argument(
        "--size", type=looks.pair, default=(1280, 720), metavar="WxH", help="in pixels (default 1280x720)"
    )
    parser.add_argument("--fps", type=float, default=25, help="of a film (default 25)")
    parser.add_argument("--time-stamp", action="store_true", help="write the time in a corner")
    parser.add_argument(
        "--samples",
        type=int,
        metavar="N",
        help="of the light (default 32, and 8 in a film); 0 is a quick draft",
    )
    looks.add_arguments(parser)


def execute(arguments: argparse.Namespace) -> int:
    from cubicsim.viewer.rendering import render

    own = {name: getattr(arguments, name) for name in ("time", "size", "fps", "time_stamp", "samples")}
    print("wrote", render(arguments.runs, arguments.out, **own, **looks.chosen(arguments)))
    return exits.DONE
