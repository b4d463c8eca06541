"""Newton's matrix: inertia, a block for each link between two nodes, and a spring for each contact.

No elastic potential resists a translation, so a node's own block is minus the sum of its links'. The
product takes differences instead, whose rounding cannot outweigh the mass of a stiff body.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.engine.clocks import SUBSTEP, seconds
from cubicsim.engine.collision.narrow_phase import each_contact
from cubicsim.engine.collision.pairs import PAIRS
from cubicsim.engine.dofs.vertices import DISPLACEMENT, INERTIA, NODES, SOLVED, gathered
from cubicsim.engine.linear import schwarz
from cubicsim.engine.potentials.potential import corner_pairs
from cubicsim.engine.scene import BODIES, GRAIN, ISLAND, MATERIAL, OPTIONS, TICKS, Parts, Range
from cubicsim.engine.vectors import blend, dot, identity, packed, unpacked
from cubicsim.kernel.loops import Hook, any_in_tile, count, either, when
from cubicsim.kernel.tables import TILE, Space, real, whole

LINKS = Parts(Space("links"), "links", padded=True)
ABSENT, UNLINKED = range(2)  # a link that stays zero, and one that takes the blocks which go nowhere
SLOTS = Space("slots")  # a tile for each of a patch's own nodes, and then for each further neighbour


class Own(NamedTuple):
    block: Array  # (6,), N/m: of the elastic Hessian
    mass: Array  # kg: 0 if the node can't be moved


class Quad(NamedTuple):
    nodes: Array  # (4,)
    weights: Array  # (4,): 0 for those that can't be moved


class Step(NamedTuple):
    direction: Array  # (3,), m: the solution
    length: Array  # the fraction of it that the line search takes


class Crossing(NamedTuple):
    """A link between two patches, which is part of a link between two coarse nodes of one patch."""

    link: Array
    coarse: Array
    ends: Array


CROSSINGS = Parts(Space("crossings"), "crossings")
CROSSING = CROSSINGS.space.table("crossing", Crossing(whole(), whole(), whole(2)), tiled=True)
SLOTS_OF = NODES.table("slots", Range(whole(), whole()))  # a row for each patch; in tiles
# Likewise: whether it has eight nodes, a rigid body's four, or a loose sphere's, which have no blocks.
LAYOUT, (FULL, FRAME, BALL) = NODES.table("layout", whole()), range(3)
COLUMN, SLOT_LINK = SLOTS.table("column", whole()), SLOTS.table("link", whole())
LINK = LINKS.space.table("block", real(3, 3), varies=True)  # from its lower node to its higher
_BLOCK = SLOTS.table("block", real(3, 3), tiled=True, varies=True)
OWN = NODES.table("own", Own(real(6), real()), varies=True)
RELIEF = NODES.table("relief", real(6), varies=True)  # what the barrier takes of that, less what Newton does
TURNING = NODES.table("turning_force", real(3, 3))  # N: of what yields, against a unit turn about each axis
FORCE = NODES.table("force", real(3), varies=True)  # N
# A spring's nodes are a quad. One between a rigid body and another body has a second.
STIFFNESS = PAIRS.table("stiffness", real(6), tiled=True)  # N/m
QUADS = [
    (PAIRS.table(f"nodes_{k}", whole(4), tiled=True), PAIRS.table(f"weights_{k}", real(4), tiled=True))
    for k in range(2)
]
# N/m: of the springs, between two nodes of a frame. Its tile has a row for each of the six pairs.
WITHIN_FRAME = NODES.table("within_frame", real(6))
NEWTON_STEP = NODES.table("step", Step(real(3), real()))


def clear(body: Array, h: Array) -> None:
    """Starts the forces with inertia's."""

    def node(i: Array) -> None:
        mass, predicted = INERTIA[i]
        FORCE[i] = mass * (1 / h**2) * (predicted - DISPLACEMENT[i])

    def relieved(i: Array) -> None:
        RELIEF[i], TURNING[i] = 0, 0

    SOLVED.of_body(body, node)
    when(OPTIONS.relieved[0] > 0, lambda: SOLVED.of_body(body, relieved))
    LINKS.of_body(body, lambda k: LINK.__setitem__(k, 0))


def add_block(link: Array, block: Array, symmetric: bool = False) -> None:
    """`link` is twice the link's number, plus 1 if the block runs from the higher node to the lower."""
    LINK.add(link >> 1, block if symmetric else jnp.where(link & 1 > 0, block.T, block))


