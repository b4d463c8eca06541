"""Two real processes on 127.0.0.1, on the stand-in engine so that nothing is compiled."""

import json
import os
import subprocess
import sys
import time

import falling_stepper
import pytest
from local_cluster import free_address, joining

import cubicsim as cs
from cubicsim.sweeps import cluster, relay

_PATIENCE = 240


@pytest.fixture
def start(tmp_path):
    started = []

    def start(*words, out="out"):
        sweep = ["sweep", "slope", "--vary", "speed=1:21:21", "--chunk", "1", "--device", "cpu", "--json"]
        process = subprocess.Popen(
            [sys.executable, falling_stepper.__file__, *sweep, "--out", tmp_path / out, *words],
            env=os.environ | {"JAX_NUM_CPU_DEVICES": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        started.append(process)
        return process

    yield start
    for process in started:
        process.kill()
        process.communicate()


def ending(process):
    out, err = process.communicate(timeout=_PATIENCE)
    assert "Traceback" not in err
    return process.returncode, json.loads(out)


def test_two_processes_write_the_table_of_one(start, tmp_path):
    address, short = free_address(), ("--set", "simulation.duration=0.05")
    ends = list(
        map(ending, [start(*short, out="one"), *(start(*short, *joining(address, i)) for i in (0, 1))])
    )
    assert [status for status, _ in ends] == [0, 0, 0]
    assert ends[0][1]["worlds"] == ends[1][1]["worlds"] == ends[2][1]["worlds"]
    assert (tmp_path / "out/worlds.csv").read_text() == (tmp_path / "one/worlds.csv").read_text()


def test_processes_that_disagree_are_refused(start):
    address = free_address()
    for status, result in map(ending, [start("--set", f"mu={i}", *joining(address, i)) for i in (0, 1)]):
        assert status == 2
        assert "different sweeps" in result["message"]


@pytest.mark.parametrize("victim", [0, 1])
def test_when_one_dies_the_other_says_so_and_a_second_run_finishes(start, tmp_path, victim):
    address, journal = free_address(), tmp_path / "out/worlds.jsonl"
    processes = [start(*joining(address, each)) for each in (0, 1)]
    deadline = time.monotonic() + _PATIENCE
    while not journal.exists() or journal.read_text().count("\n") < 2:
        assert time.monotonic() < deadline and all(process.poll() is None for process in processes)
        time.sleep(0.05)
    processes[victim].kill()
    status, result = ending(processes[1 - victim])
    assert status == 3
    assert "has died" in result["message"]

    kept = journal.read_text().splitlines()
    status, result = ending(start())
    assert 2 <= len(kept) < 21
    assert (status, [world["status"] for world in result["worlds"]]) == (0, ["ok"] * 21)
    lines = journal.read_text().splitlines()
    assert (lines[: len(kept)], len(lines)) == (kept, 21)


def test_a_jax_without_its_private_store_is_named(tmp_path, monkeypatch):
    wrapper = tmp_path / "relay.py"
    wrapper.write_text(
        "import runpy, jax._src.distributed as private\n"
        f"del private.global_state\nrunpy.run_path({relay.__file__!r}, run_name='__main__')\n"
    )
    monkeypatch.setattr(relay, "__file__", str(wrapper))
    with pytest.raises(cs.SimulationError, match="needs an older JAX"):
        cluster.Cluster({}).join()
