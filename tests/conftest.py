"""Fixtures for all areas."""

import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import falling_stepper
import pytest

from cubicsim.cli.main import main

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def pytest_configure(config):
    """All tests and their subprocesses share one compile cache, which is not the user's."""
    os.environ.setdefault("CUBICSIM_CACHE", str(config.rootpath / ".pytest_cache" / "compiled"))
    os.environ.setdefault("CUBICSIM_CHECKED", "1")  # native code tests every index
    # xdist would leave the files with the fewest tests for last, and those compile the longest.
    config.option.loadscopereorder = False


@pytest.fixture
def shared_data() -> Path:
    """Meshes and queries that are kept beside the checkout, not in it."""
    if not SHARED_DATA.is_dir():
        pytest.skip("../shared/data is absent")
    return SHARED_DATA


@pytest.fixture
def falling(monkeypatch) -> type[falling_stepper.Stepper]:
    """Puts free fall in the engine's place, for tests that need a known motion or a mishap."""
    monkeypatch.setitem(sys.modules, "cubicsim.run.stepper", falling_stepper)
    return falling_stepper.Stepper


@pytest.fixture
def forgotten():
    """Undoes what a test registers, which would last as long as the process."""
    from cubicsim.engine.potentials import barrier, registry
    from cubicsim.scene import python_files, schema

    tables = [barrier.REGISTERED, schema.BODY, schema.LISTS, python_files._extensions]
    tables += [registry.POTENTIALS, registry.DECLARED, registry.PARAMETERS, registry.OWNERS]
    kept = [dict(each) for each in tables]
    yield
    for table, before in zip(tables, kept, strict=True):
        table.clear()
        table.update(before)


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self) -> dict:
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs the command line in this process, in an empty folder: `cli("run", "slope").status`."""
    monkeypatch.chdir(tmp_path)

    def call(*words) -> Outcome:
        capsys.readouterr()
        try:
            status = main([str(word) for word in words])
        except SystemExit as refusal:
            status = refusal.code
        return Outcome(status, *capsys.readouterr())

    return call


@pytest.fixture(scope="session")
def opengl() -> None:
    from pictures_seen import lacking

    from cubicsim.viewer.graphics import NoGraphics, graphics

    try:
        with graphics():
            pass
    except NoGraphics as error:
        lacking(error)
