"""Compiling for the driver and for sweeps, which keep their last few programs loaded."""

from collections.abc import Callable, Hashable
from typing import Any

import jax

from cubicsim.xla.program_cache import cached_program

_KEPT = 8
_recent: dict[Any, Callable[..., Any]] = {}  # so that a script's next run of a scene starts at once


def compiled(
    function: Callable[..., Any], *arguments: Any, static: tuple[Hashable, ...] = ()
) -> Callable[..., Any]:
    """The program of `function(*static, *arguments)`, as for `cached_program`."""
    with jax.enable_x64(True):
        leaves, structure = jax.tree.flatten(arguments)
        kinds = tuple((jax.typeof(leaf), getattr(leaf, "sharding", None)) for leaf in leaves)
        key = function, static, structure, kinds
        known = _recent.pop(key, None)
        program = _recent[key] = cached_program(function, static, arguments) if known is None else known
    for old in list(_recent)[:-_KEPT]:
        _recent.pop(old, None)
    return program
