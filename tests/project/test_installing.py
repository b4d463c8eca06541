"""Installed outside the checkout, the program finds its scenes and runs one."""

import json
import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]


def call(*words, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(words, cwd=cwd, env=environment, capture_output=True, text=True, timeout=1800)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(folder):
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, CHECKOUT, cwd=folder)
    return next(folder.glob("cubicsim-*.whl"))


def git_url(folder):
    if not (CHECKOUT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{CHECKOUT.as_uri()}"


@pytest.mark.slow
@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_slope_runs_in_a_fresh_environment(source, tmp_path):
    """pip fetches the declared dependencies, and nothing else."""
    home = tmp_path / "venv"
    venv.create(home, with_pip=True)
    programs = Path(sysconfig.get_path("scripts", "venv", {"base": str(home)}))
    call(programs / "python", "-m", "pip", "install", "--no-compile", source(tmp_path), cwd=tmp_path)
    imported = call(programs / "python", "-c", "import cubicsim; print(cubicsim.__file__)", cwd=tmp_path)
    assert Path(imported.strip()).resolve().is_relative_to(home.resolve())

    words = "run", "slope", "--set", "mu=0.49", "--json"
    summary = json.loads(call(programs / "cubicsim", *words, cwd=tmp_path))
    assert summary["status"] == "ok"
    assert summary["metrics"]["acceleration"] == pytest.approx(9.81 * (1 - 2 * 0.49) / 5**0.5, rel=0.01)
