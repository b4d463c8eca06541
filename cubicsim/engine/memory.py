"""What items remember from one substep to the next, and how that is kept or undone."""

from enum import IntEnum

import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.kernel.loops import Hook
from cubicsim.kernel.tables import Space, real

SETTLE = Hook("settle", 2)  # (body, one of the following)


class Settling(IntEnum):
    BEGIN = 0  # a step
    KEEP = 1  # a substep
    DROP = 2  # likewise
    REWIND = 3  # to where the step began
    RELEASE = 4  # the user has given new positions
    RESET = 5  # and a new time


class Memory:
    """A row of numbers for each item: at Newton's last iterate, as the substep began, and as the step did.

    The first `forces` of them are forgotten with new positions, and the others only in a reset.
    """

    def __init__(self, space: Space, size: int, forces: int = 0, name: str = "", varies: bool = True) -> None:
        self.latest, self.carried, self._first = (
            space.table(f"{name}{when}", real(size), tiled=True, varies=varies and when != "first")
            for when in ("latest", "carried", "first")
        )
        self._is_force = np.arange(size) < forces

    def settle(self, item: Array, event: Array) -> None:
        latest, carried, first = self.latest[item], self.carried[item], self._first[item]
        settled = jnp.where(
            event == Settling.REWIND, first, jnp.where(event == Settling.DROP, carried, latest)
        )
        forgotten = (event == Settling.RESET) | ((event == Settling.RELEASE) & self._is_force)
        self.latest[item] = self.carried[item] = jnp.where(forgotten, 0, settled)
        self._first[item] = jnp.where(event == Settling.BEGIN, latest, first)
