"""How far to go along Newton's direction.

float32 energies are too coarse to compare near a solution, and with friction's limit renewed there
is no one energy. But the next direction is the slope at the last step's end, measured in metres and
at no cost. So the search is a secant on two successive directions. Each node takes it over its own
surroundings, because one fold of a cloth may oscillate while another creeps.
This only saves time: `safeguard.py` sees to progress.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from cubicsim.linalg.indexing import take
from cubicsim.linalg.schwarz import PATCH
from cubicsim.linalg.vectors import dot, ratio, total
from cubicsim.linalg.worlds import most
from cubicsim.xla.fusion import once, stored

_WHOLE = 2  # iterations that take Newton's step as it is, before two directions can tell a slope
_SHORTEST = 0.2  # shorter steps would slow the contact forces, which move by the same fraction
_REGAIN = 3  # the least by which a step length grows once its oscillation has ended
_FURTHEST = 4  # times the last move
_ONWARD = 0.3  # the cosine between two directions above which they are no oscillation
_SPREAD = 4  # patches, over which a node's surroundings fade out


class Move(NamedTuple):
    direction: Array  # (3, nodes), m
    length: Array  # (nodes,): the step length, as a fraction of the direction
    move: Array  # (3, nodes), m

    def scaled(self, fraction: Array) -> "Move":
        return Move(self.direction, fraction * self.length, fraction * self.move)


def no_move(like: Array) -> Move:
    return Move(jnp.zeros_like(like), jnp.ones_like(like[0]), jnp.zeros_like(like))


def search(
    direction: Array,
    last: Move,
    iteration: Array,
    damped: Array,
    may_extend: Array,
    neighbours: Array,
    linked: Array,
) -> Move:
    """Only a `damped` move is short of the direction.

    `neighbours` is (any, nodes), each node first. `linked` tells whether any lie in other patches.
    """
    change = direction - last.direction
    products = [dot(last.direction, last.direction), dot(last.direction, change), dot(change, change)]
    turns = most(jnp.where((iteration >= _WHOLE) & linked, jnp.int32(_SPREAD), 0))
    before, mixed, changed = _blurred(stored(jnp.stack(products)), neighbours, turns)
    to_zero = once(ratio(-mixed, changed))  # in last moves, where the slope vanishes
    after = jnp.maximum(before + 2 * mixed + changed, 0)
    onward = before + mixed > _ONWARD * jnp.sqrt(before) * jnp.sqrt(after)

    secant = jnp.where(onward, jnp.maximum(to_zero, _REGAIN), to_zero)
    length = once(jnp.where(damped & (to_zero > 0), jnp.clip(last.length * secant, _SHORTEST, 1), 1))

    # Where a body buckles, the positive Hessian is too stiff and steps fall short in the same
    # direction again and again. Going on that way (Anderson mixing) saves a third of the iterations.
    # The secant is timid among many slow modes, so Fletcher and Reeves's momentum is the least.
    further = jnp.clip(to_zero - 1, jnp.minimum(ratio(after, before), 1), _FURTHEST)
    further = once(jnp.where(may_extend & (iteration >= _WHOLE) & onward & (length == 1), further, 0))
    return Move(direction, length, once(length * direction + further * (last.move + change)))


def _blurred(values: Array, neighbours: Array, turns: Array) -> Array:
    """Averages three numbers over every patch. Each turn then does so over every node's neighbours."""

    def over_patches(values: Array) -> Array:
        return stored(total(values[:, k::PATCH] for k in range(PATCH)) / PATCH)

    def blur(_: Array, values: Array) -> Array:
        around = take(over_patches(values), places)
        return total(around[:, k] for k in range(len(places))) / len(places)

    places = neighbours.astype(jnp.uint32) // PATCH
    return lax.fori_loop(jnp.int32(0), turns, blur, jnp.repeat(over_patches(values), PATCH, axis=1))
