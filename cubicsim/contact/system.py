"""The contacts' part of Newton's linear system, and the forces that its solution gives them."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.contact import friction
from cubicsim.contact.law import law_of
from cubicsim.contact.narrow_phase import Touch, Touches, unpack
from cubicsim.contact.setting import Setting
from cubicsim.linalg.indexing import add_vectors, add_whole_rows, take, take_rows
from cubicsim.linalg.ragged import WORD, Span, blank, set_bits
from cubicsim.linalg.schwarz import Levels
from cubicsim.linalg.vectors import apply, dot, outer, ratio, total
from cubicsim.model.model import Model, contact_list, plane_slots, plane_stride
from cubicsim.model.state import Candidates, Contacts, Memory, Pairs
from cubicsim.xla.fusion import once, stored

_SETTLED = 0.02  # the fraction of a contact's multiplier by which its predicted force may miss the law


class Springs(NamedTuple):
    """Each contact as a spring on a weighted sum of nodes: all that conjugate gradients reads."""

    nodes: Array  # (4 or 8, contacts)
    weights: Array  # (4 or 8, contacts)
    stiffness: Array  # (3, 3, contacts), N/m

    def stretch(self, x: Array) -> Array:
        """`x` is `vector_rows`."""
        corners = take_rows(x, self.nodes)
        return stored(total(weight * corners[k].T[:3] for k, weight in enumerate(self.weights)))

    def spread(self, sums: Array, force: Array) -> Array:
        return add_vectors(sums, self.nodes, self.weights * once(force)[:, None])


class Rows(NamedTuple):
    springs: Springs
    contacts: Contacts  # with the force of Newton's model, before the step
    slot: Array  # (contacts,): in `Touches`
    normal: Array  # (3, contacts)
    slip: Array  # (3, contacts), m
    mu: Array  # (contacts,)
    inertia: Array  # (contacts,), N/m


class System(NamedTuple):
    rows: Rows
    length: Array  # (): of `rows`
    forces: Array  # as `vector_sums`
    entries: Array  # of the preconditioner


def slot_pairs(model: Model, candidates: Candidates, slot: Array) -> tuple[Pairs, Array]:
    """The pairs in some slots, and the plane of each."""
    first_pair = plane_slots(model)
    pairs = jax.tree.map(lambda a: take(a, jnp.maximum(slot - first_pair, 0)), candidates.pairs)
    if not first_pair:
        return pairs, jnp.full_like(slot, -1)
    on_plane = slot < first_pair
    plane, vertex = jnp.divmod(slot.astype(jnp.uint32), plane_stride(model))
    plane, vertex = (
        plane.astype(slot.dtype),
        jnp.minimum(vertex, len(model.surface.body) - 1).astype(slot.dtype),
    )
    pairs = Pairs(
        jnp.where(on_plane, vertex, pairs.vertices),
        pairs.edges & ~on_plane,
        jnp.where(on_plane, 1, pairs.scale),
    )
    return pairs, jnp.where(on_plane, plane, -1)


def empty_rows(model: Model, contacts: Contacts) -> Rows:
    corners = 4 if len(model.nodes.to_vertices.index) == 1 else 8
    number, vector, index = contacts.multiplier[:1], contacts.force[:, :1], contacts.plane[:1]
    springs = Springs(jnp.tile(index, (corners, 1)), jnp.tile(number, (corners, 1)), outer(vector, vector))
    return blank(Rows(springs, contacts, index, vector, vector, number, number), len(contacts.multiplier))


class Pressed(NamedTuple):
    slot: Array  # (n,): in `Touches`
    before: Contacts  # the pairs, with what the last solve left them
    touch: Touch


def pressed_in(model: Model, memory: Memory, touches: Touches) -> tuple[Array, Callable[[Span], Pressed]]:
    """How many pairs the narrow phase found pressed, and a way to read them."""
    candidates = memory.candidates
    words = (plane_slots(model) + candidates.length + WORD - 1) // WORD
    slots, length = set_bits(touches.pressed, words, contact_list(model, words))

    def read(span: Span) -> Pressed:
        slot = span.read(slots)
        pairs, plane = slot_pairs(model, candidates, slot)
        link, old = take(candidates.link, slot), memory.contacts
        kept = {
            name: jnp.where(link >= 0, take(getattr(old, name), jnp.maximum(link, 0)), new)
            for name, new in (("multiplier", 0), ("traction", 0), ("anchor", 0), ("origin", -1))
        }
        return Pressed(slot, old._replace(pairs=pairs, plane=plane, **kept), unpack(take(touches.rows, slot)))

    return length, read


def linearise(
    setting: Setting,
    read: Callable[[Span], Pressed],
    displacement: Array,
    elastic: Array,
    free: Array,
    levels: Levels,
    into: System,
) -> System:
    """Adds the pressed pairs' forces and stiffness to `into`, whose rows are written over."""
    model, length = setting.model, into.length

    def add(span: Span, system: System) -> System:
        slot, before, touch = read(span)
        pairs, multiplier, traction = before.pairs, before.multiplier, before.traction
        law = law_of(setting, pairs, before.plane, touch, before.anchor, displacement, elastic)
        pushing, firmness, multiplier = law.barrier.linearised(touch.gap, multiplier)
        acts = span.used & (law.inertia > 0)
        force = jnp.where(
            acts, pushing * touch.normal + friction.force(law.slip, law.mu * multiplier, law.give), 0
        )
        stiffness = outer(firmness * touch.normal, touch.normal)
        stiffness += friction.stiffness(law.slip, law.mu * multiplier, law.give, traction, touch.normal)
        nodes, weights = on_nodes(model, pairs, law.weights)
        springs = Springs(
            nodes, *once((jnp.where(acts, weights * take(free, nodes), 0), jnp.where(acts, stiffness, 0)))
        )
        contacts = before._replace(weights=law.weights, force=force, gap=touch.gap, multiplier=multiplier)
        rows = Rows(springs, contacts, slot, touch.normal, law.slip, law.mu, law.inertia)
        return System(
            span.write(system.rows, rows),
            length,
            springs.spread(system.forces, force),
            _add_entries(levels, system.entries, springs),
        )

    return contact_list(model, length).fold(add, into)


