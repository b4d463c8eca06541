"""Run folders that are missing, unfinished or damaged."""

import os

import numpy as np
import pytest
from synthetic_runs import sliding_block

import cubicsim as cs
from cubicsim.store.salvage import open_whole

COMMANDS = [("view",), ("render", "--out", "a.png"), ("export", "--format", "obj", "--out", "out")]


@pytest.fixture
def folder(tmp_path):
    return sliding_block(tmp_path / "run")


@pytest.mark.parametrize("command", COMMANDS, ids=lambda words: words[0])
def test_what_cannot_be_opened_is_named(cli, folder, command):
    assert "does not exist" in cli(*command, "nowhere").err
    assert "not a run folder" in cli(*command, ".").err
    os.truncate(folder / "positions.bin", 10)
    assert "no frame of it is whole: positions.bin" in cli(*command, folder).err
    os.truncate(folder / "scene.npz", 100)
    outcome = cli(*command, folder)
    assert outcome.status == 2 and "is damaged" in outcome.err


def test_an_unfinished_run_opens_with_a_note(cli, tmp_path):
    outcome = cli(*COMMANDS[2], sliding_block(tmp_path / "run", count=5, status="interrupted"))
    assert outcome.status == 0 and "unfinished (status interrupted): it has 5 frames" in outcome.err
    assert len(os.listdir("out")) == 5


def test_a_cut_run_keeps_its_whole_frames(folder, caplog):
    whole = cs.open_run(folder)
    os.truncate(folder / "positions.bin", 7 * whole.positions[0].nbytes + 5)
    os.truncate(folder / "velocities.bin", 3 * whole.positions[0].nbytes)
    (folder / "times.bin").unlink()
    run = open_whole(folder)
    assert np.array_equal(run.positions, whole.positions[:7]) and run.times == pytest.approx(whole.times[:7])
    assert np.array_equal(run.velocities[:3], whole.velocities[:3]) and np.isnan(run.velocities[3:]).all()
    assert "positions.bin is cut short" in caplog.text and "7 whole frames" in caplog.text


@pytest.mark.parametrize("name", ["run.json", "steps.bin", "gaps.bin", "vertex_forces.bin", "velocities.bin"])
def test_a_run_still_renders_with_one_file_spoilt(opengl, cli, folder, name):
    (folder / name).write_text("{")
    outcome = cli("render", folder, "--out", "a.png", "--size", "200x120", "--color", "gap", "--forces")
    assert outcome.status == 0 and name in outcome.err and "21 whole frames" in outcome.err


def test_a_later_format_is_not_guessed_at(folder):
    record = folder / "run.json"
    record.write_text(record.read_text().replace('"format": 1', '"format": 99'))
    with pytest.raises(cs.SceneError, match="Upgrade"):
        open_whole(folder)
