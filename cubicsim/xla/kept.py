"""XLA's compiled programs, kept on disk by the text of what was traced."""

import hashlib
import os
import pickle
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax
import jaxlib
import numpy as np
from jax.experimental.serialize_executable import deserialize_and_load, serialize

from cubicsim.xla import activity, cache_folder
from cubicsim.xla.options import options_for

# Not all code can be stored: an energy with `jax.debug.print` in it holds a Python function.
_UNSTORABLE = jax.errors.JaxRuntimeError, NotImplementedError, ValueError, AttributeError, pickle.PickleError


def compiled(lowered: jax.stages.Lowered, device: Any) -> jax.stages.Compiled:
    """`lowered.compile()` with the options for the device that it was lowered for.

    A compile is announced and counted, and a load is not.
    """
    cache_folder.size_limit()  # a bad one is refused before the wait
    options = options_for(device)
    path = _path(lowered, device, options)
    if path and (code := cache_folder.read(path)):
        with suppress(jax.errors.JaxRuntimeError):
            return deserialize_and_load(code, lowered.in_tree, lowered.out_tree, device.client, [device])
    program = _compile(lowered, options)
    if path:
        with suppress(*_UNSTORABLE):
            cache_folder.write(path, serialize(program)[0])
    return program


def _path(lowered: jax.stages.Lowered, device: Any, options: dict[str, Any]) -> Path | None:
    """None where JAX's own cache is set up, and keeps the program. Code from there can't be stored again."""
    settings, place = jax.config.values, cache_folder.location(None)
    if settings["jax_compilation_cache_dir"] or not settings["jax_enable_compilation_cache"]:
        return None
    if cache_folder.is_bucket(place) or (target := _target(device)) is None:
        return None
    # The text leaves out the arguments that are not read, and does not say which those are.
    module: Any = lowered.compiler_ir()
    main = next(each for each in module.body.operations if each.sym_name.value == "main")
    read = [str(argument.location) for argument in main.arguments]
    # Newer JAX also leaves out long constants, which it stores with the code.
    constants = [hashlib.sha256(np.asarray(own).tobytes()).digest() for own in lowered._lowering.const_args]
    facts = target, options, lowered.in_tree, lowered.args_info, read, constants, lowered.as_text()
    return Path(place, f"code-{hashlib.sha256(repr(facts).encode()).hexdigest()}")


def _target(device: Any) -> tuple[Any, ...] | None:
    """What the code is made by and for. A folder may be shared by machines with different processors."""
    try:
        from jaxlib.xla_client import get_topology_for_devices  # JAX's own cache asks it, but it isn't public

        hardware = get_topology_for_devices([device]).fingerprint()
    except (ImportError, AttributeError, jax.errors.JaxRuntimeError):
        return None
    effort = [value for name, value in sorted(jax.config.values.items()) if "optimization" in name]
    versions = jax.__version__, jaxlib.__version__, device.client.platform_version, sys.version_info[:2]
    return hardware, device.id, versions, effort, os.environ.get("XLA_FLAGS")


def _compile(lowered: jax.stages.Lowered, options: dict[str, Any]) -> jax.stages.Compiled:
    """Counts it, unless JAX's own cache had the code."""
    thread, hits = threading.get_ident(), []

    def hear(event: str, **_: Any) -> None:
        if event == "/jax/compilation_cache/cache_hits" and threading.get_ident() == thread:
            hits.append(event)

    jax.monitoring.register_event_listener(hear)
    activity.announce(True)
    try:
        program = lowered.compile(compiler_options=options)
    finally:
        jax.monitoring.unregister_event_listener(hear)
        activity.announce(False)
    activity.add_compiles(0 if hits else 1)
    return program
