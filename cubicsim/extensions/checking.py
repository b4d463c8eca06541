"""Trying a user's function once, so that its faults are named where it is registered."""

import hashlib
import inspect
import traceback
from collections.abc import Callable
from typing import Any

import jax

from cubicsim.base.errors import SceneError
from cubicsim.base.messages import refusal

_TRACING = jax.errors.ConcretizationTypeError, jax.errors.TracerArrayConversionError


def tried(place: str, function: Any, use: Callable[..., Any], *arguments: Any) -> tuple[Any, str]:
    """What `use`, which calls the function, returns; and a digest of all that it computes.

    The digest tells compiled programs apart. It changes with any constant or helper that the function reads.
    """
    if not callable(function):
        raise refusal(f"{place}: the energy", "a function", function)
    try:
        with jax.enable_x64(True), jax.core.eval_context():
            lowered = jax.jit(use, keep_unused=True).lower(*arguments)  # or all keys would look alike
            result = jax.device_get(lowered.compile()(*arguments))
    except SceneError as error:
        raise SceneError(f"{place}: {error}") from None
    except Exception as error:
        file = getattr(getattr(inspect.unwrap(function), "__code__", None), "co_filename", None)
        lines = [each.lineno for each in traceback.extract_tb(error.__traceback__) if each.filename == file]
        cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
        if isinstance(error, _TRACING) or "truth value" in cause:
            cause = "it is given JAX's arrays. Use jax.numpy for NumPy and math, and jnp.where for if."
        raise SceneError(f"{place}{f', line {lines[-1]}' if lines else ''}: {cause}") from error
    return result, hashlib.sha256(lowered.as_text().encode()).hexdigest()[:16]


def one_number(value: Any) -> Any:
    if getattr(value, "shape", None) != ():
        raise SceneError(f"it must return one number, not {getattr(value, 'shape', value)!r}")
    return value
