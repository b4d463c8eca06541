"""Woven cloth: an orthotropic membrane, in the stretch of its warp and weft, and the angle between them."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.engine.potentials.potential import Corner, Energy, Family, Given, Group, Part, Response, with_first
from cubicsim.engine.potentials.library.membrane import TEAR_STRESS
from cubicsim.engine.angles import arctan2
from cubicsim.linalg.indexing import pick
from cubicsim.linalg.vectors import cross, dot, norm, outer, ratio, root, unit
from cubicsim.engine.potentials.parameters import Parameter
from cubicsim.xla.fusion import once, stored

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

    lengths: list[Array]
    directions: list[Array]
    cosine: Array  # of the angle between them
    sine: Array

    @staticmethod
    def of(shape: Array, offsets: Array) -> "_Threads":
        threads = once([p * offsets[0] + q * offsets[1] for p, q in (shape[1:3], shape[3:])])
        lengths = once([norm(thread) for thread in threads])
        u, v = once([thread / length for thread, length in zip(threads, lengths, strict=True)])
        return _Threads(lengths, [u, v], *once((dot(u, v), norm(cross(u, v)))))


def _moduli(given: Given) -> tuple[Array, Array, Array, Array]:
    """Of plane stress. `poisson` is the ratio for a pull along the stiffer threads, so any three will do."""
    warp, weft, shear = (getattr(given.material, each.name) for each in MODULI)
    poisson, softer = given.material.poisson, jnp.minimum(warp, weft)
    confined = 1 / (1 - poisson**2 * ratio(softer, jnp.maximum(warp, weft)))
    return confined * warp, confined * weft, confined * poisson * softer, shear


def _strained(given: Given, offsets: Array) -> tuple[_Threads, _Threads, list[Array], list[Array]]:
    """Now and at rest; the strains of warp, weft and shear; and their stresses."""
    now, rest = (_Threads.of(given.shape, each) for each in (offsets, given.rest.reshape(offsets.shape)))
    warp, weft = (length / before - 1 for length, before in zip(now.lengths, rest.lengths, strict=True))
    # An angle, since its cosine would stop resisting just as the threads fold onto each other.
    angle = arctan2(
        now.cosine * rest.sine - now.sine * rest.cosine, now.sine * rest.sine + now.cosine * rest.cosine
    )
    along, across, mixed, shear = _moduli(given)
    stresses = [along * warp + mixed * weft, across * weft + mixed * warp, shear * angle]
    return now, rest, once([warp, weft, angle]), once(stresses)


def weave(given: Given, offsets: Array) -> Response:
    """`shape` is the area, and how much of each offset makes a unit of warp, and then a unit of weft."""
    now, rest, strains, stresses = _strained(given, offsets)
    volume, (u, v), (long, wide) = given.shape[0] * given.material.thickness, now.directions, now.lengths
    pulls = [volume * stress / length for stress, length in zip(stresses, rest.lengths, strict=False)]
    # The threads times a symmetric matrix: rounding then exerts no torque, which only inertia would resist.
    lean = volume * stresses[2] / jnp.maximum(now.sine, 1e-3)
    uu, vv, uv = once(
        (
            pulls[0] / long - lean * now.cosine / long**2,
            pulls[1] / wide - lean * now.cosine / wide**2,
            lean / (long * wide),
        )
    )
    on_warp, on_weft = once((uu * long * u + uv * wide * v, vv * wide * v + uv * long * u))
    gradient = [given.shape[1 + k] * on_warp + given.shape[3 + k] * on_weft for k in range(2)]

    along, across, mixed, shear = (volume * modulus for modulus in _moduli(given))
    normal = once(unit(cross(u, v)))
    closing = once((cross(normal, u) / long, cross(v, normal) / wide))  # the slopes of the angle
    pulled = once((u / rest.lengths[0], v / rest.lengths[1]))  # and of the two stretches
    taut = [jnp.maximum(pull, 0) * length for pull, length in zip(pulls, now.lengths, strict=True)]
    flat = once(_positive_part(uu, vv, uv))
    slopes = stored(jnp.stack([jnp.stack(with_first(given.shape[k : k + 2])) for k in (1, 3)], 1))

    def block(a: Corner, b: Corner) -> Array:
        (pa, qa), (pb, qb) = pick(slopes, a), pick(slopes, b)
        angle = shear * (pb * closing[0] + qb * closing[1])
        return (
            outer(pulled[0], once(pa * (along * pb * pulled[0] + mixed * qb * pulled[1])))
            + outer(pulled[1], once(qa * (across * qb * pulled[1] + mixed * pb * pulled[0])))
            + outer(closing[0], once(pa * (angle + taut[0] * pb * closing[0])))
            + outer(closing[1], once(qa * (angle + taut[1] * qb * closing[1])))
            + outer(normal, (flat[0] * pa * pb + flat[1] * qa * qb + flat[2] * (pa * qb + qa * pb)) * normal)
        )

    return Response(0.5 * volume * dot(jnp.stack(stresses), jnp.stack(strains)), gradient, block)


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


WEAVE = Energy(
    "weave",
    Family.SHEETS,
    weave,
    _elements,
    per_node=2,
    parameters=(*MODULI, TEAR_STRESS),
    optional=True,
    overload=_overload,
)
