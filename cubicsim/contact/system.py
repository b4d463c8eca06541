"""The contacts' part of Newton's linear system, and the forces that its solution gives them."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.contact import friction
from cubicsim.contact.islands import Islands
from cubicsim.contact.law import law_of
from cubicsim.contact.narrow_phase import Touch, Touches, unpack
from cubicsim.contact.setting import Setting
from cubicsim.linalg.indexing import NOWHERE, add_rows, add_vectors, put, raised, take, take_columns
from cubicsim.linalg.ragged import WORD, Span, blank, count_true, running_sum, set_bits
from cubicsim.linalg.schwarz import Levels
from cubicsim.linalg.vectors import apply, dot, outer, ratio, total
from cubicsim.model.model import Model, contact_list, plane_slots, plane_stride
from cubicsim.model.state import Candidates, Contacts, Memory, Pairs
from cubicsim.xla.fusion import by_platform, once, stored

_SETTLED = 0.02  # the fraction of a contact's multiplier by which its predicted force may miss the law


class Springs(NamedTuple):
    """Each contact as a spring on a weighted sum of nodes: all that conjugate gradients reads."""

    nodes: Array  # (4 or 8, contacts): NOWHERE where the weight is zero
    weights: Array  # (4 or 8, contacts)
    stiffness: Array  # (3, 3, contacts), N/m

    def stretch(self, x: Array) -> Array:
        """`x` is `vector_rows`."""
        corners = take_columns(x, self.nodes, 3)
        return stored(total(weight * corners[:, k] for k, weight in enumerate(self.weights)))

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
        weights = once(jnp.where(acts, weights * take(free, nodes), 0))
        nodes = stored(jnp.where(weights != 0, nodes, NOWHERE))
        springs = Springs(nodes, weights, once(jnp.where(acts, stiffness, 0)))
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

    listed = contact_list(model, system.length)
    if model.layout.padded or listed.whole:
        return listed.fold(add, sums)
    # A model that was built for a CPU may be compiled for a GPU by the user's own `jit`.
    return by_platform(partial(listed.fold, add), partial(listed._replace(whole=True).fold, add), sums)


def revise(
    model: Model, system: System, islands: Islands, step: Array, lengths: Array, negligible: Array
) -> tuple[Rows, Array]:
    """Moves the duals by their nodes' step `lengths` towards the predicted forces, made admissible.

    `step` is `vector_rows`. Also returns how far each island's were from that, in metres: a small step
    alone proves nothing while a contact pulls, or holds more than Coulomb allows.
    """
    stuck = jnp.maximum(negligible, friction.GIVE * model.values.gap)  # a slip that is no slide

    def update(span: Span, carry: tuple[dict[str, Array], Array]) -> tuple[dict[str, Array], Array]:
        rows = span.read(with_duals(carry[0]))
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
        duals = dict(
            force=predicted, gap=before.gap + fraction * opened, multiplier=multiplier, traction=traction
        )
        island = jnp.where(span.used & ~(error <= 0), islands.of_pairs(before.pairs), NOWHERE)
        return span.write(carry[0], once(duals)), raised(carry[1], island, error)

    def with_duals(duals: dict[str, Any]) -> Rows:
        return system.rows._replace(contacts=system.rows.contacts._replace(**duals))

    start = {name: getattr(system.rows.contacts, name) for name in ("force", "gap", "multiplier", "traction")}
    errors = jnp.zeros(len(islands.of_body), negligible.dtype)
    duals, errors = contact_list(model, system.length).fold(update, (start, errors))
    return with_duals(duals), errors


def remember(
    model: Model, rows: Rows, length: Array, going: Islands, memory: Memory, retired: Array
) -> tuple[Memory, Array]:
    """Writes the rows' contacts after the `retired` ones, which are those of islands that are solved.

    Those of islands that are no longer `going` come first, and are counted among the retired.
    """

    def write(span: Span, carry: tuple[Contacts, Array, Array]) -> tuple[Contacts, Array, Array]:
        (contacts, slot), seen = span.read((rows.contacts, rows.slot)), carry[2]
        solved = span.used & (going.of_pairs(contacts.pairs) == NOWHERE)
        rank = seen + running_sum(solved.astype(jnp.int32))
        places = retired - 1 + jnp.where(solved, rank, length - (span.index - rank))
        places = stored(jnp.where(span.used, places, NOWHERE))
        return (
            jax.tree.map(lambda old, new: put(old, places, new), carry[0], contacts),
            put(
                carry[1], jnp.where(span.used, slot, NOWHERE), jnp.where(contacts.multiplier > 0, places, -1)
            ),
            seen + count_true(solved),
        )

    start = memory.contacts, memory.candidates.link, jnp.int32(0)
    contacts, link, solved = contact_list(model, length).fold(write, start)
    candidates = memory.candidates._replace(link=link)
    return memory._replace(
        candidates=candidates, contacts=contacts, length=retired + length
    ), retired + solved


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
    places = jnp.where(weights != 0, levels.places(springs.nodes[a], springs.nodes[b]), NOWHERE)
    return add_rows(entries, stored(places), weights * springs.stiffness.reshape(9, 1, -1))
