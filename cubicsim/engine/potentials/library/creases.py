"""A shell that yields in bending, from its faces inwards.

It first does where the faces hold the elastic energy of the yield stress in a tensile test (Beltrami's
criterion). The state is the three hinges' plastic angles, the faces' plastic strain, and a forecast.
"""

from dataclasses import replace

import jax.numpy as jnp
from jax import Array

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
from cubicsim.engine.potentials.potential import (
    Given,
    Group,
    Part,
    Readout,
    Response,
)
from cubicsim.engine.vectors import cross, dot, norm, outer, ratio


def creases(given: Given, offsets: Array) -> Response:
    material, state, area = given.material, plastic_state(given), given.rest[6]
    sine, cosine, (rest_sine, rest_cosine) = (
        jnp.sin(state[:3]),
        jnp.cos(state[:3]),
        given.rest[:6].reshape(2, 3),
    )
    rest = jnp.concatenate([rest_sine * cosine + rest_cosine * sine, rest_cosine * cosine - rest_sine * sine])
    hinges, stiffness, trial = measured(given._replace(rest=rest), offsets)

    # The energy is rigidity·area·curvature²/2, whatever sets the rigidity.
    scale = ratio(material.thickness**2 / (4 * (1 - material.poisson**2) * area), rigidity(material))
    limit, hardening = yield_strain(given, material.young), material.hardening / material.young
    flowed = flow(trial, limit, state[3], hardening, bent_plate, scale * dot(stiffness, trial))
    lost, forecast = softened(given, 4, trial, flowed.kept * flowed.normal, flowed.load, flowed.softening)
    softer = flowed.kept * (stiffness - outer(ratio(lost, scale) * flowed.normal, flowed.normal))
    return bent(hinges, stiffness, flowed.kept * trial)._replace(
        state=jnp.concatenate([state[:3] + (1 - flowed.kept) * trial, flowed.hardened[None], forecast]),
        tangent=bent(hinges, softer, trial).block,
        readout=Readout(3, flowed.hardened),
    )


def _rest(offsets: Array) -> Array:
    area = 0.5 * norm(cross(offsets[0], offsets[1]))
    return jnp.concatenate([SHELL_BENDING.rest(offsets), area[None]])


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
    relieved=True,
    shown=True,
)