def fill(body: Array, h: Array) -> None:
    """Sorts the links' blocks into rows, and starts the preconditioner with them."""
    # Damping is stiffer in a shorter substep. The barrier must not be, or cutting one would give it energy.
    damping = jnp.maximum(MATERIAL.damping[body], 0)
    as_in_a_step = (1 + damping / seconds(TICKS)) / (1 + damping / SUBSTEP.dt[ISLAND[body]])

    def slot(i: Array, s: Array) -> Array:
        at = TILE * s + (i & 7)
        block = LINK[SLOT_LINK[at]]
        return jnp.where(COLUMN[at] < i, block.T, block)

    def node(i: Array) -> None:
        (first, last), mass = SLOTS_OF[i >> 3], INERTIA.mass[i]

        def add(s: Array, own: Array) -> Array:
            def inside() -> None:
                moves = (mass > 0) & (INERTIA.mass[(i & -TILE) + s - first] > 0)
                schwarz.set_entry(i, s - first, jnp.where(moves, block, 0))

            _BLOCK[TILE * s + (i & 7)] = block = slot(i, s)
            when(s < first + TILE, inside)
            return own - packed(block)

        own = either(LAYOUT[i >> 3] != BALL, lambda: count(first, last, add, jnp.zeros(6)), lambda: 0.0)
        when(LAYOUT[i >> 3] != FULL, lambda: WITHIN_FRAME.__setitem__(i, 0))
        for_barrier = either(OPTIONS.relieved[0] > 0, lambda: own + RELIEF[i], lambda: own)
        OWN[i] = Own(as_in_a_step * for_barrier, mass)
        schwarz.DIAGONAL[i] = jnp.where(mass > 0, own + packed(identity(mass * (1 / h**2))), 0)

    def crossing(k: Array) -> None:
        link, coarse, ends = CROSSING[k]
        LINK.add(jnp.where((gathered(OWN.mass, ends) > 0).all(), coarse, UNLINKED), LINK[link])

    def coarse_node(i: Array) -> None:
        first = SLOTS_OF.first[i >> 3]
        count(0, TILE, lambda column: schwarz.set_entry(i, column, slot(i, first + column)))

    SOLVED.of_body(body, node, grain=GRAIN.nodes)
    CROSSINGS.of_body(body, crossing)
    schwarz.LEVELS.upwards(body, 1, coarse_node)


def over_links(i: Array, term: Callable[[Array, Array], Array], *shape: int) -> Array:
    """The sum of a term of each of a node's blocks, and the node at its other end."""

    def add(s: Array, total: Array) -> Array:
        return total + term(_BLOCK[TILE * s + (i & 7)], COLUMN[TILE * s + (i & 7)])

    return count(SLOTS_OF.first[i >> 3], SLOTS_OF.last[i >> 3], add, jnp.zeros(shape))


def add_inside(i: Array, column: Array, block: Array) -> None:
    """To the block between a node and one of its own patch. The preconditioner does not get it."""
    _BLOCK.add(TILE * (SLOTS_OF.first[i >> 3] + column) + (i & 7), block)


def within_frame(i: Array, column: Array) -> Array:
    """The springs' block between two of a frame's nodes. Their pairs are in the order of `corner_pairs`."""
    low, high = jnp.minimum(i & 3, column), jnp.maximum(i & 3, column)
    pair = ((high * (high - 1) >> 1) + low) & 7
    return jnp.where((i & 7 < 4) & (low != high), WITHIN_FRAME[(i & -TILE) + pair], 0)


def quads_of(c: Array, count: int) -> list[Quad]:
    return [Quad(nodes[c], weights[c]) for nodes, weights in QUADS[:count]]


def set_spring(c: Array, quads: list[Quad], stiffness: Array) -> None:
    STIFFNESS[c] = stiffness
    for (nodes, weights), quad in zip(QUADS, quads, strict=False):
        nodes[c], weights[c] = quad


def add_spring(c: Array, quads: int, force: Array) -> None:
    stiffness = STIFFNESS[c]
    for quad in quads_of(c, quads):
        is_frame = quads > 1 and (quad.nodes[0] & 7 == 0) & (LAYOUT[quad.nodes[0] >> 3] != FULL)
        add_quad(quad.nodes, jnp.where((stiffness != 0).any(), quad.weights, 0), stiffness, force, is_frame)


