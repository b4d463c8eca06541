"""Strain limits: the cubic barrier on how much further an element may stretch."""

from collections.abc import Callable
from functools import partial

import jax.numpy as jnp
from jax import Array, lax

from cubicsim.barriers import cubic
from cubicsim.engine.potentials.barrier import Barrier
from cubicsim.engine.potentials.library.membrane import TEAR_STRESS, Deformation, triangle_at_rest
from cubicsim.engine.potentials.library.springs import length_at_rest, taut_block
from cubicsim.engine.potentials.parameters import Parameter
from cubicsim.engine.potentials.potential import Given, Group, Part, Potential, Response
from cubicsim.engine.vectors import blend, dot, epsilon, norm, ratio, root, unit

_RANGE = 0.1  # the fraction of the limit in which the barrier acts

STRAIN_LIMIT = Parameter(
    "strain_limit",
    "",
    None,
    ("shell", "rod"),
    "positive",
    "Of a shell or a rod: 0.05 allows 5% stretch. By default, none.",
    switches=True,
)


def shell_limit(given: Given, offsets: Array) -> Response:
    principal = Deformation.of(given.rest, offsets).principal()
    stretches = norm(principal.columns)
    slopes = principal.slopes[:, :, None] * (principal.columns / stretches[:, None])[:, None]
    gradient, stiffness, carried, revise = _limit(
        given, stretches, slopes, root(principal.area), principal.area
    )
    shear = ratio(abs(carried[0] - carried[1]), stretches[0] - stretches[1] + 1e-6)
    block = principal.blocks(carried, stiffness, 0, jnp.clip(shear, 0, stiffness.max()))
    return Response(jnp.zeros_like(shear), gradient, block, revise=revise)


def rod_limit(given: Given, offsets: Array) -> Response:
    rest, length, direction = given.rest[0], norm(offsets[0]), unit(offsets[0])
    slopes = (direction / rest)[None, None]
    gradient, stiffness, carried, revise = _limit(given, (length / rest)[None], slopes, rest, rest)
    sideways = carried[0] / (rest * jnp.maximum(length, epsilon(rest) * rest))
    block = taut_block(direction, stiffness[0] / rest**2, sideways)
    return Response(jnp.zeros_like(rest), gradient, lambda a, b: block, revise=revise)


def _limit(
    given: Given, stretches: Array, slopes: Array, size: Array, measure: Array
) -> tuple[Array, Array, Array, Callable[[Array], tuple[Array, Array]]]:
    """The gradient; for each stretch the stiffness, and the stress that the model was taken at; `revise`."""
    material = given.material
    volume, gap = material.section * measure, (1 + material.strain_limit - stretches) * size
    elastic, mass = material.young * volume / size**2, material.density * volume
    barrier = Barrier(cubic, _RANGE * material.strain_limit * size, elastic, mass)
    if given.converged:
        force, stiffness = _carrying(barrier, gap, given.latest)
        multiplier = force
    else:
        force, stiffness, multiplier = barrier.linearised(gap, given.latest, given.dt)

    def revise(step: Array) -> tuple[Array, Array]:
        predicted = force + stiffness * size * (slopes * step).sum((1, 2))
        return jnp.maximum(predicted, 0), -predicted.min() / (mass / given.dt**2 + elastic)

    return blend(force * size, slopes), stiffness * size**2, multiplier * size, revise


def _carrying(barrier: Barrier, gap: Array, multiplier: Array) -> tuple[Array, Array]:
    """The solve's own force and its stiffness, with the derivatives that the barrier has where it bears that.

    The gap itself would tell them badly: the solve's error in metres may be most of it.
    """
    fixed = Barrier(barrier.energy, *lax.stop_gradient(barrier[1:]))
    anchor = fixed.gap_carrying(lax.stop_gradient(multiplier))
    force, stiffness = barrier.tangent(anchor + (gap - lax.stop_gradient(gap)))
    force = multiplier + (force - lax.stop_gradient(force))
    return jnp.where(multiplier > 0, force, 0), jnp.where(multiplier > 0, stiffness, 0)


def _safe_fraction(given: Given, start: Array, end: Array, slack: Array) -> Array:
    """The largest stretch is convex, so it stays below the line between its values at the two ends."""

    def spare(offsets: Array) -> Array:
        if len(offsets) == 1:
            stretch = norm(offsets[0]) / given.rest[0]
        else:
            first, second = Deformation.of(given.rest, offsets).columns
            along, across = dot(first, first), dot(second, second)
            stretch = root(
                0.5 * (along + across) + root(0.25 * (along - across) ** 2 + dot(first, second) ** 2)
            )
        return 1 + given.material.strain_limit - 32 * epsilon(stretch) - stretch

    before, after = spare(start), spare(end)
    floor = slack * jnp.minimum(before, _RANGE * given.material.strain_limit)
    return jnp.where(
        (after > floor) | (after >= before), 1, ratio(jnp.maximum(before - floor, 0), before - after)
    )


def _overload(given: Given, offsets: Array) -> Array:
    """What the limit bears of the larger stretch. Its multiplier is that stress times the section."""
    return ratio(given.latest[0], root(given.rest[0]) * given.material.thickness * given.material.tear_stress)


def _elements(kind: str, part: Part) -> Group | None:
    return Group(part.simplices) if part.kind == kind and "strain_limit" in part.values else None


SHELL_LIMIT = Potential(
    "shell_limit",
    shell_limit,
    partial(_elements, "shell"),
    triangle_at_rest,
    parameters=(STRAIN_LIMIT, TEAR_STRESS),
    multipliers=2,
    safe_fraction=_safe_fraction,
    overload=_overload,
)
ROD_LIMIT = Potential(
    "rod_limit",
    rod_limit,
    partial(_elements, "rod"),
    length_at_rest,
    parameters=(STRAIN_LIMIT,),
    multipliers=1,
    safe_fraction=_safe_fraction,
)
