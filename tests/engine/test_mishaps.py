"""What may go wrong around native code ends in a retry or a message, and loses no frame."""

import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import jax
import numpy as np
import pytest

import cubicsim as cs
from cubicsim.building import setup
from cubicsim.engine.clocks import CLOCK
from cubicsim.engine.collision import broad_phase
from cubicsim.engine.collision.candidates import ROWS_USED
from cubicsim.engine.collision.pairs import LISTED, PAIR
from cubicsim.engine.dofs.vertices import VALUE
from cubicsim.engine.program import routine
from cubicsim.engine.scene import ISLAND, TICKS
from cubicsim.engine.step import take_steps
from cubicsim.host import engine
from cubicsim.kernel import compiling, machines
from cubicsim.kernel.machines import Machine
from cubicsim.model.state import name_of
from cubicsim.run.simulation import run_scene
from cubicsim.run.stepper import Stepper


def pile(duration=0.5):
    return cs.load_scene("pile", count=3, **{"simulation.duration": duration})


@pytest.fixture
def short_lists(monkeypatch):
    """Calling it starts each with one tile, and returns the names of those that will have grown."""
    reserve, grown = Machine.reserve, set()

    def note(machine, space, length):
        grown.update([space.name] if space in broad_phase.LISTS and length > 8 else [])
        reserve(machine, space, length)

    def shorten():
        monkeypatch.setattr(engine, "_FIRST_LENGTHS", [0] * len(broad_phase.LISTS))
        monkeypatch.setattr(Machine, "reserve", note)
        return grown

    return shorten


def test_full_lists_grow_and_change_nothing(short_lists):
    row = cs.load_scene("domino-row")
    roomy = [cs.simulate(scene) for scene in (pile(), row)]
    grown = short_lists()
    for scene, wanted in zip((pile(), row), roomy, strict=True):
        np.testing.assert_array_equal(cs.simulate(scene).positions, wanted.positions)
    assert grown == {space.name for space in broad_phase.LISTS}


def test_a_list_that_cannot_grow_ends_the_run_with_a_name_and_it_resumes(short_lists, monkeypatch, tmp_path):
    scene = cs.load_scene("drape", cells=12)
    whole = cs.simulate(scene)
    short_lists()
    with monkeypatch.context() as limited:
        limited.setattr(engine, "_LONGEST_LIST", 4000)
        stopped = run_scene(scene, tmp_path / "run")
    assert (
        stopped.status == "pairs_full" and "more contact pairs than can be held" in stopped.summary["message"]
    )
    assert 1 < len(stopped.times) < len(whole.times)
    np.testing.assert_array_equal(
        cs.simulate(scene, tmp_path / "run", resume=True).positions, whole.positions
    )


@pytest.mark.parametrize("scene", ["pile", "drape", "domino-row"])
def test_a_resumed_run_is_the_same_bit_for_bit(scene, tmp_path):
    def until(time):
        size = {"drape": {"cells": 12, "bodies.cloth.strain_limit": 0.02}, "pile": {"count": 4}}
        keys = {"simulation.duration": time, "simulation.integrator": "bdf2"}
        return cs.load_scene(scene, **size.get(scene, {}), **keys)

    for end in (0.13, 0.37, 0.38, 0.6):
        resumed = cs.simulate(until(end), tmp_path / "run", resume=True)
    whole = cs.simulate(until(0.6))
    np.testing.assert_array_equal(resumed.positions, whole.positions)
    np.testing.assert_array_equal(resumed._waypoints.positions, whole._waypoints.positions)
    for name, column in whole.stats.items():
        np.testing.assert_array_equal(resumed.stats[name], column, name)


