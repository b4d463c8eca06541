"""List the built-in scenes with their parameters."""

import argparse

from cubicsim.cli import exits, options
from cubicsim.cli.output import print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_json_option(parser)


def execute(arguments: argparse.Namespace) -> int:
    from cubicsim.scene.loading import built_in_scenes
    from cubicsim.scene.python_files import PythonScene
    from cubicsim.store.encoding import jsonable

    scenes = {name: PythonScene(path) for name, path in built_in_scenes().items()}
    width = max(map(len, scenes))
    listing = {}
    for name, scene in scenes.items():
        headline = " ".join(scene.description.partition("\n\n")[0].split())
        listing[name] = {"description": headline, "parameters": jsonable(scene.defaults)}
        if not arguments.json:
            print(f"{name:<{width}}  {headline}")
            if scene.defaults:
                print(
                    f"{'':<{width}}    {'  '.join(f'{key}={value}' for key, value in scene.defaults.items())}"
                )
    print_json(arguments, {"scenes": listing})
    return exits.DONE
