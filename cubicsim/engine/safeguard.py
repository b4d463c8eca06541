"""The one safeguard on Newton's method: its error must keep halving.

While it does, whole steps are taken. Once it has failed to for `_DAMP` iterations, the rest of the solve
damps its oscillations. Once it has failed to for `_ABANDON`, or has grown to `_RUNAWAY` times where it
began, the solve is given up, and the step controller tries a shorter substep. So every solve either
converges at a geometric rate or ends soon, and none is relied on to descend.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

_DAMP = 5
_ABANDON = 20
_RUNAWAY = 30


class Watchdog(NamedTuple):
    """All errors are lengths."""

    best: Array  # the error when it last halved
    first: Array  # or the size of the first guess, if that is larger
    latest: Array
    since: Array  # iterations since it last halved
    longest: Array  # that that has been

    @staticmethod
    def start(guess: Array) -> "Watchdog":
        return Watchdog(jnp.full_like(guess, jnp.inf), guess, *[jnp.zeros_like(guess)] * 3)

    def after(self, error: Array) -> "Watchdog":
        halved = error < 0.5 * self.best
        since = jnp.where(halved, 0, self.since + 1)
        first = jnp.where(self.best == jnp.inf, jnp.maximum(self.first, error), self.first)
        return Watchdog(
            jnp.where(halved, error, self.best), first, error, since, jnp.maximum(self.longest, since)
        )

    @property
    def damped(self) -> Array:
        return self.longest >= _DAMP

    @property
    def stuck(self) -> Array:
        return self.since >= _ABANDON

    @property
    def hopeless(self) -> Array:
        return self.stuck | (self.latest > _RUNAWAY * self.first)
