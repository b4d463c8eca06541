"""The window and the simulation run in separate processes, so that neither can stall or crash the other."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any


def start_process(function: Callable[[str], None], argument: str, **options: Any) -> subprocess.Popen:
    """Calls one of this package's functions in a new Python. Ctrl-C does not reach it."""
    home = str(Path(__file__).parents[2])  # it must import this very package
    name = function.__name__
    call = f"from {function.__module__} import {name}; {name}(sys.argv[2])"
    program = f"import sys; sys.path.append(sys.argv[1]); {call}"
    command = [sys.executable, "-P", "-c", program, home, argument]
    return subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, start_new_session=True, **options)
