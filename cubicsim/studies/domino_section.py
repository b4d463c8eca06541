"""What a report says of dominoes."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from cubicsim.plot.figures import GREY, new_figure, style
from cubicsim.studies.dominoes import Chain, Touch
from cubicsim.studies.page import Page
from cubicsim.studies.pictures import CloseUp, add_pictures
from cubicsim.studies.solver_section import Runs, color_of, step_times
from cubicsim.viewer.framing import around
from cubicsim.viewer.looks import Look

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
)


def add_dominoes(page: Page, runs: Runs, chains: dict[str, Chain]) -> None:
    page.heading("Dominoes")
    page.text(
        "A piece has fallen when it leans 30°. Its snag is the share of its top's speed that it loses on "
        "touching the next: 1 − (its slowest speed until the next leans 20°) / (its speed just before the "
        "touch). A clean hit costs speed too, since it hands momentum on. At 1 the piece is stopped dead."
    )
    page.figure("dominoes", chain_plots(chains), "When each piece falls, and its snag on the next.")
    page.numbers("dominoes", _COLUMNS, _rows(chains))
    touches = [(barrier, chain.worst) for barrier, chain in chains.items() if chain.worst]
    if touches:
        _add_worst(page, runs, chains, *max(touches, key=lambda each: each[1].snag))


def chain_plots(chains: dict[str, Chain], size: tuple[float, float] = (10, 3.8)) -> "Figure":
    figure, ((falls, snags),) = new_figure(1, 2, size=size, sharex=True)
    with style():
        for barrier, chain in chains.items():
            line = {"color": color_of(barrier), "marker": "o", "markersize": 3.5}
            speed = "" if chain.wave_speed is None else f": wave at {chain.wave_speed:.3f} m/s"
            falls.plot(chain.fall_times, label=barrier + speed, **line)
            snags.plot([each.pusher for each in chain.touches], [each.snag for each in chain.touches], **line)
        falls.set(xlabel="piece", ylabel="time at which it leans 30° (s)", ylim=(0, None))
        snags.set(xlabel="pushing piece", ylabel="snag (share of speed lost)")
        snags.set_ylim(0, max(1.0, snags.get_ylim()[1]))
        falls.xaxis.get_major_locator().set_params(integer=True)
        falls.legend(loc="upper left")
    return figure


def _rows(chains: dict[str, Chain]) -> Iterator[list[Any]]:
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
            ]


def _add_worst(page: Page, runs: Runs, chains: dict[str, Chain], barrier: str, touch: Touch) -> None:
    run, piece = runs[barrier], touch.pusher
    during = (step_times(run) > touch.time - run.times[1] + 1e-9) & (
        step_times(run) < touch.slowest_time + 1e-9
    )
    page.heading("The worst snag")
    page.text(
        f"Under the {barrier} barrier, piece {piece} touches piece {piece + 1} at {touch.time:.4g} s. "
        f"Its top slows from {touch.before:.3g} to {touch.slowest:.3g} m/s, a snag of {touch.snag:.3f}. "
        f"Unconverged steps in that time: {(~run.stats['converged'][during]).sum()} of {during.sum()}."
    )
    span = max(0.15, 1.2 * (touch.slowest_time - touch.time))
    figure, ((axes,),) = new_figure(size=(6.5, 3.8))
    with style():
        for name, chain in chains.items():
            start = next((each.time for each in chain.touches if each.pusher == piece), None)
            if start is not None:
                since = runs[name].times - start
                near = (since > -0.1) & (since <= span) & (runs[name].times > 0)
                for number, role, dashes in ((piece, "pushing", "-"), (piece + 1, "pushed", "--")):
                    speeds = chain.top_speeds[near, number]
                    axes.plot(since[near], speeds, dashes, color=color_of(name), label=f"{name}, {role}")
        axes.axvline(0, color=GREY, linewidth=0.8)
        axes.set(xlabel="time since the touch (s)", ylabel="speed of the top (m/s)")
        figure.legend(loc="outside right upper")
    page.figure(
        "snag-speeds", figure, f"Pieces {piece} and {piece + 1} under each barrier, around their touch."
    )

    slowest = max(touch.slowest_time, touch.time + run.times[1])
    times = [touch.time - run.times[1], touch.time, slowest, min(slowest + 0.08, run.times[-1])]
    names = chains[barrier].names[piece : piece + 2]
    pair = [run.body(name).positions for name in names]
    frames = np.minimum(np.searchsorted(run.times, times), len(run.times) - 1)
    x, y, _ = pair[1][0].mean(axis=0) - pair[0][0].mean(axis=0)
    look = Look(forces=True, contacts=True, camera=(float(np.degrees(np.arctan2(y, x))) + 12, 14.0))
    caption = f"Pieces {piece} and {piece + 1} under the {barrier} barrier, alone, with their contact forces."
    box = around([positions[frames] for positions in pair])
    add_pictures(page, "snag", caption, {barrier: run}, times, look, CloseUp(box, tuple(names)))
