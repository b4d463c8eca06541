"""Stopping a real process at any moment."""

import random
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal

import cubicsim as cs
from cubicsim.cli.signals import interruptible

FALLING = [sys.executable, str(Path(__file__).parents[1] / "falling_stepper.py")]
WORDS = ["run", "slope", "--quiet", "--set", "simulation.duration=2"]

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


@contextmanager
def started(command, folder):
    with subprocess.Popen([*command, "--out", folder], stderr=subprocess.PIPE, text=True) as process:
        try:
            while not folder.exists():
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.005)
            yield process
        finally:
            process.kill()


def assert_resumes(cli, words, folder):
    if not Path("whole").exists():
        cli(*words, "--out", "whole")
    whole, stopped = cs.open_run("whole"), cs.open_run(folder)
    assert len(stopped.times) >= 1
    assert_array_equal(stopped.positions[1:], whole.positions[1 : len(stopped.times)])
    assert cli(*words, "--out", folder, "--resume").status == 0
    for path in Path("whole").glob("*.bin"):
        assert (folder / path.name).read_bytes() == path.read_bytes(), path.name
    assert cs.open_run(folder).metrics == whole.metrics
    return len(stopped.times)


def kill_and_resume(cli, tmp_path, command, words, kills, within):
    chance, frames = random.Random(kills), set()
    for attempt in range(kills):
        with started([*command, *words], tmp_path / str(attempt)):
            time.sleep(chance.uniform(0, within) if attempt else 0)
        frames.add(assert_resumes(cli, words, tmp_path / str(attempt)))
    assert len(frames) > 1


def test_a_killed_run_resumes_bit_for_bit(cli, falling, tmp_path):
    kill_and_resume(cli, tmp_path, FALLING, WORDS, 6, within=0.8)


def test_a_killed_run_of_the_engine_resumes_bit_for_bit(cli, tmp_path):
    words = ["run", "domino-row", "--quiet", "--device", "cpu", "--set", "simulation.duration=5"]
    cli(*words, "--out", "whole")  # fills the compile cache
    began = time.monotonic()
    with started([sys.executable, "-m", "cubicsim", *words], tmp_path / "timed") as process:
        process.wait()
    within = time.monotonic() - began
    kill_and_resume(cli, tmp_path, [sys.executable, "-m", "cubicsim"], words, 6, within)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_exits_with_130_and_resumes(cli, falling, tmp_path, number):
    with started([*FALLING, *WORDS], tmp_path / "run") as process:
        while not cs.open_run(tmp_path / "run").summary["steps"]:
            time.sleep(0.005)
        process.send_signal(number)
        message = process.communicate()[1]
    assert process.returncode == 130 and "can be resumed" in message and "Traceback" not in message
    assert cs.open_run(tmp_path / "run").status == "interrupted"
    assert_resumes(cli, WORDS, tmp_path / "run")


def test_a_real_refusal_to_write_exits_with_3_and_resumes(cli, falling, tmp_path):
    import resource

    with started([*FALLING, *WORDS], tmp_path / "run") as process:
        if not hasattr(resource, "prlimit"):
            pytest.skip("needs Linux")
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (30_000, 30_000))
        message = process.communicate()[1]
    assert process.returncode == 3 and "the disk is full" in message and "Traceback" not in message
    assert_resumes(cli, WORDS, tmp_path / "run")


@pytest.mark.parametrize("interrupted", [True, False])
def test_only_what_an_interrupt_left_half_built_fails_silently(monkeypatch, interrupted):
    class HalfBuilt:
        def __init__(self):
            if interrupted:
                signal.raise_signal(signal.SIGTERM)

        def __del__(self):
            raise AttributeError

    shown = []
    monkeypatch.setattr(sys, "unraisablehook", shown.append)
    with suppress(KeyboardInterrupt), interruptible():
        HalfBuilt()
    assert len(shown) == (not interrupted)