def add_product(model: Model, system: System, x: Array, sums: Array) -> Array:
    def add(span: Span, sums: Array) -> Array:
        springs = span.read(system.rows.springs)
        return springs.spread(sums, apply(springs.stiffness, springs.stretch(x)))

    return contact_list(model, system.length).fold(add, sums)


def revise(
    model: Model, system: System, memory: Memory, step: Array, lengths: Array, negligible: Array
) -> tuple[Memory, Array]:
    """Moves the duals by their nodes' step `lengths` towards the predicted forces, made admissible.

    `step` is `vector_rows`. Also returns how far they were from that, in metres: a small step alone
    proves nothing while a contact pulls, or holds more than Coulomb allows.
    """
    stuck = jnp.maximum(negligible, friction.GIVE * model.values.gap)  # a slip that is no slide

    def update(span: Span, carry: tuple[Contacts, Array, Array]) -> tuple[Contacts, Array, Array]:
        rows = span.read(system.rows)
        moved = rows.springs.stretch(step)
        predicted = once(rows.contacts.force - apply(rows.springs.stiffness, moved))
        pushing, opened = dot(predicted, rows.normal), dot(moved, rows.normal)
        multiplier = jnp.maximum(pushing, 0)
        slip = rows.slip + moved - opened * rows.normal
        traction, missed = friction.revise(
            predicted - pushing * rows.normal, slip, rows.mu * multiplier, stuck
        )
        error = ratio(missed + multiplier - pushing - _SETTLED * multiplier, rows.inertia)
        before, weights = rows.contacts, abs(rows.springs.weights)
        fraction = 1 - once(ratio(total(weights * (1 - take(lengths, rows.springs.nodes))), total(weights)))
        multiplier = jnp.maximum(before.multiplier + fraction * (pushing - before.multiplier), 0)
        traction = before.traction + fraction * (traction - before.traction)
        contacts = before._replace(
            force=predicted, gap=before.gap + fraction * opened, multiplier=multiplier, traction=traction
        )
        link = (
            carry[1]
            .at[jnp.where(span.used, rows.slot, len(carry[1]))]
            .set(jnp.where(multiplier > 0, span.index, -1), mode="drop", wrap_negative_indices=False)
        )
        return (
            span.write(carry[0], contacts),
            link,
            jnp.maximum(carry[2], jnp.max(jnp.where(span.used, error, 0))),
        )

    start = memory.contacts, memory.candidates.link, jnp.zeros_like(negligible)
    contacts, link, error = contact_list(model, system.length).fold(update, start)
    return memory._replace(
        candidates=memory.candidates._replace(link=link), contacts=contacts, length=system.length
    ), error


def on_nodes(model: Model, pairs: Pairs, weights: Array) -> tuple[Array, Array]:
    """A pair's weights on nodes: one a vertex, or in a scene with rigid bodies four for each side."""
    index, blend = (take(part, pairs.vertices) for part in model.nodes.to_vertices)  # (terms, 4, n)
    if len(index) == 1:
        return index[0], blend[0] * weights
    first_side = jnp.stack(
        [jnp.ones_like(pairs.edges), jnp.zeros_like(pairs.edges), pairs.edges, jnp.zeros_like(pairs.edges)]
    )
    nodes, node_weights = [], []
    for leader, members in ((0, first_side), (1, ~first_side)):
        rigid, own = index[0, leader] != index[-1, leader], jnp.where(members, weights, 0)
        nodes.append(jnp.where(rigid, index[:, leader], index[0]))
        node_weights.append(jnp.where(rigid, total(own[k] * blend[:, k] for k in range(4)), own * blend[0]))
    return jnp.concatenate(nodes), jnp.concatenate(node_weights)


def _add_entries(levels: Levels, entries: Array, springs: Springs) -> Array:
    a, b = np.triu_indices(len(springs.nodes))
    halves = np.where(a == b, 0.5, 1).astype(entries.dtype)[:, None]
    weights = stored(springs.weights[a] * springs.weights[b] * halves)
    blocks = stored(weights[..., None] * stored(springs.stiffness.reshape(9, -1).T))
    return add_whole_rows(entries, stored(levels.places(springs.nodes[a], springs.nodes[b])), blocks)
