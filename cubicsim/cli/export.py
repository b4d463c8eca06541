"""Write a run in a format that other programs open."""

import argparse

from cubicsim.base.text import listed
from cubicsim.cli import exits
from cubicsim.exports.registry import FOLDER, FORMATS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder")
    parser.add_argument("--format", required=True, metavar="F", help=listed(list(FORMATS), "or"))
    folders = [name for name, suffixes in FORMATS.items() if suffixes == FOLDER]
    files = [name for name in FORMATS if name not in folders]
    where = f"a folder for {listed(folders)}; a file for {listed(files)}"
    parser.add_argument("--out", required=True, metavar="PATH", help=where)
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier export")


def execute(arguments: argparse.Namespace) -> int:
    from cubicsim.exports.exporting import export

    print("wrote", export(arguments.run, arguments.format, arguments.out, overwrite=arguments.overwrite))
    return exits.DONE
