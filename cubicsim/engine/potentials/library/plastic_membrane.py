"""A shell that yields in its plane: von Mises plasticity in plane stress, F = Fe·Fp.

It thins as it spreads, and so keeps its volume. A strain is three numbers: the mean of xx and yy, half their
difference, and xy. The state is Fp⁻¹ − I, which is upper triangular; the plastic strain; and a forecast.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.engine.potentials.library.membrane import Deformation, membrane, triangle_at_rest
from cubicsim.engine.potentials.plasticity import (
    PLASTIC,
    plastic_state,
    softened,
    unless_crushed,
    yield_strain,
    yields,
)
from cubicsim.engine.potentials.potential import Given, Group, Part, Potential, Readout, Response, with_first
from cubicsim.engine.vectors import cross, dot, norm, outer, ratio, root, unit

_ROUNDS = 4
_LEAST_KEPT = 1e-3  # in Newton's matrix, which is a difference and must stay definite in float32
_WEIGHTS = np.array([1, 3, 3], np.float32)  # of the squared stresses, in von Mises's


def plastic_membrane(given: Given, offsets: Array) -> Response:
    material, state = given.material, plastic_state(given)
    trial, area = _strain(Deformation.of(_flowed_rest(given.rest, state), offsets).columns)
    hardening = material.hardening / material.young
    limit = unless_crushed(yield_strain(given, material.young), area) + hardening * state[3]
    moduli = jnp.stack([1 / (1 - material.poisson), *[1 / (1 + material.poisson)] * 2])  # over young

    rate = jnp.zeros_like(limit)
    yielding = _returned(trial, moduli, rate)[2] > limit
    for _ in range(_ROUNDS):
        rate = jnp.where(yielding, _improved(trial, moduli, rate, yielding, limit, hardening), 0)
    kept, stress, load = _returned(trial, moduli, rate)

    xx, yy, xy = _step(jnp.where(yielding, trial, 0), kept)
    before = state[0] + 1, state[1] + 1, state[2]
    changes = [before[0] * (xx - 1), before[1] * (yy - 1), before[0] * xy + before[2] * (yy - 1)]
    after = state[:4] + jnp.stack([*changes, rate * load])
    rest = _flowed_rest(given.rest, after)
    response, deformation = membrane(given._replace(rest=rest), offsets), Deformation.of(rest, offsets)

    secant = jnp.maximum(kept, _LEAST_KEPT) * moduli
    firmness = 0.5 * dot(secant, (_WEIGHTS * stress / load) ** 2)
    softening = jnp.where(yielding, 1 - ratio(hardening, hardening + firmness * (1 - hardening * rate)), 0)
    # The new rest shape's axes have turned a little from the trial's.
    stress = moduli * _strain(deformation.columns)[0]
    normal = _WEIGHTS * stress * (1 / root(dot(_WEIGHTS * stress, stress)))
    volume, slopes = deformation.area * material.thickness, _slopes(deformation)
    along = dot(slopes, secant * normal)
    lost, forecast = softened(given, 4, offsets, along[1:], load, softening)
    corners = [*jnp.concatenate([slopes, along[..., None]], -1)]
    drops = jnp.append(moduli - secant, ratio(lost, dot(secant * normal, normal)))
    drops *= 2 * volume * material.young

    def tangent(a: int, b: int) -> Array:
        assert response.block
        return response.block(a, b) - dot((drops * corners[a])[:, None], corners[b])

    readout = Readout(3, after[3], volume * area)
    return response._replace(state=jnp.concatenate([after, forecast]), tangent=tangent, readout=readout)


@jax.jit
def _returned(trial: Array, moduli: Array, rate: Array) -> tuple[Array, Array, Array]:
    """What is kept of each strain, the stress, and von Mises's. Plastic strain is rate times that."""
    kept = 1 / (1 + 0.5 * rate * _WEIGHTS * moduli)
    stress = kept * moduli * trial
    return kept, stress, root(dot(_WEIGHTS * stress, stress) + 1e-24)


@jax.jit
def _improved(
    trial: Array, moduli: Array, rate: Array, yielding: Array, limit: Array, hardening: Array
) -> Array:
    """The rate after a step of Newton's method on the stress's inverse, which is all but linear."""
    kept, stress, load = _returned(trial, moduli, rate)
    excess = jnp.where(yielding, limit, load) / load
    firmness = 0.5 * dot(kept * moduli, (_WEIGHTS * stress / load) ** 2)
    return rate + ratio(1 - excess - hardening * rate, excess * firmness + hardening)


@jax.jit
def _flowed_rest(rest: Array, state: Array) -> Array:
    area, inverse_base, inverse_height, lean = rest
    higher = (1 + state[1]) * inverse_height
    return jnp.stack([area, (1 + state[0]) * inverse_base, higher, lean - state[2] * inverse_base / higher])


@jax.jit
def _strain(columns: Array) -> tuple[Array, Array]:
    """U − I, from the columns of F = R·U; and det U."""
    (first, second), (along, across) = columns, dot(columns, columns)
    area = norm(cross(first, second))
    trace = root(along + across + 2 * area)
    return jnp.stack([0.5 * trace - 1, 0.5 * (along - across) / trace, dot(first, second) / trace]), area


def _step(trial: Array, kept: Array) -> tuple[Array, Array, Array]:
    """The triangular factor of Fp⁻¹ that leaves so much of the strain."""
    mean, new = 1 + trial[0], 1 + kept[0] * trial[0]
    squared = trial[1] ** 2 + trial[2] ** 2
    determinant = mean**2 - squared
    middle = (mean * new - kept[1] * squared) / determinant
    half, xy = (mean * kept[1] - new) / determinant * trial[1:]
    yy = root(xy**2 + (middle - half) ** 2)
    return (middle**2 - half**2 - xy**2) / yy, yy, 2 * middle * xy / yy


def _slopes(deformation: Deformation) -> Array:
    """(corner, 3, strain): of each strain, for each corner."""
    first, second = deformation.columns
    normal = unit(cross(first, second))
    x = unit(first + cross(second, normal))
    y, (p, q) = cross(normal, x), with_first(deformation.slopes.T).T
    return 0.5 * jnp.stack(
        [outer(p, x) + outer(q, y), outer(p, x) - outer(q, y), outer(q, x) + outer(p, y)], -1
    )


def _elements(part: Part) -> Group | None:
    return Group(part.simplices) if part.kind == "shell" and yields(part) else None


PLASTIC_MEMBRANE = Potential(
    "plastic_membrane",
    plastic_membrane,
    _elements,
    triangle_at_rest,
    parameters=PLASTIC,
    state=12,
    relieved=True,
    shown=True,
)
