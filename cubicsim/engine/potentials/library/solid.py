"""Stable Neo-Hookean tetrahedra (Smith, de Goes and Kim 2018).

Ψ = μ/2·(|F|² − 3) − μ(J − 1) + (λ + μ)/2·(J − 1)² + μ/2·max(1 − |F|²/3, 0)³

It is defined for inverted elements too. Without the last term, which is of third order in the strain,
an element that was squashed to a point would stay there.
"""

import jax
import jax.numpy as jnp
from jax import Array

from cubicsim.engine.potentials.plasticity import yields
from cubicsim.engine.potentials.potential import Given, Group, Part, Potential, Response, with_first
from cubicsim.engine.vectors import cross, dot, identity, outer, packed, ratio, root, skew, unpacked


@jax.jit
def _cofactors(rows: Array) -> Array:
    a, b, c = rows
    return jnp.stack([cross(b, c), cross(c, a), cross(a, b)])


def _rest(offsets: Array) -> Array:
    """The shape functions' nine slopes, the signed determinant's inverse, and the volume."""
    areas = _cofactors(offsets)
    determinant = dot(offsets[0], areas[0])
    inverse = ratio(jnp.sign(determinant), abs(determinant))
    return jnp.concatenate([(areas * inverse).ravel(), jnp.stack([inverse, abs(determinant) / 6])])


def solid(given: Given, offsets: Array) -> Response:
    mu = given.material.young / (2 * (1 + given.material.poisson))
    bulk = mu / (1 - 2 * given.material.poisson)
    slopes, inverse, volume = given.rest[:9].reshape(3, 3), given.rest[9], given.rest[10]
    columns = (slopes[:, :, None] * offsets[:, None]).sum(0)  # of F
    swelling = _cofactors(offsets) * inverse  # ∂J/∂x
    jacobian = dot(offsets[0], swelling[0])
    pressure = bulk * (jacobian - 1) - mu
    strain = 0.5 * (dot(columns[:, None], columns) + identity(-jnp.ones_like(mu)))  # Green's
    xx, yy, zz, xy, yz, zx = packed(strain)
    trace = xx + yy + zz
    shrunk = jnp.maximum(-2 / 3 * trace, 0)
    stress = _stress(columns, jacobian, mu * (1 - shrunk**2), pressure)
    gradient = volume * dot(slopes[:, None], stress.T)

    second = xx * yy + yy * zz + zz * xx - xy**2 - yz**2 - zx**2
    third = xx * yy * zz + 2 * xy * yz * zx - xx * yz**2 - yy * zx**2 - zz * xy**2
    # trace − (J − 1), without the cancellation that would drown a small strain's energy.
    small = ratio(trace**2 - 4 * second - 8 * third, 1 + trace + jacobian)
    shear = jnp.where(jacobian > 0.5, small, trace + 1 - jacobian)
    energy = mu * (shear + 0.5 * shrunk**3) + 0.5 * bulk * (jacobian - 1) ** 2

    # Only the term pressure·∇²J is indefinite. These bounds, from one on F's largest singular
    # value, keep the sum positive without an SVD, and leave it exact at rest. Closer ones save no time.
    mean = trace * (1 / 3)
    spread = (xx - mean) ** 2 + (yy - mean) ** 2 + (zz - mean) ** 2 + 2 * (xy**2 + yz**2 + zx**2)
    bound = mu / root(1 + 2 * (mean + root(2 / 3 * spread)))
    kept = jnp.clip(pressure, -jnp.clip(bulk * jacobian, 0.5 * bound, bound), 0.5 * bound) * inverse * volume
    all_slopes, all_swelling, corners = [*with_first(slopes)], [*with_first(swelling)], [0, *offsets]

    def block(a: int, b: int) -> Array:
        c, d = (corners[k] for k in range(4) if k not in (a, b))
        turn = skew((d - c) * (kept if (a + b) % 2 else -kept))
        stretch = identity(volume * mu * dot(all_slopes[a], all_slopes[b]))
        return outer(volume * bulk * all_swelling[a], all_swelling[b]) + (stretch + turn)

    return Response(volume * energy, gradient, block)


def _stress(columns: Array, jacobian: Array, mu: Array, pressure: Array) -> Array:
    """The columns of μF + pressure·cof F, as F times a symmetric matrix where F is sound.

    The two terms all but cancel in a stiff body. In this form their rounding exerts no torque, which
    only inertia would resist.
    """
    cofactors, sound = _cofactors(columns), jacobian > 0.5
    products = unpacked(packed(dot(cofactors[:, None], cofactors)))
    second = jnp.where(sound, ratio(pressure, jacobian), 0) * products + identity(mu)
    return dot(second[:, None], columns.T) + jnp.where(sound, 0, pressure) * cofactors


def _elements(part: Part) -> Group | None:
    return Group(part.simplices) if part.kind == "solid" and not yields(part) else None


SOLID = Potential("solid", solid, _elements, _rest)
