"""Storing, opening and resuming runs, with free fall for an engine."""

import _thread
import errno
import json
import shutil
import signal
import subprocess
import sys
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cubicsim as cs
from cubicsim.base import files
from cubicsim.run import driver
from cubicsim.run.simulation import run_scene
from cubicsim.store.chunk import Failure
from cubicsim.store.encoding import first_difference
from cubicsim.store.store import FolderStore

FIXTURES = Path(__file__).parents[1] / "fixtures"

pytestmark = pytest.mark.usefixtures("falling")


def drop(cells=1, young=1e6, **settings):
    scene = cs.Scene(**{"duration": 0.6, "fps": 50} | settings)
    scene.add_collider("floor", cs.shapes.plane())
    scene.add_collider("post", sheet={}, position=(5, 0, 1))
    scene.add_solid("box", box={"size": 0.1, "cells": cells}, position=(1e4, 0, 9), young=young)
    return scene


def assert_same_run(run, expected):
    for name, rows in vars(expected._frames).items():
        assert_array_equal(getattr(run._frames, name), rows)
    for name, column in expected.stats.items():
        assert_array_equal(run.stats[name], column)
    untimed = {"run_seconds": 0, "compile_seconds": 0}
    assert run.summary | untimed == expected.summary | untimed


def test_a_run_holds_whole_steps_and_sums_its_stats(tmp_path):
    cs.simulate(drop(), tmp_path / "a" / "b")
    run = cs.open_run(tmp_path / "a" / "b")
    assert_same_run(run, cs.simulate(drop()))
    steps, box = np.arange(0, 61, 2), run.body("box")
    assert_allclose(run.times, 0.01 * steps)
    assert_allclose(box.center_of_mass[:, 2], 9 - 9.81e-4 * steps * (steps + 1) / 2, atol=1e-12)
    assert_allclose(box.center_of_mass[:, 0], 1e4, rtol=1e-14)
    assert (box.mass, box.vertices.tolist()) == (pytest.approx(1), list(range(4, 12)))
    assert (run.triangles.shape, run.edges.shape, run.stats["converged"].dtype) == ((14, 3), (23, 2), bool)
    floor = run.body("floor")
    assert (floor.positions.shape, floor.contact_force.shape, floor.mass) == ((31, 0, 3), (31, 3), 0)
    assert_allclose(run.body("post").center_of_mass[-1], [5, 0, 1])
    expected = {
        "steps": 60,
        "cg_iterations": 1830,
        "unconverged_steps": 6,
        "retried_steps": 6,
        "min_gap": 1e-3 / 60,
    }
    assert {name: run.summary[name] for name in expected} == expected
    with pytest.raises(cs.SceneError, match="Did you mean 'box'"):
        run.body("bax")


def test_the_run_folder_of_format_1_still_opens():
    run = cs.open_run(FIXTURES / "format-1-run")
    assert (run.name, run.status, run.summary["steps"]) == ("format-1", "ok", 8)
    assert_allclose(run.times, [0, 0.01, 0.02, 0.03, 0.04])
    assert_allclose(run.body("block").center_of_mass[-1], [2.04, 0, -10 * 0.005**2 * 36], atol=1e-12)
    assert_allclose(run.body("block").velocities[-1], [[1, 0, -0.4]] * 8)
    assert run.stats["cg_iterations"].tolist() == list(range(1, 9))
    assert first_difference(run._description, cs.load_scene(FIXTURES / "format-1.toml")._describe()) is None


def test_a_newer_format_is_neither_opened_nor_replaced(tmp_path):
    record = json.loads((FIXTURES / "format-1-run" / "run.json").read_text())
    (tmp_path / "run.json").write_text(json.dumps(record | {"format": 2}))
    for attempt in (lambda: cs.open_run(tmp_path), lambda: cs.simulate(drop(), tmp_path, overwrite=True)):
        with pytest.raises(cs.SceneError, match="run format 2"):
            attempt()


