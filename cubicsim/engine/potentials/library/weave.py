"""Woven cloth: an orthotropic membrane, in the stretch of its warp and weft, and the angle between them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.engine.angles import arctan2
from cubicsim.engine.potentials.library.membrane import TEAR_STRESS
from cubicsim.engine.potentials.parameters import Parameter
from cubicsim.engine.potentials.potential import Given, Group, Part, Potential, Response, with_first
from cubicsim.engine.vectors import cross, dot, norm, outer, ratio, root, unit

WARP, WEFT, SHEAR = MODULI = tuple(
    Parameter(f"weave.{name}", "Pa", None, ("shell",), "positive", text, switches=True)
    for name, text in (
        ("warp", "Young's modulus along the warp."),
        ("weft", "Young's modulus along the weft."),
        ("shear", "The shear modulus between them."),
    )
)


class _Threads(NamedTuple):
    """What has become of a unit of warp, and of a unit of weft."""

    lengths: Array  # (2,)
    directions: Array  # (2, 3)
    cosine: Array  # of the angle between them
    sine: Array

    @staticmethod
    @jax.jit
    def of(shape: Array, offsets: Array) -> "_Threads":
        threads = dot(shape[1:].reshape(2, 1, 2), offsets.T)
        lengths = norm(threads)
        u, v = directions = threads * (1 / lengths)[:, None]
        return _Threads(lengths, directions, dot(u, v), norm(cross(u, v)))


def _moduli(given: Given) -> tuple[Array, Array, Array, Array]:
    """Of plane stress. `poisson` is the ratio for a pull along the stiffer threads, so any three will do."""
    warp, weft, shear = (getattr(given.material, each.name) for each in MODULI)
    poisson, softer = given.material.poisson, jnp.minimum(warp, weft)
    confined = 1 / (1 - poisson**2 * ratio(softer, jnp.maximum(warp, weft)))
    return confined * warp, confined * weft, confined * poisson * softer, shear


def _strained(given: Given, offsets: Array) -> tuple[_Threads, _Threads, Array, Array]:
    """Now and at rest; the strains of warp, weft and shear; and their stresses."""
    now, rest = (_Threads.of(given.shape, each) for each in (offsets, given.rest.reshape(offsets.shape)))
    warp, weft = now.lengths / rest.lengths - 1
    # An angle, since its cosine would stop resisting just as the threads fold onto each other.
    angle = arctan2(
        now.cosine * rest.sine - now.sine * rest.cosine, now.sine * rest.sine + now.cosine * rest.cosine
    )
    along, across, mixed, shear = _moduli(given)
    stresses = [along * warp + mixed * weft, across * weft + mixed * warp, shear * angle]
    return now, rest, jnp.stack([warp, weft, angle]), jnp.stack(stresses)


def weave(given: Given, offsets: Array) -> Response:
    """`shape` is the area, and how much of each offset makes a unit of warp, and then a unit of weft."""
    now, rest, strains, stresses = _strained(given, offsets)
    volume, (u, v), (long, wide) = given.shape[0] * given.material.thickness, now.directions, now.lengths
    amounts, pulls = given.shape[1:].reshape(2, 2), volume * stresses[:2] / rest.lengths
    # The threads times a symmetric matrix: rounding then exerts no torque, which only inertia would resist.
    lean = volume * stresses[2] / jnp.maximum(now.sine, 1e-3)
    (uu, vv), uv = pulls / now.lengths - lean * now.cosine / now.lengths**2, lean / (long * wide)
    on_warp, on_weft = uu * long * u + uv * wide * v, vv * wide * v + uv * long * u
    gradient = outer(amounts[0], on_warp) + outer(amounts[1], on_weft)

    along, across, mixed, shear = (volume * modulus for modulus in _moduli(given))
    normal = unit(cross(u, v))
    closing = cross(normal, u) / long, cross(v, normal) / wide  # the slopes of the angle
    pulled = [*(now.directions / rest.lengths[:, None])]  # and of the two stretches
    taut, flat = [*(jnp.maximum(pulls, 0) * now.lengths)], _positive_part(uu, vv, uv)
    slopes = [tuple(own) for own in with_first(amounts.T)]

    def block(a: int, b: int) -> Array:
        (pa, qa), (pb, qb) = slopes[a], slopes[b]
        angle = shear * (pb * closing[0] + qb * closing[1])
        return (
            outer(pulled[0], pa * (along * pb * pulled[0] + mixed * qb * pulled[1]))
            + outer(pulled[1], qa * (across * qb * pulled[1] + mixed * pb * pulled[0]))
            + outer(closing[0], pa * (angle + taut[0] * pb * closing[0]))
            + outer(closing[1], qa * (angle + taut[1] * qb * closing[1]))
            + outer(normal, (flat[0] * pa * pb + flat[1] * qa * qb + flat[2] * (pa * qb + qa * pb)) * normal)
        )

    return Response(0.5 * volume * dot(stresses, strains), gradient, block)


def _overload(given: Given, offsets: Array) -> Array:
    """It is threads that break."""
    warp, weft, _ = _strained(given, offsets)[3]
    return ratio(jnp.maximum(warp, weft), given.material.tear_stress)


def _positive_part(uu: Array, vv: Array, uv: Array) -> tuple[Array, Array, Array]:
    """Of a symmetric 2×2 matrix."""
    mean, radius = 0.5 * (uu + vv), root(0.25 * (uu - vv) ** 2 + uv**2)
    lower = jnp.minimum(mean - radius, 0)
    kept = jnp.where(lower < 0, ratio(jnp.maximum(mean + radius, 0), 2 * radius), 1)
    return kept * (uu - lower), kept * (vv - lower), kept * uv


def _elements(part: Part) -> Group | None:
    if part.warp is None:
        return None
    sides = part.points[part.simplices[:, 1:]] - part.points[part.simplices[:, :1]]
    weft = np.cross(np.cross(sides[:, 0], sides[:, 1]), part.warp) / (2 * part.sizes[:, None])
    amounts = np.linalg.inv(sides @ np.stack([part.warp, weft], axis=2))
    return Group(part.simplices, np.vstack([part.sizes, amounts.reshape(-1, 4).T]))


WEAVE = Potential("weave", weave, _elements, parameters=(*MODULI, TEAR_STRESS), overload=_overload)
