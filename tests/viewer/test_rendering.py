"""Pictures and films, drawn by real OpenGL and read back."""

import os
import subprocess
import sys
from functools import partial

import imageio_ffmpeg
import numpy as np
import pytest
from pictures_seen import centre_x, colored, drawn, pixels
from PIL import Image, ImageSequence
from scipy import ndimage
from synthetic_runs import every_kind, sliding_block, write_run

import cubicsim as cs


@pytest.fixture(scope="module")
def block(tmp_path_factory):
    return sliding_block(tmp_path_factory.mktemp("runs") / "block")


@pytest.fixture(scope="module")
def kinds(tmp_path_factory):
    return every_kind(tmp_path_factory.mktemp("runs") / "kinds")


@pytest.fixture
def draw(opengl, tmp_path):
    return partial(drawn, folder=tmp_path)


def test_the_body_is_in_the_picture_and_moves(draw, block):
    pictures = [draw(block, time=time) for time in (0, 1, 2)]
    start, middle, end = map(centre_x, pictures)
    assert start < 0.3 < middle < 0.7 < end
    for picture in pictures:
        assert picture.shape == (240, 400, 3)
        assert colored(picture)[1:-1, 1:-1].sum() == colored(picture).sum(), "cut off at the border"


def test_a_scene_far_away_looks_the_same(draw, block, tmp_path):
    far = sliding_block(tmp_path / "block", offset=1e6)
    assert np.mean(draw(far) != draw(block)) < 1e-3


def test_runs_stand_side_by_side_on_one_clock(draw, block, tmp_path):
    short = sliding_block(tmp_path / "short", count=11)
    early, late = (np.hsplit(draw([block, short], time=time), 2) for time in (1, 2))
    assert centre_x(late[0]) > centre_x(early[0]) + 0.2
    assert centre_x(late[1]) == pytest.approx(centre_x(early[1]), abs=1e-3)
    relabelled = draw([block, short], time=2, labels=["block", "größe $1$"])
    changed = np.nonzero((relabelled != np.hstack(late)).any(axis=2))[1]
    assert len(changed) and changed.min() > 200


def test_every_kind_of_body_is_drawn_and_a_plane_moves(draw, kinds):
    start, end = draw(kinds, time=0, camera=(0, 20)), draw(kinds, camera=(0, 20))
    labels, _ = ndimage.label(colored(start))
    blobs = np.flatnonzero(np.bincount(labels.ravel()) > 20)[1:]
    hues = {tuple(np.argsort(start[labels == number].mean(axis=0))) for number in blobs}
    assert len(blobs) == len(hues) == 4
    lowest_shadows = [np.nonzero(picture.max(axis=2) < 210)[0].max() for picture in (start, end)]
    assert lowest_shadows[1] > lowest_shadows[0] + 8


def test_gravity_sets_which_way_is_down(draw, tmp_path):
    scene = cs.Scene(dt=0.1, gravity=(0, -9.81, 0))
    scene.add_springs("block", cs.shapes.box())
    run = write_run(tmp_path / "run", scene, lambda time, points: points - (0, time, 0))
    high, low = (np.nonzero(colored(draw(run, time=time)))[0].mean() for time in (0, 2))
    assert low > high + 60


def test_fields_set_the_colour(draw, block, kinds):
    def body_color(run, **options):
        picture = draw(run, **options)[:190]
        return picture[colored(picture)].mean(axis=0)

    for run, field in ((block, "speed"), (kinds, "strain")):
        (_, green, blue), (_, later_green, later_blue) = (
            body_color(run, color=field, time=t) for t in (0, 2)
        )
        assert blue > green and later_green > later_blue  # viridis, from violet to yellow
    for field in ("force", "gap"):
        picture = draw(block, color=field)[:190]
        _, green, blue = picture[colored(picture)].T
        assert (green > blue).any() and (green < blue).any()


def test_every_field_colours_under_its_documented_name(draw, kinds):
    body = colored(draw(kinds, color="plastic_strain")[:190])
    _, green, blue = draw(kinds, color="stress")[:190][body].T
    assert (green > blue).any() and (green < blue).any()


def test_numbers_that_are_lost_are_grey(draw, tmp_path):
    run = sliding_block(tmp_path / "block")
    (run / "velocities.bin").write_bytes(b"")
    assert colored(draw(run, color="gap")[:190]).any() and not colored(draw(run, color="speed")[:190]).any()


def test_contact_points_and_arrows(draw, block):
    def count(picture, red):
        r, g, b = picture[30:210].transpose(2, 0, 1)
        return np.sum((r > g + 60) if red else (r + g + b < 300) & (abs(r - b) < 20))

    bare = draw(block)
    assert count(draw(block, contacts=True), red=False) > count(bare, red=False)
    assert count(draw(block, forces=True), red=True) > 20 > count(bare, red=True)


def test_the_faults_that_check_marks_are_red(opengl, cli, tmp_path):
    body = '[[bodies]]\nname = "{}"\nkind = "collider"\nbox = {{size = 1}}\nposition = [{x}, {x}, {x}]\n'
    (tmp_path / "s.toml").write_text(
        body.format("a", x=0) + body.format("b", x=0.6).replace("collider", "springs")
    )
    assert cli("check", "s.toml", "--out", "marked").status == 2
    assert cli("render", "marked", "--out", "m.png", "--size", "400x240", "--samples", 0).status == 0
    red, green, _ = pixels("m.png").transpose(2, 0, 1)
    assert np.sum(red > green + 60) > 100


def test_a_picture_does_not_depend_on_the_one_before(draw, kinds):
    draw(kinds)
    assert np.array_equal(draw(kinds, see_through=True), draw(kinds, see_through=True))


