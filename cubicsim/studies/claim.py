"""Ando's claim that the quadratic barrier snags, and whether a comparison reproduces it."""

from collections.abc import Iterable

import numpy as np

from cubicsim.base.text import listed
from cubicsim.studies.study import Study

_RIVALS = ("quadratic", "cubic")
_CHANCE = 0.01  # at each of some six settings, so about 5% in all

SOURCE = (
    "The claim is Ryoichi Ando's, in “Hindsight and Follow-Ups” (articles/hindsight.md in "
    "st-tech/ppf-contact-solver), a note to his paper on the cubic barrier: the corrected quadratic "
    "κ(g − ĝ)² is at full stiffness where contact is light, and so snags as one domino pushes the next. "
    "This solver is not his, so a result here neither confirms nor refutes what his does."
)
TEST = (
    "One barrier snags clearly more often than another where Fisher's exact test on the pushes of all "
    f"the repeats gives p < {_CHANCE:g}. That takes the pushes to be independent."
)


def on_the_claim(study: Study) -> str:
    """One sentence."""
    claim = "Ryoichi Ando's claim that the quadratic barrier snags as one domino pushes the next"
    if not set(_RIVALS) <= set(study.finished):
        return f"{claim} is not tested here: that takes whole runs under the cubic and the quadratic."
    if not study.snag_count("cubic", None)[1]:
        return f"{claim} is not tested here: no domino pushes another in this scene."
    settings = [*study.budgets, None]
    more = [each for each in settings if _snags_more(study, each, "quadratic", "cubic")]
    if None in more:
        counts = _counts(study, None)
        return f"{claim} is reproduced: even converged, it snags more often than the cubic ({counts})."
    snagged = [each for each in settings if any(study.snag_count(name, each)[0] for name in _RIVALS)]
    if not snagged:
        return f"{claim} is not reproduced: neither it nor the cubic snags, converged or on any budget."
    if not more:
        return (
            f"{claim} is not reproduced: on no budget does it snag clearly more often than the cubic "
            f"({_counts(study, *settings)} in all)."
        )
    fewer = [each for each in study.budgets if _snags_more(study, each, "cubic", "quadratic")]
    unclear = [each for each in snagged if each and each not in more + fewer]
    counted = (f"{each} ({_counts(study, each)})" for each in more)
    parts = [f"more often than the cubic on a budget of {_either(counted)}"]
    parts += [f"less often on {_either(fewer)}"] if fewer else []
    parts += [f"not clearly more or less on {_either(unclear)}"] if unclear else []
    converged = "they do not differ clearly" if None in snagged else "neither snags"
    return f"{claim} is reproduced in part: it snags {', '.join(parts)}, and converged {converged}."


def _either(budgets: Iterable[object]) -> str:
    return listed(map(str, budgets), "or")


def _snags_more(study: Study, budget: int | None, one: str, other: str) -> bool:
    from scipy.stats import fisher_exact  # slow to import

    counts = [study.snag_count(barrier, budget) for barrier in (one, other)]
    table = [[snags, pushes - snags] for snags, pushes in counts]
    return bool(fisher_exact(table, alternative="greater").pvalue < _CHANCE)


def _counts(study: Study, *budgets: int | None) -> str:
    (snags, pushes), (rival, others) = (
        np.sum([study.snag_count(barrier, each) for each in budgets], axis=0) for barrier in _RIVALS
    )
    if pushes == others:
        return f"{snags:,} against {rival:,} of {pushes:,} pushes"
    return f"{snags:,} of {pushes:,} pushes against {rival:,} of {others:,}"
