"""The dotted names of the numbers that can change in a model, and changing them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.base.messages import nearest
from cubicsim.building.parts import numbers_of
from cubicsim.building.setup import Setup
from cubicsim.building.values import VARIATION, Values
from cubicsim.description.description import Body, Joint, Plane
from cubicsim.description.tears import has_weak_seams
from cubicsim.engine.potentials.parameters import (
    COMMON,
    ELASTIC,
    FRICTION,
    MOVING,
    RESTITUTION,
    ROLLING,
    Range,
)
from cubicsim.engine.potentials.registry import DECLARED
from cubicsim.xla.calling import is_traced, namespace

_SCENE_KEYS: dict[str, Range] = {
    "simulation.dt": "positive",
    "simulation.gravity": "any",
    "simulation.tolerance": "positive",
    "simulation.max_iterations": "positive",
    "contact.gap": "positive",
    "contact.friction": "non-negative",
}
_MASS = "mass"  # is no value itself, but sets the density


class Place(NamedTuple):
    value: str
    row: int | None
    range: Range


def places_of(setup: Setup) -> dict[str, Place]:
    """Of the numbers that have an effect."""
    description, values = setup.description, setup.values
    places = {key: Place(key, None, allowed) for key, allowed in _SCENE_KEYS.items()}
    everything: list[Body | Plane] = [*description.bodies, *description.planes]
    for row, body in enumerate(everything):
        for key, allowed in _body_keys(body, setup):
            places[f"bodies.{body.name}.{key}"] = Place(key, row, allowed)
    for row, joint in enumerate(description.joints):
        for key, name, allowed in _joint_keys(joint):
            places[f"joints.{joint.name or row}.{key}"] = Place(f"joint.{name}", row, allowed)
    for row, tether in enumerate(description.tethers):
        places[f"{tether.key}.stiffness"] = Place("tether.stiffness", row, "positive")
    for row, pair in enumerate(description.pairs):
        keys: list[tuple[str, Range, bool]] = [
            ("friction", "non-negative", True),
            ("restitution", "fraction", setup.rebounds),
            ("adhesion", "non-negative", pair.adhesion is not None),
        ]
        places |= {
            f"pairs.{row}.{key}": Place(f"pair.{key}", row + 1, allowed) for key, allowed, has in keys if has
        }
    if setup.rebounds:
        places["contact.restitution"] = Place("contact.restitution", None, "fraction")
    for row in range(len(description.stitches) * has_weak_seams(description)):
        places |= {
            f"stitches.{row}.{key}": Place(f"seam.{key}", row, "positive")
            for key in ("strength", "tear_stress")
        }
    if any({"drag", "pressure"} & numbers_of(body).keys() for body in description.bodies):
        places |= {
            (key := f"simulation.air_{name}"): Place(key, None, "non-negative")
            for name in ("density", "pressure")
        }
        for row in range(gusts := len(values["simulation.wind"])):
            places["simulation.wind" + f".{row}.velocity" * (gusts > 1)] = Place(
                "simulation.wind", row, "any"
            )
    return places


def _body_keys(body: Body | Plane, setup: Setup) -> list[tuple[str, Range]]:
    bouncing = (RESTITUTION,) * setup.rebounds
    if isinstance(body, Plane):
        return [(each.name, each.range) for each in (FRICTION, *bouncing)]
    given, declared = numbers_of(body), (each for own in setup.elements for each in own.potential.parameters)
    keys: list[tuple[str, Range]] = [
        (each.name, each.range)
        for each in (*COMMON, ROLLING, *bouncing, *declared)
        if body.kind in each.kinds
        and (each.name, body.kind) != ("radius", "grains")  # it decides where they start
        and (not each.switches or (each.name in given if each.name in DECLARED else given[each.name]))
    ]
    return [*keys, ("force", "any"), (_MASS, "positive")] if body.kind in MOVING else keys


def _joint_keys(joint: Joint) -> list[tuple[str, str, Range]]:
    """Each with its name among `motors.NUMBERS`."""
    if joint.kind not in ("hinge", "slider"):
        return []
    keys: list[tuple[str, str, Range]] = [
        (key, key, "non-negative") for key in ("damping", "friction", "armature", "stiffness")
    ]
    keys.append(("rest", "rest", "any"))
    if not (motor := joint.motor):
        return keys
    keys += [(f"motor.{motor.goal}", "goal", "any"), ("motor.max_force", "max_force", "non-negative")]
    if motor.stiffness:
        return [
            *keys,
            ("motor.stiffness", "motor_stiffness", "positive"),
            ("motor.damping", "motor_damping", "non-negative"),
        ]
    if motor.damping:
        return [*keys, ("motor.damping", "motor_damping", "positive")]
    return [*keys, ("motor.max_speed", "max_speed", "positive")] if motor.goal == "target" else keys


@jax.enable_x64(True)
def changed(setup: Setup, places: Mapping[str, Place], values: Values, changes: Mapping[str, Any]) -> Values:
    for key in changes:
        if key not in places:
            raise SceneError(
                f"{key!r} is not a number of this model that can change without building it again"
                + nearest(key, [*places])
            )
    values = dict(values)
    # Masses come last, since a thickness changes what density they need.
    for key, value in sorted(changes.items(), key=lambda change: places[change[0]].value == _MASS):
        (name, row, allowed), xp = places[key], namespace(values, value)
        if name == _MASS:
            mass = _checked(key, value, allowed, (), setup.real)
            new = values["density"][row] * mass / setup.derivation.source_masses(values, xp)[row]
            values["density"] = with_rows(values["density"], row, new)
        elif name == "simulation.dt":
            exact = _checked(key, value, allowed, (), np.float64)
            rounded = exact.astype(setup.real)
            remainder = 0 * rounded if xp is not np else (exact - rounded).astype(setup.real)
            values[name] = xp.stack([rounded, remainder])
        elif row is None:
            values[name] = _checked(key, value, allowed, values[name].shape, values[name].dtype)
        elif key.startswith("bodies.") and _is_field(name, setup.description.bodies[row : row + 1], value):
            values |= _with_field(setup, values, key, value, places[key])
        else:
            values[name] = with_rows(
                values[name], row, _checked(key, value, allowed, values[name].shape[1:], setup.real)
            )
    return values


def with_rows(array: Any, rows: Any, new: Any) -> Any:
    if is_traced((array, new)):
        return jax.numpy.asarray(array).at[rows].set(new.astype(array.dtype))
    array = np.array(array)
    array[rows] = new
    return array


def _is_field(name: str, bodies: tuple[Body, ...], value: Any) -> bool:
    """Only friction varies over a body that does not deform."""
    is_array = isinstance(value, list | tuple) or np.ndim(value) > 0
    return is_array and name != "force" and any(name == "friction" or body.kind in ELASTIC for body in bodies)


def _with_field(setup: Setup, values: Values, key: str, field: Any, place: Place) -> Values:
    """With a number for each of a body's vertices."""
    name, row, allowed = place
    if VARIATION + name not in values:
        raise SceneError(f"{key} must be one number, since the scene gives no body an array for {name}")
    span = setup.nodes.surface.span(row or 0)
    field = _checked(key, field, allowed, (int(span.stop - span.start),), setup.real)
    mean = abs(field).mean()
    mean = namespace(mean).where(mean > 0, mean, 1)  # or zeros would have no derivative
    return {
        name: with_rows(values[name], row, mean),
        VARIATION + name: with_rows(values[VARIATION + name], span, field / mean),
    }


