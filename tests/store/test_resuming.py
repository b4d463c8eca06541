"""Resuming a run that is damaged, or that an earlier release began."""

import json
import random
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import cubicsim as cs
from cubicsim.mesh.topology import surface_only
from cubicsim.store.encoding import encode, first_difference
from cubicsim.store.migrations import described_as_stored

pytestmark = pytest.mark.usefixtures("falling")

FIXTURES = Path(__file__).parents[1] / "fixtures"
FILES = ["run.json", "scene.npz", "checkpoint-10.npz", "positions.bin", "velocities.bin", "steps.bin"]


def drop(duration=0.1, **settings):
    scene = cs.Scene(duration=duration, **settings)
    scene.add_solid("box", box={"size": 0.1})
    return scene


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("kept", [None, 0, 0.5])
def test_the_damaged_file_and_the_whole_frames_are_named(tmp_path, name, kept):
    folder = cs.simulate(drop(), tmp_path / "run").folder
    content = (folder / name).read_bytes()
    (folder / name).unlink()
    if kept is not None:
        (folder / name).write_bytes(content[: int(kept * len(content))])
    before = contents(folder)
    with pytest.raises(cs.SceneError) as refusal:
        cs.simulate(drop(0.2), folder, resume=True)
    message = str(refusal.value)
    assert f"damaged: {name} is {'missing' if kept is None else 'cut short'}" in message
    assert contents(folder) == before

    whole = {"scene.npz": 0, "positions.bin": 5 if kept else 0}.get(name, 11)
    assert (f"its {whole} whole frames" if whole else "None of its frames") in message
    if whole:
        assert len(list(cs.export(folder, "obj", tmp_path / "saved").glob("*.obj"))) == whole
    assert ("--overwrite" in message) == (name != "run.json")
    if name != "run.json":
        assert cs.simulate(drop(), folder, overwrite=True).status == "ok"


def test_no_entry_of_the_record_and_no_spoilt_byte_gives_a_traceback(tmp_path):
    whole, rng = cs.simulate(drop(), tmp_path / "whole").folder, random.Random(0)
    text = (whole / "run.json").read_text()
    spoilt = [("run.json", text.replace(f'"{key}":', '"x":', 1).encode()) for key in json.loads(text)]
    for key in ("frames", "steps", "sim_time", "run_seconds"):
        for value in ("null", "-1e999", '"3"'):
            spoilt.append(("run.json", re.sub(rf'"{key}": [^,]+', f'"{key}": {value}', text).encode()))
    for name in FILES[1:3] * 20:
        content = bytearray((whole / name).read_bytes())
        content[rng.randrange(len(content))] ^= 0xFF
        spoilt.append((name, content))
    refused = 0
    for number, (name, content) in enumerate(spoilt):
        folder = shutil.copytree(whole, tmp_path / str(number))
        (folder / name).write_bytes(content)
        try:
            assert len(cs.simulate(drop(0.11), folder, resume=True).times) == 12
        except cs.SceneError as error:
            refused += 1
            assert f"damaged: {name}" in str(error) and "Error" not in str(error)
    assert refused > len(spoilt) / 2


def test_a_checkpoint_of_another_step_is_refused(tmp_path):
    cs.simulate(drop(), tmp_path)
    np.savez(tmp_path / "checkpoint-10.npz", steps_done=7)
    with pytest.raises(cs.SceneError, match="npz is not the state after the 10 steps"):
        cs.simulate(drop(0.2), tmp_path, resume=True)


def test_looks_are_stored_and_may_change_on_resuming(tmp_path):
    cs.simulate(drop(), tmp_path)
    scene = drop(0.2)
    plain = scene._describe()
    scene._described = replace(plain, bodies=(replace(plain.bodies[0], color=(1.0, 0.0, 0.0)),))
    assert encode(plain)["layout"].tobytes() == encode(scene._described)["layout"].tobytes()
    cs.simulate(scene, tmp_path, resume=True)
    assert cs.open_run(tmp_path)._description.bodies[0].color == (1, 0, 0)


def test_a_run_whose_fps_was_rounded_goes_on_as_it_began(tmp_path):
    cs.simulate(drop(0.08, fps=25), tmp_path)  # what fps = 24 used to store
    run = cs.simulate(drop(0.16, fps=24), tmp_path, resume=True)
    assert run.times == pytest.approx([0, 0.04, 0.08, 0.12, 0.16])


def test_a_surface_that_was_filled_in_another_way_keeps_its_tetrahedra(tmp_path):
    pytest.importorskip("tetgen")

    def dropped(mesh, duration, **keys):
        scene = cs.Scene(duration=duration)
        scene.add_solid("ball", mesh, rotation=(10, 20, 30), position=(1, 2, 3), **keys)
        return scene

    ball = cs.shapes.sphere(1, 2)
    cs.simulate(dropped(ball, 0.05), tmp_path)
    surface = cs.Mesh(ball.points[: ball.triangles.max() + 1], surface_only(ball).triangles)
    assert len(dropped(surface, 0.1)._describe().bodies[0].mesh.points) != len(ball.points)
    with pytest.raises(cs.SceneError, match="has changed"):
        cs.simulate(dropped(surface, 0.1, scale=2), tmp_path, resume=True)
    cs.simulate(dropped(surface, 0.1), tmp_path, resume=True)
    assert cs.open_run(tmp_path).positions == pytest.approx(cs.simulate(dropped(ball, 0.1)).positions)


def test_rounds_are_stored_and_a_run_without_them_goes_on_with_its_meshes(tmp_path):
    def dropped(duration, exact=True, radius=0.05):
        ball = cs.shapes.sphere(radius, 0)
        scene = cs.Scene(duration=duration, separate=True)
        scene.add_collider("floor", cs.shapes.plane())
        scene.add_rigid("ball", ball if exact else cs.Mesh(ball.points, tets=ball.tets), mass=2)
        return scene

    for exact in (True, False):
        folder = tmp_path / str(exact)
        (first,) = cs.simulate(dropped(0.05, exact), folder)._description.bodies
        with pytest.raises(cs.SceneError, match="has changed"):
            cs.simulate(dropped(0.1, radius=0.06), folder, resume=True)
        assert len(cs.simulate(dropped(0.1), folder, resume=True).times) == 11
        (body,) = cs.open_run(folder)._description.bodies
        assert len(body.rounds) == exact and first_difference(first, body) is None


@pytest.mark.parametrize("name", ["format-1-materials", "format-1-impacts"])
def test_the_scene_of_a_released_run_is_unchanged(name):
    stored = cs.open_run(FIXTURES / name)._description
    assert not any(body.rounds for body in stored.bodies)
    assert (
        first_difference(stored, described_as_stored(cs.load_scene(FIXTURES / f"{name}.toml"), stored))
        is None
    )
