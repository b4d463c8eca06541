"""Users' Python functions, made fit to be arguments of compiled code.

A function that JAX can trace is compiled in. Any other (NumPy, `math`, an `if` on a value) is called back
on the host and differentiated by central differences.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cubicsim.base.errors import SceneError

_DIFFERENCE_STEP = 2e-5  # also fit for the second derivatives that constraints need


@jax.tree_util.register_static
@dataclass(frozen=True)
class UserFunction:
    """Equal to another when both compute the same, so compiled code is reused but never stale."""

    fingerprint: object
    shape: tuple[int, ...]
    call: Callable[..., jax.Array] = field(compare=False)


def adopt(function: Callable[..., Any], what: str, *example: Any) -> UserFunction:
    """Tries the function on the example arguments. Call this with 64-bit types enabled."""
    arguments = [np.asarray(argument, float) for argument in example]

    def traced(*values: jax.Array) -> jax.Array:
        return jnp.asarray(function(*values), dtype=float)

    try:
        lowered = jax.jit(traced).lower(*arguments)
    except SceneError:
        raise
    except Exception as tracing_error:
        return _call_back(function, what, arguments, tracing_error)
    # The program's text holds every value that the function reads from outside, except through callbacks.
    text = lowered.as_text()
    fingerprint = traced if "callback" in text else hashlib.sha256(text.encode()).digest()
    return UserFunction(fingerprint, tuple(lowered.out_info.shape), traced)


def _call_back(
    function: Callable[..., Any], what: str, example: list[np.ndarray], tracing_error: Exception
) -> UserFunction:
    cuts = np.cumsum([argument.size for argument in example])

    def evaluate(flat: np.ndarray) -> np.ndarray:
        parts = zip(np.split(flat.copy(), cuts[:-1]), example, strict=True)
        return np.asarray(function(*(part.reshape(like.shape)[()] for part, like in parts)), float)

    try:
        shape = evaluate(np.concatenate([argument.ravel() for argument in example])).shape
    except SceneError:
        raise
    except Exception as error:
        cause = tracing_error if isinstance(error, AttributeError) else error
        raise SceneError(f"{what} fails at the start: {type(cause).__name__}: {cause}") from cause

    def evaluate_or_nan(flat: np.ndarray) -> np.ndarray:
        # `math` raises where arrays give NaN or infinity, which the caller knows how to report.
        try:
            with np.errstate(all="ignore"):
                return evaluate(flat)
        except (ArithmeticError, ValueError):
            return np.full(shape, np.nan)

    # Numbers cross as pairs of 32-bit words, since the callback's thread has 64-bit types disabled.
    def on_host(words: Any) -> np.ndarray:
        inputs = np.ascontiguousarray(words).view(np.float64)[..., 0]
        outputs = np.array([evaluate_or_nan(row) for row in inputs.reshape(-1, cuts[-1])])
        return outputs.reshape(*inputs.shape[:-1], *shape, 1).view(np.uint32)

    @jax.custom_jvp
    def of_flat(flat: jax.Array) -> jax.Array:
        result = jax.ShapeDtypeStruct((*shape, 2), jnp.uint32)
        words = jax.lax.bitcast_convert_type(flat, jnp.uint32)
        words = jax.pure_callback(on_host, result, words, vmap_method="expand_dims")
        return jax.lax.bitcast_convert_type(words, jnp.float64)

    @of_flat.defjvp
    def differences(primals: tuple[jax.Array], tangents: tuple[jax.Array]) -> tuple[jax.Array, jax.Array]:
        (flat,), (direction,) = primals, tangents
        size = jax.lax.stop_gradient(jnp.abs(direction).max())
        step = _DIFFERENCE_STEP / jnp.where(size > 0, size, 1.0)
        change = of_flat(flat + step * direction) - of_flat(flat - step * direction)
        return of_flat(flat), change / (2 * step)

    def call(*values: jax.Array) -> jax.Array:
        return of_flat(jnp.concatenate([jnp.ravel(value) for value in values]))

    return UserFunction(call, shape, call)
