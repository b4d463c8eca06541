"""Recognising a failed allocation."""

_SIGNS = ("resource_exhausted", "out of memory", "bad_alloc")  # XLA has no exception of its own for it


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError | ValueError) and any(sign in str(error).lower() for sign in _SIGNS)
    )
