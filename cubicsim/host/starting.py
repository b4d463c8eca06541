"""The model and the first state of a scene, after its pre-roll."""

from dataclasses import replace

import jax

from cubicsim.base.errors import SimulationError
from cubicsim.base.messages import format_point
from cubicsim.description.description import Description
from cubicsim.engine.collision.candidates import ROWS_USED
from cubicsim.host import exchange
from cubicsim.host.engine import Engine
from cubicsim.model.model import Model, build
from cubicsim.model.state import State


def model_and_state(description: Description, capacity: int | None) -> tuple[Model, State]:
    model, state = build(description, capacity)
    if not description.settings.pre_roll:
        return model, state
    setup = model.blueprint.setup
    engine = Engine(setup, setup.hooks(True), jax.devices("cpu")[0])  # the program that `step` will need
    engine.set_values(setup.derivation.tables(setup.values))
    engine.start()
    if time := engine.pre_roll():
        status, bodies, place = engine.blame()
        where = f": {' and '.join(map(repr, bodies))}, near {format_point(place)}" if place else ""
        raise SimulationError(f"{status.name}: at {time:.6g} s, in the pre-roll, a step failed{where}")
    pairs = int(engine.machine.get(ROWS_USED)[0, 0])
    model = replace(model, capacity=max(model.capacity, 2 * pairs))
    arrays = exchange.get_state(engine.machine, setup, pairs, model.capacity)
    with jax.enable_x64(True):
        return model, jax.device_put(model.blueprint.state_of(arrays))