@pytest.mark.parametrize("name", ["positions.bin", "steps.bin", "scene.npz", "run.json"])
@pytest.mark.parametrize("size", [None, 0, 100])
def test_a_damaged_folder_is_refused_in_words(tmp_path, name, size):
    folder = shutil.copytree(FIXTURES / "format-1-run", tmp_path / "run")
    content = (folder / name).read_bytes()
    (folder / name).unlink()
    if size is not None:
        (folder / name).write_bytes(content[:size])
    with pytest.raises(cs.SceneError, match=r"damaged|not a run folder"):
        cs.open_run(folder)


def test_only_a_run_is_replaced_and_only_when_asked(tmp_path):
    first = cs.simulate(drop(), tmp_path)
    (tmp_path / "picture.png").write_text("mine")
    with pytest.raises(cs.SceneError, match="already holds a run"):
        cs.simulate(drop(), tmp_path)
    with pytest.raises(cs.SceneError, match="behind"):
        cs.simulate(drop()._with({"bodies.box.position.2": 0.04}), tmp_path, overwrite=True)
    assert_same_run(cs.open_run(tmp_path), first)
    assert_same_run(
        cs.simulate(drop(2, duration=0.1), tmp_path, overwrite=True), cs.simulate(drop(2, duration=0.1))
    )
    assert (tmp_path / "picture.png").read_text() == "mine"


@pytest.mark.parametrize("name", ["thesis.tex", "run.json", "scene.npz"])
def test_what_is_not_a_run_is_never_touched(tmp_path, name):
    (tmp_path / name).write_text("{}")
    for out in (tmp_path, tmp_path / name, tmp_path / name / "run"):
        with pytest.raises(cs.SceneError, match=r"not a run folder|not a folder|cannot write"):
            cs.simulate(drop(), out, overwrite=True)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "{}")]


def test_a_finished_run_is_extended_but_not_changed_or_shortened(tmp_path):
    cs.simulate(drop(duration=0.25), tmp_path)
    for scene, message in (
        (drop(young=2e6), "bodies.box.young was 1000000.0 and is now 2000000.0"),
        (drop(cells=2), "bodies.box.mesh.points has changed"),
        (drop(friction=0.1), "friction was 0.3"),
        (drop(duration=0.1), "past the duration"),
    ):
        with pytest.raises(cs.SceneError, match=message):
            cs.simulate(scene, tmp_path, resume=True)
    for _ in range(2):
        assert_same_run(cs.simulate(drop(), tmp_path, resume=True), cs.simulate(drop()))
    assert cs.open_run(tmp_path).settings.duration == 0.6


@pytest.mark.parametrize("option", ["resume", "overwrite"])
def test_a_folder_has_one_writer_and_any_number_of_readers(tmp_path, option):
    def intrude(progress):
        assert len(cs.open_run(tmp_path / "run").times) >= 1
        with pytest.raises(cs.SceneError, match="another run is writing"):
            cs.simulate(drop(), tmp_path / "run", **{option: True})

    assert run_scene(drop(), tmp_path / "run", watcher=intrude).status == "ok"


HOLDING_THE_LOCK = """
import fcntl, sys
file = open(sys.argv[1], "ab")
fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
print("locked", flush=True)
sys.stdin.read()
"""


