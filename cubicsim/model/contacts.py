"""The contacts in a state, for people to read."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from cubicsim.engine.collision import pairs
from cubicsim.engine.collision.candidates import ROWS_USED
from cubicsim.engine.dofs.vertices import VALUE
from cubicsim.kernel.machines import fields_of
from cubicsim.model.state import State, name_of
from cubicsim.xla.calling import namespace


class ContactPoints(NamedTuple):
    """A row for each. Where the count cannot vary, in a batch or under `jit`, spare rows have no force."""

    points: Array  # (contacts, 3), m
    forces: Array  # (contacts, 3), N: on the first body, normal and friction
    normal_forces: Array  # (contacts,), N
    bodies: Array  # (contacts, 2): their `row`s; -1 in a spare one


class PairRows(NamedTuple):
    pair: pairs.Pair
    dual: pairs.Dual
    lever: Any  # as `pairs.LEVER`
    is_loaded: Any


def pair_rows(state: State, xp: Any) -> PairRows:
    """All of a state's, or only those in use where their count may vary."""
    tables = {
        name: xp.asarray(own) for name, own in state._tables.items() if name.startswith(("pairs.", "world."))
    }
    is_fixed, used = xp is not np or state.positions.ndim > 2, tables[name_of(ROWS_USED)][..., 0, :]
    some = slice(None if is_fixed else int(used[0]))
    pair = fields_of(pairs.PAIR, tables[name_of(pairs.PAIR)][..., some, :])
    dual = fields_of(pairs.DUAL, tables[name_of(pairs.DUAL)][..., some, :])
    lever = tables[name_of(pairs.LEVER)][..., some, :] if name_of(pairs.LEVER) in tables else 0 * dual.force
    # New positions leave no contact.
    is_kept = (xp.arange(pair.kind.shape[-1]) < used) & (xp.asarray(state._edits)[..., :1] == 0)
    return PairRows(pair, dual, lever, is_kept & (dual.multiplier > 0))


@jax.enable_x64(True)
def contact_points(state: State, rows: np.ndarray, body: int | None, other: int | None) -> ContactPoints:
    """`rows` are those of the engine's bodies in the scene's order."""
    xp = namespace(state)
    is_fixed, (pair, dual, lever, kept) = xp is not np or state.positions.ndim > 2, pair_rows(state, xp)
    nodes, weights = xp.asarray(state._tables[name_of(VALUE)]), abs(dual.weights)
    corners = xp.take_along_axis(nodes[..., None, :], pair.nodes[..., None], axis=-3)
    points = (weights[..., None] * corners).sum(axis=-2) / xp.maximum(weights.sum(axis=-1), 1)[..., None]
    points += lever
    first, second = (xp.asarray(rows, np.int32)[own] for own in (pair.first, pair.second))
    turned = (first != body) if body is not None else (second != other) & (other is not None)
    first, second = xp.where(turned, second, first), xp.where(turned, first, second)
    for side, wanted in ((first, body), (second, other)):
        kept &= wanted is None or side == wanted
    found = ContactPoints(
        xp.where(kept[..., None], points, 0),
        xp.where(kept[..., None], xp.where(turned[..., None], -dual.force, dual.force), 0),
        xp.where(kept, dual.multiplier, 0),
        xp.where(kept[..., None], xp.stack([first, second], axis=-1), -1),
    )
    return found if is_fixed else ContactPoints(*(each[kept] for each in found))
