"""The forces of converged contacts, as functions that can be differentiated."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from cubicsim.collision.distance import closest
from cubicsim.contact import friction
from cubicsim.contact.law import bodies_of, law_of
from cubicsim.contact.narrow_phase import Touch, plane_touch, touch_at
from cubicsim.contact.setting import Setting
from cubicsim.linalg.indexing import add_rows
from cubicsim.linalg.vectors import dot, norm
from cubicsim.model.model import Contacts


class Forces(NamedTuple):
    on_vertices: Array  # (vertices, 3)
    on_bodies: Array
    grip: Array


def touch_of(setting: Setting, contacts: Contacts, displacement: Array) -> Touch:
    pairs, on_plane = contacts.pairs, contacts.plane >= 0
    polygon = setting.polygon(pairs, displacement)
    touch = touch_at(closest(polygon, pairs.edges), polygon, pairs.edges, setting.room_of(pairs))
    if not setting.model.planes.body.size:
        return touch
    slots = jnp.maximum(contacts.plane, 0) * len(setting.room) + pairs.vertices[0]
    return Touch(
        *(
            jnp.where(on_plane, *both)
            for both in zip(plane_touch(setting, slots, displacement), touch, strict=True)
        )
    )


def forces(setting: Setting, contacts: Contacts, used: Array, displacement: Array, elastic: Array) -> Forces:
    """The slopes are taken where the solve's forces lie on each law, which a rounded gap would miss."""
    acts = used & (contacts.load > 0)
    touch = touch_of(setting, contacts, displacement)
    law = law_of(setting, contacts.pairs, contacts.plane, touch, contacts.anchor, displacement, elastic)
    gap = jnp.where(acts, law.barrier.gap_carrying(contacts.load), law.barrier.reach)
    load = jnp.where(
        acts, law.barrier.force(lax.stop_gradient(gap) + (touch.gap - lax.stop_gradient(touch.gap))), 0
    )
    negligible = jnp.maximum(setting.model.values.tolerance * setting.dt, law.give)
    sticks = (dot(contacts.grip, contacts.grip) < 0.99) & (norm(law.slip) < negligible)
    slip = law.slip + lax.stop_gradient(jnp.where(sticks, law.give * contacts.grip - law.slip, 0))
    grip = jnp.where(acts, -friction.force(slip, jnp.ones_like(load), law.give), 0)
    force = load * (touch.normal - law.mu * grip)

    model = setting.model
    bodies = bodies_of(model, contacts.pairs, contacts.plane)
    return Forces(
        add_rows(jnp.zeros_like(displacement.T), contacts.pairs.vertices, force[:, None] * law.weights),
        add_rows(
            jnp.zeros((len(model.layout.bodies), 3), force.dtype), bodies, jnp.stack([force, -force], 1)
        ),
        grip,
    )
