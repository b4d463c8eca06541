"""What all that yields has in common: the return to the yield surface, and Newton's matrix there.

Strains are elastic ones, in a norm in which the material first yields at `limit`. Hardening is isotropic.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from cubicsim.engine.angles import arctan2
from cubicsim.engine.potentials.parameters import Parameter
from cubicsim.engine.potentials.potential import Given, Part
from cubicsim.engine.vectors import dot, norm, ratio, root

_KINDS = ("solid", "shell", "rod")
YIELD_STRESS = Parameter(
    "yield_stress",
    "Pa",
    None,
    _KINDS,
    "positive",
    "The stress past which it stays deformed. By default, none.",
    switches=True,
)
HARDENING = Parameter(
    "hardening", "Pa", 0.0, _KINDS, "non-negative", "The rise of yield_stress with plastic strain."
)
PLASTIC = (YIELD_STRESS, HARDENING)

_SOFTEST = 1e-3  # of the secant, in Newton's matrix, which must stay definite in float32
_NEVER = 1e6  # a strain
_CRUSHED = 0.1  # of its volume or area, below which an element has no shape to flow from

# A section's load and its slope, against the strain of its outer fibre. Both are 1 at first yield.
Curve = Callable[[Array], tuple[Array, Array]]


def uniform(strain: Array) -> tuple[Array, Array]:
    return jnp.ones_like(strain), jnp.zeros_like(strain)


def bent_plate(strain: Array) -> tuple[Array, Array]:
    return 1.5 - 0.5 / strain**2, 1 / strain**3


def bent_wire(strain: Array) -> tuple[Array, Array]:
    core = 1 / strain  # the part of the diameter that is still elastic
    chord = root(1 - core**2)
    angle = arctan2(core, chord)
    load = strain * angle + (5 - 2 * core**2) * chord / 3
    return 2 / np.pi * load, 2 / np.pi * (angle - core * (1 - 2 * core**2) * chord)


def twisted_wire(strain: Array) -> tuple[Array, Array]:
    return (4 - 1 / strain**3) / 3, 1 / strain**4


def yields(part: Part) -> bool:
    return YIELD_STRESS.name in part.values


def yield_strain(given: Given, modulus: Array) -> Array:
    """Damping is elastic about the substep's start, and so never yields."""
    stress = given.material.yield_stress
    return jnp.where((stress > 0) & ~jnp.asarray(given.viscous), stress / modulus, _NEVER)


def unless_crushed(limit: Array, size: Array) -> Array:
    """An element that is squashed flat or inverted stays elastic, and so recovers."""
    return limit / jnp.clip((size - _CRUSHED) / (2 * _CRUSHED), 1 / _NEVER, 1)


def plastic_state(given: Given) -> Array:
    """The state, which damping's turn must not see."""
    return jnp.where(given.viscous, 0, given.carried)


class Flow(NamedTuple):
    kept: Array  # the fraction of the trial strain that stays elastic
    hardened: Array  # the accumulated plastic strain
    normal: Array  # the slope of the strain's norm
    load: Array  # that norm after the return
    softening: Array  # the fraction of the secant stiffness that the tangent lacks along the normal


def flow(
    trial: Array, limit: Array, hardened: Array, hardening: Array, curve: Curve, weighted: Array | None = None
) -> Flow:
    """The radial return, in closed form. `hardening` is over the modulus that `limit` is of.

    The square of the strain's norm is trial · weighted.
    """
    weighted = trial if weighted is None else weighted
    size = root(dot(trial, weighted))
    reached = jnp.maximum((size + hardened) / limit, 1)  # had it been loaded one way all along
    fixed, share = lax.stop_gradient(reached), hardening / (1 + hardening)
    load, slope = curve(fixed)
    load = (1 - share) * (load + slope * (reached - fixed)) + share * reached
    yielding = load * limit < size
    kept = jnp.where(yielding, load * limit, 1) / jnp.where(yielding, size, 1)
    softening = jnp.where(yielding, 1 - ((1 - share) * slope + share) / kept, 0)
    normal = weighted / jnp.maximum(size, 1e-12)
    return Flow(kept, hardened + (1 - kept) * size, normal, kept * size, softening)


def softened(
    given: Given, row: int, point: Array, secant: Array, load: Array, softening: Array
) -> tuple[Array, Array]:
    """How much of the true `softening` Newton's matrix takes, and a forecast of the load, for the state.

    With all of it, an element that should unload would be thrown from one side of the yield surface to the
    other. So it takes the part of the load that the last iterate foresaw, as a primal-dual method does.
    The forecast is linear in `point`, along which `secant` is the load's slope. Where that is the offsets,
    it leaves out the stretch that a straight step gives whatever turns, which the next step takes back.
    It has two rows more than `point`, and begins at `row` of the state.
    """
    point, secant = point.ravel(), secant.ravel()
    carried, last = (each[row : row + len(point) + 2] for each in (given.carried, given.latest))
    point, secant, load, softening, last = lax.stop_gradient((point, secant, load, softening, last))
    slope, is_guess = last[2:], (last == carried).all()  # no solve has foreseen the first iterate
    foreseen = last[0] + jnp.where(is_guess, 0, dot(slope, point) - last[1])
    alike = ratio(dot(slope, secant), norm(slope) * norm(secant))
    lost = jnp.clip(ratio(foreseen * alike, load), -1, 1) * jnp.clip(softening, 0, 1 - _SOFTEST)
    slope = (1 - lost) * secant
    return lost, jnp.concatenate([load[None], dot(slope, point)[None], slope])
