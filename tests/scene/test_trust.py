"""A scene file's extensions are Python, and run only for a user who says that they trust it."""

from pathlib import Path

import pytest

import cubicsim as cs
from cubicsim.sweeps import worker
from cubicsim.viewer import window

SCENE = '[simulation]\nduration = 0.02\n[[bodies]]\nname = "b"\nkind = "springs"\nbox = {}\n'
SWEEP = "sweep s.toml --vary contact.friction=0.1,0.2 --chunk 1 --out out"

pytestmark = pytest.mark.usefixtures("forgotten", "falling")


@pytest.fixture(autouse=True)
def marker(cli, monkeypatch):
    """The file that the extension makes."""
    Path("notes.txt").write_text("open('marker', 'w').close()\n")
    Path("s.toml").write_text(f'extensions = ["notes.txt"]\n{SCENE}')
    every = worker.local_devices
    monkeypatch.setattr(worker, "local_devices", lambda *wanted: every(*wanted)[:1])
    return Path("marker")


@pytest.mark.parametrize("words", ["check s.toml", "run s.toml", "compare s.toml", SWEEP])
def test_no_command_runs_them_unasked(cli, marker, words):
    outcome = cli(*words.split())
    assert outcome.status == 2 and "'notes.txt'" in outcome.err and "--trust" in outcome.err
    assert not marker.exists()


@pytest.mark.parametrize("words", ["check s.toml", "run s.toml", SWEEP])
def test_trust_runs_them(cli, marker, words):
    assert cli(*words.split(), "--trust").status == 0
    assert marker.exists()


def test_python_is_asked_too(marker):
    for call in (cs.load_scene, cs.compare, lambda path: cs.sweep(path, {"contact.friction": [0.1]})):
        with pytest.raises(cs.SceneError, match="trust=True"):
            call("s.toml")
    with pytest.raises(cs.SceneError, match="trust must be true or false"):
        cs.load_scene("s.toml", trust="no")
    assert not marker.exists()
    assert cs.simulate(cs.load_scene("s.toml", trust=True)).parameters == {}
    assert marker.exists()


@pytest.mark.parametrize("words", ["run s.toml --set trust=true", "sweep s.toml --vary trust=true,true"])
def test_trust_is_no_parameter(cli, marker, words):
    assert cli(*words.split()).status == 2
    assert not marker.exists()


def test_a_sweep_that_began_without_trust_goes_on_with_it(cli):
    Path("s.toml").write_text(f"extensions = []\n{SCENE}")
    assert cli(*SWEEP.split()).status == 0
    assert "2 of 2 worlds are finished already" in cli(*SWEEP.split(), "--trust").err


@pytest.mark.parametrize("trust", [[], ["--trust"]])
def test_view_hands_trust_to_its_simulation(cli, marker, monkeypatch, trust):
    monkeypatch.setattr(window, "view", lambda runs, parameters, **_: cs.load_scene(runs[0], **parameters))
    assert cli("view", "s.toml", *trust).status == (0 if trust else 2)
    assert marker.exists() == bool(trust)
