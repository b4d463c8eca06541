"""The numbers of a model that can change without recompiling, and their dotted names."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.base.errors import SceneError
from cubicsim.linalg.indexing import take
from cubicsim.model.air import Air
from cubicsim.engine.potentials.parameters import Range

Keys = tuple[tuple[str, Range], ...]  # the numbers of a body or a motor that have an effect
MATTER = ("density", "thickness", "radius")  # which give a vertex its mass


@jax.tree_util.register_pytree_with_keys_class
class Material:
    """An array for each `Parameter`, as an attribute: over the bodies, or over some elements."""

    def __init__(self, arrays: Mapping[str, Any]) -> None:
        vars(self).update(arrays)

    def __getattr__(self, name: str) -> Array:
        raise AttributeError(f"no energy declares the parameter {name!r}")

    @property
    def section(self) -> Array:
        """What turns a body's area or length into volume: m, m², or 1."""
        return jnp.where(
            self.thickness > 0, self.thickness, jnp.where(self.radius > 0, np.pi * self.radius**2, 1)
        )

    @property
    def offset(self) -> Array:
        """m: how far the contact surface lies from the elements."""
        # Rounded up, or a pair that is crushed to a gap of nothing would lie within its true thickness.
        return (0.5 * self.thickness + self.radius) * (1 + 4 * float(np.finfo(np.float32).eps))

    def tree_flatten_with_keys(self) -> tuple[list[Any], tuple[str, ...]]:
        names = tuple(sorted(vars(self)))
        return [(jax.tree_util.GetAttrKey(name), vars(self)[name]) for name in names], names

    @classmethod
    def tree_unflatten(cls, names: tuple[str, ...], arrays: Sequence[Any]) -> "Material":
        return cls(dict(zip(names, arrays, strict=True)))


class JointValues(NamedTuple):
    """Each is (joints,). Gains are for each radian or metre, and the rest in degrees or metres."""

    motor_stiffness: Array
    motor_damping: Array
    motor_max_speed: Array
    damping: Array
    friction: Array
    armature: Array
    stiffness: Array
    rest: Array


class Values(NamedTuple):
    dt: Array  # (), s
    gravity: Array  # (3,), m/s²
    tolerance: Array  # (), m/s
    max_iterations: Array  # ()
    retry: Array  # (), bool
    longest_substep: Array  # (), in steps: 1, but for tests of what cutting a step changes
    bdf2: Array  # (), bool: or generalised-α, where the state has its `History.rates`
    barrier: Array  # (): its place in `energies.barrier.ENERGIES`
    gap: Array  # (), m: the barrier's range d̂
    friction: Array  # ()
    bodies: Material  # each (bodies,), and `force` (3, bodies) in N
    pair_friction: Array  # (exceptions + 1,): the first is UNSET, for bodies that make no exception
    motor_goal: Array  # (joints,): a speed or a target, in degrees or metres; or a force
    motor_force: Array  # (joints,), N or N·m
    joints: Array  # (8, joints): the rows of a `JointValues`
    air: Air | None = None  # only where a body has a drag or a pressure
    seams: Array | None = None  # (2, seams): each one's strength in N and tear stress in Pa, or UNSET
    # For each parameter that varies over any body, (vertices,): the factor on that body's number.
    variation: dict[str, Array] | None = None
    tether_stiffness: Array | None = None  # (soft pins and attachments,), N/m
    restitution: Array | None = None  # (): this and the next only in a scene that gives any
    pair_restitution: Array | None = None  # as `pair_friction`
    pair_adhesion: Array | None = None  # likewise, Pa; 0 where there is none

    def varies(self, *names: str) -> bool:
        return any(name in (self.variation or {}) for name in names)

    def matter_at(self, bodies: Array, vertices: Array | slice = slice(None)) -> Material:
        """The density, thickness and radius at these vertices, whose `bodies` are given."""
        factors = self.variation or {}
        return Material(
            {
                name: take(getattr(self.bodies, name), bodies)
                * (factors[name][vertices] if name in factors else 1)
                for name in MATTER
            }
        )


_SCENE_KEYS: dict[str, Range] = {
    "simulation.dt": "positive",
    "simulation.gravity": "any",
    "simulation.tolerance": "positive",
    "simulation.max_iterations": "positive",
    "contact.gap": "positive",
    "contact.friction": "non-negative",
}
_MOTOR_FIELDS = {
    "motor.speed": "motor_goal",
    "motor.target": "motor_goal",
    "motor.force": "motor_goal",
    "motor.max_force": "motor_force",
}


def nearest(name: str, known: Sequence[str]) -> str:
    close = get_close_matches(str(name), known, n=1)
    return f"; did you mean {close[0]!r}?" if close else ""


