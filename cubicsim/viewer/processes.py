"""The window and the simulation run in separate processes, so that neither can stall or crash the other.

A picture has one too where the user has started polyscope, of which a process holds only one.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from cubicsim.base.errors import SceneError


def start_process(function: Callable[[str], None], argument: str, **options: Any) -> subprocess.Popen:
    """Calls one of this package's functions in a new Python. Ctrl-C does not reach it."""
    home = str(Path(__file__).parents[2])  # it must import this very package
    name = function.__name__
    call = f"from {function.__module__} import {name}; {name}(sys.argv[2])"
    program = f"import sys; sys.path.append(sys.argv[1]); {call}"
    command = [sys.executable, "-P", "-c", program, home, argument]
    return subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, start_new_session=True, **options)


def elsewhere(generator: Callable[..., Iterator[Any]], *arguments: Any) -> Iterator[Any]:
    """What one of this package's generators yields in a new Python."""
    with start_process(serve, "", stdout=subprocess.PIPE) as process:
        assert process.stdin is not None and process.stdout is not None
        try:
            with open(process.stdin.fileno(), "wb", closefd=False) as request:
                pickle.dump((generator, arguments), request)
            with open(process.stdout.fileno(), "rb", closefd=False) as replies:
                while (reply := pickle.load(replies)) is not None:
                    if isinstance(reply, SceneError):
                        raise reply
                    yield reply
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            raise SceneError(f"the process that draws ended with status {process.wait()}") from None
        finally:
            process.kill()


def serve(_: str) -> None:
    """The process of `elsewhere`."""
    with open(os.dup(1), "wb") as replies:
        os.dup2(2, 1)  # a driver may print
        generator, arguments = pickle.load(sys.stdin.buffer)
        try:
            for reply in generator(*arguments):
                pickle.dump(reply, replies)
                replies.flush()
            pickle.dump(None, replies)
        except SceneError as error:
            pickle.dump(error, replies)
