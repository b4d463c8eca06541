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
from synthetic_runs import sliding_block, write_run

import cubicsim as cs
from cubicsim.viewer.clock import Clock

PATIENCE = 90  # seconds; never reached unless something is wrong
SLIDER_Y, BUTTONS_Y, SLICE_Y, REQUESTS_Y = 681, 711, 771, 801
PICTURE, PLOT = (325, 0, 1115, 660), (915, 710, 1290, 818)
RED, GREEN, BLUE = range(3)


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
                until(lambda: process.poll() is not None or colored(self.scene((0, 0, 1440, 900))).any())
                self._xdotool("search", "--name", "cubicsim", "windowmove", 0, 0, "windowfocus")
                self._xdotool("mousemove", 720, 20, "sleep", 0.5)
                until(lambda: process.poll() is not None or colored(self.scene()).sum() > 50)
                yield process
            finally:
                process.kill()
        until(lambda: not self.scene().any())

    def scene(self, box=PICTURE):
        return pixels(ImageGrab.grab(box, xdisplay=self.env["DISPLAY"]))

    def hued(self, channel, box=PICTURE):
        picture = self.scene(box)
        return colored(picture) & (picture.argmax(axis=2) == channel)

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
        self._xdotool("mousemove", x, y, "sleep", 0.2, "mousedown", 1, "sleep", 0.2, "mouseup", 1)

    def choose(self, box, item):
        """From a list that drops down. The item is clicked once it shows."""
        around = (item[0] - 20, item[1] - 8, item[0] + 20, item[1] + 8)
        before = self.scene(around)
        self.click(*box)
        until(lambda: np.mean(self.scene(around) != before) > 0.5)
        self.click(*item)

    def drag(self, start, end):
        self._xdotool("mousemove", *start, "mousedown", 1, "sleep", 0.2, "mousemove", *end)
        self._xdotool("sleep", 0.2, "mouseup", 1)

    def scroll(self, notches):
        self._xdotool("click", "--repeat", notches, 4)

    def type(self, text):
        self._xdotool("type", text)

    def _xdotool(self, *words):
        subprocess.run(["xdotool", *map(str, words)], env=self.env, check=True, timeout=PATIENCE)


@pytest.fixture(scope="module")
def screen(opengl):
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        lacking("Xvfb and xdotool")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1440x900x24", "-nolisten", "tcp", "-noreset"]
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
        screen.click(365, BUTTONS_Y)
        until(screen.rests)
        paused = screen.body()
        assert start + 0.05 < paused

        screen.press("Left")
        until(lambda: paused - 0.06 < screen.body() < paused)
        screen.click(850, SLIDER_Y)
        until(lambda: screen.body() > 0.75)
        screen.click(593, SLIDER_Y)
        until(lambda: 0.4 < screen.body() < 0.6)
        screen.press("Home")
        until(lambda: screen.body() == start)
        screen.press("q")
        assert process.wait(PATIENCE) == 0


def test_a_cameras_image_is_shown_upright(screen, tmp_path):
    scene = cs.Scene(duration=0.01)
    scene.add_rigid("box", cs.shapes.box(0.4), position=(0.2, 0.2, 0), color="red")
    scene.add_sensor("eye", "camera", position=(0, 0, 1), size=(30, 20))
    cs.simulate(scene, tmp_path / "run")

    def is_near(x, y):
        """The scale runs from purple to yellow."""
        _, green, blue = screen.scene((x, y, x + 1, y + 1))[0, 0]
        return blue > green

    with screen.showing("-m", "cubicsim", "view", tmp_path / "run", "--paused"):
        corners = (460, 100), (370, 100), (460, 175), (370, 175)
        until(lambda: [is_near(*corner) for corner in corners] == [True, False, False, False])


def two_bodies(folder):
    """A red solid ball at rest, and a blue block that slides."""
    scene = cs.Scene(dt=0.1)
    scene.add_solid("ball", cs.shapes.sphere(0.4, subdivisions=2), position=(-1, 0, 0), color="red")
    scene.add_rigid("square", cs.shapes.box(0.5), position=(0.5, 0, 0), color="blue")
    return write_run(folder, scene, lambda time, points: points + (points[:, :1] > 0) * (time / 4, 0, 0))


def hiding(screen, red, blue):
    screen.click(1145, 87)
    until(lambda: not screen.hued(RED).any())
    screen.click(1145, 87)
    until(lambda: screen.hued(RED).sum() > 0.95 * red)
    screen.click(52, 275)  # polyscope's own box, which ours must follow
    until(lambda: not screen.hued(BLUE).any())
    screen.click(1145, 117)
    until(lambda: screen.hued(BLUE).sum() > 0.95 * blue)
    second_row = screen.scene((1135, 107, 1155, 127))
    screen.click(1280, 57)
    screen.type("sq\n")  # a letter of the filter is no key: this q must not close the window
    until(lambda: screen.scene((1135, 107, 1155, 127)).max() < second_row.max() - 40)
    screen.click(1145, 57)
    until(lambda: not screen.hued(BLUE).any())
    assert screen.hued(RED).sum() > 0.95 * red
    screen.click(1145, 57)
    until(lambda: screen.hued(BLUE).sum() > 0.95 * blue)


def plotting(screen):
    def rows():
        return screen.hued(BLUE, PLOT).any(axis=1).sum()

    assert rows() > 80  # Newton's iterations go up and down
    screen.choose((965, SLIDER_Y), (965, 410))
    until(lambda: 0 < rows() < 5)  # and CG's are constant


