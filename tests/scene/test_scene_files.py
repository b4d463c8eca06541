"""Scene files as people save them, and as nobody should."""

import contextlib
import random
import re
import shutil
import tomllib
from pathlib import Path

import pytest

import cubicsim as cs
from cubicsim.store.encoding import first_difference

FIXTURES = Path(__file__).parents[1] / "fixtures"
PLAIN = '[[bodies]]\nname = "té"  # é\nkind = "shell"\nmesh = "mes données/tri.obj"\nyoung = 1e7\n'


@pytest.fixture
def load(tmp_path):
    (tmp_path / "mes données").mkdir()
    shutil.copy(FIXTURES / "format-1.obj", tmp_path / "mes données" / "tri.obj")

    def from_text(text, encoding="utf-8", name="scene.toml", **parameters):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return cs.load_scene(tmp_path / name, **parameters)._describe()

    return from_text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_encodings_and_line_ends_give_the_same_scene(load, encoding, newline):
    assert first_difference(load(PLAIN), load(PLAIN.replace("\n", newline), encoding, "S.TOML")) is None


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("1e7", "10_000_000"),
        ("1e7", '"1e7"'),
        ('"shell"', '"Shell"'),
        ("/tri", "\\tri"),
        ("/tri", "\\\\tri"),
        ("données/", "donn\\u00e9es\\\\"),
        ('"mes données/tri.obj"', "'.\\mes données\\tri.obj'"),
    ],
)
def test_other_spellings_give_the_same_scene(load, old, new):
    assert first_difference(load(PLAIN), load(PLAIN.replace(old, new))) is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format = 2\nnew = 1", "has format 2, but this cubicsim knows only up to 1"),
        ("", "no body"),
        ("dt = 0.1", r"belongs under \[simulation\]"),
        ("[simulation]\ngap = 0.1", r"belongs under \[contact\]"),
        ("[[body]]", "Did you mean 'bodies'"),
        ("[bodies]", "double brackets"),
        ("bodies = [1]", "must be a table"),
        ("[[bodies]]\nname = 'a'", "bodies.a: the key 'kind' is missing"),
        ("[[bodies]]\nname = 'a'\nkind = 'solid'", "needs exactly one of"),
        (PLAIN + "density = 1,5", "line 6.*density = 1,5"),
        (PLAIN + "density = 2020-01-01", "density must be a number"),
        (PLAIN + "density = " + "9" * 5000, "not valid TOML"),
        (PLAIN + "density = 0x" + "f" * 5000, "density must be finite"),
        (PLAIN.replace('"shell"', "0x" + "f" * 5000), "kind"),
        (PLAIN + "force = [0x" + "f" * 5000 + "]", "force"),
        ("a = " + "[" * 100_000, "32 deep"),
        ("a" + ".a" * 100_000 + " = 1", "32 deep"),
        ('\\""" ' * 100_000, "not valid TOML"),
    ],
    ids=lambda value: re.sub(r"\W+", " ", value)[-30:],
)
def test_a_bad_file_is_refused_by_name(load, text, message):
    with pytest.raises(cs.SceneError, match=f"scene.toml: .*{message}"):
        load(text)


def test_brackets_in_comments_and_names_are_not_nesting(load):
    assert load("# " + "[." * 50 + "\n" + PLAIN.replace("té", "{" * 50)).bodies[0].name == "{" * 50


def test_a_huge_file_is_refused_unparsed(tmp_path):
    with (tmp_path / "huge.toml").open("wb") as file:
        file.truncate(2**27)
    with pytest.raises(cs.SceneError, match="larger than the limit"):
        cs.load_scene(tmp_path / "huge.toml")


def test_damaged_text_raises_only_scene_errors(load, tmp_path):
    shutil.copy(FIXTURES / "format-1.obj", tmp_path)
    text, chance = (FIXTURES / "format-1.toml").read_text(), random.Random(0)
    for _ in range(200):
        at = chance.randrange(len(text))
        junk = chance.choice(["", "-", '"', "\\", "[", "]", "\0", ".", "\n", "e9"])
        with contextlib.suppress(cs.SceneError):
            load(text[:at] + junk + text[at + chance.randrange(3) :])


def paths_in(value, path):
    yield path
    members = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for key, each in members:
        yield from paths_in(each, f"{path}.{key}")


def test_odd_values_at_every_path_raise_only_scene_errors():
    scene = cs.load_scene(FIXTURES / "format-1.toml")
    document = tomllib.loads((FIXTURES / "format-1.toml").read_text())
    odd = [0, -1, 1e-18, 1e18, float("inf"), "", "x", "~nobody/x", True, [], [[]], [0, 0], [[1], 2], {}, None]
    chance = random.Random(0)
    for path in (path for section in document for path in paths_in(document[section], section)):
        for value in chance.sample(odd, 3):
            with contextlib.suppress(cs.SceneError):
                scene._with({path: value})._describe()


PYTHON = """
import cubicsim as cs
from sizes import SIDE

def build(cells=1, young=1e6, soft=False):
    scene = cs.Scene()
    scene.add_solid("box", box={"size": SIDE, "cells": cells}, young=young / 10 if soft else young)
    scene.add_collider("wall", "mes données/tri.obj", position=(0, 0, 5))
    return scene
"""


def test_a_python_scene_takes_parameters_and_finds_its_neighbours(load, tmp_path):
    for side in (1, 2.5):
        (tmp_path / "sizes.py").write_text(f"SIDE = {side}")
        box = load(PYTHON, name="s.py", cells=2.0, young="1e7", soft="true").bodies[0]
        assert (len(box.mesh.points), box.young, box.mesh.points.max()) == (27, 1e6, side / 2)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = (", "SyntaxError.*line 1"),
        ("x = 1", "no function build"),
        ("def build():\n    return 1 / 0", "line 2: ZeroDivisionError"),
        ("def build():\n    raise SystemExit(1)", "line 2: SystemExit"),
        ("def build(): pass", "must return a Scene"),
        ("def build(size): pass", "--set size=VALUE"),
    ],
)
def test_a_faulty_python_scene_is_refused_with_its_line(load, source, message):
    with pytest.raises(cs.SceneError, match=message):
        load(source, name="s.py")
