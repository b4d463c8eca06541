"""A Kirchhoff rod: EI/2ℓ·|bend − its value at rest|² + GJ/2ℓ·twist² at each joint of two segments.

Bends are measured in the material's frames, so natural curvature and kinks keep their planes. Bending and
twist each yield as a round section does, and neither hastens the other.

A segment's spin in a substep is a node without mass, which begins each substep on the segment's first vertex.
How far it leaves that along x, over the segment's length, is the angle. The corners are the joint, its two
neighbours, and those nodes of its two segments.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.engine.dofs.spins import CLAMPED
from cubicsim.engine.dofs.vertices import gathered
from cubicsim.engine.potentials.library.rod_bending import joints_of
from cubicsim.engine.potentials.plasticity import (
    PLASTIC,
    Curve,
    Flow,
    bent_wire,
    flow,
    plastic_state,
    softened,
    twisted_wire,
    yield_strain,
)
from cubicsim.engine.potentials.potential import Given, Group, Part, Potential, Readout, Response, with_first
from cubicsim.engine.potentials.rod_frames import Joint, first_joints, spin_slope
from cubicsim.engine.vectors import cross, dot, identity, norm, outer, unit

# Rows of the state. The joint's are its change since the start.
_JOINT, _SPEEDS, _SET = slice(10), slice(10, 12), slice(12, 15)
_BENT, _TWISTED = 15, 20  # the plastic strain of each, and then its forecast
_X = np.array([1, 0, 0], np.float32)


class Shape(NamedTuple):
    length: Any  # m: that the joint stands for
    levers: Any  # (2,), m: each segment's length; negative if it runs against the joint
    spinning: Any  # (2,), m: how much of each the joint has the rotary inertia of
    at_rest: Any  # (10,): a `Joint`
    at_start: Any  # likewise


def rod_twist(given: Given, offsets: Array) -> Response:
    shape, material, plastic, viscous = given.shape, given.material, plastic_state(given), given.viscous
    sides, radius = (-offsets[0], offsets[1]), material.radius
    tangents = [unit(side) for side in sides]
    # Whether each spin's node rides on the neighbour, and not on the joint.
    far = jnp.stack([shape.levers[0] > 0, shape.levers[1] < 0]).astype(offsets.dtype)
    strayed = offsets[2:] - far[:, None] * offsets[:2]
    spins = strayed[:, 0] / shape.levers + given.drive

    carried = shape.at_start + given.carried[_JOINT]
    began = Joint.of(carried)
    joint = began.moved(tangents[0], tangents[1], spins)
    natural = Joint.of(jnp.where(viscous, carried, shape.at_rest))
    natural = natural.moved(unit(-given.rest[:3]), unit(given.rest[3:]))
    bend, twist = joint.bend(), joint.twist - natural.twist
    trial = jnp.append(bend.angles - natural.bend().angles, twist) - plastic[_SET]

    # As the strain of the outer fibre, and its equivalent in von Mises's sense.
    young, shear, fibre = material.young, material.young / (2 * (1 + material.poisson)), radius / shape.length
    strains = fibre * trial[:2], fibre / 3**0.5 * trial[2:]

    def returned(strain: Array, modulus: Array, curve: Curve, row: int) -> tuple[Flow, Array, Array]:
        own = flow(strain, yield_strain(given, modulus), plastic[row], material.hardening / modulus, curve)
        return own, *softened(given, row + 1, strain, own.kept * own.normal, own.load, own.softening)

    bent, bend_lost, bend_forecast = returned(strains[0], young, bent_wire, _BENT)
    twisted, twist_lost, twist_forecast = returned(strains[1], 3 * shear, twisted_wire, _TWISTED)
    second_moment = material.section * radius**2 / 4
    stiffness = second_moment / shape.length * jnp.stack([young, young, 2 * shear])
    kept = jnp.stack([bent.kept, bent.kept, twisted.kept])
    moments = stiffness * kept * trial

    # A spin's node is held to its vertex along y and z, and along x by the segment's rotary inertia.
    inertia = jnp.where(viscous, 0, 2 * material.density * second_moment * shape.spinning)
    speeds, tie = spins / given.dt, jnp.where(viscous, 0, stiffness[0]) / shape.levers**2
    torques = inertia * (speeds - given.carried[_SPEEDS]) / given.dt
    pulls = jnp.stack([torques / shape.levers, tie * strayed[:, 1], tie * strayed[:, 2]], 1)
    ties = jnp.stack([inertia / (given.dt * shape.levers) ** 2, tie, tie])

    by_side, by_node = [], []  # the slopes of the three strains, each (3, strain)
    for k, sign in enumerate((-1, 1)):
        along = sign * dot(bend.axes, tangents[k])
        turning = sign * cross(bend.axes.T, tangents[k]) + outer(spin_slope(began[k], tangents[k]), along)
        by_side.append(turning / norm(sides[k]))
        by_node.append(outer(_X, along / shape.levers[k]))
    slopes = jnp.stack([-by_side[0] - far[0] * by_node[0], by_side[1] - far[1] * by_node[1], *by_node])
    tied = jnp.array([[-far[0], 0], [0, -far[1]], [1, 0], [0, 1]], far.dtype)  # the slopes of `strayed`
    gradient = dot(slopes, moments) + dot(tied[:, None], pulls.T)
    all_slopes, all_tied = [*with_first(slopes)], [*with_first(tied)]
    all_bending = [*with_first(dot(slopes[..., :2], bent.normal))]

    def block(a: int, b: int, diagonal: Array = stiffness) -> Array:
        """Without the ties, whose inertia would stiffen the barrier as the substep shortens."""
        return dot((diagonal * all_slopes[a])[:, None], all_slopes[b])

    secant = stiffness * kept * jnp.array([1, 1, 1 - twist_lost], kept.dtype)
    softer = secant[0] * bend_lost

    def tangent(a: int, b: int) -> Array:
        own = block(a, b, secant) + identity(dot(ties, all_tied[a] * all_tied[b]))
        return own - outer(softer * all_bending[a], all_bending[b])

    energy = dot(moments, kept * trial) + dot(inertia, speeds**2) + dot(tie, (strayed[:, 1:] ** 2).sum(1))
    state = [joint.rows() - shape.at_start, speeds, plastic[_SET] + (1 - kept) * trial]
    state += [bent.hardened[None], bend_forecast, twisted.hardened[None], twist_forecast]
    readout = Readout(3, bent.hardened + twisted.hardened, twist=twist / shape.length)
    return Response(
        0.5 * energy, gradient, block, tangent=tangent, state=jnp.concatenate(state), readout=readout
    )


def _clamped(given: Given) -> Array:
    """The spin that a clamp gives each of the two segments."""
    return jnp.sign(given.shape.levers) * gathered(CLAMPED, given.nodes[3:])


def _elements(part: Part) -> Group | None:
    if not part.twist:
        return None
    assert part.mesh is not None
    edges, (corners, segments, lengths) = part.simplices, joints_of(part)
    senses = np.where(edges[segments, 0] == corners[:, [1, 0]].T, 1.0, -1.0)
    rest, start = (points[edges[:, 1]] - points[edges[:, 0]] for points in (part.points, part.mesh.points))
    has_length = start.any(axis=1, keepdims=True)  # a segment may start without any
    shape = Shape(
        lengths,
        senses * part.sizes[segments],
        part.sizes[segments] / np.bincount(segments.ravel())[segments],
        *first_joints(rest, np.where(has_length, start, rest), segments, senses),
    )
    return Group(np.hstack([corners, len(part.points) + segments.T]), shape)


ROD_TWIST = Potential(
    "rod_twist",
    rod_twist,
    _elements,
    lambda offsets: offsets[:2].ravel(),
    parameters=PLASTIC,
    state=24,
    sampled=1,
    relieved=True,
    shown=True,
    drive=_clamped,
)
