"""How a step ended."""

from enum import IntEnum


class Status(IntEnum):
    """Names for `report.status`. A step with any status but OK returned its input state."""

    OK = 0
    PAIRS_FULL = 1
    """A pair list overflowed: `grow` raises its capacity."""
    BLOCKED = 2
    """Scripted motion could not be followed without passing through something."""
    STRAIN_LIMIT = 3
    """Scripted motion could not be followed without passing a strain limit."""
    NOT_FINITE = 4
    """An input or a result was NaN or infinite."""
    DIVERGED = 5
    """No substep, however short, gave a motion that could be kept."""
