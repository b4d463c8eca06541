"""Strain limits: the cubic barrier on how much further an element may stretch."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

from cubicsim.energies.barrier import Barrier
from cubicsim.energies.element import Given, Response
from cubicsim.energies.membrane import Deformation
from cubicsim.linalg.vectors import dot, epsilon, identity, norm, outer, ratio, root, total, unit

_RANGE = 0.1  # the share of the limit in which the barrier acts


def shell_limit(given: Given, offsets: Array) -> Response:
    principal = Deformation.of(given.rest, offsets).principal()
    stretches = jnp.stack([norm(column) for column in principal.columns])
    directions = [unit(column) for column in principal.columns]

    def stretching(step: Array) -> Array:
        return jnp.stack(
            [
                dot(u, p[1] * step[0] + p[2] * step[1])
                for u, p in zip(directions, principal.slopes, strict=True)
            ]
        )

    stress, stiffness, carried, revise = _limit(
        given, stretches, root(principal.area), principal.area, stretching
    )
    gradient = [
        total(s * p[k] * u for s, p, u in zip(stress, principal.slopes, directions, strict=True))
        for k in (1, 2)
    ]
    shear = jnp.clip(
        ratio(abs(carried[0] - carried[1]), stretches[0] - stretches[1] + 1e-6), 0, stiffness.max(0)
    )
    zero = jnp.zeros_like(shear)
    return Response(zero, gradient, principal.blocks(list(carried), list(stiffness), zero, shear), revise)


def rod_limit(given: Given, offsets: Array) -> Response:
    rest, length, direction = norm(given.rest[0]), norm(offsets[0]), unit(offsets[0])
    stress, stiffness, carried, revise = _limit(
        given, (length / rest)[None], rest, rest, lambda step: (dot(direction, step[0]) / rest)[None]
    )

    def block(a: int, b: int) -> Array:
        sideways = carried[0] / (rest * length)
        return -identity(sideways) - outer((stiffness[0] / rest**2 - sideways) * direction, direction)

    return Response(jnp.zeros_like(rest), [stress[0] / rest * direction], block, revise)


def safe_share(given: Given, start: Array, end: Array, slack: Array) -> Array:
    """How much of a straight move keeps each element in its limit. The largest stretch is convex."""

    def spare(offsets: Array) -> Array:
        if len(offsets) == 1:
            stretch = norm(offsets[0]) / norm(given.rest[0])
        else:
            stretch = norm(Deformation.of(given.rest, offsets).principal().columns[0])
        return 1 + given.material.strain_limit - 32 * epsilon(stretch) - stretch

    before, after = spare(start), spare(end)
    floor = slack * jnp.minimum(before, _RANGE * given.material.strain_limit)
    return jnp.where(
        (after > floor) | (after >= before), 1, ratio(jnp.maximum(before - floor, 0), before - after)
    )


def _limit(
    given: Given, stretches: Array, size: Array, measure: Array, stretching: Callable[[Array], Array]
) -> tuple[Array, Array, Array, Callable[[Array], tuple[Array, Array]] | None]:
    """For each stretch the stress, its stiffness and the stress that the model was taken at."""
    material = given.material
    volume = material.section * measure
    gap = (1 + material.strain_limit - stretches) * size
    reach = jnp.broadcast_to(_RANGE * material.strain_limit * size, gap.shape)
    barrier = Barrier("cubic", reach, material.young * volume / size**2, material.density * volume, given.dt)
    if given.dual is None:
        force, stiffness = barrier.tangent(gap)
        return force * size, stiffness * size**2, force * size, None
    force, stiffness, load = barrier.linearised(gap, given.dual)

    def revise(step: Array) -> tuple[Array, Array]:
        predicted = force + stiffness * size * stretching(step)
        return jnp.maximum(predicted, 0), jnp.max(-predicted / (barrier.mass / given.dt**2 + barrier.elastic))

    return force * size, stiffness * size**2, load * size, revise
