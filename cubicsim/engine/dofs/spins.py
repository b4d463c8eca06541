"""The spins of a twisting rod's segments. Each is a node that begins a substep on its segment's first vertex.

`potentials/library/rod_twist.py` says how it tells the angle.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.engine.clocks import CLOCK, time_with
from cubicsim.engine.dofs import scripts
from cubicsim.engine.dofs.vertices import (
    INERTIA,
    MOTION,
    NODES,
    REMAINDER,
    SAFE,
    TRIAL,
    VALUE,
    gathered,
    offsets_of,
)
from cubicsim.engine.scene import Parts
from cubicsim.engine.vectors import cross, dot, norm, ratio, unit
from cubicsim.kernel.loops import either
from cubicsim.kernel.tables import Space, Table, real, whole


class Segment(NamedTuple):
    spin: Array  # its node
    ends: Array  # (2,)
    script: Array  # of the pin that holds both, or -1


SEGMENTS = Parts(Space("segments"), "segments")
SEGMENT = SEGMENTS.space.table("segment", Segment(whole(), whole(2), whole()), tiled=True)
CLAMPED = NODES.table("clamped_spin", real(), varies=True)  # radians, by which a pin spins it in this substep


def land(body: Array) -> None:
    def segment(k: Array) -> None:
        spin, ends, _ = SEGMENT[k]
        tables: tuple[Table, ...] = VALUE, REMAINDER, TRIAL, SAFE, MOTION
        for table in tables:
            table[spin] = table[ends[0]]
        CLAMPED[spin] = 0

    SEGMENTS.of_body(body, segment)


@jax.enable_x64(True)
def clamp(body: Array, _: Array) -> None:
    """Once the pins have taken their nodes."""
    clock = CLOCK[body]

    def segment(k: Array) -> None:
        spin, ends, script = SEGMENT[k]

        def turned() -> Array:
            tangent = unit(offsets_of(gathered(VALUE, ends), gathered(REMAINDER, ends))[0])
            times = time_with(clock.left), time_with(clock.left - clock.size)
            before, after = (scripts.pose_at(script, time)[0].rotation for time in times)
            (w0, v0), (w1, v1) = _quaternion(before), _quaternion(after)
            # The rotation's part about the tangent, with as many whole turns as the keys ask for.
            angle = 2 * jnp.arctan2(dot(w0 * v1 - w1 * v0 + cross(v0, v1), tangent), w0 * w1 + dot(v0, v1))
            return angle + 2 * np.pi * jnp.round((dot(after - before, tangent) - angle) / (2 * np.pi))

        CLAMPED[spin] = either((script >= 0) & (INERTIA.mass[spin] == 0), turned, lambda: 0.0)

    SEGMENTS.of_body(body, segment)


def _quaternion(rotation: Array) -> tuple[Array, Array]:
    angle = norm(rotation)
    return jnp.cos(angle / 2), ratio(jnp.sin(angle / 2), angle) * rotation
