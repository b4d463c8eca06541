"""Ctrl-C and SIGTERM, both as KeyboardInterrupt."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_received = threading.Event()


@contextmanager
def interruptible() -> Iterator[None]:
    def interrupt(number: int, frame: object) -> None:
        _received.set()
        raise KeyboardInterrupt

    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
    earlier = {number: signal.signal(number, interrupt) for number in numbers}
    try:
        yield
    finally:
        _received.clear()
        for number, handler in earlier.items():
            signal.signal(number, handler)


def raise_if_interrupted() -> None:
    """An interrupt that lands in a finaliser or a garbage-collection hook is swallowed there."""
    if _received.is_set():
        raise KeyboardInterrupt
