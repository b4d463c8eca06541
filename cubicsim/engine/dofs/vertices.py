"""The nodes: every vertex of every mesh, numbered so that each tile is a compact patch of one body.

A position is a double-float: a rounded value and its remainder. A pose within a substep keeps the value
and has another remainder, which is rounded as it will be stored. So what is proved safe is what is kept.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.engine import integrators
from cubicsim.engine.clocks import Substep
from cubicsim.engine.integrators import Motion
from cubicsim.engine.scene import BODIES, BODY, Parts
from cubicsim.engine.vectors import epsilon, largest
from cubicsim.kernel.loops import Hook, when
from cubicsim.kernel.tables import Space, Table, real, whole

NODES = Space("nodes")
ALL = Parts(NODES, "nodes", padded=True)
SOLVED = Parts(NODES, "solved", padded=True)  # a collider has none of these


class Rounded(NamedTuple):
    position: Array  # (3,), m
    error: Array  # m: a generous bound on its rounding


class Inertia(NamedTuple):
    mass: Array  # kg; 0 for a node that the solver may not move in this substep
    predicted: Array  # (3,), m: y, its displacement under inertia and outside forces


VERTEX = NODES.table("vertex", whole())  # in the user's numbering; -1 for padding
NODE = Space("vertices").table("node", whole())  # the reverse
IS_USED = NODES.table("is_used", whole())  # whether it is a vertex of an element. The others touch nothing.
IS_BALL = NODES.table("is_ball", whole())  # whether it is the centre of a sphere
OFFSET = NODES.table("offset", real(), varies=True)  # m: from a vertex to its contact surface
MASS = NODES.table("mass", real(), varies=True)
VALUE = NODES.table("value", real(3), varies=True)
REMAINDER = NODES.table("remainder", real(3), varies=True)
MOTION = NODES.table("motion", Motion(*[real(3)] * 5), tiled=True, varies=True)
REST, REST_REMAINDER = NODES.table("rest", real(3), varies=True), NODES.table("rest_remainder", real(3))

INERTIA = NODES.table("inertia", Inertia(real(), real(3)), tiled=True, varies=True)
FLIGHT = NODES.table("flight", real(3), tiled=True)  # its displacement under inertia alone
DISPLACEMENT = NODES.table("displacement", real(3), varies=True)  # to the trial pose
TRIAL = NODES.table("trial", real(3), varies=True)  # that pose's remainder
SAFE = NODES.table("safe", real(3))  # likewise
ROUNDED = NODES.table("rounded", Rounded(real(3), real()))  # the trial pose in one number

_STATE: tuple[Table, ...] = VALUE, REMAINDER, MOTION
_AT_STEP_START: tuple[Table, ...] = (
    NODES.table("first_value", real(3), tiled=True),
    NODES.table("first_remainder", real(3), tiled=True),
    NODES.table("first_motion", Motion(*[real(3)] * 5), tiled=True),
)

# What other kinds of unknown do besides. Each is given a body, after its nodes have been treated as vertices.
POSE = Hook("pose", 2)  # sets up a substep, and is also told whether the trial pose is made afresh
CARRY = Hook("carry")  # gives their displacement to the nodes that follow others
MOVE = Hook("move")  # after Newton's step
MEASURE_ROOM = Hook("measure room")  # lowers ROOM, for the trial pose
WEIGH_SPIN = Hook("weigh spin")  # sets SPIN_ENERGY, if its nodes' moves do not tell it
SPIN_ENERGY = BODIES.table("rotation_energy", real())  # J/kg: that it would land with
LAND = Hook("land")  # after a substep is kept
TURNED = BODIES.table("mean_turn", real())  # radians: in this substep, if the integrator heeds that
ROOM = BODIES.table("room", real())  # how many times as long the substep could be. Below 1, it is too long.


def gathered(table: Table[Array], nodes: Sequence[Array] | Array) -> Array:
    return jnp.stack([table[node] for node in nodes])


@jax.jit
def offsets_of(values: Array, remainders: Array) -> Array:
    """From the first corner to the others, as precise far from the origin as near it."""
    return (values[1:] - values[0]) + (remainders[1:] - remainders[0])


def pose(body: Array, substep: Substep, afresh: Array) -> None:
    """Sets up a substep. Unless it starts `afresh`, the trial pose stays."""
    acceleration = BODY.acceleration[body]

    def node(i: Array) -> None:
        motion, mass = MOTION[i], MASS[i]
        FLIGHT[i] = flown = integrators.flight(motion, substep)
        INERTIA[i] = Inertia(mass, flown + substep.h**2 * acceleration)

        def guess() -> None:
            DISPLACEMENT[i] = jnp.where(mass > 0, integrators.first_guess(motion, substep, flown), 0)

        when(afresh, guess)

    ALL.of_body(body, node)
    ROOM[body] = jnp.inf
    POSE(body, afresh.astype(np.int32))


def place(i: Array, displacement: Array) -> tuple[Array, Array]:
    """Moves a node's trial pose. Returns its value and remainder."""
    value, remainder = VALUE[i], REMAINDER[i] + displacement
    position = value + remainder
    TRIAL[i], ROUNDED[i] = remainder, Rounded(position, 8 * epsilon(value) * largest(position))
    return value, remainder


def stand(i: Array) -> None:
    """Puts both poses where the node is. Other islands may read those of a collider at any time."""
    SAFE[i] = place(i, jnp.zeros(3))[1]


def keep(i: Array, substep: Substep, velocity_error: Array) -> None:
    """Makes the trial pose the node's position, exactly, with the least remainder (Knuth's two-sum)."""
    value, remainder = VALUE[i], TRIAL[i]
    VALUE[i] = rounded = value + remainder
    moved = rounded - value
    REMAINDER[i] = TRIAL[i] = SAFE[i] = (value - (rounded - moved)) + (remainder - moved)
    MOTION[i] = integrators.advanced(MOTION[i], substep, DISPLACEMENT[i], INERTIA.mass[i] > 0, velocity_error)


def remember(body: Array) -> None:
    """As a step begins."""
    _copy(body, _STATE, _AT_STEP_START)


def rewind(body: Array) -> None:
    _copy(body, _AT_STEP_START, _STATE)


def _copy(body: Array, sources: Sequence[Table], targets: Sequence[Table]) -> None:
    def node(i: Array) -> None:
        for source, target in zip(sources, targets, strict=True):
            target[i] = source[i]

    ALL.of_body(body, node)