@pytest.mark.parametrize(
    ("table", "value", "fault"),
    [
        (PAIR.nodes, 1 << 20, "pairs"),
        (PAIR.nodes, -1, "pairs"),
        (PAIR.first, 99, "pairs"),
        (PAIR.second, -5, "pairs"),
        (PAIR.kind, 3, "pairs"),
        (LISTED, 1 << 20, "pairs"),
        (ROWS_USED, 1 << 20, "pairs"),
        (ISLAND, 2, "islands"),
        (CLOCK.wanted, 0, "substeps"),
        (VALUE, None, "nodes.value"),
    ],
)
def test_a_checkpoint_with_a_bad_index_never_reaches_native_code(table, value, fault, tmp_path):
    cs.simulate(pile(0.2), tmp_path / "run")
    (path,) = (tmp_path / "run").glob("checkpoint-*.npz")
    arrays, name, place = dict(np.load(path)), name_of(table), table.place
    if value is None:
        arrays[name] = arrays[name][1:]
    else:
        arrays[name][:, place.start : place.start + place.size] = value
    np.savez(path, **arrays)
    with pytest.raises(cs.SceneError, match=f"damaged: the checkpoint's '?{fault}"):
        cs.simulate(pile(), tmp_path / "run", resume=True)
    assert len(cs.open_run(tmp_path / "run").times) == 21


@pytest.fixture
def in_a_new_process(monkeypatch, tmp_path):
    """As far as compiled code goes. The cache starts with the slope's."""

    def slope():
        monkeypatch.setattr(compiling, "_loaded", {})
        monkeypatch.setattr(machines, "loaded", compiling.loaded.__wrapped__)
        return cs.simulate(cs.load_scene("slope"))

    monkeypatch.setenv("CUBICSIM_CACHE", str(tmp_path / "cache"))
    return slope


def test_damaged_code_is_compiled_again(in_a_new_process, tmp_path):
    first, warm = in_a_new_process(), in_a_new_process()
    assert (first.summary["compiles"], warm.summary["compiles"]) == (1, 0)
    files = sorted((tmp_path / "cache").iterdir(), key=lambda path: path.stat().st_size)
    files[0].write_bytes(b"")
    files[1].write_bytes(files[1].read_bytes()[:-9])
    flipped = bytearray(files[2].read_bytes())
    flipped[len(flipped) // 2] ^= 1
    files[2].write_bytes(flipped)
    mended = in_a_new_process()
    assert (mended.summary["compiles"], in_a_new_process().summary["compiles"]) == (1, 0)
    np.testing.assert_array_equal(mended.positions, first.positions)


def test_a_cache_that_cannot_be_written_only_costs_a_compile(in_a_new_process, tmp_path):
    (tmp_path / "cache").write_text("a file, where a folder should be")
    assert in_a_new_process().metrics["stopped"]
    assert (tmp_path / "cache").read_text().startswith("a file")


def test_cloth_of_any_size_and_number_shares_its_code():
    briefly = {"simulation.duration": 0.1}
    cs.simulate(cs.load_scene("drape", **briefly))
    for edit in {"cells": 5}, {"cells": 70}, {"cells": 12, "copies": 9}, {"bodies.cloth.young": 1e9}:
        assert cs.simulate(cs.load_scene("drape", **briefly, **edit)).summary["compiles"] == 0


def test_a_step_that_would_take_minutes_gives_way_when_halted(monkeypatch):
    monkeypatch.setattr(setup, "LONGEST_SUBSTEP", TICKS >> 14)
    stepper = Stepper(cs.load_scene("drape", cells=100)._describe(), jax.devices("cpu")[0], "native")
    stepper._machine.prepare(routine(take_steps))
    threading.Timer(0.3, stepper.halt).start()
    with pytest.raises(KeyboardInterrupt):
        stepper.advance(1)
    assert stepper.steps_done == 0
    assert 0 < stepper._machine.read(CLOCK.left)[1] < TICKS  # it was amid the step


def test_ctrl_c_keeps_the_frames_and_the_run_resumes(tmp_path):
    command = [sys.executable, "-m", "cubicsim", "run", "drape", "--quiet", "--out", tmp_path / "run"]
    with subprocess.Popen(
        [*command, "--set", "cells=40", "--set", "simulation.duration=60"],
        cwd=Path(__file__).resolve().parents[2],
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        while not [*tmp_path.glob("run/checkpoint-*")] and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        said = process.communicate()[1]
    assert process.returncode == 130 and "INTERRUPTED" in said and "Traceback" not in said
    stopped = cs.open_run(tmp_path / "run").summary
    scene = cs.load_scene("drape", cells=40, **{"simulation.duration": stopped["sim_time"] + 0.02})
    resumed = cs.simulate(scene, tmp_path / "run", resume=True)
    np.testing.assert_array_equal(resumed.positions, cs.simulate(scene).positions)
