"""A sweep's folder, on the stand-in engine, and with one world at a time."""

import csv
import json
import os
from pathlib import Path

import pytest

import cubicsim as cs
from cubicsim.store.chunk import Failure
from cubicsim.sweeps import worker

SWEEP = ("sweep", "slope", "--set", "simulation.duration=0.1", "--chunk", 1, "--out", "out", "--json")
SPEEDS = ("--vary", "speed=1:4:4")


@pytest.fixture(autouse=True)
def started(falling, monkeypatch):
    """The starting speed of each world that is run."""
    speeds, begin, every = [], falling.__init__, worker.local_devices

    def noted(self, description, *others):
        speeds.append(round(sum(part**2 for part in description.bodies[0].velocity) ** 0.5, 6))
        begin(self, description, *others)

    monkeypatch.setattr(falling, "__init__", noted)
    monkeypatch.setattr(worker, "local_devices", lambda *wanted: every(*wanted)[:1])
    return speeds


def table():
    with Path("out/worlds.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def test_a_grid_over_sizes_is_written_in_its_own_order(cli):
    outcome = cli(*SWEEP, "--vary", "speed=1,2", "--vary", "cells=1,2", "--keep-runs")
    assert outcome.status == 0
    assert {"compile_seconds", "run_seconds"} <= outcome.json.keys()
    assert [(row["speed"], row["cells"]) for row in table()] == [
        ("1", "1"),
        ("1", "2"),
        ("2", "1"),
        ("2", "2"),
    ]
    for world in outcome.json["worlds"]:
        fallen = 9.81 / 5**0.5 * 0.1 * 0.11 / 2
        assert world["metrics"]["travel"] == pytest.approx(0.1 * world["values"]["speed"] + fallen, rel=1e-5)
        run = cs.open_run(Path("out", world["run"]))
        assert run.positions.shape == (11, (world["values"]["cells"] + 1) ** 3, 3)
        assert run.metrics == world["metrics"]
    assert Path("out/sweep.png").stat().st_size


def test_finished_worlds_are_not_run_again(cli, falling, monkeypatch, started):
    def interrupt(self):
        if started == [1, 2, 3]:
            raise KeyboardInterrupt

    monkeypatch.setattr(falling, "mishap", interrupt)
    assert cli(*SWEEP, *SPEEDS).status == 130
    assert [row["status"] for row in table()] == ["ok", "ok", "unfinished", "unfinished"]
    with Path("out/worlds.jsonl").open("a") as journal:
        journal.write('{"fingerprint": "cut sh')
    resumed = cli(*SWEEP, *SPEEDS)
    assert started == [1, 2, 3, 3, 4]
    assert cli(*SWEEP, *SPEEDS, "--resume").json["worlds"] == resumed.json["worlds"]
    assert len(started) == 5
    assert cli(*SWEEP, *SPEEDS, "--overwrite").json["worlds"] == resumed.json["worlds"]
    assert len(started) == 9


def test_a_world_that_fails_says_so_and_the_others_go_on(cli, falling, monkeypatch, started):
    blocked = Failure(cs.Status.BLOCKED, 0.0, ("block",), None)
    monkeypatch.setattr(falling, "mishap", lambda self: blocked if started[-1] == 2 else None)
    outcome = cli(*SWEEP, *SPEEDS)
    assert outcome.status == 3
    assert [world["status"] for world in outcome.json["worlds"]] == ["ok", "blocked", "ok", "ok"]
    assert "world 1 (speed=2): BLOCKED" in outcome.err


def test_another_sweep_needs_overwrite_which_keeps_the_users_files(cli):
    cli(*SWEEP, *SPEEDS, "--keep-runs")
    Path("out/worlds/0002/notes.txt").write_text("mine")
    before = table()
    refused = cli(*SWEEP, *SPEEDS, "--set", "mu=0.2")
    assert (refused.status, table()) == (2, before)
    assert "--overwrite" in refused.err
    assert cli(*SWEEP, *SPEEDS, "--overwrite").status == 0
    assert [path.name for path in Path("out/worlds").iterdir()] == ["0002"]
    assert Path("out/worlds/0002/notes.txt").read_text() == "mine"
    assert cli(*SWEEP, *SPEEDS, "--keep-runs").status == 0


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file() and not path.name.startswith("."))
    return {path.relative_to(folder): path.read_bytes() for path in files}


def rewrite(changes, fingerprint=str):
    """Leaves the folder as another version would have. An entry that is None is taken out."""
    record = json.loads(Path("out/sweep.json").read_text()) | changes
    Path("out/sweep.json").write_text(json.dumps({k: v for k, v in record.items() if v is not None}))
    rows = map(json.loads, Path("out/worlds.jsonl").read_text().splitlines())
    lines = [json.dumps(row | {"fingerprint": fingerprint(row["fingerprint"])}) + "\n" for row in rows]
    Path("out/worlds.jsonl").write_text("".join(lines))


FIRST_RELEASE = {"engine": None, "metrics": None}


