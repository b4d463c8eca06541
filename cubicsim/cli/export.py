"""Write a run for other programs: VTU, OBJ, PLY, USD or CSV."""

import argparse

from cubicsim.cli import exits


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder")
    parser.add_argument("--format", required=True, metavar="F", help="vtu, obj, ply, usd or csv")
    parser.add_argument(
        "--out", required=True, metavar="PATH", help="a folder for vtu, obj and ply; a file for usd and csv"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier export")


def execute(arguments: argparse.Namespace) -> int:
    from cubicsim.exports.exporting import export

    print("wrote", export(arguments.run, arguments.format, arguments.out, overwrite=arguments.overwrite))
    return exits.DONE
