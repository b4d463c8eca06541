"""The worst snag, as a strip of frames and a film, beside the same push in other runs."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cubicsim.plot.figures import GREY, new_figure, style
from cubicsim.store.run import Run
from cubicsim.studies.artifacts import ARTIFACTS
from cubicsim.studies.dominoes import Chain, Touch
from cubicsim.studies.page import Page
from cubicsim.studies.pictures import needing_graphics
from cubicsim.studies.solver_section import color_of, step_times
from cubicsim.studies.study import Study, Trial
from cubicsim.viewer.framing import around
from cubicsim.viewer.looks import Look
from cubicsim.viewer.rendering import stills
from cubicsim.viewer.tracks import Track

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_BEFORE, _AFTER = 0.06, 0.2  # seconds that are shown around the touch
_STRIP = np.array([-0.02, 0.01, 0.05, 0.09, 0.13])  # seconds since the touch
_FILM_FRAMES, _FILM_FPS = 27, 8  # at most


class Push(NamedTuple):
    """One piece's push in one run."""

    barrier: str
    trial: Trial
    touch: Touch

    @property
    def run(self) -> Run:
        return self.trial.runs[self.barrier]

    @property
    def chain(self) -> Chain:
        return self.trial.chains[self.barrier]

    @property
    def label(self) -> str:
        return f"{self.barrier}, {self.trial.name}"

    def frames(self, since: np.ndarray) -> np.ndarray:
        """The nearest to these times since its own touch, which comes later in a slower wave."""
        return abs(self.run.times[:, None] - self.touch.time - since).argmin(axis=0)


def worst_snag(study: Study) -> list[Push]:
    """The snag, then that push under the barrier's other setting, and under the other barriers."""
    snags = [
        (excess, Push(barrier, trial, touch))
        for trial in study.trials
        for barrier in study.finished
        for touch, excess in study.snagging(trial, barrier)
    ]
    if not snags:
        return []
    worst = max(snags, key=lambda each: each[0])[1]
    others = [(worst.barrier, trial) for trial in study.trials if trial is not worst.trial]
    others += [(barrier, worst.trial) for barrier in study.finished if barrier != worst.barrier]
    return [worst] + [
        Push(barrier, trial, touch)
        for barrier, trial in others
        if (chain := trial.chains.get(barrier)) and (touch := chain.touch_of(worst.touch.pusher))
    ]


def add_worst_snag(page: Page, study: Study) -> None:
    if not study.converged.chains:
        return
    page.heading("The worst snag")
    page.text(f"What counts as a snag: {ARTIFACTS['snag'].definition}")
    if not (pushes := worst_snag(study)):
        page.text(f"In the scene as given no piece snags, converged or on {study.budgeted.name}.")
        return
    page.text(described(study, pushes[0]))
    pair = f"Pieces {pushes[0].touch.pusher} and {pushes[0].touch.pusher + 1}"
    with needing_graphics(page, "snag"):
        caption = f"{pair} alone, from each run's own touch. Under each is the speed of the pusher's top."
        page.figure("snag", strip(pushes), caption)
        interval = max(pushes[0].run.times[1], (_BEFORE + _AFTER) / (_FILM_FRAMES - 1))
        since = np.arange(-_BEFORE, _AFTER + 1e-9, interval)
        caption = f"The same push, side by side, at {_FILM_FPS * interval:.2g} times its speed."
        page.film("snag", _film(pushes, since), _FILM_FPS, caption)
    figure, ((axes,),) = new_figure(size=(9, 3.4))
    with style():
        _draw_speeds(axes, pushes)
    page.figure("snag-speeds", figure, "The pusher's speed around its touch, in each of those runs.")


def described(study: Study, push: Push) -> str:
    run, touch = push.run, push.touch
    times = step_times(run)
    during = (times > touch.time - run.times[1] + 1e-9) & (times < touch.slowest_time + 1e-9)
    return (
        f"Under the {push.barrier} barrier ({push.trial.name}), piece {touch.pusher} touches piece "
        f"{touch.pusher + 1} at {touch.time:.4g} s. Its top slows from {touch.before:.3g} to "
        f"{touch.slowest:.2g} m/s: it loses {touch.snag:.0%} of its speed, where the converged motion loses "
        f"{study.clean_losses(0)[touch.pusher]:.0%}. Unconverged steps in that time: "
        f"{(~run.stats['converged'][during]).sum()} of {during.sum()}."
    )


