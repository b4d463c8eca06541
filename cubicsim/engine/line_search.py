"""How far to go along Newton's direction.

float32 energies are too coarse to compare near a solution, and with friction's limit renewed there
is no one energy. But the next direction is the slope at the last step's end, measured in metres and
at no cost. So the search is a secant on two successive directions. Each node takes it over its own
surroundings, because one fold of a cloth may oscillate while another creeps.

This only saves time: `safeguard.py` sees to progress.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from cubicsim.engine.dofs.vertices import DISPLACEMENT, MOVE, NODES, SOLVED
from cubicsim.engine.linear.cg import X
from cubicsim.engine.linear.matrix import COLUMN, NEWTON_STEP, SLOTS_OF, Step
from cubicsim.engine.linear.schwarz import LEVELS
from cubicsim.engine.scene import GRAIN, each_member
from cubicsim.engine.vectors import dot, largest, ratio
from cubicsim.kernel.loops import across_tile, count, either
from cubicsim.kernel.tables import TILE, real

_WHOLE = 2  # iterations that take Newton's step as it is, before two directions can tell a slope
_SHORTEST = 0.2  # shorter steps would slow the contact forces, which move by the same fraction
_REGAIN = 3  # the least by which a step length grows once its oscillation has ended
_FURTHEST = 4  # times the last move
_ONWARD = 0.3  # the cosine between two directions above which they are no oscillation
_SPREAD = 4  # patches, over which a node's surroundings fade out
_INSIDE = 4  # of its neighbours, that a node has in its own patch as a rule


class Move(NamedTuple):
    direction: Array  # (3,), m
    length: Array  # the step length, as a fraction of the direction
    move: Array  # (3,), m


LAST = NODES.table("move", Move(real(3), real(), real(3)), tiled=True)
# Over each patch: the last direction's square, its product with the change since, and that one's square.
# A patch has two rows, which blurring reads and writes in turn.
_PRODUCTS = NODES.table("products", real(3))


def take_step(island: Array, iteration: Array, damped: Array, may_extend: Array, trusted: Array) -> None:
    """Moves the trial pose, by `trusted` at most. Only a `damped` move is short of the direction."""

    def whole_step(i: Array) -> Array:
        LAST[i] = Move(direction := X[i], 1, direction)  # type: ignore[arg-type]
        return largest(direction)

    def by_secant(body: Array) -> Array:
        blurs = jnp.where(LEVELS.depths[body] > 1, _SPREAD - 1, 0)
        SOLVED.of_body(body, _measure)
        count(0, blurs, lambda turn: SOLVED.of_body(body, lambda i: _blur(body, i, turn)))
        return SOLVED.of_body(body, lambda i: _secant(i, _around(body, i, blurs), damped, may_extend), "max")

    def move(i: Array) -> None:
        own = LAST[i]
        LAST[i] = own = Move(own.direction, scale * own.length, scale * own.move)
        NEWTON_STEP[i], DISPLACEMENT[i] = Step(own.direction, own.length), DISPLACEMENT[i] + own.move

    longest = either(
        iteration < _WHOLE,
        lambda: SOLVED.of_island(island, whole_step, "max"),
        lambda: each_member(island, by_secant, "max", grain=GRAIN.nodes),
    )
    scale = jnp.where(longest > trusted, ratio(trusted, longest), 1)
    SOLVED.of_island(island, move)
    each_member(island, MOVE, grain=GRAIN.nodes)


def finish_step(island: Array) -> None:
    """Goes the rest of a damped step that ends a solve. In a stiff body, that may be much strain."""

    def node(i: Array) -> None:
        direction, length, _ = LAST[i]
        LAST.move[i] = move = (1 - length) * direction
        DISPLACEMENT.add(i, move)

    SOLVED.of_island(island, node)
    each_member(island, MOVE, grain=GRAIN.nodes)


def _measure(i: Array) -> None:
    last = LAST.direction[i]
    change = X[i] - last
    _PRODUCTS[i & -TILE] = across_tile(
        jnp.stack([dot(last, last), dot(last, change), dot(change, change)]), "add"
    )


def _around(body: Array, i: Array, turn: Array) -> Array:
    """The mean over a node's neighbours' patches. Those of a tied body may not have been measured yet."""
    tiles = SOLVED.ranges[body]
    (first, last), own = SLOTS_OF[i >> 3], _PRODUCTS[(i & -TILE) + (turn & 1)]

    def add(s: Array, total: Array) -> Array:
        tile = COLUMN[TILE * s + (i & 7)] >> 3
        tile = jnp.where((tile >= tiles.first) & (tile < tiles.last), tile, i >> 3)
        return total + _PRODUCTS[TILE * tile + (turn & 1)]

    return count(first + TILE, last, add, _INSIDE * own) / (_INSIDE + last - first - TILE).astype(own.dtype)


def _blur(body: Array, i: Array, turn: Array) -> None:
    _PRODUCTS[(i & -TILE) + (~turn & 1)] = across_tile(_around(body, i, turn), "add") * (1 / TILE)


def _secant(i: Array, products: Array, damped: Array, may_extend: Array) -> Array:
    (before, mixed, changed), last, direction = products, LAST[i], X[i]
    to_zero = ratio(-mixed, changed)  # in last moves, where the slope vanishes
    after = jnp.maximum(before + 2 * mixed + changed, 0)
    onward = before + mixed > _ONWARD * jnp.sqrt(before) * jnp.sqrt(after)
    secant = jnp.where(onward, jnp.maximum(to_zero, _REGAIN), to_zero)
    length = jnp.where(damped & (to_zero > 0), jnp.clip(last.length * secant, _SHORTEST, 1), 1)
    # Where a body buckles, the positive Hessian is too stiff and steps fall short in the same
    # direction again and again. Going on that way (Anderson mixing) saves a third of the iterations.
    # The secant is timid among many slow modes, so Fletcher and Reeves's momentum is the least.
    further = jnp.clip(to_zero - 1, jnp.minimum(ratio(after, before), 1), _FURTHEST)
    further = jnp.where(may_extend & onward & (length == 1), further, 0)
    move = length * direction + further * (last.move + direction - last.direction)
    LAST[i] = Move(direction, length, move)
    return largest(move)
