"""`cubicsim oscillator`."""

import json

import numpy as np
import pytest

from cubicsim.cli.main import main


def test_forward_euler_is_the_default(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["oscillator", "--mass", "2", "--stiffness", "8", "--dt", "0.1", "--duration", "3"]) == 0
    table = np.genfromtxt("runs/oscillator/oscillator-fe.csv", delimiter=",", names=True)
    np.testing.assert_allclose(table["energy"], 4 * 1.04 ** np.arange(31), rtol=1e-12)
    assert (tmp_path / "runs/oscillator/oscillator-fe.png").read_bytes().startswith(b"\x89PNG")


def test_all_four_side_by_side(tmp_path, capsys):
    assert main(["oscillator", "all", "--out", str(tmp_path), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    last = {name: energies[1] for name, energies in result["energy"].items()}
    assert last["be"] < last["rk"] == pytest.approx(0.5) and last["fe"] > last["se"]
    assert sorted(result["files"]) == sorted(map(str, tmp_path.iterdir()))


def test_an_overflow_keeps_the_steps_so_far(tmp_path, capsys):
    assert main(["oscillator", "--stiffness", "1e6", "--out", str(tmp_path)]) == 3
    assert "there is no stable dt" in capsys.readouterr().err
    table = np.loadtxt(tmp_path / "oscillator-fe.csv", delimiter=",", skiprows=1)
    assert len(table) > 10
    assert np.isfinite(table).all()


@pytest.mark.parametrize(
    ("words", "message"),
    [(["--mass", "-1"], "--mass must be positive"), (["--dt", "nan"], "--dt"), (["--view"], "no display")],
)
def test_bad_input_writes_nothing(words, message, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    assert main(["oscillator", *words, "--out", str(tmp_path / "out")]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
