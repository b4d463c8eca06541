"""The `cubicsim` command: parse, call, and turn each outcome into an exit status."""

import argparse
import atexit
import difflib
import gc
import io
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from importlib import import_module

from cubicsim.base.errors import SceneError, SimulationError
from cubicsim.base.version import VERSION
from cubicsim.cli import exits
from cubicsim.cli.output import print_json
from cubicsim.cli.signals import interruptible
from cubicsim.run.allocation import is_out_of_memory

# Each is a module here, whose docstring is its help, with `add_arguments(parser)` and
# `execute(arguments) -> int`. Heavy imports go inside `execute`, so that `--help` is instant.
COMMANDS = [
    "run",
    "scenes",
    "check",
    "compare",
    "view",
    "render",
    "export",
    "sweep",
    "oscillator",
    "cache",
    "schema",
]


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # names may hold what the terminal cannot
    if argv is None:
        gc.set_threshold(200_000)  # collecting amid imports and tracing takes a tenth of a short run
        atexit.register(gc.freeze)  # or leaving spends a third of a second collecting JAX's modules
    arguments = _parse(sys.argv[1:] if argv is None else list(argv))
    arguments.json_stream = sys.stdout if getattr(arguments, "json", False) else None
    try:
        with _notes_on_stderr(), redirect_stdout(sys.stderr if arguments.json_stream else sys.stdout):
            status = _execute(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # as in `cubicsim scenes | head -1`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return exits.PIPE_CLOSED
    if status == exits.INTERRUPTED and argv is None:
        sys.stderr.flush()
        os._exit(status)  # a compiler or a step may still be running, and leaving would wait for it
    return status


def _parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="cubicsim",
        description="Contact simulation in which nothing ever passes through anything.",
        epilog="Start with `cubicsim run domino`. Each command has its own --help.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"cubicsim {VERSION}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", dest="command", required=True)
    for name in COMMANDS:
        module = import_module(f"cubicsim.cli.{name}")
        text = module.__doc__ or ""
        command = commands.add_parser(
            name, help=text.partition("\n")[0], description=text, allow_abbrev=False
        )
        module.add_arguments(command)
        command.set_defaults(execute=module.execute)
    if not words:
        parser.print_help(sys.stderr)
        parser.exit(exits.BAD_INPUT)
    if not words[0].startswith("-") and words[0] not in COMMANDS:
        parser.error(f"unknown command {words[0]!r}.{_nearest(words[0], COMMANDS) or ' See --help.'}")
    arguments, unknown = parser.parse_known_args(words)
    if unknown:
        command = commands.choices[arguments.command]
        hint = _nearest(unknown[0].partition("=")[0], list(command._option_string_actions))
        if "=" in unknown[0] and not unknown[0].startswith("-"):
            hint = f" Did you mean --set {unknown[0]}?"
        command.error(f"unknown argument {unknown[0]!r}.{hint}")
    return arguments


def _nearest(word: str, known: list[str]) -> str:
    return "".join(f" Did you mean {match!r}?" for match in difflib.get_close_matches(word, known, n=1))


def _execute(arguments: argparse.Namespace) -> int:
    try:
        with interruptible():
            return arguments.execute(arguments)
    except SceneError as error:
        name, message, status = "bad_input", str(error), exits.BAD_INPUT
    except SimulationError as error:
        name, message, status = "failed", str(error), exits.FAILED
    except KeyboardInterrupt:
        name, message, status = "interrupted", "interrupted", exits.INTERRUPTED
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        name, message, status = "out_of_memory", "memory ran out. Use coarser meshes.", exits.FAILED
    print(f"cubicsim: error: {message}", file=sys.stderr)
    print_json(arguments, {"status": name, "message": message})
    return status


class _NotePrinter(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(f"note: {record.getMessage()}", file=sys.stderr)  # looked up now: a progress bar swaps it


@contextmanager
def _notes_on_stderr() -> Iterator[None]:
    logger, printer = logging.getLogger("cubicsim"), _NotePrinter()
    logger.addHandler(printer)
    try:
        yield
    finally:
        logger.removeHandler(printer)
