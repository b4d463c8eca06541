"""Control flow that stays control flow under `vmap`.

There a condition that differs between worlds runs both branches, and a loop of differing length
copies all it carries at every turn. Asking all the worlds together avoids both.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap

T = TypeVar("T")


@custom_vmap
def most(value: Array) -> Array:
    """The largest over all the worlds of a batch."""
    return value


@most.def_vmap
def _most_of_batch(size: int, batched: Any, value: Array) -> tuple[Array, bool]:
    return most(jnp.max(value, axis=0)), False


@custom_vmap
def _in_this_world(needed: Array) -> Array:
    """For a condition that holds in some world: alone, a constant that the compiler folds."""
    return jnp.ones_like(needed)


@_in_this_world.def_vmap
def _in_each_world(size: int, batched: Any, needed: Array) -> tuple[Array, bool]:
    return needed, batched[0]


def choose(condition: Array, yes: T, no: T) -> T:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), yes, no)


def only_if(needed: Array, body: Callable[[T], T], carry: T) -> T:
    """Applies `body` where it is needed, and costs nothing while no world needs it."""
    return lax.cond(
        most(needed), lambda old: choose(_in_this_world(needed), body(old), old), lambda old: old, carry
    )


def at_most_once(needed: Array, body: Callable[[T], T], carry: T) -> T:
    """`only_if` as a loop, which XLA runs in place where a branch may copy. It can't be differentiated."""

    def turn(loop: tuple[Array, T]) -> tuple[Array, T]:
        return jnp.bool_(False), choose(_in_this_world(needed), body(loop[1]), loop[1])

    return lax.while_loop(lambda loop: loop[0], turn, (most(needed), carry))[1]
