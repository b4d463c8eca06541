"""A sweep's worlds on the engine, and the threads that they are dealt to."""

import json
import os
import subprocess
import sys
import threading
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from local_cluster import free_address, joining

import cubicsim as cs
from cubicsim.sweeps import worker
from cubicsim.sweeps.results import sign_changes

FRICTIONS = [round(0.402 + 0.007 * index, 3) for index in range(29)]  # a prime: no split is even
VARY = "mu=" + ",".join(map(str, FRICTIONS))
SHORT = {"simulation.duration": 0.05}
_PATIENCE = 240


@pytest.fixture(scope="module")
def slopes(tmp_path_factory):
    return cs.sweep(
        "slope", {"mu": FRICTIONS}, tmp_path_factory.mktemp("sweep"), keep_runs=True, device="cpu"
    )


def without_runs(worlds):
    return [{key: value for key, value in world.items() if key != "run"} for world in worlds]


def test_the_acceleration_follows_the_exact_line(slopes):
    assert sign_changes(slopes.worlds)["acceleration"] == pytest.approx(0.5, abs=0.002)
    exact = 9.81 * (1 - 2 * np.array(FRICTIONS)) / np.sqrt(5)
    assert [world["metrics"]["acceleration"] for world in slopes.worlds] == pytest.approx(exact, abs=1e-3)


@pytest.mark.parametrize("number", [0, 15, 28])
def test_a_world_is_its_single_run_bit_for_bit(slopes, number):
    alone = cs.simulate(cs.load_scene("slope", mu=FRICTIONS[number]), device="cpu")
    swept = cs.open_run(slopes.folder / slopes.worlds[number]["run"])
    for name in ("times", "positions", "velocities"):
        assert np.array_equal(getattr(swept, name), getattr(alone, name))
    for name in ("metrics", "backend", "newton_iterations", "cg_iterations"):
        assert swept.summary[name] == alone.summary[name]


def test_a_kept_run_resumes(slopes):
    scene = cs.load_scene("slope", mu=FRICTIONS[1], **{"simulation.duration": 2.1})
    resumed = cs.simulate(scene, slopes.folder / slopes.worlds[1]["run"], resume=True, device="cpu")
    assert abs(resumed.positions - cs.simulate(scene, device="cpu").positions).max() < 1e-5


def test_worlds_may_differ_in_their_steps_and_sizes():
    vary = {"simulation.duration": [0.1, 0.4], "simulation.dt": [0.005, 0.02], "cells": [1, 2]}
    for world in cs.sweep("slope", vary, parameters={"mu": 0.0}, device="cpu").worlds:
        time, dt, _ = world["values"].values()
        assert world["steps"] == round(time / dt)
        assert world["metrics"]["travel"] == pytest.approx(
            0.1 * time + 9.81 / 5**0.5 * time * (time + dt) / 2, rel=1e-3
        )


def command(folder, *words, devices=1):
    line = [sys.executable, "-m", "cubicsim", "sweep", "slope", "--vary", VARY, "--device", "cpu", "--json"]
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices)}
    return subprocess.Popen(
        [*line, "--out", folder, *words], env=environment, stdout=subprocess.PIPE, text=True
    )


def printed(processes):
    try:
        return [json.loads(process.communicate(timeout=_PATIENCE)[0]) for process in processes]
    finally:
        for process in processes:
            process.kill()


def test_four_devices_give_the_same_table(slopes, tmp_path):
    (result,) = printed([command(tmp_path, "--chunk", "1", devices=4)])
    assert (result["devices"], result["worlds"]) == (4, without_runs(slopes.worlds))


def test_two_processes_give_the_same_table(slopes, tmp_path):
    address = free_address()
    for result in printed([command(tmp_path, *joining(address, each)) for each in (0, 1)]):
        assert (result["devices"], result["worlds"]) == (1, without_runs(slopes.worlds))


@pytest.fixture
def three_cores(monkeypatch):
    if jax.config.values["jax_num_cpu_devices"] > 0 or len(jax.devices("cpu")) > 1:
        pytest.skip("the number of CPU devices is set")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2}, raising=False)


@pytest.mark.parametrize(("chunk", "threads"), [(None, 3), (2, 2), (8, 3)])
def test_each_core_has_a_world_under_way_up_to_the_chunk(falling, three_cores, monkeypatch, chunk, threads):
    meeting, seen = threading.Barrier(threads, timeout=_PATIENCE), set()

    def meet(self):
        seen.add(threading.get_ident())
        meeting.wait()

    monkeypatch.setattr(falling, "mishap", meet)
    result = cs.sweep("slope", {"speed": range(6)}, parameters=SHORT, device="cpu", chunk=chunk)
    assert (result.devices, len(seen)) == (threads, threads)
    assert [world["status"] for world in result.worlds] == ["ok"] * 6


def test_auto_goes_by_the_largest_world_and_each_card_has_one_thread(falling, monkeypatch):
    cards = [SimpleNamespace(platform="gpu", device_kind=f"card {number}") for number in range(2)]
    sizes, users, begin = [], set(), falling.__init__
    meeting = threading.Barrier(2, timeout=_PATIENCE)

    def noted(self, description, device, *others):
        users.add((device.device_kind, threading.get_ident()))
        meeting.wait()
        begin(self, description, device, *others)

    monkeypatch.setattr(falling, "__init__", noted)
    monkeypatch.setattr(worker, "choose_device", lambda _, vertices: sizes.append(vertices) or cards[0])
    monkeypatch.setattr(worker.jax, "local_devices", lambda backend: cards)
    result = cs.sweep("slope", {"cells": [1, 2], "speed": [0, 1]}, parameters=SHORT, chunk=4)
    assert (sizes, result.device, result.devices) == ([27], "gpu", 2)
    assert sorted(card for card, _ in users) == ["card 0", "card 1"]


def test_an_error_in_one_world_halts_the_others(falling, three_cores, monkeypatch):
    meeting, halts = threading.Barrier(3, timeout=_PATIENCE), threading.Semaphore(0)

    def fail_or_hang(self):
        if meeting.wait() == 0:
            raise MemoryError
        assert halts.acquire(timeout=_PATIENCE)
        raise KeyboardInterrupt

    monkeypatch.setattr(falling, "mishap", fail_or_hang)
    monkeypatch.setattr(falling, "halt", lambda self: threading.current_thread() is main and halts.release())
    main, before = threading.current_thread(), set(threading.enumerate())
    with pytest.raises(cs.SimulationError, match=r"world \d \(speed=\d\): OUT_OF_MEMORY"):
        cs.sweep("slope", {"speed": range(6)}, parameters=SHORT, device="cpu")
    assert set(threading.enumerate()) <= before


def test_a_small_world_is_one_chunk(falling, monkeypatch):
    chunks, advance = [], falling.advance
    monkeypatch.setattr(falling, "advance", lambda self, steps: chunks.append(steps) or advance(self, steps))
    cs.sweep("slope", {"speed": [0, 1]}, device="cpu")
    assert chunks == [200, 200]


def test_a_world_that_gains_energy_does_not_stop_the_others(monkeypatch):
    monkeypatch.setattr("cubicsim.run.endings._MOST_GAIN", -1)
    result = cs.sweep("slope", {"mu": [0.4, 0.5]}, parameters=SHORT, device="cpu")
    assert [world["status"] for world in result.worlds] == ["gained_energy"] * 2
