"""A shell that yields in bending, from its faces inwards.

It first does where the faces hold the elastic energy of the yield stress in a tensile test (Beltrami's
criterion). The state is the three hinges' plastic angles, the faces' plastic strain, and a forecast.
"""

from dataclasses import replace

import jax.numpy as jnp
from jax import Array

from cubicsim.engine.potentials.potential import Given, Group, Part, Readout, Response
from cubicsim.engine.potentials.library.shell_bending import SHELL_BENDING, bent, hinged, measured, rigidity
from cubicsim.engine.potentials.plasticity import (
    PLASTIC,
    bent_plate,
    flow,
    plastic_state,
    softened,
    yield_strain,
    yields,
)
from cubicsim.linalg.vectors import apply, cross, namespace, norm, outer, ratio
from cubicsim.xla.fusion import once


def creases(given: Given, offsets: Array) -> Response:
    material, state = given.material, plastic_state(given)
    (sine, cosine), area = once((jnp.sin(state[:3]), jnp.cos(state[:3]))), given.rest[6]
    at_rest = given.rest[:3], given.rest[3:6]
    rest = jnp.concatenate([at_rest[0] * cosine + at_rest[1] * sine, at_rest[1] * cosine - at_rest[0] * sine])
    hinges, stiffness, trial = measured(given._replace(rest=once(rest)), offsets)

    # The energy is rigidity·area·curvature²/2, whatever sets the rigidity.
    scale = once(ratio(material.thickness**2 / (4 * (1 - material.poisson**2) * area), rigidity(material)))
    limit, hardening = yield_strain(given, material.young), material.hardening / material.young
    weighted = once(scale * apply(stiffness, trial))
    flowed = flow(trial, limit, state[3], hardening, bent_plate, weighted)
    lost, forecast = softened(given, 4, trial, flowed.kept * flowed.normal, flowed.load, flowed.softening)
    softer = once(flowed.kept * (stiffness - outer(ratio(lost, scale) * flowed.normal, flowed.normal)))
    tangent = bent(hinges, softer, trial).block
    assert callable(tangent)
    return bent(hinges, stiffness, flowed.kept * trial)._replace(
        state=jnp.concatenate([state[:3] + (1 - flowed.kept) * trial, flowed.hardened[None], forecast]),
        tangent=tangent,
        readout=Readout(3, flowed.hardened),
    )


def _rest(offsets: Array) -> Array:
    area = 0.5 * norm(cross(offsets[0], offsets[1]))
    return namespace(offsets).concatenate([SHELL_BENDING.rest(offsets), area[None]])


def _elements(part: Part) -> Group | None:
    return hinged(part) if yields(part) else None


CREASES = replace(
    SHELL_BENDING,
    name="creases",
    evaluate=creases,
    elements=_elements,
    rest=_rest,
    parameters=(*SHELL_BENDING.parameters, *PLASTIC),
    state=9,
    optional=True,
    shown=True,
)
