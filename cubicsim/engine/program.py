"""A scene's routines by their hooks. Only what it has is compiled, each part once for all scenes."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from cubicsim.kernel.compiling import source_digest
from cubicsim.kernel.loops import Routine

_PACKAGE = Path(__file__).parents[1]
_SOURCES = "engine", "extensions", "barriers.py", "base/status.py"  # of all that is traced

Binding = tuple[Any, ...]  # a hook, a function, and that function's first few arguments


def hooks_of(bindings: Sequence[Binding]) -> dict[str, list[Routine]]:
    """A hook's routines run in this order."""
    hooks: dict[str, list[Routine]] = {}
    for hook, *function in bindings:
        hooks.setdefault(hook.name, []).append(routine(*function, arguments=hook.arguments))
    return hooks


@cache
def routine(function: Callable[..., None], *first: Any, arguments: int = 0) -> Routine:
    """Of a function, with its first few arguments."""
    digest = source_digest(*(_PACKAGE / part for part in _SOURCES))
    return Routine(f"{_key((function, *first))} {digest}", partial(function, *first), arguments)


def _key(part: Any) -> str:
    """The same in every process, which a function's `repr` is not."""
    if isinstance(part, tuple):
        return " ".join(map(_key, part))
    if not callable(part):
        return repr(part)
    return f"{getattr(getattr(part, '__self__', None), 'key', '')} {part.__module__}.{part.__qualname__}"
