"""Undoing a substep, at a cost that follows the number of contacts and not the lists' capacity."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from cubicsim.linalg.indexing import NOWHERE
from cubicsim.model.model import Model, contact_list, plane_stride
from cubicsim.model.state import Contacts, State
from cubicsim.xla.fusion import only_after

_NOTHING: Any = None


def begun(model: Model, state: State, spare: Contacts | None) -> tuple[State, State]:
    """The state with friction anchored where it is, and a copy to go back to, written over `spare`."""
    memory = state._memory
    if spare is None:
        contacts = kept = memory.contacts
    else:
        kept = _copied(model, memory.length, memory.contacts, spare)
        contacts, kept = only_after(memory.contacts, kept)
    anchor, origin = contact_list(model, memory.length).fold(
        lambda span, old: span.write(old, (span.read(contacts.traction), span.index)),
        (contacts.anchor, contacts.origin),
    )
    contacts = only_after(contacts._replace(anchor=anchor, origin=origin), ())[0]
    return (
        replace(state, _memory=memory._replace(contacts=contacts)),
        replace(state, _memory=memory._replace(contacts=kept, candidates=_NOTHING)),
    )


def rolled_back(model: Model, state: State, copy: State) -> State:
    """Pairs will be looked for afresh, and find their contacts again. The planes' slots are linked here."""
    candidates, old, length = state._memory.candidates, copy._memory.contacts, copy._memory.length
    index = jnp.arange(len(old.plane), dtype=jnp.int32)
    slots = jnp.where(
        (index < length) & (old.plane >= 0) & (old.multiplier > 0),
        old.plane * plane_stride(model) + old.pairs.vertices[0],
        NOWHERE,
    )
    link = jnp.full_like(candidates.link, -1).at[slots].set(index, mode="drop")
    candidates = candidates._replace(radius=jnp.zeros_like(candidates.radius), link=link, length=jnp.int32(0))
    contacts = _copied(model, length, old, state._memory.contacts)
    return replace(copy, _memory=copy._memory._replace(candidates=candidates, contacts=contacts))


def _copied(model: Model, length: Array, contacts: Contacts, into: Contacts) -> Contacts:
    return contact_list(model, length).fold(
        lambda span, old: span.write(old, jax.tree.map(span.view, contacts)), into
    )
