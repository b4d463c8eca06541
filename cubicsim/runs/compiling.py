"""Compiling for the driver, with the result kept on disk."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
from jax.experimental.compilation_cache import compilation_cache

from cubicsim.linalg.compiler import options_for
from cubicsim.runs.program_cache import cached_program

_JAX_CACHE = "jax_compilation_cache_dir"
_KEPT = 8
_recent: dict[Any, Callable[..., Any]] = {}  # so that a script's next run of a scene starts at once


def compiled(function: Callable[..., Any], *arguments: Any, by_name: bool = False) -> Callable[..., Any]:
    """`by_name` saves tracing too. It is for a top-level function of this package, on one device."""
    with jax.enable_x64(True):
        leaves, structure = jax.tree.flatten(arguments)
        kinds = tuple((jax.typeof(leaf), getattr(leaf, "sharding", None)) for leaf in leaves)
        key = function, structure, kinds
        _recent[key] = _recent.pop(key) if key in _recent else _compile(function, arguments, by_name)
    if len(_recent) > _KEPT:
        del _recent[next(iter(_recent))]
    return _recent[key]


def _compile(function: Callable[..., Any], arguments: tuple[Any, ...], by_name: bool) -> Callable[..., Any]:
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    ours = str(os.environ.get("CUBICSIM_CACHE") or Path(home) / "cubicsim")
    folder = str(jax.config.values[_JAX_CACHE] or ours)
    if by_name and "://" not in folder:  # only JAX can reach a bucket
        with _jax_cache_in(None):
            if program := cached_program(function, arguments, Path(folder)):
                return program
    lowered, options = jax.jit(function).lower(*arguments), options_for(arguments)
    with _jax_cache_in(folder):
        return lowered.compile(compiler_options=options)


@contextmanager
def _jax_cache_in(folder: str | None) -> Iterator[None]:
    """Leaves the user's setting as it was."""

    def move_to(place: str | None) -> None:
        jax.config.update(_JAX_CACHE, place)
        compilation_cache.reset_cache()

    before = jax.config.values[_JAX_CACHE]
    move_to(folder)
    try:
        yield
    finally:
        move_to(before)