def add_quad(nodes: Array, weights: Array, stiffness: Array, force: Array, is_frame: Any = False) -> None:
    def on_corner(k: Array) -> None:
        def add() -> None:
            FORCE.add(node, weight * force)
            schwarz.DIAGONAL.add(node, weight**2 * stiffness)

        node, weight = nodes[k], weights[k]
        when(weight != 0, add)

    def between_corners(k: Array) -> None:
        a, b = (jnp.asarray(own, np.int32)[k] for own in zip(*corner_pairs(4), strict=True))

        def add() -> None:
            schwarz.add_entry(nodes[a], nodes[b], share * unpacked(stiffness))

        share = weights[a] * weights[b]
        when((share != 0) & ~jnp.bool_(is_frame), add)
        if is_frame is not False:  # whole rows are far quicker to add to than the patch's tiles
            when((share != 0) & is_frame, lambda: WITHIN_FRAME.add(nodes[0] + k, share * stiffness))

    count(0, 4, on_corner)
    when((weights[1:] != 0).any(), lambda: count(0, 6, between_corners))


# The vector that is multiplied: by tiles, and again by rows for other patches and the springs to pick from.
_BY_TILE, _BY_ROW = NODES.table("vector", real(3), tiled=True), NODES.table("vector_rows", real(3))
_IMAGE, SPRING_IMAGE = NODES.table("image", real(3), tiled=True), NODES.table("spring_image", real(3))


# Given an island, these add to the image what has no blocks, and to PRODUCT its part.
MULTIPLY_ELASTIC, MULTIPLY = Hook("multiply elastic"), Hook("multiply contacts")
PRODUCT = BODIES.table("product", real())
IS_DEFINITE = BODIES.table("is_definite", whole())  # whether those routines must leave out what may not be
FILLED = Hook("filled")  # (body): after `fill`, and before the contacts are added


def set_vector(i: Array, value: Array) -> None:
    _BY_TILE[i], _BY_ROW[i], SPRING_IMAGE[i] = value, value, 0


def vector(i: Array) -> Array:
    return _BY_TILE[i]


def vectors_at(nodes: Array) -> Array:
    return gathered(_BY_ROW, nodes)


def add_to_image(i: Array, force: Array) -> Array:
    """Returns what that adds to the product."""
    SPRING_IMAGE.add(i, force)
    return dot(force, _BY_ROW[i])


def image(i: Array) -> Array:
    return jnp.where(INERTIA.mass[i] > 0, _IMAGE[i] + SPRING_IMAGE[i], 0)


def multiply(island: Array, h: Array) -> Array:
    """Gives the vector its image. Returns their product."""
    per_square = 1 / h**2

    def node(i: Array) -> Array:
        (first, last), own = SLOTS_OF[i >> 3], _BY_TILE[i]

        def outside(s: Array, total: Array) -> Array:
            at = TILE * s + (i & 7)
            return total + dot(_BLOCK[at], _BY_ROW[COLUMN[at]] - own)

        def inside(*columns: int) -> Array:
            terms = [
                dot(_BLOCK[TILE * (first + j) + (i & 7)], _BY_TILE[(i & -TILE) + j] - own) for j in columns
            ]
            return sum(terms[::2]) + sum(terms[1::2])  # type: ignore[return-value]

        layout, none = LAYOUT[i >> 3], jnp.zeros_like(own)
        total = either(layout == BALL, lambda: none, lambda: inside(0, 1, 2, 3))
        total += either(layout == FULL, lambda: inside(4, 5, 6, 7), lambda: none)
        total = count(first + TILE, last, outside, total)
        _IMAGE[i] = total = total + INERTIA.mass[i] * per_square * own
        return dot(total, own)

    PRODUCT[island] = SOLVED.of_island(island, node, "add", grain=GRAIN.nodes)
    MULTIPLY_ELASTIC(island)
    MULTIPLY(island)
    return PRODUCT[island]


def multiply_springs(quads: int, island: Array) -> None:
    def contact(c: Array) -> Array:
        def on_corners(corners: int) -> Array:
            moved = blend(weights[:corners], gathered(_BY_ROW, nodes[:corners]))
            load = dot(unpacked(STIFFNESS[c]), moved)
            for weight, own in zip(weights[:corners], nodes[:corners], strict=True):
                SPRING_IMAGE.add(own, weight * load)
            return dot(load, moved)

        nodes, weights = map(jnp.concatenate, zip(*quads_of(c, quads), strict=True))
        fewest = 1 if quads == 1 else 4  # as against a plane
        has_more = any_in_tile((weights[fewest:] != 0).any())
        return either(has_more, lambda: on_corners(4 * quads), lambda: on_corners(fewest))

    PRODUCT.add(island, each_contact(island, contact, "add"))
