"""Ando's claim that the quadratic barrier snags, and whether a comparison reproduces it."""

from cubicsim.base.text import listed
from cubicsim.studies.study import Study

_CHANCE = 0.01  # at each of some six settings, so about 5% in all

SOURCE = (
    "The claim is Ryoichi Ando's, in “Hindsight and Follow-Ups” (articles/hindsight.md in "
    "st-tech/ppf-contact-solver), a note to his paper on the cubic barrier: the corrected quadratic "
    "κ(g − ĝ)² is at full stiffness where contact is light, and so snags as one domino pushes the next. "
    "This solver is not his, so a result here neither confirms nor refutes what his does."
)
TEST = (
    "The quadratic snags clearly more often than the cubic where Fisher's exact test on the pushes of all "
    f"the repeats gives p < {_CHANCE:g}. That takes the pushes to be independent."
)


def on_the_claim(study: Study) -> str:
    """One sentence."""
    claim = "Ryoichi Ando's claim that the quadratic barrier snags as one domino pushes the next"
    if not {"cubic", "quadratic"} <= set(study.finished):
        return f"{claim} is not tested here: that takes whole runs under the cubic and the quadratic."
    if not study.snag_count("cubic", None)[1]:
        return f"{claim} is not tested here: no domino pushes another in this scene."
    settings = [*study.budgets, None]
    clear = [each for each in settings if _is_clear(study, each)]
    if not clear:
        if not any(study.snag_count(name, each)[0] for name in ("cubic", "quadratic") for each in settings):
            return f"{claim} is not reproduced: neither it nor the cubic snags, converged or on any budget."
        return (
            f"{claim} is not reproduced: at no budget does it snag clearly more often than the cubic "
            f"(in all, {_counts(study, settings)})."
        )
    if None in clear:
        return f"{claim} is reproduced: even when converged, it snags at {_counts(study, [None])}."
    parts = [f"on a budget of {listed(map(str, clear), 'or')} it snags at {_counts(study, clear)}"]
    if shared := [each for each in study.budgets if each not in clear and study.snag_count("cubic", each)[0]]:
        parts.append(f"on {listed(map(str, shared), 'or')} the cubic snags too")
    converged = sum(study.snag_count(name, None)[0] for name in ("cubic", "quadratic"))
    parts.append(f"and converged {'they do not differ clearly' if converged else 'neither does'}")
    return f"{claim} is reproduced only where solves are cut short: {', '.join(parts)}."


def _is_clear(study: Study, budget: int | None) -> bool:
    from scipy.stats import fisher_exact  # slow to import

    counts = [study.snag_count(barrier, budget) for barrier in ("quadratic", "cubic")]
    table = [[snags, pushes - snags] for snags, pushes in counts]
    return bool(fisher_exact(table, alternative="greater").pvalue < _CHANCE)


def _counts(study: Study, budgets: list[int | None]) -> str:
    def total(barrier: str) -> str:
        snags, pushes = zip(*(study.snag_count(barrier, each) for each in budgets), strict=True)
        return f"{sum(snags):,} of {sum(pushes):,}"

    return f"{total('quadratic')} pushes against the cubic's {total('cubic')}"
