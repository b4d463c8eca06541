"""Showing how far a run has come: a bar on a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich import progress as bars
from rich.console import Console

from cubicsim.cli.signals import raise_if_interrupted
from cubicsim.run.driver import Progress, Watcher
from cubicsim.xla.activity import listening

_LOG_SECONDS = 10.0
_STARTING = "starting"
_COMPILING = "compiling (only the first time)"


@contextmanager
def showing_progress(label: str, quiet: bool) -> Iterator[Watcher]:
    """A watcher for `run_scene`."""
    if quiet:
        yield lambda progress: raise_if_interrupted()
    elif sys.stderr.isatty():
        with _bar(label) as watcher:
            yield watcher
    else:
        with _log_lines(label) as watcher:
            yield watcher


@contextmanager
def _bar(label: str) -> Iterator[Watcher]:
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(bar_width=20),
        bars.TextColumn("{task.fields[state]}", markup=False),
    )
    with bars.Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task(label, total=None, state=_STARTING)
        state = _STARTING

        def watch(progress: Progress) -> None:
            nonlocal state
            raise_if_interrupted()
            if len(progress.stats["contacts"]):
                done, state = progress.summary["steps"], _state(progress)
                bar.update(task, total=progress.total_steps, completed=done, state=state)

        with listening(lambda compiling: bar.update(task, state=_COMPILING if compiling else state)):
            yield watch


@contextmanager
def _log_lines(label: str) -> Iterator[Watcher]:
    due, has_said = 0.0, False

    def hear(compiling: bool) -> None:
        nonlocal has_said
        if compiling and not has_said:  # a program is many routines
            has_said = True
            print(f"{label}: {_COMPILING}", file=sys.stderr, flush=True)

    def watch(progress: Progress) -> None:
        nonlocal due, has_said
        has_said = False
        raise_if_interrupted()
        if not len(progress.stats["contacts"]):
            print(f"{label}: {_STARTING}", file=sys.stderr, flush=True)
        elif time.monotonic() >= due:
            due = time.monotonic() + _LOG_SECONDS
            print(f"{label}: {_state(progress)}", file=sys.stderr, flush=True)

    with listening(hear):
        yield watch


def _state(progress: Progress) -> str:
    summary, stats = progress.summary, progress.stats
    left = summary["run_seconds"] * (progress.total_steps / summary["steps"] - 1)
    end = progress.total_steps * progress.description.settings.dt
    return (
        f"{summary['sim_time']:.3g}/{end:.3g} s, {timedelta(seconds=round(left))} left, "
        f"{int(stats['contacts'][-1]):,} contacts, {stats['newton_iterations'].mean():.1f} iterations"
    )
