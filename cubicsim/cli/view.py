"""Play runs in a window, side by side if there are several."""

import argparse

from cubicsim.cli import exits, looks


def add_arguments(parser: argparse.ArgumentParser) -> None:
    looks.add_arguments(parser)
    parser.add_argument("--paused", action="store_true", help="wait on the first frame")


def execute(arguments: argparse.Namespace) -> int:
    from cubicsim.viewer.window import view

    view(arguments.runs, paused=arguments.paused, **looks.chosen(arguments))
    return exits.DONE