def test_films(opengl, cli, block):
    assert cli("render", block, "--out", "a.gif", "--size", "201x121", "--fps", 5).status == 0
    with Image.open("a.gif") as film:
        places = [centre_x(pixels(frame)) for frame in ImageSequence.Iterator(film)]
    assert len(places) == 11 and (np.diff(places) > 0).all()

    assert (
        cli("render", block, "--out=-größe: 1.mp4", "--size", "201x121", "--fps", 5, "--speed", 2).status == 0
    )
    command = [
        imageio_ffmpeg.get_ffmpeg_exe(),
        "-i",
        "file:-größe: 1.mp4",
        "-f",
        "rawvideo",
        "-pix_fmt",
        "rgb24",
        "-",
    ]
    frames = np.frombuffer(subprocess.run(command, capture_output=True, check=True).stdout, np.uint8)
    found = [centre_x(frame.astype(int)) for frame in frames.reshape(-1, 122, 202, 3)]
    assert found == pytest.approx(places[::2], abs=0.02)


def test_a_sequence_has_a_picture_for_each_frame_of_the_film(opengl, cli, block):
    words = ("render", block, "--size", "200x120", "--samples", 0, "--background", "none")
    assert cli(*words, "--out", "100% new/f_%04d.png", "--fps", 2).status == 0
    assert sorted(os.listdir("100% new")) == [f"f_000{number}.png" for number in range(5)]
    assert cli(*words, "--out", "still.png", "--time", 1.5).status == 0
    assert np.array_equal(Image.open("100% new/f_0003.png"), Image.open("still.png"))
    assert "ends with 100% new/f_0002.png" in cli(*words, "--out", "100% new/f_%04d.png", "--fps", 1).err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--out a.jpg", ".png, .gif or .mp4"),
        ("--out a.gif --time 1", "makes a .png"),
        ("--out a.png --time 9", "the last is at 2 s"),
        ("--out a.png --time nan", "time"),
        ("--out a.png --color sped", "speed"),
        ("--out a.png --size 0x5", "size"),
        ("--out a.png --size big", "two numbers"),
        ("--out a.png --camera 0,100", "elevation"),
        ("--out a.png --label a --label b", "one for each run"),
        ("--out a.mp4 --speed 1e-9", "raise the speed"),
        ("--out a.gif --fps 0", "fps"),
        ("--out a_%03d.png --time 1", "no %d in its name"),
        ("--out a.mp4 --background none", "can be transparent"),
        ("--out a.png --background blu", "'blue'"),
        ("--out a.png --background 255,0,0", "background"),
        ("--out a.png --camera 1,2,3,4", "a point of 3 numbers"),
        ("--out a.png --camera 1,2,3 --look-at 1,2,3", "the very point"),
        ("--out a.png --look-at 1,2", "a point of 3 numbers"),
        ("--out a.png --look-at blok", "Did you mean 'block'"),
        ("--out a.png --look-at floor", "a plane"),
        ("--out a.png --hide flor", "Did you mean 'floor'"),
        ("--out a.png --slice w", "an axis"),
        ("--out a.png --slice x=a", "the slice's place"),
        ("--out a.png --samples -1", "samples"),
    ],
)
def test_bad_requests_are_refused(cli, block, words, message):
    outcome = cli("render", block, *words.split())
    assert outcome.status == 2 and message in outcome.err
    assert not os.listdir()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_without_a_display_view_points_to_render(cli, block, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    for words in (("view", block), ("view", "slope"), ("run", "slope", "--view")):
        outcome = cli(*words)
        assert outcome.status == 2 and "cubicsim render" in outcome.err
    assert not os.listdir()


@pytest.mark.skipif(sys.platform != "linux", reason="hides Linux's EGL drivers")
def test_without_opengl_the_message_names_the_packages(block, tmp_path):
    env = os.environ | {"__EGL_VENDOR_LIBRARY_FILENAMES": str(tmp_path / "none.json"), "DISPLAY": ""}
    command = [sys.executable, "-m", "cubicsim", "render", block, "--out", tmp_path / "a.png"]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 2 and "libegl-mesa0" in done.stderr and "Error" not in done.stderr


def test_a_long_run_is_not_read_whole(draw, tmp_path):
    scene = cs.Scene(dt=0.01, duration=10)
    scene.add_springs("block", cs.shapes.box())
    run = cs.open_run(write_run(tmp_path / "run", scene, lambda time, points: points + time, count=1000))
    read = set()

    class Counting(np.ndarray):
        def __getitem__(self, index):
            read.update(np.atleast_1d(np.arange(1000)[index[0] if isinstance(index, tuple) else index]))
            return np.asarray(self)[index]

    vars(run._frames).update(
        {name: getattr(run, name).view(Counting) for name in ("positions", "velocities")}
    )
    draw(run, color="speed", time=5)
    assert 500 in read and len(read) < 30


def test_points_are_read_as_people_type_them(opengl, cli, tmp_path):
    scene = cs.Scene()
    scene.add_springs("2x4", cs.shapes.box(), position=(-1, 0, 0))
    run = write_run(tmp_path / "run", scene, lambda time, points: points, count=2)
    wanted = drawn(run, tmp_path, camera=(-3, -4, 2), look_at=(-1, 0, 0), samples=0)
    for camera, aim in (("-3,-4,2", "-1,0,0"), ("(-3, -4, 2)", "2x4")):
        options = ("--camera", camera, "--look-at", aim, "--size", "400x240", "--samples", 0)
        assert cli("render", run, "--out", "a.png", *options).status == 0
        assert np.mean(pixels("a.png") != wanted) < 1e-3
