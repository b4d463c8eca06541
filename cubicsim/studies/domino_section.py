"""What a report says of dominoes."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from cubicsim.plot.figures import GREY, new_figure, style
from cubicsim.studies.dominoes import SNAGS_BY, Chain
from cubicsim.studies.page import Page
from cubicsim.studies.solver_section import color_of
from cubicsim.studies.study import Study, Trial

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CAPTIONS = {
    "fallen": "pieces fallen",
    "last_fall_time": "last fall (s)",
    "wave_speed": "wave speed (m/s)",
    "mean_snag": "mean snag",
    "worst_snag": "worst snag",
}
_COLUMNS = (
    "barrier",
    "piece",
    "distance",
    "fall_time",
    "touch_time",
    "speed_before",
    "slowest_speed",
    "snag",
    "converged_snag",
)


def add_dominoes(page: Page, study: Study, trial: Trial) -> None:
    clean = study.clean_losses(0)
    page.heading("Dominoes")
    page.text(
        "A piece has fallen when it leans 30°. The share of its top's speed that it loses at its push is "
        "1 − (its slowest speed until the next leans 20°) / (its speed just before the touch). The tables "
        "give that share as “snag” for every push, though a clean hit costs speed too."
    )
    caption = "When each piece falls, and what its push costs. It snags where that is over the dashed line."
    page.figure("dominoes", _chain_plots(trial.chains, clean), caption)
    page.numbers("dominoes", _COLUMNS, _rows(trial.chains, clean))


def _chain_plots(chains: dict[str, Chain], clean: dict[int, float]) -> "Figure":
    figure, ((falls, snags),) = new_figure(1, 2, size=(10, 3.8), sharex=True)
    with style():
        for barrier, chain in chains.items():
            line = {"color": color_of(barrier), "marker": "o", "markersize": 3.5}
            speed = "" if chain.wave_speed is None else f": wave at {chain.wave_speed:.3f} m/s"
            falls.plot(chain.fall_times, label=barrier + speed, **line)
            snags.plot([each.pusher for each in chain.touches], [each.snag for each in chain.touches], **line)
        snags.plot([*clean], [loss + SNAGS_BY for loss in clean.values()], "--", color=GREY, linewidth=1)
        falls.set(xlabel="piece", ylabel="time at which it leans 30° (s)", ylim=(0, None))
        snags.set(xlabel="pushing piece", ylabel="share of its speed lost at the push")
        snags.set_ylim(0, max(1.0, snags.get_ylim()[1]))
        falls.xaxis.get_major_locator().set_params(integer=True)
        falls.legend(loc="upper left")
    return figure


def _rows(chains: dict[str, Chain], clean: dict[int, float]) -> Iterator[list[Any]]:
    for barrier, chain in chains.items():
        touches = {each.pusher: [each.time, each.before, each.slowest, each.snag] for each in chain.touches}
        for piece, (distance, time) in enumerate(
            zip(chain.distances.tolist(), chain.fall_times.tolist(), strict=True)
        ):
            yield [
                barrier,
                piece,
                distance,
                None if np.isnan(time) else time,
                *touches.get(piece, [None] * 4),
                clean.get(piece),
            ]
