"""Play runs in a window, side by side if there are several.

Given a scene in place of a run, it simulates that as you watch, and again whenever the file is saved.
"""

import argparse

from cubicsim.cli import exits, looks, options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    looks.add_arguments(parser)
    parser.add_argument("--paused", action="store_true", help="wait on the first frame")
    options.add_set_option(parser)


def execute(arguments: argparse.Namespace) -> int:
    from cubicsim.viewer.window import view

    parameters = options.scene_values(arguments)
    view(arguments.runs, paused=arguments.paused, parameters=parameters, **looks.chosen(arguments))
    return exits.DONE
