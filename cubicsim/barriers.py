"""Contact barriers: the energy of a gap `g`, which is zero beyond the range `g_hat`."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

__all__ = ["cubic", "log", "quadratic", "quadratic_paper"]


def _depth(g: ArrayLike, g_hat: ArrayLike) -> Array:
    depth = jnp.subtract(g_hat, g)
    return jnp.where(depth > 0, depth, 0)


def cubic(g: ArrayLike, g_hat: ArrayLike, kappa: ArrayLike) -> Array:
    """2κ/(3ĝ)·(ĝ − g)³, whose curvature rises from 0 at ĝ to 4κ at no gap."""
    return _depth(g, g_hat) ** 3 * (2 * kappa / (3 * g_hat))


def quadratic(g: ArrayLike, g_hat: ArrayLike, kappa: ArrayLike) -> Array:
    """κ(g − ĝ)², as stiff all over as the cubic is at ĝ/2."""
    return _depth(g, g_hat) ** 2 * kappa


def quadratic_paper(g: ArrayLike, g_hat: ArrayLike, kappa: ArrayLike) -> Array:
    """κ/(2ĝ)·(g − ĝ)², as first published: 500 times as stiff as `quadratic` at ĝ = 1 mm."""
    return _depth(g, g_hat) ** 2 * (kappa / (2 * g_hat))


def log(g: ArrayLike, g_hat: ArrayLike, kappa: ArrayLike) -> Array:
    """−κ(g − ĝ)²·ln(g/ĝ), the classic barrier of incremental potential contact."""
    return -(_depth(g, g_hat) ** 2) * kappa * jnp.log(jnp.minimum(g, g_hat) / g_hat)
