"""Compiled programs kept on disk, and found again without tracing.

JAX's own cache is keyed by the traced program, and tracing the solver takes seconds. Here a small
index entry, named after the source and the arguments' shapes, leads to the code. The code is named
after the traced program, so it outlasts an edit or an upgrade that leaves the solver alone.
"""

import hashlib
import os
import pickle
import sys
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import jax
import jaxlib
from jax.experimental.compilation_cache import compilation_cache
from jax.experimental.serialize_executable import deserialize_and_load, serialize

from cubicsim.xla import activity
from cubicsim.xla.cache_folder import is_bucket, location, read, size_limit, write
from cubicsim.xla.fusion import lowering_with_barriers
from cubicsim.xla.options import keeps_barriers, options_for

# Not all code can be stored: an energy with `jax.debug.print` in it holds a Python function.
_UNSTORABLE = jax.errors.JaxRuntimeError, NotImplementedError, ValueError, AttributeError, pickle.PickleError
_PACKAGE = Path(__file__).resolve().parents[1]
_JAX_CACHE = "jax_compilation_cache_dir"

_moving_jax_cache = threading.RLock()


def cached_program(
    function: Callable[..., Any], static: tuple[Hashable, ...], arguments: tuple[Any, ...]
) -> Callable[..., Any]:
    """The program of `function(*static, *arguments)`, which takes the arguments alone.

    It is found by name. So the function, and any among `static`, must be a top-level one of this package,
    and the `repr` of all else that is static must tell it apart.
    """
    size_limit()  # a bad one is refused before the wait
    leaves, structure = jax.tree.flatten((arguments, {}))
    places = [leaf.sharding if getattr(leaf, "committed", False) else None for leaf in leaves]
    devices = _devices(places)
    with _moving_jax_cache:
        settings = dict(jax.config.values)
    place, target = location(settings[_JAX_CACHE]), _target(devices)

    def lower() -> tuple[jax.stages.Lowered, dict[str, Any]]:
        options = options_for(leaves)
        with lowering_with_barriers(keeps_barriers(options)):
            # Without its unused arguments, the text would not say which of them the code reads.
            return jax.jit(partial(function, *static), keep_unused=True).lower(*arguments), options

    if is_bucket(place) or target is None or not settings["jax_enable_compilation_cache"]:
        return _compile(*lower(), place if is_bucket(place) else settings[_JAX_CACHE])

    folder, types = Path(place), [jax.typeof(leaf) for leaf in leaves]
    names = [_name(each) for each in (function, *static)]
    tracing = sorted(item for item in settings.items() if "cache" not in item[0])
    index = folder / f"index-{_digest((target, _source_digest(), names, tracing, structure, types, places))}"

    def load(name: str, result: Any) -> Callable[..., Any] | None:
        if code := read(folder / name):
            with suppress(jax.errors.JaxRuntimeError):
                return deserialize_and_load(code, structure, result, devices[0].client, devices)
        return None

    if (entry := read(index)) and (program := load(*pickle.loads(entry))):
        return program
    lowered, options = lower()
    name = f"code-{_digest((target, options, types, any(places), lowered.as_text()))}"
    program = load(name, lowered.out_tree)
    if program is None:
        program = _compile(lowered, options, None)  # code that came from JAX's cache can't be stored again
        with suppress(*_UNSTORABLE):
            write(folder / name, serialize(program)[0])
    write(index, pickle.dumps((name, lowered.out_tree)))
    return program


def _compile(lowered: jax.stages.Lowered, options: dict[str, Any], jax_folder: str | None) -> Any:
    """Counts it, unless JAX's own cache had the code."""
    thread, hits = threading.get_ident(), []

    def hear(event: str, **_: Any) -> None:
        if event == "/jax/compilation_cache/cache_hits" and threading.get_ident() == thread:
            hits.append(event)

    jax.monitoring.register_event_listener(hear)
    activity.announce(True)
    try:
        with _jax_cache_in(jax_folder):
            program = lowered.compile(compiler_options=options)
    finally:
        jax.monitoring.unregister_event_listener(hear)
        activity.announce(False)
    activity.add_compiles(0 if hits else 1)
    return program


@contextmanager
def _jax_cache_in(folder: str | None) -> Iterator[None]:
    """Leaves the user's setting as it was, and mostly never touches it."""

    def move_to(place: str | None) -> None:
        jax.config.update(_JAX_CACHE, place)
        compilation_cache.reset_cache()

    with _moving_jax_cache:
        if (before := jax.config.values[_JAX_CACHE]) != folder:
            move_to(folder)
            try:
                yield
            finally:
                move_to(before)
            return
    yield


def _devices(places: list[Any]) -> list[Any]:
    """Where `jit` would run, in the program's order."""
    place = next(filter(None, places), None) or jax.device_put(0).sharding
    return list(place.mesh.devices.flat if hasattr(place, "mesh") else place.device_set)


def _target(devices: list[Any]) -> tuple[Any, ...] | None:
    """What the code is made by and for. A folder may be shared by machines with different processors."""
    try:
        from jaxlib.xla_client import get_topology_for_devices  # JAX's own cache asks it, but it isn't public

        hardware = get_topology_for_devices(devices).fingerprint()
    except (ImportError, AttributeError, jax.errors.JaxRuntimeError):
        return None
    effort = [value for name, value in sorted(jax.config.values.items()) if "optimization" in name]
    versions = jax.__version__, jaxlib.__version__, devices[0].client.platform_version, sys.version_info[:2]
    return hardware, [device.id for device in devices], versions, effort, os.environ.get("XLA_FLAGS")


def _name(value: Any) -> Any:
    """The same in every process, which a function's `repr` is not."""
    return (value.__module__, value.__qualname__) if hasattr(value, "__qualname__") else value


def _digest(facts: tuple[Any, ...]) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()


@cache
def _source_digest() -> str:
    digest = hashlib.sha256()
    for path in sorted(_PACKAGE.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()
