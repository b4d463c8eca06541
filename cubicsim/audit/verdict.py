"""What one check says of a run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Verdict:
    """Counts are of frames after the first, each with the interval that leads to it."""

    judged: int
    unjudged: dict[str, int]  # by the reason
    faults: dict[int, str]  # by the frame
    worst: float | None = None  # the largest error that was judged, as a fraction of what is allowed
    left_out: tuple[str, ...] = ()  # bodies that are not judged in some frames that are


def verdict_of(
    error: np.ndarray,
    allowed: np.ndarray | float,
    exemptions: Mapping[str, np.ndarray | np.bool_],
    describe: Callable[[int], str],
    left_out: tuple[str, ...] = (),
) -> Verdict:
    """Arrays have a row an interval, and `describe` takes a row. The first exemption that applies counts."""
    judged, unjudged = np.ones(len(error), bool), {}
    for reason, applies in exemptions.items():
        if count := int((judged & applies).sum()):
            unjudged[reason] = count
        judged &= ~applies
    faults = {int(row) + 1: describe(int(row)) for row in np.flatnonzero(judged & ~(error <= allowed))}
    ratios = (error / np.maximum(allowed, 1e-100))[judged]
    worst = float(np.nan_to_num(ratios).max(initial=0)) if judged.any() else None
    return Verdict(int(judged.sum()), unjudged, faults, worst, left_out)
