"""The error of a small system's run that stops early."""

from typing import Any

from cubicsim.base.errors import SimulationError


class RunStoppedError(SimulationError):
    """A run that stopped early. `record` holds its steps so far."""

    def __init__(self, message: str, record: Any = None) -> None:
        super().__init__(message)
        self.record = record