def slicing(screen, red):
    def face():
        picture = screen.scene()
        return np.sum(screen.hued(RED) & (picture[..., GREEN] > 0.45 * picture[..., RED]))

    assert face() < 0.05 * red
    screen.choose((375, SLICE_Y), (375, 720))
    until(lambda: face() > 0.85 * red)
    screen.click(515, SLICE_Y)  # 0.6 of the radius from the middle, which leaves 0.64 of the area
    until(lambda: 0.5 * red < face() < 0.75 * red)
    screen.choose((375, SLICE_Y), (375, 676))
    until(lambda: face() < 0.05 * red)


def moving_the_camera(screen, red):
    screen.drag((335, 600), (1110, 600))  # a third of a turn
    until(lambda: np.nonzero(screen.hued(RED))[1].mean() > 450)
    screen.press("f")
    until(lambda: np.nonzero(screen.hued(RED))[1].mean() < 300)
    screen.scroll(1)
    until(lambda: screen.hued(RED).sum() > 1.1 * red)
    screen.press("f")
    until(lambda: screen.hued(RED).sum() < 1.05 * red)


def picking(screen):
    rows, columns = np.nonzero(screen.hued(BLUE))
    assert not screen.hued(GREEN, (1170, 76, 1400, 98)).any()
    screen.click(PICTURE[0] + round(columns.mean()), round(rows.mean()))
    until(lambda: screen.hued(GREEN, (1170, 76, 1400, 98)).any())  # the filter has left it the first row
    screen.click(1145, 267)  # follow it
    until(lambda: abs(np.nonzero(screen.hued(BLUE))[1].mean() - 395) < 5)


def test_hide_plot_slice_turn_pick_and_take_a_screenshot(screen, tmp_path, monkeypatch):
    """In one window, since opening it takes the longest."""
    monkeypatch.chdir(tmp_path)
    run = two_bodies(tmp_path / "two")
    with screen.showing("-m", "cubicsim", "view", run, "--paused", "--camera", "0,0") as process:
        red, blue = screen.hued(RED).sum(), screen.hued(BLUE).sum()
        assert min(red, blue) > 10_000
        hiding(screen, red, blue)
        plotting(screen)
        slicing(screen, red)
        moving_the_camera(screen, red)
        picking(screen)

        Path("two-001.png").write_text("an earlier one")
        screen.click(480, REQUESTS_Y)
        until(Path("two-002.png").exists)
        until(lambda: np.array_equal(pixels("two-002.png")[40:620, 2:-2], screen.scene()[40:620, 2:-2]))
        assert Path("two-001.png").read_text() == "an earlier one"
        screen.press("q")
        assert process.wait(PATIENCE) == 0


def test_runs_stand_side_by_side_in_one_view(screen, tmp_path):
    """Equal runs look equal, also through a camera that the user has turned and that follows a body."""

    def halves():
        return np.hsplit(screen.hued(BLUE), 2)

    def are_alike():
        left, right = halves()
        return left.sum() > 1000 and np.sum(left != right) < 0.02 * left.sum()

    runs = [sliding_block(tmp_path / name, offset=offset) for name, offset in (("a", 0), ("b", 1e6))]
    with screen.showing("-m", "cubicsim", "view", *runs, "--paused", "--look-at", "block") as process:
        until(are_alike)
        before = halves()[0]
        screen.drag((400, 600), (500, 560))
        screen.press("End")
        until(lambda: np.sum(halves()[0] != before) > 200 and are_alike())
        assert centre_x(screen.scene()[:, :395]) == pytest.approx(0.5, abs=0.02)
        screen.press("q")
        assert process.wait(PATIENCE) == 0


def test_a_user_s_program_keeps_its_structures_and_gets_each_frame(screen, tmp_path):
    program = Path(__file__).with_name("own_program.py")
    command = [sys.executable, program, two_bodies(tmp_path / "two")]
    done = subprocess.run(command, env=screen.env, capture_output=True, text=True, timeout=PATIENCE)
    assert (done.returncode, done.stderr, done.stdout.splitlines()[-1:]) == (0, "", ["all is well"])


def test_a_scene_runs_again_when_it_is_saved_and_a_slip_does_not_close_it(screen, tmp_path, monkeypatch):
    def save(color):
        body = f'[[bodies]]\nname = "a"\nkind = "springs"\nbox = {{size = 1}}\ncolor = "{color}"\n'
        (tmp_path / "draft").write_text(f"[simulation]\nduration = 0.1\n{body}")
        (tmp_path / "draft").replace(tmp_path / "s.toml")  # as editors do

    # The simulation's process is the window's child, so this is the way to give it free fall.
    (tmp_path / "sitecustomize.py").write_text("import falling_stepper\nfalling_stepper.install()")
    (scratch := tmp_path / "scratch").mkdir()
    tests = Path(__file__).parents[1]
    monkeypatch.setitem(screen.env, "PYTHONPATH", os.pathsep.join(map(str, (tmp_path, tests, tests.parent))))
    monkeypatch.setitem(screen.env, "TMPDIR", str(scratch))
    save("blue")
    with screen.showing(
        "-m", "cubicsim", "view", tmp_path / "s.toml", "--set", "simulation.dt=0.02"
    ) as process:
        assert screen.hued(BLUE).any() and not screen.hued(RED).any()
        save("gren")
        until(lambda: screen.hued(RED, (325, 600, 1115, 660)).any())  # the message
        assert screen.hued(BLUE).any()
        save("green")
        until(lambda: screen.hued(GREEN).any() and not screen.hued(RED).any())
        (folder,) = scratch.glob("*/*/run")
        until(lambda: len(cs.open_run(folder).times) == 6)
        screen.press("q")
        assert process.wait(PATIENCE) == 0
    assert not list(scratch.glob("cubicsim-*"))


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