def test_a_plain_flock_as_older_versions_take_is_respected_until_its_holder_is_killed(tmp_path):
    pytest.importorskip("fcntl")
    cs.simulate(drop(duration=0.2), tmp_path)
    command = [sys.executable, "-c", HOLDING_THE_LOCK, tmp_path / ".cubicsim.lock"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"locked\n"
        with pytest.raises(cs.SceneError, match="another run is writing"):
            cs.simulate(drop(), tmp_path, resume=True)
        holder.kill()
    assert_same_run(cs.simulate(drop(), tmp_path, resume=True), cs.simulate(drop()))


def raising(error):
    def mishap(stepper):
        raise error

    return mishap


def poison(stepper):
    stepper.v = stepper.v * np.nan


@pytest.mark.parametrize(
    ("mishap", "raised", "status", "message"),
    [
        (raising(KeyboardInterrupt()), KeyboardInterrupt, "interrupted", None),
        (raising(MemoryError()), cs.SimulationError, "out_of_memory", "memory ran out"),
        (raising(RuntimeError("RESOURCE_EXHAUSTED: 9 GB")), cs.SimulationError, "out_of_memory", "resumed"),
        (raising(cs.SimulationError("no room")), cs.SimulationError, "pairs_full", "no room.*fail again"),
        (raising(ZeroDivisionError()), ZeroDivisionError, "error", None),
        (poison, cs.SimulationError, "not_finite", "not finite"),
        (
            lambda stepper: Failure(cs.Status.BLOCKED, 0.2, ("post", "box"), (1, 2, 3)),
            cs.SimulationError,
            "blocked",
            r"BLOCKED: at 0.2 s .* 'post' and 'box', near \[1, 2, 3\]",
        ),
    ],
)
@pytest.mark.parametrize("step", [0, 20])
def test_a_stopped_run_keeps_its_frames_and_resumes(tmp_path, falling, mishap, raised, status, message, step):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(raised, match=message):
        patch.setattr(
            falling, "mishap", lambda stepper: mishap(stepper) if stepper.steps_done == step else None
        )
        cs.simulate(drop(), tmp_path)
    run = cs.open_run(tmp_path)
    assert run.status == status and np.isfinite(run.positions).all() and len(run.times) > step // 10
    assert_same_run(cs.simulate(drop(), tmp_path, resume=True), cs.simulate(drop()))


def test_a_disk_that_fills_at_any_write_leaves_a_run_that_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr(driver, "COMMIT_SECONDS", 0.0)
    monkeypatch.setattr(driver, "_COMMIT_PAUSE", 0.0)
    monkeypatch.setattr(driver, "_CHUNK_STEPS", 20)
    whole, writes_left = cs.simulate(drop()), [0]

    def filling(write):
        def attempt(*arguments, **options):
            writes_left[0] -= 1
            if writes_left[0] < 0:
                raise OSError(errno.ENOSPC, "No space left on device")
            return write(*arguments, **options)

        return attempt

    monkeypatch.setattr(FolderStore, "_write_at", filling(FolderStore._write_at))
    monkeypatch.setattr(files, "atomic_write", filling(files.atomic_write))
    for allowed in range(0, 60, 5):
        writes_left[0], folder = allowed, tmp_path / str(allowed)
        with pytest.raises((cs.SceneError, cs.SimulationError), match="No space left"):
            cs.simulate(drop(), folder)
        writes_left[0] = 10**6
        assert_same_run(cs.simulate(drop(), folder, resume=True), whole)
    assert len(list(tmp_path.iterdir())) == 12


def test_a_run_that_cannot_fit_is_refused_before_it_starts(tmp_path):
    for out, message in ((tmp_path / "run", "the disk has"), (None, "memory")):
        with pytest.raises(cs.SceneError, match=message):
            cs.simulate(drop(cells=24, duration=1.9e5, gap=1e-4), out)
    assert not list(tmp_path.iterdir())


def test_memory_does_not_grow_with_a_runs_length(tmp_path, monkeypatch):
    monkeypatch.setattr(driver, "_CHUNK_BYTES", 2**19)
    cs.simulate(drop())  # imports are not the run's memory
    tracemalloc.start()
    run = cs.simulate(drop(cells=6, duration=20, fps=100), tmp_path)
    last, peak = run.body("box").positions[-1].mean(axis=0), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert last[2] == pytest.approx(9 - 9.81e-4 * 2000 * 2001 / 2)
    assert peak < run.positions.nbytes / 2


def test_an_interrupt_does_not_wait_for_the_engine(tmp_path, falling, monkeypatch, request):
    # A job in a shell's background inherits SIGINT as ignored.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, earlier))
    released, finished = threading.Event(), threading.Event()

    def stuck(stepper):
        assert threading.current_thread() is not threading.main_thread()
        _thread.interrupt_main()
        released.wait(30)
        finished.set()

    monkeypatch.setattr(falling, "mishap", stuck)
    run = run_scene(drop(), tmp_path)
    assert run.status == "interrupted" and not finished.is_set()
    released.set()
