"""The poses within cut steps, through both stores, resuming and salvage."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cubicsim as cs
from cubicsim.run.simulation import run_scene
from cubicsim.store.chunk import Failure, Waypoints
from cubicsim.store.salvage import open_whole
from cubicsim.store.store import FolderStore


def drop(duration=0.35, **settings):
    scene = cs.Scene(duration=duration, **settings)
    scene.add_solid("box", box={"size": 0.1})
    return scene


@pytest.fixture
def cutting(falling, monkeypatch):
    """Every tenth step has a waypoint, whose coordinates are its time. So has one that fails."""
    advance = falling.advance

    def with_waypoints(self, steps):
        first, chunk = self.steps_done, advance(self, steps)
        numbers = np.arange(first + 1, self.steps_done + 1 + bool(chunk.failure))
        times = (numbers[numbers % 10 == 0] - 0.5) * self.settings.dt
        return replace(chunk, waypoints=Waypoints(times, times[:, None, None] * np.ones((8, 3))))

    monkeypatch.setattr(falling, "advance", with_waypoints)
    return falling


def assert_waypoints(run, times):
    assert_allclose(run._waypoints.times, times)
    assert_array_equal(run._waypoints.positions, run._waypoints.times[:, None, None] * np.ones((8, 3)))


def test_both_stores_keep_them_where_every_step_is_a_frame(cutting, tmp_path):
    cs.simulate(drop(), tmp_path)
    for run in cs.simulate(drop()), cs.open_run(tmp_path):
        assert_waypoints(run, [0.095, 0.195, 0.295])
    assert_waypoints(cs.simulate(drop(fps=50), tmp_path, overwrite=True), [])
    assert not (tmp_path / "waypoints.bin").exists()


def test_a_run_without_them_resumes_with_them(falling, tmp_path, request):
    assert_waypoints(cs.simulate(drop(0.15), tmp_path), [])
    request.getfixturevalue("cutting")
    assert_waypoints(cs.simulate(drop(), tmp_path, resume=True), [0.195, 0.295])


def test_those_of_a_failed_step_are_not_kept_twice(cutting, tmp_path, monkeypatch):
    failure = Failure(cs.Status.NOT_FINITE, 0.19, (), None)
    with monkeypatch.context() as patch:
        patch.setattr(cutting, "mishap", lambda self: failure if self.steps_done == 19 else None)
        assert_waypoints(run_scene(drop(), tmp_path), [0.095])
    assert_waypoints(cs.simulate(drop(), tmp_path, resume=True), [0.095, 0.195, 0.295])


def test_rows_that_a_kill_left_uncommitted_do_not_count(cutting, tmp_path):
    store = FolderStore(cs.simulate(drop(0.15), tmp_path)._description, tmp_path)
    store.write_waypoints(Waypoints(np.full(5, 0.17), np.zeros((5, 8, 3))), 1)
    store.close()
    assert_waypoints(cs.open_run(tmp_path), [0.095])
    assert_waypoints(cs.simulate(drop(), tmp_path, resume=True), [0.095, 0.195, 0.295])
    assert (tmp_path / "waypoints.bin").stat().st_size == 3 * 8 * (1 + 8 * 3)


def test_a_file_cut_short_is_damage_and_is_salvaged(cutting, tmp_path):
    cs.simulate(drop(), tmp_path)
    path = tmp_path / "waypoints.bin"
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(cs.SceneError, match=r"waypoints\.bin"):
        cs.open_run(tmp_path)
    run = open_whole(tmp_path)
    assert_waypoints(run, [0.095, 0.195])
    assert "waypoints.bin" in run.summary["message"]
