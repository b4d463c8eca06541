"""When XLA is compiling, for progress lines, and how often it has, for summaries."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Listener = Callable[[bool], None]

_listeners: list[Listener] = []
_thread = threading.local()


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """It hears True when a compile begins and False when it ends, in whichever thread compiles."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def announce(compiling: bool) -> None:
    for listener in tuple(_listeners):
        listener(compiling)


def compile_count() -> int:
    """Of this thread, so that runs side by side each count their own."""
    return getattr(_thread, "compiles", 0)


def add_compiles(count: int) -> None:
    _thread.compiles = compile_count() + count
