"""A rod that yields along its length. Its section stays, so stress and strain are the nominal ones.

The state is the plastic strain, what has accumulated of it, and a forecast.
"""

import jax.numpy as jnp
from jax import Array

from cubicsim.engine.potentials.library.springs import length_at_rest, taut_block
from cubicsim.engine.potentials.plasticity import (
    PLASTIC,
    flow,
    plastic_state,
    softened,
    uniform,
    yield_strain,
    yields,
)
from cubicsim.engine.potentials.potential import Given, Group, Part, Potential, Readout, Response
from cubicsim.engine.vectors import norm, unit


def plastic_stretch(given: Given, offsets: Array) -> Response:
    material, state, rest, length = given.material, plastic_state(given), given.rest[0], norm(offsets[0])
    trial, young = (length - rest) / rest - state[0], material.young
    limit = yield_strain(given, young)
    flowed = flow(trial[None], limit, state[1], material.hardening / young, uniform)
    # `shape` is the length that was built, which damping's `rest` is not.
    strain, stiffness = flowed.kept * trial, young * material.section * given.shape / rest**2
    tension, direction = stiffness * rest * strain, unit(offsets[0])
    secant = flowed.kept * flowed.normal * direction / rest
    lost, forecast = softened(given, 2, offsets, secant, flowed.load, flowed.softening)
    sideways = jnp.maximum(tension, 0) * (1 / length)
    return Response(
        0.5 * tension * rest * strain,
        (tension * direction)[None],
        lambda a, b: taut_block(direction, stiffness, sideways),
        tangent=lambda a, b: taut_block(direction, stiffness * flowed.kept * (1 - lost), sideways),
        state=jnp.concatenate([jnp.stack([state[0] + (1 - flowed.kept) * trial, flowed.hardened]), forecast]),
        readout=Readout(2, flowed.hardened, material.section * length),
    )


def _elements(part: Part) -> Group | None:
    return Group(part.simplices, part.sizes) if part.kind == "rod" and yields(part) else None


PLASTIC_STRETCH = Potential(
    "plastic_stretch",
    plastic_stretch,
    _elements,
    length_at_rest,
    parameters=PLASTIC,
    state=7,
    relieved=True,
    shown=True,
)
