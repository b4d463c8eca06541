"""Confines four nodes of Newton's system to shifting together, and to three given ways of turning."""

import jax.numpy as jnp
from jax import Array

from cubicsim.engine.dofs.vertices import NODES
from cubicsim.engine.linear import matrix, schwarz
from cubicsim.engine.scene import BODIES
from cubicsim.engine.vectors import blend, dot, epsilon, identity, unpacked
from cubicsim.kernel.loops import Hook, across_tile, count, each, when
from cubicsim.kernel.tables import TILE, real, whole

CONFINE = Hook("confine")  # (body): calls `confine`, once all forces are known
IS_CONFINED = BODIES.table("is_confined", whole())
RESISTANCE = BODIES.table("resistance", real(3, 3))  # N·m: to turning, that only a product hook applies
_TURNS = NODES.table("turns", real(3, 3), tiled=True)  # each node's part in each of the three


def _shift(i: Array, like: Array) -> Array:
    """Each node's part in a unit shift."""
    return jnp.where(i & 7 < 4, 0.5, jnp.zeros_like(like))


def projected(i: Array, vector: Array) -> Array:
    turns, shift = _TURNS[i], _shift(i, vector)
    return shift * across_tile(shift * vector, "add") + blend(across_tile(dot(turns, vector), "add"), turns)


def confine(body: Array, first: Array, turns: Array, stiffness: Array, angles: Array) -> None:
    """`turns` are (3, node, 3), orthonormal and square to the shifts, and have this stiffness of their own.
    Each is a rotation by its row of `angles`.

    The preconditioner gets the inverse of the patch's matrix within those six directions.
    """
    first &= -TILE
    unstored, RESISTANCE[body] = dot(dot(angles[:, None], RESISTANCE[body])[:, None], angles), 0
    for k in range(4):
        _TURNS[first + k] = turns[:, k]

    def node(i: Array) -> None:
        own = _TURNS[i]
        resisted = dot(own.T[:, None], stiffness)

        def on_modes(j: Array, product: Array) -> Array:
            other, diagonal = _TURNS[first + j], unpacked(schwarz.DIAGONAL[i])
            when(
                matrix.LAYOUT[i >> 3] != matrix.BALL,
                lambda: matrix.add_inside(i, j, jnp.where(i & 7 == j, 0, dot(resisted[:, None], other.T))),
            )
            # Rounding in a joint's sums must not outweigh the mass and make them indefinite.
            diagonal *= 1 + identity(jnp.asarray(8 * epsilon(own), own.dtype))
            block = schwarz.entry(i, j) + jnp.where(i & 7 == j, diagonal, 0)
            return product + jnp.concatenate([0.5 * block, dot(block[:, None], other)], 1)

        product = count(0, 4, on_modes, jnp.zeros((3, 6)))
        upper, lower = across_tile(0.5 * product, "add"), across_tile(dot(own[:, None], product.T[3:]), "add")
        shifting, mixed, turning = _inverse(upper[:, :3], upper[:, 3:], lower + stiffness + unstored)
        shift = _shift(i, own[0, 0])
        by_shift = shift * shifting + dot(own.T[:, None], mixed)
        by_turn = shift * mixed + dot(own.T[:, None], turning)

        def column(j: Array) -> None:
            schwarz.set_entry(i, j, -(0.5 * by_shift + dot(by_turn[:, None], _TURNS[first + j].T)))

        count(0, 4, column)

    each(NODES, first, first + TILE, node)


def _inverse(a: Array, b: Array, c: Array) -> tuple[Array, Array, Array]:
    """The same three blocks of the inverse of [[a, b], [bᵀ, c]], by Cholesky's factor."""

    def factor(block: Array) -> Array:
        rows = schwarz.inverse_factor(block)
        return jnp.array([row + [0] * (3 - len(row)) for row in rows], block.dtype)

    def times(x: Array, y: Array) -> Array:
        return dot(x[:, None], y.T)

    first = factor(a)
    across = times(first, b)
    second = factor(c - times(across.T, across))
    below = -times(second, times(across.T, first))
    return times(first.T, first) + times(below.T, below), times(below.T, second), times(second.T, second)
