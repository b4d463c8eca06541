"""Confines four nodes of Newton's system to shifting together, and to three given ways of turning."""

import jax.numpy as jnp
from jax import Array

from cubicsim.engine.dofs.vertices import NODES
from cubicsim.engine.linear import matrix, schwarz
from cubicsim.engine.scene import BODIES
from cubicsim.engine.vectors import blend, dot, epsilon, identity, packed, unpacked
from cubicsim.kernel.loops import Hook, across_tile, count, each, either
from cubicsim.kernel.tables import TILE, real, whole

CONFINE = Hook("confine")  # (body): calls `confine`, once all forces are known
IS_CONFINED = BODIES.table("is_confined", whole())
RESISTANCE = BODIES.table("resistance", real(3, 3))  # N·m: to turning, that only a product hook applies
_TURNS = NODES.table("turns", real(3, 3), tiled=True)  # each node's part in each of the three
_RESPONSE = NODES.table("response", real(2, 3, 3), tiled=True)  # its move, for a load on the shifts and turns


def _shift(i: Array, like: Array) -> Array:
    """Each node's part in a unit shift."""
    return jnp.where(i & 7 < 4, 0.5, jnp.zeros_like(like))


def _parts(i: Array, vector: Array) -> tuple[Array, Array]:
    """How far a frame's four vectors go along the shifts, and along the turns."""
    return across_tile(_shift(i, vector) * vector, "add"), across_tile(dot(_TURNS[i], vector), "add")


def projected(i: Array, vector: Array) -> Array:
    shifted, turned = _parts(i, vector)
    return _shift(i, vector) * shifted + blend(turned, _TURNS[i])


def solve_patch(i: Array, residual: Array) -> tuple[Array, Array]:
    """As `schwarz.solve_patch`. It first returns the residual's projection, which is all that it keeps."""
    (shifted, turned), (by_shift, by_turn) = _parts(i, residual), _RESPONSE[i]
    schwarz.RESIDUAL[i] = within = _shift(i, residual) * shifted + blend(turned, _TURNS[i])
    schwarz.SOLUTION[i] = solution = dot(by_shift, shifted) + dot(by_turn, turned)
    return within, solution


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
        # Rounding in a joint's sums must not outweigh the mass and make them indefinite.
        diagonal = schwarz.DIAGONAL[i] * (1 + packed(identity(jnp.asarray(8 * epsilon(own), own.dtype))))

        def on_modes(j: Array, product: Array) -> Array:
            def with_links() -> Array:
                matrix.add_inside(i, j, jnp.where(i & 7 == j, 0, dot(resisted[:, None], other.T)))
                return block + schwarz.entry(i, j)

            other = _TURNS[first + j]
            block = unpacked(jnp.where(i & 7 == j, diagonal, matrix.within_frame(i, j)))
            block = either(matrix.LAYOUT[i >> 3] != matrix.BALL, with_links, lambda: block)
            return product + jnp.concatenate([0.5 * block, dot(block[:, None], other)], 1)

        product = count(0, 4, on_modes, jnp.zeros((3, 6)))
        upper, lower = across_tile(0.5 * product, "add"), across_tile(dot(own[:, None], product.T[3:]), "add")
        shifting, mixed, turning = _inverse(upper[:, :3], upper[:, 3:], lower + stiffness + unstored)
        shift = _shift(i, own[0, 0])
        by_shift = shift * shifting + dot(own.T[:, None], mixed)
        by_turn = shift * mixed + dot(own.T[:, None], turning)
        _RESPONSE[i] = jnp.stack([by_shift, by_turn])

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
