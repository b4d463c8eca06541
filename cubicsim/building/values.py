"""A description's numbers, and the names by which `Model.with_values` knows them."""

from typing import Any

import numpy as np

from cubicsim.description.description import Body, Description, Motor, Plane
from cubicsim.energies import barrier
from cubicsim.energies.registry import PARAMETERS
from cubicsim.model.parameters import FRICTION, MOVING, UNSET
from cubicsim.model.values import Keys, Material, Values

_NO_LIMIT = 1e30  # a motor's force, where none is given


def numbers_of(body: Body | Plane) -> dict[str, float]:
    """The parameters that were given or have a default."""
    given = vars(body) | {each.name: each.value for each in getattr(body, "numbers", ())}
    found = {name: given.get(name, parameter.default) for name, parameter in PARAMETERS.items()}
    return {name: value for name, value in found.items() if value is not None}


def body_keys(body: Body | None) -> Keys:
    """The numbers that have an effect on a body, or on a plane."""
    if body is None:
        return ((FRICTION.name, FRICTION.range),)
    given = numbers_of(body)
    keys: Keys = tuple(
        (name, parameter.range)
        for name, parameter in PARAMETERS.items()
        if body.kind in parameter.kinds and (given.get(name) or not parameter.switches)
    )
    return (*keys, ("force", "any")) if body.kind in MOVING else keys


def motor_keys(motor: Motor | None) -> Keys:
    if motor is None:
        return ()
    return ("target" if motor.speed is None else "speed", "any"), ("max_force", "non-negative")


def assemble(description: Description) -> Values:
    settings = description.settings
    everything: list[Body | Plane] = [*description.bodies, *description.planes]
    named = {body.name: body for body in everything}
    numbers = [numbers_of(named[name]) for name in description.order]
    material = {name: np.array([own.get(name, UNSET) for own in numbers], float) for name in PARAMETERS}
    forces = [getattr(named[name], "force", (0, 0, 0)) for name in description.order]
    motors = [joint.motor for joint in description.joints]
    goals = [(motor.speed or motor.target or 0) if motor else 0 for motor in motors]
    units = [180 / np.pi if joint.kind == "hinge" else 1 for joint in description.joints]
    fields: dict[str, Any] = {
        "dt": float(settings.dt),
        "gravity": np.array(settings.gravity, float),
        "tolerance": float(settings.tolerance),
        "max_iterations": int(settings.max_iterations),
        "retry": settings.retry,
        "longest_substep": 1.0,
        "bdf2": settings.integrator == "bdf2",
        "barrier": list(barrier.ENERGIES).index(settings.barrier),
        "gap": float(settings.gap),
        "friction": float(settings.friction),
        "bodies": Material(material | {"force": np.array(forces, float).T}),
        "pair_friction": np.array(
            [UNSET, *(UNSET if pair.friction is None else pair.friction for pair in description.pairs)], float
        ),
        "motor_goal": np.array(goals, float) * units,
        "motor_force": np.array([min(motor.max_force, _NO_LIMIT) if motor else 0 for motor in motors], float),
    }
    return Values(**fields)
