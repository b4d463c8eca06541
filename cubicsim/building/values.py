"""A description's numbers, and the names by which `Model.with_values` knows them."""

from typing import Any

import numpy as np

from cubicsim.description.description import ALPHA, Body, Description, Gusts, Joint, Motor, Plane, Settings
from cubicsim.description.tears import has_weak_seams
from cubicsim.engine.potentials import barrier
from cubicsim.engine.potentials.registry import DECLARED, PARAMETERS
from cubicsim.model.air import Air
from cubicsim.engine.potentials.parameters import FRICTION, MOVING, RESTITUTION, UNSET
from cubicsim.model.values import JointValues, Keys, Material, Values

_NO_LIMIT = 1e30  # a motor's force or speed, where none is given
_PASSIVE = ("damping", "friction", "armature", "stiffness")


def numbers_of(body: Body | Plane) -> dict[str, float]:
    """The parameters that were given or have a default."""
    given = vars(body) | {each.name: each.value for each in getattr(body, "numbers", ())}
    found = {name: given.get(name, parameter.default) for name, parameter in PARAMETERS.items()}
    return {name: value for name, value in found.items() if value is not None}


def body_keys(body: Body | None, held: list[str]) -> Keys:
    """The numbers that have an effect on a body, or on a plane, among those that the model has `held`."""
    if body is None:
        return tuple((each.name, each.range) for each in (FRICTION, RESTITUTION) if each.name in held)
    given = numbers_of(body)
    keys: Keys = tuple(
        (name, parameter.range)
        for name, parameter in PARAMETERS.items()
        if name in held
        and body.kind in parameter.kinds
        and (name, body.kind) != ("radius", "grains")  # it decides where they start
        and (not parameter.switches or (name in given if name in DECLARED else given[name]))
    )
    return (*keys, ("force", "any")) if body.kind in MOVING else keys


def joint_keys(joint: Joint) -> Keys:
    if joint.kind not in ("hinge", "slider"):
        return ()
    keys: Keys = (*((key, "non-negative") for key in _PASSIVE), ("rest", "any"))
    if not (motor := joint.motor):
        return keys
    keys += (f"motor.{motor.goal}", "any"), ("motor.max_force", "non-negative")
    if motor.stiffness:
        return *keys, ("motor.stiffness", "positive"), ("motor.damping", "non-negative")
    if motor.damping:
        return *keys, ("motor.damping", "positive")
    return (*keys, ("motor.max_speed", "positive")) if motor.goal == "target" else keys


def joint_values(joint: Joint) -> list[float]:
    """A motor's goal and its largest force, and then as `JointValues`."""
    motor = joint.motor or Motor(force=0, max_force=0)
    return [
        getattr(motor, motor.goal) / (1 if motor.goal == "force" else joint.unit),
        min(motor.max_force, _NO_LIMIT),
        motor.stiffness,
        motor.damping,
        min(motor.max_speed / joint.unit, _NO_LIMIT),
        *(getattr(joint, key) for key in _PASSIVE),
        joint.rest / joint.unit,
    ]


def air_of(settings: Settings) -> Air:
    wind = (
        settings.wind if isinstance(settings.wind, Gusts) else Gusts(np.zeros(1), np.array([settings.wind]))
    )
    fields: list[Any] = [
        float(settings.air_density),
        float(settings.air_pressure),
        wind.times,
        wind.velocities.T,
    ]
    return Air(*fields)


def only(values: Values, held: list[str]) -> Values:
    """Without the parameters of optional energies that the model lacks, which would change its program."""
    return values._replace(bodies=Material({name: getattr(values.bodies, name) for name in (*held, "force")}))


def assemble(description: Description) -> Values:
    settings = description.settings
    everything: list[Body | Plane] = [*description.bodies, *description.planes]
    named = {body.name: body for body in everything}
    numbers = [numbers_of(named[name]) for name in description.order]
    material = {name: np.array([own.get(name, UNSET) for own in numbers], float) for name in PARAMETERS}
    forces = [getattr(named[name], "force", (0, 0, 0)) for name in description.order]
    joints = np.reshape(
        [joint_values(joint) for joint in description.joints], (-1, 2 + len(JointValues._fields))
    ).T
    fields: dict[str, Any] = {
        "dt": float(settings.dt),
        "gravity": np.array(settings.gravity, float),
        "tolerance": float(settings.tolerance),
        "max_iterations": int(settings.max_iterations),
        "retry": settings.retry,
        "longest_substep": 1.0,
        "bdf2": settings.integrator != "backward-euler",
        "barrier": 0 if settings.barrier in barrier.REGISTERED else barrier.names().index(settings.barrier),
        "gap": float(settings.gap),
        "friction": float(settings.friction),
        "bodies": Material(material | {"force": np.array(forces, float).T}),
        "pair_friction": np.array(
            [UNSET, *(UNSET if pair.friction is None else pair.friction for pair in description.pairs)], float
        ),
        "motor_goal": joints[0],
        "motor_force": joints[1],
        "joints": joints[2:],
        "air": air_of(settings) if any("drag" in own or "pressure" in own for own in numbers) else None,
        "tether_stiffness": np.array([each.stiffness for each in description.tethers], float)
        if description.tethers
        else None,
        "variation": {
            name: np.concatenate([body.factors(name) for body in description.bodies])
            for name in sorted({each.name for body in description.bodies for each in body.variation})
        }
        or None,
    }
    if has_weak_seams(description):
        limits = [(each.strength or UNSET, each.tear_stress or UNSET) for each in description.stitches]
        fields["seams"] = np.array(limits, float).T
    stated = [settings.restitution, *(pair.restitution for pair in description.pairs)]
    is_alpha = settings.integrator == ALPHA
    if (
        is_alpha
        or any(each is not None for each in stated)
        or any(RESTITUTION.name in own for own in numbers)
    ):
        fields["restitution"] = float(is_alpha if stated[0] is None else stated[0])
        fields["pair_restitution"] = np.array(
            [UNSET, *(UNSET if each is None else each for each in stated[1:])]
        )
    if any(pair.adhesion is not None for pair in description.pairs):
        fields["pair_adhesion"] = np.array([0.0, *(pair.adhesion or 0.0 for pair in description.pairs)])
    return Values(**fields)
