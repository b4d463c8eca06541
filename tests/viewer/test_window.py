"""The real window, on a display of its own, worked by key and mouse and judged by what the screen shows."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from pictures_seen import centre_x, colored, lacking, pixels
from PIL import ImageGrab
from synthetic_runs import sliding_block

import cubicsim as cs
from cubicsim.viewer.clock import Clock

PATIENCE = 90  # seconds; never reached unless something is wrong
SLIDER_Y, BUTTONS_Y = 648, 676


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


class Screen:
    def __init__(self, display):
        self.env = os.environ | {"DISPLAY": display}

    @contextmanager
    def showing(self, *arguments):
        with subprocess.Popen([sys.executable, *map(str, arguments)], env=self.env) as process:
            try:
                until(lambda: process.poll() is not None or colored(self.scene()).sum() > 50)
                self._xdotool("search", "--name", "cubicsim", "windowmove", 0, 0, "windowfocus")
                self._xdotool("mousemove", 600, 300, "sleep", 0.5)
                yield process
            finally:
                process.kill()
        until(lambda: not colored(self.scene()).any())

    def scene(self):
        return pixels(ImageGrab.grab((0, 0, 1280, 600), xdisplay=self.env["DISPLAY"]))

    def body(self):
        return centre_x(self.scene())

    def rests(self):
        before = self.body()
        time.sleep(1)
        return self.body() == before

    def press(self, key):
        self._xdotool("key", key)

    def destroy(self):
        """Without the usual polite request, so that the window's process dies of it."""
        self._xdotool("search", "--name", "cubicsim", "windowclose")

    def click(self, x, y):
        self._xdotool("mousemove", x, y, "sleep", 0.4, "mousedown", 1, "sleep", 0.4, "mouseup", 1)

    def _xdotool(self, *words):
        subprocess.run(["xdotool", *map(str, words)], env=self.env, check=True, timeout=PATIENCE)


@pytest.fixture(scope="module")
def screen(opengl):
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        lacking("Xvfb and xdotool")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1400x900x24", "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            yield Screen(f":{server.stdout.readline().strip()}")
        finally:
            server.terminate()


def test_play_pause_step_and_seek(screen, tmp_path):
    run = sliding_block(tmp_path / "block")
    with screen.showing("-m", "cubicsim", "view", run, "--paused", "--speed", 0.2) as process:
        until(screen.rests)
        start = screen.body()
        assert start < 0.3
        screen.press("space")
        until(lambda: screen.body() > start + 0.05)
        screen.click(40, BUTTONS_Y)
        until(screen.rests)
        paused = screen.body()
        assert start + 0.05 < paused

        screen.press("Left")
        until(lambda: paused - 0.06 < screen.body() < paused)
        screen.click(525, SLIDER_Y)
        until(lambda: screen.body() > 0.75)
        screen.click(268, SLIDER_Y)
        until(lambda: 0.4 < screen.body() < 0.6)
        screen.press("Home")
        until(lambda: screen.body() == start)
        screen.press("q")
        assert process.wait(PATIENCE) == 0


def live(screen, tmp_path, duration):
    body = '[[bodies]]\nname = "a"\nkind = "springs"\nbox = {size = 1}\nvelocity = [0.1, 0, 0]\n'
    (tmp_path / "s.toml").write_text(
        f"[simulation]\nduration = {duration}\ndt = 0.002\ngravity = [0, 0, 0]\n{body}"
    )
    command = Path(__file__).parents[1] / "falling_stepper.py"
    return screen.showing(command, "run", tmp_path / "s.toml", "--view", "--quiet", "--out", tmp_path / "run")


def test_closing_the_live_window_loses_nothing(screen, tmp_path):
    with live(screen, tmp_path, duration=1) as process:
        screen.press("q")
        assert process.wait(PATIENCE) == 0
    run = cs.open_run(tmp_path / "run")
    assert run.status == "ok" and len(run.times) == 501


def test_the_live_window_stays_when_the_run_ends(screen, tmp_path):
    with live(screen, tmp_path, duration=0.02) as process:
        until(lambda: cs.open_run(tmp_path / "run").status == "ok")
        until(screen.rests)
        assert process.poll() is None
        screen.press("q")
        assert process.wait(PATIENCE) == 0


def test_a_watched_run_moves_and_outlives_its_window_until_ctrl_c(screen, tmp_path):
    with live(screen, tmp_path, duration=600) as process:
        first = screen.body()
        until(lambda: screen.body() != first)
        screen.destroy()
        until(lambda: not colored(screen.scene()).any())
        stored = len(cs.open_run(tmp_path / "run").times)
        until(lambda: len(cs.open_run(tmp_path / "run").times) > stored + 30)
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == 130
    run = cs.open_run(tmp_path / "run")
    assert run.status == "interrupted" and len(run.times) > 1


def test_the_clock():
    clock = Clock(np.array([0.0, 0.5, 1.0]), speed=2.0)
    seen = []
    for _ in range(3):
        clock.advance(0.3)
        seen.append(clock.time)
    assert seen == [0.6, 1.0, 0.0]
    clock.step(-1)
    assert (clock.time, clock.playing) == (0.0, False)
    clock.seek(7)
    clock.looping = False
    clock.toggle()
    for _ in range(3):
        clock.advance(0.3)
    assert (clock.time, clock.playing) == (1.0, False)
