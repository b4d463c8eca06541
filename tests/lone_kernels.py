"""Parts of the engine on their own: a function of one item, or a routine on a scene's tables."""

from functools import cache
from unittest.mock import patch
from uuid import uuid4

import jax
import numpy as np

from cubicsim.building.setup import Setup
from cubicsim.engine import step
from cubicsim.engine.collision import broad_phase
from cubicsim.engine.program import routine
from cubicsim.host.engine import Engine
from cubicsim.kernel.loops import Routine, each
from cubicsim.kernel.machines import NativeMachine
from cubicsim.kernel.tables import Space, real


@cache
def _routine(function):
    return Routine(f"test {uuid4()}", function)


def run(machine, function):
    """Its code is not kept on disk, since no key follows a test's source."""
    with patch("cubicsim.kernel.compiling._kept_at", lambda name: None):
        machine.run(_routine(function))


def in_a_kernel(function, rows, shape=(), dtype=np.float64):
    """What the function gives for each row, which has this `shape`."""
    items = Space("items")
    given, found = items.table("given", real(*np.shape(rows)[1:])), items.table("found", real(*shape))
    machine = NativeMachine({}, dtype, checked=True)
    machine.write(given, rows)
    run(machine, lambda: each(items, 0, len(rows), lambda k: found.__setitem__(k, function(given[k]))))
    return machine.read(found, len(rows))


def _list_islands():
    step.prepare()
    broad_phase.SEARCH(np.int32(1))
    step.IS_READY[0] = 1


def engine_of(scene):
    """At the scene's start, with its islands listed."""
    setup = Setup(scene._describe())
    engine = Engine(setup, setup.hooks(False), jax.devices("cpu")[0], "native")
    engine.set_values(setup.derivation.tables(setup.values))
    engine.start()
    engine.machine.prepare(routine(step.take_steps))  # so that its parts come from the cache
    run(engine.machine, _list_islands)
    return engine
