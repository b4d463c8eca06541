"""Exit statuses."""

DONE = 0
BAD_INPUT = 2
FAILED = 3
INTERRUPTED = 130
PIPE_CLOSED = 141


def of_run(status: str) -> int:
    return {"ok": DONE, "interrupted": INTERRUPTED}.get(status, FAILED)
