"""The forces of converged contacts, as functions that can be differentiated."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from cubicsim.collision.distance import closest
from cubicsim.contact import friction
from cubicsim.contact.law import bodies_of, law_of
from cubicsim.contact.narrow_phase import Touch, plane_touch, touch_at
from cubicsim.contact.setting import Setting
from cubicsim.linalg.indexing import add_rows, take
from cubicsim.linalg.vectors import dot, norm
from cubicsim.model.state import Contacts


class Forces(NamedTuple):
    on_vertices: Array  # (vertices, 3)
    on_bodies: Array  # (bodies, 3), N
    contacts: Contacts


def touch_of(setting: Setting, contacts: Contacts, displacement: Array) -> Touch:
    pairs, on_plane = contacts.pairs, contacts.plane >= 0
    polygon = setting.polygon(pairs, displacement)
    touch = touch_at(closest(polygon, pairs.edges), polygon, pairs.edges, setting.offset_of(pairs))
    if not setting.model.planes.body.size:
        return touch
    planes, vertex = setting.planes.of(jnp.maximum(contacts.plane, 0)), pairs.vertices[0]
    end_gap = planes.gaps(setting.positions.take(vertex), take(setting.offset, vertex))[1]
    on_planes = plane_touch(planes, end_gap, take(displacement, vertex))
    return Touch(*(jnp.where(on_plane, *both) for both in zip(on_planes, touch, strict=True)))


def forces(
    setting: Setting, contacts: Contacts, used: Array, displacement: Array, elastic: Array, error: Array
) -> Forces:
    """The slopes are taken where the solve's forces lie on each law, which its `error` in m would miss."""
    acts = used & (contacts.multiplier > 0)
    touch = touch_of(setting, contacts, displacement)
    law = law_of(setting, contacts.pairs, contacts.plane, touch, contacts.anchor, displacement, elastic)
    gap = jnp.where(acts, lax.stop_gradient(law.barrier).gap_carrying(contacts.multiplier), law.barrier.d_hat)
    multiplier = jnp.where(
        acts, law.barrier.force(lax.stop_gradient(gap) + (touch.gap - lax.stop_gradient(touch.gap))), 0
    )
    sticks = (dot(contacts.traction, contacts.traction) < 0.99) & (norm(law.slip) < law.give + error)
    slip = law.slip + lax.stop_gradient(jnp.where(sticks, law.give * contacts.traction - law.slip, 0))
    traction = jnp.where(acts, -friction.force(slip, jnp.ones_like(multiplier), law.give), 0)
    force = multiplier * (touch.normal - law.mu * traction)

    model = setting.model
    bodies = bodies_of(model, contacts.pairs, contacts.plane)
    return Forces(
        add_rows(jnp.zeros_like(displacement.T), contacts.pairs.vertices, force[:, None] * law.weights),
        add_rows(jnp.zeros((len(model.assemblies), 3), force.dtype), bodies, jnp.stack([force, -force], 1)),
        contacts._replace(traction=traction, force=force, multiplier=multiplier, weights=law.weights),
    )
