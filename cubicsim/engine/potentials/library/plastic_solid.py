"""Von Mises plasticity of tetrahedra at finite strain, F = Fe·Fp (after Simo 1988).

Fe has the elastic solid's stress, and Fp keeps the volume. The state is the six entries of Fp⁻¹ − I, which
is lower triangular since its rotation is of no account; the plastic strain; and a forecast.
"""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.engine.potentials.library import solid as elastic
from cubicsim.engine.potentials.plasticity import (
    PLASTIC,
    flow,
    plastic_state,
    softened,
    uniform,
    unless_crushed,
    yield_strain,
    yields,
)
from cubicsim.engine.potentials.potential import (
    Given,
    Group,
    Part,
    Readout,
    Response,
    with_first,
)
from cubicsim.engine.vectors import cross, dot, identity, norm, outer, root

_ENTRIES = ((0, 0), (1, 1), (2, 2), (1, 0), (2, 0), (2, 1))  # of a symmetric or a triangular matrix
_EYE = np.array([1, 1, 1, 0, 0, 0], np.float32)
_ROUNDS = 5
_GEOMETRIC = 0.5  # of the stress: about what a yielding element's change of shape adds to its stiffness


def plastic_solid(given: Given, offsets: Array) -> Response:
    material, state, at_rest = given.material, plastic_state(given), given.rest[:9].reshape(3, 3).T
    mu = material.young / (2 * (1 + material.poisson))
    before = state[:6] + _EYE
    columns = dot(_times(at_rest, before)[:, None], offsets.T)  # of Fe
    jacobian = dot(offsets[0], cross(offsets[1], offsets[2])) * given.rest[9]
    metric = _entries(dot(columns[:, None], columns))
    mean = metric[:3].sum() / 3
    deviator = metric - mean * _EYE
    limit = unless_crushed(yield_strain(given, 3 * mu), jacobian)
    weighted = deviator * (2 - _EYE) / 6  # the norm is then von Mises's stress over 3μ
    flowed = flow(deviator, limit, state[6], material.hardening / (3 * mu), uniform, weighted)

    kept, yielding = flowed.kept, flowed.kept < 1
    sound = [jnp.where(yielding, a, b) for a, b in ((deviator, 0), (mean, 1), (jacobian, 1))]
    after = _entries(_times(_columns(before), _step(sound[0], sound[1], sound[2], kept)).T)
    slopes = _times(at_rest, after).T
    response = elastic.solid(given._replace(rest=jnp.concatenate([slopes.ravel(), given.rest[9:]])), offsets)

    # The small-strain tangent, carried along by Fe.
    pushed, left = dot(slopes[:, None], columns.T), dot(columns.T[:, None], columns.T) - identity(mean)
    size = norm(left.ravel())
    along = dot(pushed[:, None], left * (1 / size))
    lost, forecast = softened(given, 7, offsets, kept * (2 / 3) ** 0.5 * along, flowed.load, flowed.softening)
    all_pushed, all_along = [*with_first(pushed)], [*with_first(along)]
    shear, volume, bulk = kept * mu, given.rest[10], material.young / (3 - 6 * material.poisson)
    spread, swelling, softer = shear * (1 + _GEOMETRIC * size), bulk - 2 / 3 * shear, 2 * shear * lost

    def tangent(a: int, b: int) -> Array:
        assert response.block
        first, second = all_pushed[a], all_pushed[b]
        own = (
            identity(spread * dot(first, second))
            + outer(swelling * first, second)
            + outer(shear * second, first)
            - outer(softer * all_along[a], all_along[b])
        )
        return jnp.where(yielding, volume * own, response.block(a, b))

    # As a change, so that a substep without flow leaves no rounding.
    state = jnp.concatenate([state[:6] + (after - before), flowed.hardened[None], forecast])
    readout = Readout(4, flowed.hardened, volume * abs(jacobian))
    return response._replace(state=state, tangent=tangent, readout=readout)


@jax.jit
def _entries(matrix: Array) -> Array:
    return jnp.stack([matrix[place] for place in _ENTRIES])


def _columns(lower: Array) -> Array:
    xx, yy, zz, yx, zx, zy = lower
    return jnp.array([[xx, yx, zx], [0, yy, zy], [0, 0, zz]], lower.dtype)


@jax.jit
def _times(columns: Array, lower: Array) -> Array:
    """The columns of a matrix times a triangular one."""
    (x, y, z), (xx, yy, zz, yx, zx, zy) = columns, lower
    return jnp.stack([x * xx + y * yx + z * zx, y * yy + z * zy, z * zz])


@jax.jit
def _adjugate(symmetric: Array) -> tuple[Array, Array]:
    """Also the determinant."""
    xx, yy, zz, yx, zx, zy = symmetric
    own = [yy * zz - zy**2, xx * zz - zx**2, xx * yy - yx**2]
    own += [zx * zy - yx * zz, yx * zy - zx * yy, yx * zx - zy * xx]
    return jnp.stack(own), xx * own[0] + yx * own[3] + zx * own[4]


def _step(deviator: Array, mean: Array, jacobian: Array, kept: Array) -> Array:
    """The triangular factor of Fp⁻¹ that leaves so much of the deviator of FeᵀFe, and all its determinant."""
    second = 0.5 * ((kept * deviator) ** 2 * (2 - _EYE)).sum()
    third, new = _adjugate(kept * deviator)[1] - jacobian**2, mean
    for _ in range(_ROUNDS):  # Newton's method on a cubic, from above its largest root
        new = new - (new**3 - second * new + third) / (3 * new**2 - second)
    inverse = _adjugate(deviator + mean * _EYE)[0] / jacobian**2
    xx, yy, _, yx, zx, zy = kept * _EYE + (new - kept * mean) * inverse
    first, middle = root(xx), root(yy - yx**2 / xx)
    return jnp.stack(
        [first, middle, 1 / (first * middle), yx / first, zx / first, (zy - yx * zx / xx) / middle]
    )


def _elements(part: Part) -> Group | None:
    return Group(part.simplices) if part.kind == "solid" and yields(part) else None


PLASTIC_SOLID = replace(
    elastic.SOLID,
    name="plastic_solid",
    evaluate=plastic_solid,
    elements=_elements,
    parameters=PLASTIC,
    state=18,
    relieved=True,
    shown=True,
)
