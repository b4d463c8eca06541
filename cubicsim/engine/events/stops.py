"""A joint or a tendon that reaches its limit. BDF2 would throw it back, so backward Euler takes the stop."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.engine.events.impacts import take_plainly
from cubicsim.engine.potentials.elements import Elements
from cubicsim.engine.potentials.potential import Given
from cubicsim.engine.scene import each_member
from cubicsim.engine.substeps import AGAIN
from cubicsim.kernel.loops import when


def judge(elements: Elements, island: Array) -> None:
    def is_new(given: Given) -> Array:
        now, before = (jnp.sign(own[elements.potential.stop]) for own in (given.latest, given.carried))
        return ((now != 0) & (now != before)).astype(np.int32)

    found = each_member(island, lambda body: elements.each(body, is_new, "max"), "max")
    when((found > 0) & (AGAIN[island] == 0), lambda: take_plainly(island))
