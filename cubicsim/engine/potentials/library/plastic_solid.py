"""Von Mises plasticity of tetrahedra at finite strain, F = Fe·Fp (after Simo 1988).

Fe has the elastic solid's stress, and Fp keeps the volume. The state is the six entries of Fp⁻¹ − I, which
is lower triangular since its rotation is of no account; the plastic strain; and a forecast.
"""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.engine.potentials.potential import Corner, Given, Group, Part, Readout, Response, with_first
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
from cubicsim.linalg.indexing import pick
from cubicsim.linalg.vectors import apply, cross, dot, identity, outer, root, total
from cubicsim.xla.fusion import once, stored

_ENTRIES = ((0, 0), (1, 1), (2, 2), (1, 0), (2, 0), (2, 1))  # of a symmetric or a triangular matrix
_EYE = np.array([1, 1, 1, 0, 0, 0], np.float32)[:, None]
_ROUNDS = 5
_GEOMETRIC = 0.5  # of the stress: about what a yielding element's change of shape adds to its stiffness


def plastic_solid(given: Given, offsets: Array) -> Response:
    material, state, slopes = given.material, plastic_state(given), given.rest[:9].reshape(3, 3, -1)
    mu = material.young / (2 * (1 + material.poisson))
    before = state[:6] + _EYE
    columns = _columns(offsets, _times(slopes.swapaxes(0, 1), before))
    jacobian = dot(offsets[0], cross(offsets[1], offsets[2])) * given.rest[9]
    metric = once(jnp.stack([dot(columns[i], columns[j]) for i, j in _ENTRIES]))
    mean = total(metric[:3]) / 3
    deviator = metric - mean * _EYE
    limit = unless_crushed(yield_strain(given, 3 * mu), jacobian)
    weighted = deviator * (2 - _EYE) / 6  # the norm is then von Mises's stress over 3μ
    flowed = flow(deviator, limit, state[6], material.hardening / (3 * mu), uniform, weighted)

    kept, yielding = flowed.kept, flowed.kept < 1
    sound = [jnp.where(yielding, a, b) for a, b in ((deviator, 0), (mean, 1), (jacobian, 1))]
    step = _step(sound[0], sound[1], sound[2], kept)
    rows = _times(jnp.stack([_dense(before)[:, j] for j in range(3)]), step)
    after = once(jnp.stack([rows[j, i] for i, j in _ENTRIES]))
    slopes = once(_times(slopes.swapaxes(0, 1), after))
    rest = jnp.concatenate([slopes.swapaxes(0, 1).reshape(9, -1), given.rest[9:]])
    response = elastic.solid(given._replace(rest=rest), offsets)

    # The small-strain tangent, carried along by Fe.
    pushed = [total(columns[j] * slopes[j, k] for j in range(3)) for k in range(3)]
    left = total(outer(column, column) for column in columns) - identity(mean)
    size = root(total((left**2).reshape(9, -1)))
    along = [apply(once(left / size), each) for each in once(pushed)]
    secant = kept * (2 / 3) ** 0.5 * jnp.stack(along)
    lost, forecast = softened(given, 7, offsets, secant, flowed.load, flowed.softening)
    corners = stored(jnp.stack([jnp.stack(with_first(each)) for each in (pushed, along)], 1))
    shear, volume, bulk = kept * mu, given.rest[10], material.young / (3 - 6 * material.poisson)
    spread = once(shear * (1 + _GEOMETRIC * size))

    def tangent(a: Corner, b: Corner) -> Array:
        assert callable(response.block)
        (first, first_along), (second, second_along) = pick(corners, a), pick(corners, b)
        own = (
            identity(once(spread * dot(first, second)))
            + outer((bulk - 2 / 3 * shear) * first, second)
            + outer(shear * second, first)
            - outer(2 * shear * lost * first_along, second_along)
        )
        return jnp.where(yielding, volume * own, response.block(a, b))

    # As a change, so that a substep without flow leaves no rounding.
    state = jnp.concatenate([state[:6] + (after - before), flowed.hardened[None], forecast])
    readout = Readout(4, flowed.hardened, volume * abs(jacobian))
    return response._replace(state=state, tangent=tangent, readout=readout)


def _columns(offsets: Array, slopes: Array) -> Array:
    """Of Fe, from slopes (axis, corner, n)."""
    return once(jnp.stack([total(offsets[k] * slopes[j, k] for k in range(3)) for j in range(3)]))


def _times(columns: Array, lower: Array) -> Array:
    """The columns of a matrix times a triangular one."""
    return jnp.stack(
        [total(columns[i] * lower[k] for k, (i, to) in enumerate(_ENTRIES) if to == j) for j in range(3)]
    )


def _dense(lower: Array) -> Array:
    xx, yy, zz, yx, zx, zy = lower
    zero = jnp.zeros_like(xx)
    return jnp.stack([xx, zero, zero, yx, yy, zero, zx, zy, zz]).reshape(3, 3, -1)


def _adjugate(symmetric: Array) -> tuple[Array, Array]:
    """Also the determinant."""
    xx, yy, zz, yx, zx, zy = symmetric
    own = [yy * zz - zy**2, xx * zz - zx**2, xx * yy - yx**2]
    own += [zx * zy - yx * zz, yx * zy - zx * yy, yx * zx - zy * xx]
    return jnp.stack(own), xx * own[0] + yx * own[3] + zx * own[4]


def _step(deviator: Array, mean: Array, jacobian: Array, kept: Array) -> Array:
    """The triangular factor of Fp⁻¹ that leaves so much of the deviator of FeᵀFe, and all its determinant."""
    second = 0.5 * total((kept * deviator) ** 2 * (2 - _EYE))
    third, new = once(_adjugate(kept * deviator)[1] - jacobian**2), mean
    for _ in range(_ROUNDS):  # Newton's method on a cubic, from above its largest root
        new = once(new - (new**3 - second * new + third) / (3 * new**2 - second))
    inverse = _adjugate(deviator + mean * _EYE)[0] / jacobian**2
    xx, yy, _, yx, zx, zy = once(kept * _EYE + (new - kept * mean) * inverse)
    first = once(root(xx))
    middle = once(root(yy - yx**2 / xx))
    return once(
        jnp.stack([first, middle, 1 / (first * middle), yx / first, zx / first, (zy - yx * zx / xx) / middle])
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
    optional=True,
    shown=True,
)
