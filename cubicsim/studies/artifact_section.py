"""What a report says of artifacts: when each appears, and the worst of each under every barrier."""

from dataclasses import astuple
from typing import TYPE_CHECKING, Any

import numpy as np

from cubicsim.plot.figures import COLORS, GREY, new_figure, plain, style
from cubicsim.studies.artifacts import ARTIFACTS, Event, Motion, worst_of
from cubicsim.studies.outcomes import is_usable
from cubicsim.studies.page import Page
from cubicsim.studies.solver_section import color_of, step_times
from cubicsim.studies.study import Study

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# None is the colour of the cubic or the quadratic barrier.
_LANES = dict(
    zip([*ARTIFACTS, "unconverged step"], [COLORS[i] for i in (6, 2, 3, 4, 5)] + ["#b4b4b4"], strict=True)
)
_SIGNALS = {
    "jitter": "speed onwards (m/s)",
    "bounce": "height (mm)",
    "creep": "drift (mm)",
    "resting gap": "gap (mm)",
}
_AROUND = 0.15  # seconds shown before and after an event


def add_artifacts(page: Page, study: Study) -> None:
    page.figure("timeline", timeline(study), "When each artifact appears, in any body.")
    if worst := _worst_events(study):
        page.figure(
            "artifacts",
            _side_by_side(study, worst),
            "The worst case of each artifact but the snag, and the same body at the same time in every other "
            "run. The shading marks that case.",
        )
    page.items(f"{name.capitalize()}: {artifact.definition}" for name, artifact in ARTIFACTS.items())
    page.text("Speeds and heights are those of a body's centre of mass, and ĝ is the barrier's range.")
    rows = (
        [barrier, trial.name, name, *astuple(event), ARTIFACTS[name].unit]
        for trial in study.trials
        for barrier, events in study.events[trial.name].items()
        for name in ARTIFACTS
        for event in events[name]
    )
    page.numbers("artifacts", ["barrier", "run", "artifact", "body", "start", "end", "size", "unit"], rows)


def timeline(study: Study) -> "Figure":
    """A row for each barrier and budget."""
    from matplotlib.patches import Patch

    figure, ((axes,),) = new_figure(size=(10, 1.1 + 0.9 * len(study.barriers)))
    with style():
        _draw_lanes(study, axes)
        keys = [Patch(color=color, label=name) for name, color in _LANES.items()]
        figure.legend(handles=keys, loc="outside upper center", ncols=len(keys))
    return figure


def _draw_lanes(study: Study, axes: "Axes") -> None:
    rows = [(barrier, trial) for barrier in study.barriers for trial in study.trials]
    lane, settings = 0.8 / len(_LANES), study.first.settings
    for row, (barrier, trial) in enumerate(rows):
        run = trial.runs[barrier]
        spans = [
            [(each.start, max(each.end - each.start, settings.dt)) for each in own]
            for own in study.events[trial.name][barrier].values()
        ]
        spans.append([(time - settings.dt, settings.dt) for time in step_times(run)[~run.stats["converged"]]])
        for order, (own, color) in enumerate(zip(spans, _LANES.values(), strict=True)):
            axes.broken_barh(own, (row - 0.4 + order * lane, lane), color=color, linewidth=0.4)
        axes.axhline(row + 0.5, color=GREY, linewidth=0.8 if trial is study.budgeted else 0.2)
        if not is_usable(run):
            axes.text(run.times[-1], row, f" stopped: {run.status}", va="center")
    axes.set_yticks(range(len(rows)), [f"{barrier}, {trial.name}" for barrier, trial in rows])
    axes.set(xlabel="time (s)", xlim=(0, settings.duration), ylim=(len(rows) - 0.5, -0.5))
    axes.set_title(plain(study.first.name), loc="left", fontsize=10)
    axes.grid(False, axis="y")


def _worst_events(study: Study) -> dict[str, Event]:
    found = {
        name: [event for events in study.events.values() for own in events.values() for event in own[name]]
        for name in _SIGNALS
    }
    return {name: worst_of(events) for name, events in found.items() if events}


def _side_by_side(study: Study, worst: dict[str, Event]) -> "Figure":
    shape = len(worst), len(study.barriers)
    figure, grid = new_figure(*shape, size=(10, 2.6 * len(worst)), sharex="row", sharey="row")
    with style():
        for (name, event), line in zip(worst.items(), grid, strict=True):
            for barrier, axes in zip(study.barriers, line, strict=True):
                title = f"{barrier}: {name} of {plain(event.body)}"
                looks: list[dict[str, Any]] = [
                    {"color": GREY, "linewidth": 2.8, "alpha": 0.5},
                    {"color": color_of(barrier)},
                ]
                for trial, look in zip(study.trials, looks, strict=True):
                    run = trial.runs[barrier]
                    near = (run.times >= event.start - _AROUND) & (run.times <= event.end + _AROUND)
                    signal = _signal(name, Motion(run, run.body(event.body)), event)
                    axes.plot(run.times[near], signal[near], label=trial.name, **look)
                    if any(each is event for each in study.events[trial.name][barrier][name]):
                        axes.axvspan(event.start, event.end, color=_LANES[name], alpha=0.12, linewidth=0)
                        title += f"\nworst: {trial.name}"
                axes.set_title(title, fontsize=10)
                axes.set_xlabel("time (s)")
            line[0].set_ylabel(_SIGNALS[name])
        for axes in grid[0]:
            axes.legend(fontsize=8)
    return figure


def _signal(artifact: str, motion: Motion, event: Event) -> np.ndarray:
    start = min(int(np.searchsorted(motion.times, event.start)), len(motion.times) - 1)
    match artifact:
        case "jitter":
            return motion.velocity @ motion.velocity[start] / (motion.speed[start] or 1)
        case "bounce":
            return 1e3 * motion.height(start)
        case "creep":
            drift = 1e3 * np.linalg.norm(motion.centre - motion.centre[start], axis=1)
            return np.where((motion.times >= event.start) & (motion.times <= event.end), drift, np.nan)
    return 1e3 * motion.gap
