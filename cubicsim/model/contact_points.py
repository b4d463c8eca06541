"""The contacts in a state, for people to read."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.base.errors import SceneError
from cubicsim.model.state import State
from cubicsim.xla.calling import is_traced


class ContactPoints(NamedTuple):
    """A row for each. Where the count cannot vary, in a batch or under `jit`, spare rows have no force."""

    points: Array  # (contacts, 3), m
    forces: Array  # (contacts, 3), N: on the first body, normal and friction
    normal_forces: Array  # (contacts,), N
    bodies: Array  # (contacts, 2): their `row`s; -1 in a spare one


def contact_points(
    state: State, owners: Array, planes: Array, body: int | None, other: int | None
) -> ContactPoints:
    """`owners` and `planes` are the rows of each vertex's body and of each plane."""
    if not isinstance(state, State) or state.positions.shape[-2] != len(owners):
        raise SceneError("the state must be a state of this model")
    memory, contacts = state._memory, state._memory.contacts
    xp: Any = jnp if is_traced((state.positions, contacts, owners)) else np
    is_fixed = xp is jnp or state.positions.ndim > 2
    rows = slice(None if is_fixed else int(memory.length))
    vertices, weights, forces, pushes, plane = (
        xp.asarray(each)[..., rows]
        for each in (
            contacts.pairs.vertices,
            contacts.weights,
            contacts.force,
            contacts.multiplier,
            contacts.plane,
        )
    )
    vertices, weights, forces = (
        each.swapaxes(-1, -2) for each in (vertices.clip(0, len(owners) - 1), abs(weights), forces)
    )
    corners = xp.take_along_axis(xp.asarray(state.positions)[..., None, :], vertices[..., None], axis=-3)
    points = (weights[..., None] * corners).sum(axis=-2) / xp.maximum(weights.sum(axis=-1), 1)[..., None]
    first, second = (xp.asarray(owners)[vertices[..., k]] for k in (0, 1))
    if len(planes):
        second = xp.where(plane >= 0, xp.asarray(planes)[plane.clip(0, len(planes) - 1)], second)
    turned = (first != body) if body is not None else (second != other) & (other is not None)
    first, second = xp.where(turned, second, first), xp.where(turned, first, second)
    kept = (xp.arange(plane.shape[-1]) < xp.asarray(memory.length)[..., None]) & (pushes > 0)
    for side, wanted in ((first, body), (second, other)):
        kept &= wanted is None or side == wanted
    found = ContactPoints(
        xp.where(kept[..., None], points, 0),
        xp.where(kept[..., None], xp.where(turned[..., None], -forces, forces), 0),
        xp.where(kept, pushes, 0),
        xp.where(kept[..., None], xp.stack([first, second], axis=-1), -1),
    )
    return found if is_fixed else ContactPoints(*(each[kept] for each in found))