def changed(
    values: Values,
    changes: Mapping[str, Any],
    bodies: Sequence[tuple[str, Keys]],
    motors: Sequence[tuple[str | None, Keys]],
    tethers: Sequence[str | None] = (),
    adhering: Sequence[int] = (),
) -> Values:
    places: dict[str, tuple[str, tuple[int, ...], Range]] = {
        key: (key.partition(".")[2], (), allowed) for key, allowed in _SCENE_KEYS.items()
    }
    for row, (body, keys) in enumerate(bodies):
        places |= {f"bodies.{body}.{key}": (key, (row,), allowed) for key, allowed in keys}
    for row, (joint, keys) in enumerate(motors):
        for key, allowed in keys:
            at = () if key in _MOTOR_FIELDS else (JointValues._fields.index(key.replace(".", "_")),)
            places[f"joints.{joint or row}.{key}"] = _MOTOR_FIELDS.get(key, "joints"), (*at, row), allowed
    for row, entry in enumerate(tethers):
        places[f"{entry}.stiffness"] = "tether_stiffness", (row,), "positive"
    for row in range(1, values.pair_friction.shape[-1]):
        places[f"pairs.{row - 1}.friction"] = "pair_friction", (row,), "non-negative"
        if values.pair_restitution is not None:
            places[f"pairs.{row - 1}.restitution"] = "pair_restitution", (row,), "fraction"
        if row - 1 in adhering:
            places[f"pairs.{row - 1}.adhesion"] = "pair_adhesion", (row,), "non-negative"
    if values.restitution is not None:
        places["contact.restitution"] = "restitution", (), "fraction"
    for row in range(0 if values.seams is None else values.seams.shape[-1]):
        for limit, key in enumerate(("strength", "tear_stress")):
            places[f"stitches.{row}.{key}"] = "seams", (limit, row), "positive"
    if values.air:
        places |= {
            f"simulation.air_{key}": (f"air.{key}", (), "non-negative") for key in ("density", "pressure")
        }
        gusts = len(values.air.times)
        for row in range(gusts):
            places["simulation.wind" + f".{row}.velocity" * (gusts > 1)] = "air.wind", (row,), "any"

    with jax.enable_x64(values.dt.dtype == jnp.float64 or jax.config.values["jax_enable_x64"]):
        for key, value in changes.items():
            if key not in places:
                raise SceneError(
                    f"{key!r} is not a number of this model that can change without building it again"
                    + nearest(key, [*places])
                )
            (name, place, allowed), of_body = places[key], key.startswith("bodies.")
            of_air = not of_body and name.startswith("air.")
            name = name.removeprefix("air.")
            old = getattr(values.bodies if of_body else values.air if of_air else values, name)
            new = _checked(key, value, allowed, old.shape[: old.ndim - len(place)], old.dtype)
            change = {name: jnp.asarray(old).at[..., *place].set(new) if place else new}
            if of_air and values.air:
                change = {"air": values.air._replace(**change)}  # type: ignore[dict-item]
            values = values._replace(
                **{"bodies": Material(vars(values.bodies) | change)} if of_body else change
            )  # type: ignore[arg-type]
    return values


def with_field(
    values: Values, key: str, field: Any, allowed: Range, row: int, first: int, count: int
) -> Values:
    """With a number for each of a body's `count` vertices."""
    name = key.rpartition(".")[2]
    if name not in (values.variation or {}):
        raise SceneError(f"{key} must be one number, since the scene gives no body an array for {name}")
    assert values.variation is not None
    with jax.enable_x64(True):
        field = _checked(key, field, allowed, (count,), values.dt.dtype)
        mean = jnp.mean(abs(field))
        mean = jnp.where(mean > 0, mean, 1)  # or zeros would have no derivative
        factors = jnp.asarray(values.variation[name]).at[first : first + count].set(field / mean)
        means = jnp.asarray(getattr(values.bodies, name)).at[row].set(mean)
    return values._replace(
        bodies=Material(vars(values.bodies) | {name: means}), variation=values.variation | {name: factors}
    )


def with_mass(
    values: Values, key: str, mass: Any, row: int, owners: Array, measures: Array, vertices: Array
) -> Values:
    """With the density that gives a body this mass. The last three have an item for each node."""
    bodies = values.bodies
    with jax.enable_x64(True):
        if values.varies(*MATTER):
            own = values.matter_at(owners, vertices)
            measures *= own.density * own.section / (bodies.density * bodies.section)[row]
        volume = jnp.sum(jnp.where(owners == row, measures, 0)) * bodies.section[row]
        density = _checked(key, mass, "positive", (), values.dt.dtype) / volume
        density = jnp.asarray(bodies.density).at[row].set(density)
    return values._replace(bodies=Material(vars(bodies) | {"density": density}))


def _is_known(value: Any) -> bool:
    return not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))


def _checked(key: str, value: Any, allowed: Range, shape: tuple[int, ...], dtype: Any) -> Array:
    try:
        array = jnp.asarray(value, dtype)
    except (TypeError, ValueError):
        raise SceneError(f"{key} must be a number, not {value!r}") from None
    if array.shape != shape:
        wanted = {(): "one number", (3,): "three numbers"}.get(shape) or f"one number or {shape[0]}"
        raise SceneError(f"{key} must be {wanted}, not of shape {array.shape}")
    if _is_known(value) and shape and allowed != "any":
        for extreme in np.min(value), np.max(value):
            _checked(key, float(extreme), allowed, (), dtype)
    elif _is_known(value):
        known = np.asarray(value, np.float64)
        if not np.isfinite(known).all():
            raise SceneError(f"{key} must be finite, not {value}")
        if allowed == "poisson" and not 0 <= known < 0.5:
            raise SceneError(f"{key} must be at least 0 and below 0.5, not {value}")
        if allowed == "fraction" and not 0 <= known <= 1:
            raise SceneError(f"{key} must be from 0 to 1, not {value}")
        if dtype == np.int32 and known % 1:
            raise SceneError(f"{key} must be a whole number, not {value}")
        if (allowed == "positive" and known <= 0) or (allowed == "non-negative" and known < 0):
            raise SceneError(
                f"{key} must be {'positive' if allowed == 'positive' else 'zero or more'}, not {value}"
            )
    return array
