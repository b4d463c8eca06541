"""A shell that yields in its plane: von Mises plasticity in plane stress, F = Fe·Fp.

It thins as it spreads, and so keeps its volume. A strain is three numbers: the mean of xx and yy, half their
difference, and xy. The state is Fp⁻¹ − I, which is upper triangular; the plastic strain; and a forecast.
"""

import jax.numpy as jnp
from jax import Array

from cubicsim.engine.potentials.potential import Corner, Energy, Family, Given, Group, Part, Readout, Response
from cubicsim.engine.potentials.library.membrane import Deformation, membrane, triangle_at_rest
from cubicsim.engine.potentials.plasticity import (
    PLASTIC,
    plastic_state,
    softened,
    unless_crushed,
    yield_strain,
    yields,
)
from cubicsim.linalg.indexing import pick
from cubicsim.linalg.vectors import cross, dot, norm, outer, ratio, root, total
from cubicsim.xla.fusion import once, stored

_ROUNDS = 4
_LEAST_KEPT = 1e-3  # in Newton's matrix, which is a difference and must stay definite in float32


def plastic_membrane(given: Given, offsets: Array) -> Response:
    material, state = given.material, plastic_state(given)
    trial, area = _strain(*Deformation.of(_flowed_rest(given.rest, state), offsets).columns)
    hardening = material.hardening / material.young
    limit = unless_crushed(yield_strain(given, material.young), area) + hardening * state[3]
    moduli = jnp.stack([1 / (1 - material.poisson), *[1 / (1 + material.poisson)] * 2])  # over young
    weights = jnp.array([1, 3, 3], trial.dtype)[:, None]

    def returned(rate: Array) -> tuple[Array, Array, Array]:
        """What is kept of each strain, the stress, and von Mises's. Plastic strain is rate times that."""
        kept = 1 / (1 + 0.5 * rate * weights * moduli)
        stress = kept * moduli * trial
        return kept, stress, root(dot(weights * stress, stress) + 1e-24)

    rate = jnp.zeros_like(limit)
    yielding = returned(rate)[2] > limit
    for _ in range(_ROUNDS):  # Newton's method on the stress's inverse, which is all but linear
        kept, stress, load = once(returned(rate))
        excess = jnp.where(yielding, limit, load) / load
        firmness = 0.5 * dot(kept * moduli, (weights * stress / load) ** 2)
        change = ratio(1 - excess - hardening * rate, excess * firmness + hardening)
        rate = once(jnp.where(yielding, rate + change, 0))
    kept, stress, load = once(returned(rate))

    xx, yy, xy = _step(jnp.where(yielding, trial, 0), kept)
    before = state[0] + 1, state[1] + 1, state[2]
    changes = [before[0] * (xx - 1), before[1] * (yy - 1), before[0] * xy + before[2] * (yy - 1)]
    after = once(state[:4] + jnp.stack([*changes, rate * load]))
    rest = _flowed_rest(given.rest, after)
    response, deformation = membrane(given._replace(rest=rest), offsets), Deformation.of(rest, offsets)

    secant = jnp.maximum(kept, _LEAST_KEPT) * moduli
    firmness = 0.5 * dot(secant, (weights * stress / load) ** 2)
    softening = jnp.where(yielding, 1 - ratio(hardening, hardening + firmness * (1 - hardening * rate)), 0)
    # The new rest shape's axes have turned a little from the trial's.
    stress = moduli * _strain(*deformation.columns)[0]
    normal = weights * stress / root(dot(weights * stress, stress))
    volume = deformation.area * material.thickness
    slopes = _slopes(deformation)
    along = total((secant * normal)[k] * slopes[:, k] for k in range(3))
    lost, forecast = softened(given, 4, offsets, along[1:], load, softening)
    slopes = stored(jnp.concatenate([slopes, along[:, None]], 1))
    drops = jnp.stack([*(moduli - secant), ratio(lost, dot(secant * normal, normal))])
    drops = once(2 * volume * material.young * drops)

    def tangent(a: Corner, b: Corner) -> Array:
        assert callable(response.block)
        first, second = pick(slopes, a), pick(slopes, b)
        return response.block(a, b) - total(outer(drops[k] * first[k], second[k]) for k in range(4))

    readout = Readout(3, after[3], volume * area)
    return response._replace(state=jnp.concatenate([after, forecast]), tangent=tangent, readout=readout)


def _flowed_rest(rest: Array, state: Array) -> Array:
    area, inverse_base, inverse_height, lean = rest
    higher = (1 + state[1]) * inverse_height
    return jnp.stack([area, (1 + state[0]) * inverse_base, higher, lean - state[2] * inverse_base / higher])


def _strain(first: Array, second: Array) -> tuple[Array, Array]:
    """U − I, from the columns of F = R·U; and det U."""
    area, along, across = norm(cross(first, second)), dot(first, first), dot(second, second)
    trace = root(along + across + 2 * area)
    return once(
        (jnp.stack([0.5 * trace - 1, 0.5 * (along - across) / trace, dot(first, second) / trace]), area)
    )


def _step(trial: Array, kept: Array) -> tuple[Array, Array, Array]:
    """The triangular factor of Fp⁻¹ that leaves so much of the strain."""
    mean, new = 1 + trial[0], 1 + kept[0] * trial[0]
    squared = trial[1] ** 2 + trial[2] ** 2
    determinant = mean**2 - squared
    middle = (mean * new - kept[1] * squared) / determinant
    half, xy = (mean * kept[1] - new) / determinant * trial[1:]
    yy = root(xy**2 + (middle - half) ** 2)
    return once(((middle**2 - half**2 - xy**2) / yy, yy, 2 * middle * xy / yy))


def _slopes(deformation: Deformation) -> Array:
    """(corner, strain, 3, n): of each strain, for each corner."""
    first, second = deformation.columns
    normal = cross(first, second)
    normal /= norm(normal)
    x = first + cross(second, normal)
    x = once(x / norm(x))
    y = once(cross(normal, x))
    return 0.5 * jnp.stack(
        [
            jnp.stack([p * x + q * y, p * x - q * y, q * x + p * y])
            for p, q in zip(*deformation.slopes, strict=True)
        ]
    )


def _elements(part: Part) -> Group | None:
    return Group(part.simplices) if part.kind == "shell" and yields(part) else None


PLASTIC_MEMBRANE = Energy(
    "plastic_membrane",
    Family.SHEETS,
    plastic_membrane,
    _elements,
    per_node=2,
    rest=triangle_at_rest,
    parameters=PLASTIC,
    state=12,
    optional=True,
    shown=True,
)
