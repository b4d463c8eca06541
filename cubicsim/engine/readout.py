"""What materials that remember show at their vertices, since positions alone don't tell it."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from cubicsim.engine.dofs.vertices import ALL, NODES, VERTEX
from cubicsim.engine.potentials.potential import Readout
from cubicsim.engine.scene import FRAMES, OPTIONS
from cubicsim.engine.vectors import identity, ratio
from cubicsim.kernel.loops import when
from cubicsim.kernel.tables import Space, real

_LEAST = 1e-20  # Pa: a stress of 0 says that none is stored


class Sums(NamedTuple):
    """Over the elements that show something at a node."""

    moment: Any  # (3, 3), N·m: stress times volume
    volume: Any
    twist: Any  # rad/m
    twisting: Any  # how many


FIELDS = Space("vertex_rows").table("material", real(3), padded=False)  # of the report's frames
SUMS = NODES.table("shown", Sums(real(3, 3), real(), real(), real()))
PLASTIC_STRAIN = NODES.table("plastic_strain", real())  # the most of those elements


def add(nodes: Array, readout: Readout, moment: Array) -> None:
    """`moment` is the element's gradient times its offsets."""
    stress = (0, 0) if readout.volume is None else (moment, readout.volume)
    for node in nodes[: readout.corners]:
        SUMS.add(node, Sums(*stress, *((0, 0) if readout.twist is None else (readout.twist, 1))))
        PLASTIC_STRAIN.lift(node, readout.plastic_strain)


def write(body: Array) -> None:
    """Once all its elements have added to the sums."""

    def node(i: Array) -> None:
        own = SUMS[i]
        stress = ratio(own.moment, own.volume)
        deviator = stress - identity((stress[0, 0] + stress[1, 1] + stress[2, 2]) / 3)
        mises = jnp.where(own.volume > 0, jnp.maximum(jnp.sqrt(1.5 * (deviator**2).sum()), _LEAST), 0)
        fields = jnp.stack([mises, PLASTIC_STRAIN[i], jnp.degrees(ratio(own.twist, own.twisting))])
        row = FRAMES[0] * OPTIONS.vertices[0] + VERTEX[i]
        when(VERTEX[i] >= 0, lambda: FIELDS.__setitem__(row, fields))
        SUMS[i], PLASTIC_STRAIN[i] = 0, 0

    ALL.of_body(body, node)