def _checked(key: str, value: Any, allowed: Range, shape: tuple[int, ...], dtype: Any) -> Any:
    try:
        array = namespace(value).asarray(value, np.float64)
    except (TypeError, ValueError):
        array = None
    if array is None or value is None or isinstance(value, str):
        raise SceneError(f"{key} must be a number, not {value!r}")
    if array.shape != shape:
        wanted = {(): "one number", (3,): "three numbers"}.get(shape) or f"one number or {shape[0]}"
        raise SceneError(f"{key} must be {wanted}, not of shape {array.shape}")
    if is_traced(array):
        return array.astype(dtype)
    if shape and allowed != "any":
        for extreme in array.min(), array.max():
            _checked(key, float(extreme), allowed, (), dtype)
        return array.astype(dtype)
    if not np.isfinite(array).all():
        raise SceneError(f"{key} must be finite, not {value}")
    if allowed == "poisson" and not 0 <= array < 0.5:
        raise SceneError(f"{key} must be at least 0 and below 0.5, not {value}")
    if allowed == "fraction" and not 0 <= array <= 1:
        raise SceneError(f"{key} must be from 0 to 1, not {value}")
    if dtype == np.int32 and array % 1:
        raise SceneError(f"{key} must be a whole number, not {value}")
    if (allowed == "positive" and array <= 0) or (allowed == "non-negative" and array < 0):
        raise SceneError(
            f"{key} must be {'positive' if allowed == 'positive' else 'zero or more'}, not {value}"
        )
    return array.astype(dtype)
