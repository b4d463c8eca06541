"""Plots the share of collisions that ACCD misses against the gap, in float32, mixed precision and float64.

python tools/accd_precision.py [--pairs N] [--out docs/images/accd-precision.png]
"""

import argparse

import numpy as np
from colliding_pairs import colliding_pairs

from cubicsim import ccd
from cubicsim.plot.figures import COLORS, new_figure, save_figure, style

# `cs.ccd` goes on to 1e-5 of the starting gap. Stopping early, near a tenth of it, is the usual defence.
PRECISIONS = {
    "plain float32": {"rule": ccd._RULE._replace(guarded=False)},
    "plain float32, stopping early": {"rule": ccd._RULE._replace(guarded=False, slack=0.2)},
    "mixed": {},
    "float64": {"dtype": np.float64},
}
OUTCOMES = (
    "missed: at or past the first touch",
    "passed right through",
    "stuck: apart, but given no move",
)
GAPS = 10.0 ** np.arange(-12, -2)


def measure(count: int) -> dict[str, np.ndarray]:
    """For each precision, the percentage of `count` pairs with each outcome at each gap."""
    found = {name: np.zeros((len(OUTCOMES), len(GAPS))) for name in PRECISIONS}
    for column, gap in enumerate(GAPS):
        for edges in (False, True):
            pairs = colliding_pairs(count // 2, edges, seed=column, gaps=(gap, gap))
            for name, options in PRECISIONS.items():
                toi = np.asarray(ccd._time_of_impact(pairs.start, pairs.end, edges, **options), float)
                found[name][:, column] += 50 * np.mean([toi >= pairs.first_touch, toi == 1, toi == 0], axis=1)
    return found


def plot(found: dict[str, np.ndarray], path: str) -> None:
    figure, (panels,) = new_figure(1, len(OUTCOMES), size=(9.5, 3.2))
    looks = [
        {"color": COLORS[1]},
        {"color": COLORS[4]},
        {"color": COLORS[0], "linewidth": 4},
        {"color": COLORS[5], "linestyle": "--"},
    ]
    with style():
        for row, (axes, title) in enumerate(zip(panels, OUTCOMES, strict=True)):
            for (name, shares), look in zip(found.items(), looks, strict=True):
                axes.semilogx(GAPS, shares[row], label=name, **look)
            axes.set(xlabel="gap over the pair's size", ylabel="share of pairs (%)", xticks=GAPS[::3])
            axes.set_title(title, fontsize=10)
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    print("wrote", save_figure(figure, path))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--pairs", type=int, default=2048, help="at each gap")
    parser.add_argument("--out", default="docs/images/accd-precision.png")
    arguments = parser.parse_args()
    found = measure(arguments.pairs)
    print("| gap over size |", " | ".join(f"{gap:.0e}" for gap in GAPS[::-1]), "|")
    print("|---" * (len(GAPS) + 1) + "|")
    for name, shares in found.items():
        for outcome, row in zip(("missed", "passed through", "stuck"), shares, strict=True):
            print(f"| {name}, {outcome} (%) |", " | ".join(f"{toi:.3g}" for toi in row[::-1]), "|")
    plot(found, arguments.out)
