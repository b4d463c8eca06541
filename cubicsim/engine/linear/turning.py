"""Lets a body that has yielded turn as a whole.

Its residual stresses balance, so it has no stiffness against that. But positive Hessians keep the stiffening
of its tension and not the softening of its compression. In a metal that is a thousand times its inertia, and
Newton's steps would be too short to notice a torque. So the matrix K of the elements that yield is applied to
what is left of a move without the body's mean turn. That turn gets only the stiffness of the body's loads.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from cubicsim.engine.clocks import SUBSTEP
from cubicsim.engine.dofs.vertices import DISPLACEMENT, INERTIA, MASS, NODES, SOLVED, TRIAL, VALUE
from cubicsim.engine.linear import matrix
from cubicsim.engine.scene import BODIES, ISLAND, each_member
from cubicsim.engine.vectors import dot, identity, inverse_inertia, outer, ratio
from cubicsim.kernel.loops import when
from cubicsim.kernel.tables import TILE, real, whole

MAY_TURN = BODIES.table("may_turn", whole())  # whether it is a solid or a shell that can yield


class _Node(NamedTuple):
    """Each row is for a turn about one axis."""

    share: Array  # (3, 3), 1/m: of its move, in the body's mean turn
    force: Array  # (3, 3), N: K times that turn


_NODE = NODES.table("turning", _Node(real(3, 3), real(3, 3)), tiled=True)
_STIFFNESS = BODIES.table("turning_stiffness", real(3, 3))  # N·m: K's against a turn, and the loads'


def _turns(arm: Array) -> Array:
    """How each unit turn moves a point."""
    x, y, z = arm
    zero = jnp.zeros_like(x)
    return jnp.array([[zero, -z, y], [z, zero, -x], [-y, x, zero]])


def _between(a: Array, b: Array) -> Array:
    return (VALUE[b] - VALUE[a]) + (TRIAL[b] - TRIAL[a])


def add_block(a: Array, b: Array, block: Array) -> None:
    """Of K, between two nodes. Ties have blocks too, which must go on resisting a turn."""
    turns = _turns(_between(a, b))[:, None]
    matrix.TURNING.add(a, dot(turns, block))
    matrix.TURNING.add(b, -dot(turns, block.T))


def prepare(body: Array) -> None:
    """While the forces are only inertia's and the elements'."""
    when(MAY_TURN[body] > 0, lambda: _prepare(body))


def _prepare(body: Array) -> None:
    first, h = TILE * SOLVED.ranges.first[body], SUBSTEP.h[ISLAND[body]]

    def arm(i: Array) -> Array:
        return jnp.where(MASS[i] > 0, _between(first, i) - moment / mass, 0)

    def moments(i: Array) -> tuple[Array, Array]:
        gradient = MASS[i] * (1 / h**2) * (INERTIA.predicted[i] - DISPLACEMENT[i]) - matrix.FORCE[i]
        return outer(MASS[i] * arm(i), arm(i)), outer(arm(i), gradient)

    def node(i: Array) -> Array:
        turns, force = _turns(arm(i)), matrix.TURNING[i]
        _NODE[i] = _Node(MASS[i] * dot(inverse[:, None], turns.T), force)
        return dot(turns[:, None], force)

    mass, moment = SOLVED.of_body(body, lambda i: (MASS[i], MASS[i] * _between(first, i)), "add", "add")
    spread, virial = SOLVED.of_body(body, moments, "add", "add")
    inverse = ratio(*inverse_inertia(spread))
    _STIFFNESS[body] = SOLVED.of_body(body, node, "add") + identity(jnp.sqrt((virial**2).sum()))


def multiply(island: Array) -> None:
    def yielding(body: Array) -> None:
        def node(i: Array) -> Array:
            share, force = _NODE[i]
            return matrix.add_to_image(i, dot(share.T, excess) - dot(force.T, turn))

        turn, torque = SOLVED.of_body(
            body, lambda i: tuple(dot(own, matrix.vector(i)) for own in _NODE[i]), "add", "add"
        )
        excess = dot(_STIFFNESS[body], turn) - torque
        matrix.PRODUCT.add(island, SOLVED.of_body(body, node, "add"))

    each_member(island, lambda body: when(MAY_TURN[body] > 0, lambda: yielding(body)))
