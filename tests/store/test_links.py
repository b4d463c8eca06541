"""Nothing is written through a link in a run's, a sweep's, a comparison's or an export's folder."""

import os
import shutil
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal

import cubicsim as cs
from cubicsim.base.files import replacing
from cubicsim.sweeps import worker

RUN = ("run", "slope", "--out", "out", "--set", "simulation.duration=0.05")
LONGER = ("--set", "simulation.duration=0.1")
SWEEP = ("sweep", *RUN[1:], "--vary", "speed=1,2", "--chunk", 1, "--keep-runs")

pytestmark = pytest.mark.usefixtures("falling")


@pytest.fixture(autouse=True)
def one_device(monkeypatch):
    every = worker.local_devices
    monkeypatch.setattr(worker, "local_devices", lambda *wanted: every(*wanted)[:1])


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def moved_outside(path, link=os.symlink):
    """Leaves a link where the file or folder was, or would be."""
    path, target = Path(path), Path("outside", Path(path).name).absolute()
    target.parent.mkdir(exist_ok=True)
    if path.exists():
        path.rename(target)
    else:
        target.write_text("my own text")
    link(target, path)
    return contents("outside")


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize("option", ["--resume", "--overwrite"])
def test_no_file_of_a_run(cli, option, link):
    cli(*RUN)
    Path("out").rename("first")
    for name in (*os.listdir("first"), ".cubicsim.partial", "waypoints.bin", "checkpoint-10.npz"):
        shutil.copytree("first", "out")
        before = moved_outside(Path("out", name), link)
        outcome = cli(*RUN, *LONGER, option)
        assert contents("outside") == before, name
        is_kept = name == ".cubicsim.lock" or (option == "--resume" and name.endswith(".bin"))
        if is_kept and link is os.symlink:
            assert outcome.status == 2 and f"{name} is a link" in outcome.err
            assert len(cs.open_run("out").times) == 6
        else:
            assert outcome.status == 0, name
            assert_array_equal(cs.open_run("out").positions[:6], cs.open_run("first").positions)
        shutil.rmtree("out")
        shutil.rmtree("outside")


def test_a_link_to_nothing_makes_no_file(cli):
    cli(*RUN)
    Path("out/.cubicsim.partial").symlink_to("../new.txt")
    assert cli(*RUN, *LONGER, "--resume").status == 0
    Path(f".draft{os.getpid()}-table.csv").symlink_to("new.txt")
    with replacing(Path("table.csv")) as draft:
        draft.write_text("ours")
    assert sorted(os.listdir()) == ["out", "table.csv"] and not Path("table.csv").is_symlink()


def test_the_folder_that_the_user_names_may_be_a_link(cli):
    Path("scratch").mkdir()
    Path("out").symlink_to("scratch")
    assert cli(*RUN).status == cli(*RUN, *LONGER, "--resume").status == 0
    assert len(cs.open_run("scratch").times) == 11


@pytest.mark.parametrize(
    ("name", "status"),
    [("worlds", 2), ("worlds/0001", 2), (".cubicsim.partial", 0), ("worlds.jsonl", 0), ("worlds.csv", 0)],
)
def test_no_part_of_a_sweep(cli, name, status):
    assert cli(*SWEEP).status == 0
    before = moved_outside(f"out/{name}")
    outcome = cli(*SWEEP, "--overwrite")
    assert outcome.status == status and ("is a link" in outcome.err) == bool(status)
    assert contents("outside") == before
    assert Path("out/worlds.csv").exists()


@pytest.mark.parametrize(
    ("words", "inner"),
    [
        ("--format obj --out there", "textures"),
        ("--out there/a.pvd", "a"),
        ("--out there/a.usda", "a-textures"),
    ],
)
def test_no_inner_folder_of_an_export(cli, words, inner):
    if "usda" in words:
        pytest.importorskip("pxr")
    Path("m.obj").write_text("mtllib m.mtl\nv 0 0 0\nv 1 0 0\nv 0 1 0\nvt 0 0\nusemtl m\nf 1/1 2/1 3/1\n")
    Path("m.mtl").write_text("newmtl m\nmap_Kd m.png\n")
    Path("m.png").write_bytes(b"pixels")
    scene = cs.Scene(duration=0.01)
    scene.add_shell("cloth", "m.obj")
    cs.simulate(scene, "out")
    Path("there", inner).mkdir(parents=True)
    moved_outside(Path("there", inner))
    outcome = cli("export", "out", *words.split(), "--overwrite")
    assert outcome.status == 2 and f"{inner} is a link" in outcome.err
    assert os.listdir(Path("outside", inner)) == []
