"""Write a run in a format that other programs open."""

import argparse

from cubicsim.base.text import listed
from cubicsim.cli import exits
from cubicsim.exports.registry import FOLDER, FORMATS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder")
    known = listed(list(FORMATS), "or")
    parser.add_argument("--format", metavar="F", help=f"{known} (default: by the suffix of --out)")
    folders = [name for name, suffixes in FORMATS.items() if suffixes == FOLDER]
    files = [name for name in FORMATS if name not in folders]
    where = f"a folder for {listed(folders)}; a file for {listed(files)}"
    parser.add_argument("--out", required=True, metavar="PATH", help=where)
    parser.add_argument(
        "--bodies", nargs="+", action="extend", metavar="NAME", help="only these; * and ? are wildcards"
    )
    parser.add_argument("--fps", type=float, help="frames a second (default: as they were stored)")
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier export")


def execute(arguments: argparse.Namespace) -> int:
    from cubicsim.exports.exporting import export

    options = {name: getattr(arguments, name) for name in ("overwrite", "bodies", "fps")}
    print("wrote", export(arguments.run, arguments.format, arguments.out, **options))
    return exits.DONE