def strip(pushes: list[Push]) -> "Figure":
    """A row for each run, and a column for each time since the touch."""
    pictures = _pictures(pushes, _STRIP, 330)
    high, wide, _ = pictures[0][0].shape
    size = 10, 0.3 + len(pushes) * (1.85 * high / wide + 0.35)
    figure, grid = new_figure(len(pushes), len(_STRIP), size=size)
    with style():
        for push, own, row in zip(pushes, pictures, grid, strict=True):
            for frame, picture, axes in zip(push.frames(_STRIP), own, row, strict=True):
                _show(axes, picture)
                axes.set_xlabel(f"{push.chain.top_speeds[frame, push.touch.pusher]:.2f} m/s")
            label = f"{push.barrier}\n{push.trial.name}\nloses {push.touch.snag:.0%}"
            row[0].set_ylabel(label, color=color_of(push.barrier))
        for frame, axes in zip(pushes[0].frames(_STRIP), grid[0], strict=True):
            axes.set_title(
                f"{1e3 * (pushes[0].run.times[frame] - pushes[0].touch.time):+.0f} ms", fontsize=10
            )
    return figure


def _film(pushes: list[Push], since: np.ndarray) -> Iterator[np.ndarray]:
    """The runs in a row, over a plot of the pusher's speed."""
    pictures = _pictures(pushes, since, 1100 // max(len(pushes), 3))
    figure, (tops, bottoms) = new_figure(2, len(pushes), size=(10, 5), height_ratios=(3, 2))
    with style():
        for push, own, axes, unused in zip(pushes, pictures, tops, bottoms, strict=True):
            _show(axes, own[0])
            axes.set_title(push.label, color=color_of(push.barrier))
            unused.remove()
        plot = figure.add_subplot(tops[0].get_gridspec()[1, :])
        _draw_speeds(plot, pushes)
        cursor = plot.axvline(0, color="black", linewidth=1)
    for number, time in enumerate(since):
        for own, axes in zip(pictures, tops, strict=True):
            axes.images[0].set_data(own[number])
        cursor.set_xdata([1e3 * time] * 2)
        with style():
            figure.canvas.draw()
            figure.set_layout_engine("none")  # or the axes would shift from frame to frame
        yield np.array(figure.canvas.buffer_rgba())[..., :3]  # type: ignore[attr-defined]


def _pictures(pushes: list[Push], since: np.ndarray, width: int) -> list[list[np.ndarray]]:
    """The two pieces from their side. Others could stand in the way."""
    first, piece = pushes[0], pushes[0].touch.pusher
    names = first.chain.names[piece : piece + 2]
    x, y, _ = first.run.body(names[1]).center_of_mass[0] - first.run.body(names[0]).center_of_mass[0]
    hidden = tuple(body.name for body in first.run._description.bodies if body.name not in names)
    look = Look(camera=(float(np.degrees(np.arctan2(y, x))), 6.0), hide=hidden)
    box = around([push.run.body(name).positions[push.frames(since)] for push in pushes for name in names])
    return [
        stills(
            [Track.of(push.run, push.label)], push.run.times[push.frames(since)].tolist(), width, look, box
        )[0]
        for push in pushes
    ]


def _show(axes: "Axes", picture: np.ndarray) -> None:
    axes.imshow(picture)
    axes.set(xticks=[], yticks=[], frame_on=False)


def _draw_speeds(axes: "Axes", pushes: list[Push]) -> None:
    for push in pushes:
        since = push.run.times - push.touch.time
        near = (since > -_BEFORE - 1e-9) & (since < _AFTER + 1e-9) & (push.run.times > 0)
        speeds, dashes = push.chain.top_speeds[near, push.touch.pusher], "-" if push.trial.budget else "--"
        axes.plot(1e3 * since[near], speeds, dashes, color=color_of(push.barrier), label=push.label)
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.set(xlabel="time since the touch (ms)", ylabel="pusher's top (m/s)")
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4, fontsize=9)
