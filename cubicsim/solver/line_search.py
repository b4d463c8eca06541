"""How far to go along Newton's direction.

float32 energies are too coarse to compare near a solution, and with friction's load renewed there
is no one energy. But the next direction is the slope at the last step's end, measured in metres and
at no cost. So the search is a secant on two successive directions. Collision detection then bounds
how much of the move the safe pose makes.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from cubicsim.linalg.vectors import dot, largest, ratio

_PATIENCE = 10  # iterations of whole steps, which settle contacts fastest, before swings are damped
_SHORTEST = 0.2  # shorter strides would slow the contact forces, which move by the same share
_STUBBORN, _SHORTEST_THEN = 30, 0.02  # a swing that lasts this many iterations is too stiff for that
_GROWTH = 3
_FURTHEST = 4  # times the last move


class Stride(NamedTuple):
    direction: Array
    share: Array  # of the direction that was taken
    move: Array


def first_stride(like: Array) -> Stride:
    return Stride(jnp.zeros_like(like), jnp.ones((), like.dtype), jnp.zeros_like(like))


def stride(direction: Array, last: Stride, iteration: Array, may_extend: Array, trusted: Array) -> Stride:
    """No node moves further than `trusted`."""
    change = direction - last.direction
    squared = jnp.sum(dot(change, change))
    to_zero = ratio(-jnp.sum(dot(last.direction, change)), squared)  # in last moves, where the slope vanishes
    swinging = (iteration >= _PATIENCE) & (to_zero > 0)
    shortest = jnp.where(iteration >= _STUBBORN, _SHORTEST_THEN, _SHORTEST).astype(squared.dtype)
    share = jnp.where(swinging, jnp.clip(last.share * to_zero, shortest, 1), 1)

    # Where a body buckles, the positive Hessian is too stiff and steps fall short in the same
    # direction again and again. Going on that way (Anderson mixing) saves a third of the iterations.
    further = jnp.where(to_zero > 0, jnp.clip(to_zero - 1, 0, _FURTHEST), 1)
    further = jnp.where(may_extend & (iteration >= 2) & (share == 1), further, 0)
    move = share * direction + further * (last.move + change)
    # Late in a solve, a sudden leap would throw away the contacts found so far.
    trusted = jnp.where(
        iteration >= _PATIENCE, jnp.minimum(trusted, _GROWTH * jnp.max(largest(last.move))), trusted
    )
    cut = jnp.minimum(ratio(trusted, jnp.max(largest(move))), 1)
    cut = jnp.where(cut > 0, cut, 1)
    return Stride(direction, cut * share, cut * move)
