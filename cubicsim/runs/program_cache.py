"""Compiled programs kept on disk, and found again without tracing.

JAX's own cache is keyed by the traced program, and tracing the solver takes seconds. Here a small
index entry, named after the source and the arguments' shapes, leads to the code. The code is named
after the traced program, so it outlasts an edit or an upgrade that leaves the solver alone.
"""

import hashlib
import os
import pickle
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import jax
import jaxlib
from jax.experimental.serialize_executable import deserialize_and_load, serialize

from cubicsim.errors import SceneError
from cubicsim.files import replacing
from cubicsim.linalg.compiler import options_for

_PACKAGE = Path(__file__).resolve().parents[1]


def cached_program(
    function: Callable[..., Any], arguments: tuple[Any, ...], folder: Path
) -> Callable[..., Any] | None:
    """For a top-level function of this package, on one device. Nothing, if JAX can't identify the device.

    JAX's own cache must be off, because code that came from it can't be stored again.
    """
    leaves, structure = jax.tree.flatten((arguments, {}))
    (device,) = leaves[0].devices()
    if (target := _target(device)) is None:
        return None
    source = _source_digest(), function.__module__, function.__qualname__, sorted(jax.config.values.items())
    types = [jax.typeof(leaf) for leaf in leaves]
    index = folder / f"index-{_digest((target, source, structure, types))}"

    def load(name: str, result: Any) -> Callable[..., Any] | None:
        if code := _read(folder / name):
            with suppress(jax.errors.JaxRuntimeError):
                return deserialize_and_load(code, structure, result, device.client, [device])
        return None

    if (entry := _read(index)) and (program := load(*pickle.loads(entry))):
        return program
    # Without its unused arguments, the text would not say which of them the code reads.
    lowered, options = jax.jit(function, keep_unused=True).lower(*arguments), options_for(leaves)
    name = f"code-{_digest((target, options, types, lowered.as_text()))}"
    program = load(name, lowered.out_tree)
    if program is None:
        program = lowered.compile(compiler_options=options)
        with suppress(jax.errors.JaxRuntimeError, NotImplementedError, ValueError):  # not all can be stored
            _write(folder / name, serialize(program)[0])
    _write(index, pickle.dumps((name, lowered.out_tree)))
    return program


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


def _digest(facts: tuple[Any, ...]) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def _read(path: Path) -> bytes | None:
    """Nothing, if the file is missing or fails its checksum."""
    try:
        return zlib.decompress(path.read_bytes())
    except (OSError, zlib.error):
        return None


def _write(path: Path, data: bytes) -> None:
    with suppress(SceneError), replacing(path) as draft:  # without a cache a run only starts more slowly
        draft.write_bytes(zlib.compress(data, 1))


@cache
def _source_digest() -> str:
    digest = hashlib.sha256()
    for path in sorted(_PACKAGE.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()
