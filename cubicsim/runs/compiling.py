"""Compiling for the driver, with the result kept on disk."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
from jax.experimental.compilation_cache import compilation_cache

from cubicsim.linalg.compiler import options_for
from cubicsim.runs.tracing import traced

_KEPT = 8
_recent: dict[Any, Callable[..., Any]] = {}  # so that a script's next run of a scene starts at once


def cache_folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("CUBICSIM_CACHE") or Path(home) / "cubicsim")


def compiled(function: Callable[..., Any], *arguments: Any, result: Any = None) -> Callable[..., Any]:
    """Given the tree structure of its `result`, a function for one device is also traced only once."""
    with jax.enable_x64(True):
        leaves, structure = jax.tree.flatten(arguments)
        kinds = tuple((jax.typeof(leaf), getattr(leaf, "sharding", None)) for leaf in leaves)
        key = function, structure, kinds
        if key not in _recent:
            if result is not None:
                function = traced(function, arguments, result, cache_folder())
            lowered, options = jax.jit(function).lower(*arguments), options_for(leaves)
            with _disk_cache():
                _recent[key] = lowered.compile(compiler_options=options)
        _recent[key] = _recent.pop(key)
    if len(_recent) > _KEPT:
        del _recent[next(iter(_recent))]
    return _recent[key]


@contextmanager
def _disk_cache() -> Iterator[None]:
    """Uses the user's own JAX cache if they have one, and leaves their settings as they were."""
    if jax.config.values["jax_compilation_cache_dir"]:
        yield
        return
    jax.config.update("jax_compilation_cache_dir", str(cache_folder()))
    compilation_cache.reset_cache()
    try:
        yield
    finally:
        jax.config.update("jax_compilation_cache_dir", None)
        compilation_cache.reset_cache()
