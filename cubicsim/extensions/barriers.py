"""A user's contact barrier."""

import re
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.base.errors import SceneError
from cubicsim.base.messages import refusal
from cubicsim.engine.potentials import barrier
from cubicsim.extensions.checking import tried


def register_barrier(name: str, energy: Callable[[Any, Any, Any], Any]) -> None:
    """Makes `barrier = name` select `energy(g, g_hat, kappa)`, in J, as those in `cubicsim.barriers` are."""
    if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_-]*", name):
        raise refusal("a barrier's name", "in small letters, digits, - and _", name)
    if name in barrier.BUILT_IN:
        raise SceneError(f"the barrier {name!r} is built in: give yours another name")

    def within_range(g: Array, g_hat: Array, kappa: Array) -> Array:
        value = energy(jnp.where(g < g_hat, g, g_hat / 2), g_hat, kappa)
        return jnp.where(g < g_hat, value, 0).astype(g.dtype)

    def force(g: Array, g_hat: Array, kappa: Array) -> Array:
        return -jax.jvp(lambda g: within_range(g, g_hat, kappa), (g,), (jnp.ones_like(g),))[1]

    place, gaps = f"the barrier {name!r}", np.linspace(0.01, 1 - 1e-9, 100)
    forces, digest = tried(place, energy, force, 1e-3 * gaps, np.full(100, 1e-3), np.full(100, 1e4))
    if (wrong := ~(forces > 0)[:-1] | ~(np.diff(forces / gaps**2) < 0)).any():
        raise SceneError(
            f"{place} must push, and harder as the gap closes. At g = {gaps[wrong.argmax()]:.2f}·g_hat, "
            f"with g_hat = 0.001 and kappa = 10000, its force is {forces[wrong.argmax()]:.3g} N"
        )
    if abs(forces[-1]) > 1e-3 * forces[50]:
        raise SceneError(f"{place} must have no force at g = g_hat, where contact begins")
    barrier.register(name, f"{name}@{digest}", within_range)
