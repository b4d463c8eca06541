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

from cubicsim.engine.potentials.potential import (
    Corner,
    Energy,
    Family,
    Given,
    Group,
    Part,
    Readout,
    Response,
    with_first,
)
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
from cubicsim.engine.potentials.rod_frames import Joint, first_joints, spin_slope
from cubicsim.linalg.indexing import pick
from cubicsim.linalg.vectors import cross, dot, norm, outer, total, unit
from cubicsim.xla.fusion import once, stored

# Rows of the state. The joint's are its change since the start.
_JOINT, _SPEEDS, _SET = slice(10), slice(10, 12), slice(12, 15)
_BENT, _TWISTED = 15, 20  # the plastic strain of each, and then its forecast
_X = np.array([1, 0, 0], np.float32)[:, None]


class Shape(NamedTuple):
    length: Any  # (n,), m: that the joint stands for
    levers: Any  # (2, n), m: each segment's length; negative if it runs against the joint
    spinning: Any  # (2, n), m: how much of each the joint has the rotary inertia of
    at_rest: Any  # (10, n): a `Joint`
    at_start: Any  # likewise


def rod_twist(given: Given, offsets: Array) -> Response:
    """`drive` is the spin that a clamp gives each of the two segments."""
    assert given.state is not None
    shape, material, plastic, viscous = given.shape, given.material, plastic_state(given), given.viscous
    sides, radius = (-offsets[0], offsets[1]), material.radius
    tangents = once([unit(side) for side in sides])
    # Whether each spin's node rides on the neighbour, and not on the joint.
    far = jnp.stack([shape.levers[0] > 0, shape.levers[1] < 0]).astype(offsets.dtype)
    strayed = once(offsets[2:] - far[:, None] * offsets[:2])
    spins = once(strayed[:, 0] / shape.levers + (0 if given.drive is None else given.drive))

    carried = shape.at_start + given.state[_JOINT]
    began = Joint.of(carried)
    joint = began.moved(tangents[0], tangents[1], spins)
    natural = Joint.of(jnp.where(viscous, carried, shape.at_rest))
    natural = natural.moved(*once([unit(-given.rest[:3]), unit(given.rest[3:])]))
    bend = joint.bend()
    trial = jnp.stack([*(bend.angles - natural.bend().angles), joint.twist - natural.twist]) - plastic[_SET]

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
    moments = once(stiffness * kept * trial)

    # A spin's node is held to its vertex along y and z, and along x by the segment's rotary inertia.
    inertia = jnp.where(viscous, 0, 2 * material.density * second_moment * shape.spinning)
    speeds, tie = spins / given.dt, jnp.where(viscous, 0, stiffness[0]) / shape.levers**2
    torques = inertia * (speeds - given.state[_SPEEDS]) / given.dt
    pulls = jnp.stack([torques / shape.levers, tie * strayed[:, 1], tie * strayed[:, 2]], 1)
    ties = once(jnp.stack([inertia / (given.dt * shape.levers) ** 2, tie, tie], 1))

    def on_corners(by_side: Any, by_node: Any) -> list[Array]:
        return [-by_side[0] - far[0] * by_node[0], by_side[1] - far[1] * by_node[1], by_node[0], by_node[1]]

    def slopes_of(axis: Array) -> Array:
        by_side, by_node = [], []
        for k, sign in enumerate((-1, 1)):
            along = once(sign * dot(axis, tangents[k]))
            turning = sign * cross(axis, tangents[k]) + along * spin_slope(began[k], tangents[k])
            by_side.append(turning / norm(sides[k]))
            by_node.append(_X * (along / shape.levers[k]))
        return jnp.stack(with_first(once(on_corners(by_side, by_node))))

    slopes = stored(jnp.stack([slopes_of(axis) for axis in bend.axes], 1))  # corner, strain, xyz
    zero, one = jnp.zeros_like(radius), jnp.ones_like(radius)
    tied = [on_corners((zero, zero), each) for each in ((one, zero), (zero, one))]
    tied_at = stored(jnp.stack([jnp.stack(with_first(each)) for each in tied], 1))
    gradient = total(moments[k] * slopes[1:, k] for k in range(3))
    gradient += total(tied_at[1:, k, None] * pulls[k] for k in range(2))

    def blocks(diagonal: Array, lost: Array | None) -> Any:
        def block(a: Corner, b: Corner) -> Array:
            first, second, signs = pick(slopes, a), pick(slopes, b), pick(tied_at, a) * pick(tied_at, b)
            own = total(outer(diagonal[k] * first[k], second[k]) for k in range(3))
            own += np.eye(3, dtype=own.dtype)[..., None] * (signs[0] * ties[0] + signs[1] * ties[1])
            if lost is None:
                return own
            first, second = (once(total(bent.normal[k] * e[k] for k in range(2))) for e in (first, second))
            return own - outer(lost * first, second)

        return block

    secant = once(stiffness * kept * jnp.stack([one, one, 1 - twist_lost]))
    energy = dot(moments, kept * trial) + total(
        inertia * speeds**2 + tie * total(strayed[:, 1:].swapaxes(0, 1) ** 2)
    )
    state = [joint.rows() - shape.at_start, speeds, plastic[_SET] + (1 - kept) * trial]
    state += [bent.hardened[None], bend_forecast, twisted.hardened[None], twist_forecast]
    return Response(
        0.5 * energy,
        gradient,
        blocks(stiffness, None),
        state=jnp.concatenate(state),
        tangent=blocks(secant, secant[0] * bend_lost),
        readout=Readout(
            3, bent.hardened + twisted.hardened, twist=(joint.twist - natural.twist) / shape.length
        ),
    )


def _elements(part: Part) -> Group | None:
    if not part.twist:
        return None
    assert part.mesh is not None
    edges, (corners, segments, lengths) = part.simplices, joints_of(part)
    senses = np.where(edges[segments, 0] == corners[:, [1, 0]].T, 1.0, -1.0)
    rest, start = (
        unit((points[edges[:, 1]] - points[edges[:, 0]]).T) for points in (part.points, part.mesh.points)
    )
    has_length = norm(start) > 0.5  # a segment may start without any
    joints = first_joints(rest, np.where(has_length, start, rest), segments, senses)
    shape = Shape(
        lengths,
        senses * part.sizes[segments],
        part.sizes[segments] / np.bincount(segments.ravel())[segments],
        *(each.rows() for each in joints),
    )
    return Group(np.hstack([corners, len(part.points) + segments.T]), shape)


ROD_TWIST = Energy(
    "rod_twist",
    Family.SHEETS,
    rod_twist,
    _elements,
    per_node=0.5,
    rest=lambda offsets: offsets[:2].reshape(6, -1),
    parameters=PLASTIC,
    state=24,
    optional=True,
    shown=True,
    sampled=1,
)
