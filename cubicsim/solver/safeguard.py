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
    """All errors are lengths. Each field has one number for each body, which is that of its island."""

    best: Array  # the error when it last halved
    first: Array  # or the size of the first guess, if that is larger
    since: Array  # iterations since it last halved
    damped: Array
    ran_away: Array

    @staticmethod
    def start(guess: Array) -> "Watchdog":
        no = jnp.zeros(guess.shape, bool)
        return Watchdog(jnp.full_like(guess, jnp.inf), guess, no.astype(jnp.int32), no, no)

    def after(self, error: Array) -> "Watchdog":
        halved = error < 0.5 * self.best
        since = jnp.where(halved, 0, self.since + 1)
        first = jnp.where(jnp.isinf(self.best), jnp.maximum(self.first, error), self.first)
        best = jnp.where(halved, error, self.best)
        return Watchdog(best, first, since, self.damped | (since >= _DAMP), error > _RUNAWAY * first)

    @property
    def stuck(self) -> Array:
        return self.since >= _ABANDON
