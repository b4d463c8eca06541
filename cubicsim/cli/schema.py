"""Print the JSON Schema of scene files, for editors."""

import argparse
import json

from cubicsim.cli import exits


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The command has no options."""


def execute(arguments: argparse.Namespace) -> int:
    from cubicsim.scene.json_schema import json_schema

    print(json.dumps(json_schema(), indent=2))
    return exits.DONE
