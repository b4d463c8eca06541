"""The numbers of a model that can change without recompiling, and their dotted names."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.base.errors import SceneError

Keys = tuple[tuple[str | None, tuple[str, ...]], ...]  # of each body or joint: its name, and its numbers
UNSET = -1.0  # of a friction or a stiffness


class BodyValues(NamedTuple):
    """A value for each body."""

    density: Array
    young: Array
    poisson: Array
    damping: Array
    stiffness: Array
    thickness: Array
    radius: Array
    strain_limit: Array
    friction: Array
    force: Array  # (3, bodies)

    @property
    def section(self) -> Array:
        """What turns a body's area or length into volume."""
        return jnp.where(
            self.thickness > 0, self.thickness, jnp.where(self.radius > 0, np.pi * self.radius**2, 1)
        )

    @property
    def room(self) -> Array:
        # Rounded up, or a pair that is crushed to a gap of nothing would lie within its true thickness.
        return (0.5 * self.thickness + self.radius) * (1 + 4 * float(np.finfo(np.float32).eps))


class Values(NamedTuple):
    dt: Array
    gravity: Array
    tolerance: Array
    max_iterations: Array
    retry: Array
    longest_substep: Array  # as a share of dt: 1, but for tests of what cutting a step changes
    gap: Array
    friction: Array
    bodies: BodyValues
    pair_friction: Array  # the first is UNSET, for bodies that make no exception
    motor_goal: Array  # a speed or a target, in degrees or metres
    motor_force: Array


_SCENE_KEYS = {
    "simulation.dt": "dt",
    "simulation.gravity": "gravity",
    "simulation.tolerance": "tolerance",
    "simulation.max_iterations": "max_iterations",
    "contact.gap": "gap",
    "contact.friction": "friction",
}
_MOTOR_KEYS = {"speed": "motor_goal", "target": "motor_goal", "max_force": "motor_force"}
_ANY_SIGN = {"gravity", "force", "speed", "target", "poisson"}
_MAY_BE_ZERO = {"friction", "damping", "max_force"}


def nearest(name: str, known: Sequence[str]) -> str:
    close = get_close_matches(str(name), known, n=1)
    return f"; did you mean {close[0]!r}?" if close else ""


def changed(values: Values, changes: Mapping[str, Any], bodies: Keys, motors: Keys) -> Values:
    places: dict[str, tuple[str, int | None]] = {key: (name, None) for key, name in _SCENE_KEYS.items()}
    for row, (body, keys) in enumerate(bodies):
        places |= {f"bodies.{body}.{key}": (key, row) for key in keys}
    for row, (joint, keys) in enumerate(motors):
        places |= {f"joints.{joint or row}.motor.{key}": (_MOTOR_KEYS[key], row) for key in keys}
    places |= {
        f"pairs.{row - 1}.friction": ("pair_friction", row)
        for row in range(1, values.pair_friction.shape[-1])
    }

    with jax.enable_x64(values.dt.dtype == jnp.float64 or jax.config.values["jax_enable_x64"]):
        for key, value in changes.items():
            if key not in places:
                raise SceneError(
                    f"{key!r} is not a number of this model that can change without building it again"
                    + nearest(key, [*places])
                )
            name, place = places[key]
            owner: Any = values.bodies if key.startswith("bodies.") else values
            old = getattr(owner, name)
            new = _checked(key, value, old.shape if place is None else old.shape[:-1], old.dtype)
            owner = owner._replace(
                **{name: new if place is None else jnp.asarray(old).at[..., place].set(new)}
            )
            values = values._replace(bodies=owner) if isinstance(owner, BodyValues) else owner
    return values


def _is_known(value: Any) -> bool:
    return not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))


def _checked(key: str, value: Any, shape: tuple[int, ...], dtype: Any) -> Array:
    try:
        array = jnp.asarray(value, dtype)
    except (TypeError, ValueError):
        raise SceneError(f"{key} must be a number, not {value!r}") from None
    if array.shape != shape:
        raise SceneError(
            f"{key} must be {'three numbers' if shape else 'one number'}, not of shape {array.shape}"
        )
    if _is_known(value):
        name, known = key.rsplit(".", 1)[1], np.asarray(value, np.float64)
        if not np.isfinite(known).all():
            raise SceneError(f"{key} must be finite, not {value}")
        if name == "poisson" and not 0 <= known < 0.5:
            raise SceneError(f"{key} must be at least 0 and below 0.5, not {value}")
        if name == "max_iterations" and known % 1:
            raise SceneError(f"{key} must be a whole number, not {value}")
        if name not in _ANY_SIGN and (known < 0 or (known == 0 and name not in _MAY_BE_ZERO)):
            raise SceneError(
                f"{key} must be {'zero or more' if name in _MAY_BE_ZERO else 'positive'}, not {value}"
            )
    return array