@pytest.mark.parametrize(
    ("changes", "fingerprint"),
    [
        (FIRST_RELEASE, str),
        (FIRST_RELEASE, str.upper),
        ({"engine": "other"}, str),
        ({"cubicsim": "0.0"}, str),
    ],
    ids=["first release", "described otherwise", "engine", "version"],
)
def test_another_versions_worlds_are_set_aside_and_run_again(cli, started, changes, fingerprint):
    words = (*SWEEP, *SPEEDS, "--keep-runs")
    whole = cli(*words).json["worlds"]
    rewrite(changes, fingerprint)
    before = contents("out")
    refused = cli(*words, "--set", "mu=0.1")
    assert refused.status == 2 and "4 worlds that are not this sweep's" in refused.err
    assert contents("out") == before

    again = cli(*words)
    assert (again.json["worlds"], started[4:]) == (whole, [1, 2, 3, 4])
    assert "4 worlds in out are run again" in again.err and "earlier-1" in again.err
    assert contents("out/earlier-1") == before
    assert "another version" not in cli(*words).err and len(started) == 8

    rewrite(changes, fingerprint)
    assert "earlier-2" in cli(*words).err and contents("out/earlier-1") == before


MEASURED = """
import cubicsim as cs
from units import SCALE

def build(speed=1.0):
    scene = cs.Scene()
    scene.add_springs("cube", cs.shapes.box(size=0.1), velocity=(speed, 0, 0))
    return scene

def metrics(run):
    return {"frames": SCALE * len(run.times)}
"""


@pytest.mark.parametrize("loaded", [str, cs.load_scene])
def test_worlds_run_again_when_the_metrics_change(cli, started, caplog, monkeypatch, loaded):
    monkeypatch.setattr("sys.dont_write_bytecode", True)  # Python would miss an edit within the second

    def frames(scene, scale):
        Path("measured.py").write_text(scene)
        Path("units.py").write_text(f"SCALE = {scale}")
        result = cs.sweep(loaded("measured.py"), {"simulation.duration": [0.1, 0.2]}, "out")
        return [world["metrics"]["frames"] for world in result.worlds], len(started)

    assert frames(MEASURED, 1) == ([11, 21], 2)
    assert frames(MEASURED + "# a remark", 1) == ([11, 21], 2)
    assert "has changed" not in caplog.text
    assert frames(MEASURED, 2) == ([22, 42], 4)
    assert frames(MEASURED.replace("SCALE *", "SCALE +"), 2) == ([13, 23], 6)
    assert "2 worlds in out are run again, since the code of the scene's metrics has changed" in caplog.text
    assert [row["frames"] for row in table()] == ["13", "23"]


def test_a_longer_list_of_values_keeps_the_finished_worlds(cli, started):
    cli(*SWEEP, "--vary", "speed=1,2")
    assert cli(*SWEEP, *SPEEDS).status == 0 and started == [1, 2, 3, 4]


def test_the_disk_is_not_waited_for_after_every_world(cli, monkeypatch):
    waits = []
    monkeypatch.setattr(os, "fsync", waits.append)
    monkeypatch.setattr("cubicsim.sweeps.folder._SYNC_SECONDS", 1e6)
    cli(*SWEEP, *SPEEDS, "--out", "few")
    few = len(waits)
    cli(*SWEEP, "--vary", "speed=1:8:8")
    assert len(waits) == 2 * few


@pytest.mark.parametrize("record", [None, {"kind": "cubicsim sweep", "format": 2}])
def test_a_foreign_folder_is_never_written(cli, record):
    Path("out").mkdir()
    Path("out/sweep.json").write_text(json.dumps(record))
    assert cli(*SWEEP, *SPEEDS, "--overwrite").status == 2
    assert [path.name for path in Path("out").iterdir()] == ["sweep.json"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("--vary", "mu=0.3,-1"), "world 1 (mu=-1)"),
        (("--vary", "muu=1,2"), "Did you mean 'mu'"),
        (("--vary", "mu=1,2", "--set", "mu=1"), "both set and varied"),
        (("--vary", "bodies.block.position=[0,0,1],[0,0,0]"), "world 1"),
        ((*SPEEDS, "--chunk", 0), "chunk"),
        ((*SPEEDS, "--processes", 2), "--coordinator"),
    ],
)
def test_bad_input_runs_and_writes_nothing(cli, started, words, cause):
    outcome = cli(*SWEEP, *words)
    assert (outcome.status, started, Path("out").exists()) == (2, [], False)
    assert cause in outcome.err


def test_a_scene_without_metrics_still_has_figures():
    scene = cs.Scene(duration=0.1)
    scene.add_springs("cube", cs.shapes.box(size=0.1))
    result = cs.sweep(scene, {"simulation.gravity": [(0, 0, -1), (0, 0, -2)]}, chunk=1)
    assert [world["final"]["z"] for world in result.worlds] == pytest.approx([-0.0055, -0.011])
    with pytest.raises(cs.SceneError, match="dotted path"):
        cs.sweep(scene, {"mu": [1]})
