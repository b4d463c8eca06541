"""Where pins, colliders and planes are to go. Poses are taken in float64, and only displacements rounded."""

from collections.abc import Mapping

import jax.numpy as jnp
from jax import Array

from cubicsim.contact.setting import PlaneStep, exception, plane_slots
from cubicsim.linalg.double_float import Wide
from cubicsim.linalg.indexing import take
from cubicsim.linalg.vectors import cross, dot, norm
from cubicsim.model.model import Model, Script

_NOWHERE = 1e30  # the gap of a slot in which nothing can touch


def displacements(
    model: Model, positions: Wide, end: Array, controls: Mapping[str, Array], share: Array
) -> Array:
    """Of the scripted vertices, until the time `end`. A controlled one goes `share` of its way."""
    result = jnp.zeros_like(positions.value)
    for name, vertices in model.handles.items():
        if name in controls:
            shift = share * (controls[name].T - positions.take(vertices).float64())
        elif name in model.scripts:
            script = model.scripts[name]
            shift = _place(script, Wide(*script.start).float64(), end) - positions.take(vertices).float64()
        else:
            continue
        result = result.at[:, vertices].set(shift.astype(result.dtype))
    return result


def plane_step(model: Model, positions: Wide, room: Array, start: Array, end: Array) -> PlaneStep:
    dtype, here = room.dtype, positions.float64()[:, None]
    (point, normal), (end_point, end_normal) = _planes_at(model, start), _planes_at(model, end)
    touched = model.surface.exposed & (
        exception(model, model.planes.body[:, None], model.surface.body[None]) >= 0
    )

    def slots(values: Array, fill: float) -> Array:
        flat = values.reshape(*values.shape[:-2], touched.size).astype(dtype)
        return jnp.pad(
            flat, [(0, 0)] * (flat.ndim - 1) + [(0, plane_slots(model) - touched.size)], constant_values=fill
        )

    def gaps(point: Array, normal: Array) -> Array:
        return slots(
            jnp.where(touched, dot(normal[..., None], here - point[..., None]) - room, _NOWHERE), _NOWHERE
        )

    carry = None
    if _moving_planes(model):
        shifts = jnp.zeros((3, *touched.shape), jnp.float64)
        for plane, script in _moving_planes(model).items():
            shifts = shifts.at[:, plane].set(
                _place(script, _unplace(script, here[:, 0], start), end) - here[:, 0]
            )
        carry = slots(shifts, 0)
    return PlaneStep(gaps(point, normal), gaps(end_point, end_normal), end_normal.astype(dtype), carry)


def _moving_planes(model: Model) -> dict[int, Script]:
    names = [name for name, _, vertices in model.layout.bodies if not vertices]
    return {plane: model.scripts[name] for plane, name in enumerate(names) if name in model.scripts}


def _planes_at(model: Model, time: Array) -> tuple[Array, Array]:
    point, normal = Wide(*model.planes.point).float64(), Wide(*model.planes.normal).float64()
    for plane, script in _moving_planes(model).items():
        point = point.at[:, plane].set(_place(script, point[:, plane, None], time)[:, 0])
        normal = normal.at[:, plane].set(_rotate(_pose(script, time)[1], normal[:, plane, None])[:, 0])
    return point, normal


def _between(times: Array, keys: Array, time: Array) -> Array:
    after = jnp.clip(jnp.sum(times <= time, dtype=jnp.int32), 1, len(times) - 1)
    share = jnp.clip((time - times[after - 1]) / (times[after] - times[after - 1]), 0, 1)
    return (1 - share) * take(keys, after - 1) + share * take(keys, after)


def _pose(script: Script, time: Array) -> tuple[Array, Array, Array]:
    """Translation, rotation and pivot, each (3, 1)."""
    assert script.keys is not None
    key = _between(script.times, script.keys, time)[:, None]
    return key[:3], key[3:6], key[6:] + Wide(*script.start[..., :1]).float64()


def _place(script: Script, points: Array, time: Array) -> Array:
    if script.frames is not None:
        return points + _between(script.times, script.frames, time)
    translation, rotation, pivot = _pose(script, time)
    return pivot + translation + _rotate(rotation, points - pivot)


def _unplace(script: Script, points: Array, time: Array) -> Array:
    translation, rotation, pivot = _pose(script, time)
    return pivot + _rotate(-rotation, points - pivot - translation)


def _rotate(rotation: Array, points: Array) -> Array:
    angle = norm(rotation)
    sideways = cross(rotation / angle, points)
    return points + jnp.sin(angle) * sideways + (1 - jnp.cos(angle)) * cross(rotation / angle, sideways)
