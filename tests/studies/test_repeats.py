"""The nudges and the further runs of a comparison, with free fall in the engine's place."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cubicsim as cs
from cubicsim.store.chunk import Failure
from cubicsim.studies import report
from cubicsim.studies.nudging import nudged


def two_boxes():
    scene = cs.Scene(duration=0.03)
    scene.add_collider("wall", cs.shapes.box(), position=(5, 0, 0))
    scene.add_springs("free", cs.shapes.box())
    scene.add_springs("pinned", cs.shapes.box(), position=(2, 0, 0))
    scene.add_pin("pinned", vertices=[0])
    return scene


def shifts(scene, repeat):
    pairs = zip(scene._describe().bodies, nudged(scene, repeat)._describe().bodies, strict=True)
    return {old.name: new.mesh.points - old.mesh.points for old, new in pairs}


def test_a_nudge_is_small_seeded_and_moves_only_what_is_free():
    scene = two_boxes()
    first, again, opposite, third = (shifts(scene, repeat) for repeat in (1, 1, 2, 3))
    assert 1e-5 < abs(first["free"]).max() <= 1e-4
    assert not first["wall"].any() and not first["pinned"].any()
    assert_array_equal(first["free"], again["free"])
    assert_allclose(first["free"], -opposite["free"], atol=1e-12)
    assert not np.allclose(first["free"], third["free"], atol=1e-6)
    assert 0 < abs(nudged(scene, 1)._describe().settings.gravity[2] / -9.81 - 1) <= 1e-3


def test_a_nudge_makes_no_bodies_touch():
    scene = cs.Scene()
    scene.add_collider("floor", cs.shapes.plane())
    scene.add_springs("box", cs.shapes.box(size=0.1), position=(0, 0, 0.05 + 1e-5))
    drops = [shifts(scene, repeat)["box"][0, 2] for repeat in range(1, 9)]
    assert -1e-5 < min(drops) < 0 and max(drops) > 1e-5


@pytest.fixture
def started(falling, monkeypatch, tmp_path):
    """The settings of each run that takes a step."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(report, "write", lambda folder, *rest: ({}, folder / "report.html"))
    seen = []
    monkeypatch.setattr(
        falling, "mishap", lambda self: None if self.steps_done else seen.append(self.settings)
    )
    return seen


def compared(**options):
    return cs.compare(two_boxes(), ["cubic"], "out", **({"repeats": 2} | options))._study


def test_every_budget_is_repeated_and_only_two_runs_are_kept(started):
    study = compared()
    solvers = sorted((each.max_iterations, each.retry) for each in started)
    assert solvers == sorted(2 * [(500, True), *((budget, False) for budget in (2, 4, 8, 16, 32))])
    assert len({each.gravity for each in started}) == 2
    assert {path.name for path in Path("out").iterdir() if path.is_dir()} == {"cubic", "cubic-budget8"}
    # Free fall is the same on any budget, so only the nudge makes a distance.
    assert [each.distance for each in study.sample("cubic", 4)] == [0, 0]
    assert 1e-5 < study.sample("cubic", None)[1].distance < 2e-4


def test_resuming_runs_only_what_is_missing(started):
    before = compared().outcomes
    started.clear()
    assert compared(resume=True).outcomes == before and started == []
    assert compared(resume=True, repeats=3).outcomes[:12] == before and len(started) == 6
    started.clear()
    compared(overwrite=True)
    assert len(started) == 12


@pytest.mark.parametrize("text", ["{", "[]", json.dumps({"key": {"barrier": 1}})])
def test_a_damaged_journal_is_made_again(started, text):
    before = compared().outcomes
    Path("out/repeats.json").write_text(text)
    assert compared(resume=True).outcomes == before


def test_a_failure_on_another_budget_is_a_result_and_a_lack_of_memory_is_not(started, falling, monkeypatch):
    def mishap(self):
        if self.settings.max_iterations == 2:
            return Failure(cs.Status.DIVERGED, 0.0, (), None)
        if self.settings.max_iterations == 32 and is_short:
            raise MemoryError

    monkeypatch.setattr(falling, "mishap", mishap)
    is_short = True
    with pytest.raises(cs.SimulationError, match=r"cubic, budget 32: OUT_OF_MEMORY.*--resume"):
        compared()
    is_short = False
    study = compared(resume=True)
    assert {each.budget for each in study.outcomes if each.status != "ok"} == {2}
    assert study.finished == ["cubic"]
