"""Traced programs kept on disk.

JAX's cache of compiled code is keyed by the traced program, and tracing the solver takes seconds.
So the trace is kept too, under all that it depends on. It is the same for every processor.
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import jax
import jaxlib

from cubicsim.errors import SceneError
from cubicsim.files import replacing

_PACKAGE = Path(__file__).resolve().parents[1]
_DIGEST = hashlib.sha256().digest_size


def traced(
    function: Callable[..., Any], arguments: tuple[Any, ...], result: Any, folder: Path
) -> Callable[..., Any]:
    """Stands in for a function of this package whose results have the tree structure `result`."""
    leaves, structure = jax.tree.flatten(arguments)
    (device,) = leaves[0].devices()
    platform = jax.export.default_export_platform() if device.platform == "gpu" else device.platform
    facts = (
        _source_digest(),
        jax.__version__,
        jaxlib.__version__,
        function.__module__,
        function.__qualname__,
        platform,
        structure,
        [jax.typeof(leaf) for leaf in leaves],
    )
    path = folder / f"trace-{hashlib.sha256(repr(facts).encode()).hexdigest()}"
    data = _read(path)
    if data is None:
        flat = jax.jit(lambda *leaves: jax.tree.leaves(function(*jax.tree.unflatten(structure, leaves))))
        with _without_tracebacks():
            data = bytes(jax.export.export(flat, platforms=[platform])(*leaves).serialize())
        with suppress(SceneError), replacing(path) as draft:  # without a cache a run only starts more slowly
            draft.write_bytes(hashlib.sha256(data).digest() + data)
    program = jax.export.deserialize(bytearray(data))

    def step_program(*arguments: Any) -> Any:
        return jax.tree.unflatten(result, program.call(*jax.tree.leaves(arguments)))

    return step_program


@contextmanager
def _without_tracebacks() -> Iterator[None]:
    """Each operation would carry the Python frames that made it, and every start would read them all."""
    name = "jax_traceback_in_locations_limit"
    before = jax.config.values[name]
    jax.config.update(name, 0)
    try:
        yield
    finally:
        jax.config.update(name, before)


def _read(path: Path) -> bytes | None:
    """Nothing, if the file is missing or damaged."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    digest, data = content[:_DIGEST], content[_DIGEST:]
    return data if hashlib.sha256(data).digest() == digest else None


@cache
def _source_digest() -> str:
    digest = hashlib.sha256()
    for path in sorted(_PACKAGE.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()
