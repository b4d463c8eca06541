"""The JSON Schema for editors is current, and agrees with the reader of scene files."""

import json
import re
import tomllib
from pathlib import Path

import pytest
from jsonschema import Draft7Validator

import cubicsim as cs
from cubicsim.scene import schema

CHECKOUT = Path(__file__).resolve().parents[2]
PUBLISHED = json.loads((CHECKOUT / "docs" / "scene.schema.json").read_text(encoding="utf-8"))
FIXTURE = (CHECKOUT / "tests" / "fixtures" / "format-1.toml").read_text(encoding="utf-8")
EDITOR = Draft7Validator(PUBLISHED)


def properties(node):
    if "items" in node:
        yield from properties(node["items"])
    for key, each in node.get("properties", {}).items():
        yield key, each
        yield from properties(each)


def test_the_published_file_is_current(cli):
    printed = json.loads(cli("schema").out)
    assert printed == PUBLISHED, "run: cubicsim schema > docs/scene.schema.json"
    Draft7Validator.check_schema(printed)


def test_every_key_is_described_and_its_default_is_valid():
    found = list(properties(PUBLISHED))
    assert [key for key, node in found if not node.get("description")] == []
    assert all(Draft7Validator(node).is_valid(node["default"]) for _, node in found if "default" in node)
    young = dict(found)["young"]
    assert (young["x-unit"], young["default"]) == ("Pa", 1e6)


def test_a_scene_with_every_key_is_valid():
    EDITOR.validate(tomllib.loads(FIXTURE))
    EDITOR.validate(tomllib.loads(FIXTURE.replace("until = 1.5", "until = inf")))


def test_the_manuals_examples_are_valid():
    pages = "".join(page.read_text(encoding="utf-8") for page in (CHECKOUT / "docs").glob("*.md"))
    blocks = re.findall(r"^```toml\n(.*?)^```", pages, re.MULTILINE | re.DOTALL)
    assert blocks
    for document in map(tomllib.loads, blocks):
        if document.keys() <= schema.BODY.keys():  # an excerpt of one body
            document = {"bodies": [{"name": "a", "kind": "collider", "box": {}, **document}]}
        EDITOR.validate(document)


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ("format = 1", "format = 2"),
        ("[contact]", "[contacts]"),
        ("dt = 0.005", "dt = 0"),
        ("dt = 0.005", "dt = 1e19"),
        ("gravity = [0, 0, -10]", "gravity = [0, -10]"),
        ("max_iterations = 50", "max_iterations = 1.5"),
        ("retry = false", "retry = 0"),
        ('kind = "rod"', 'kind = "rope"'),
        ('kind = "rod"', ""),
        ("young = 1e5", "youngs = 1e5"),
        ("young = 1e5", "box = {}"),
        ("poisson = 0.4", "poisson = 0.5"),
        ("cells = [2, 2]", "cells = [2, 0]"),
        ("vertices = [2]", "vertices = [-2]"),
        ("vertices = [[3, 0]]", "vertices = [[3]]"),
        ("until = 1.5", "until = -inf"),
        ("time = 2.0, ", ""),
    ],
)
def test_the_editor_and_the_program_both_refuse(tmp_path, good, bad):
    text = FIXTURE.replace(good, bad)
    assert not EDITOR.is_valid(tomllib.loads(text))
    (tmp_path / "format-1.obj").write_bytes((CHECKOUT / "tests" / "fixtures" / "format-1.obj").read_bytes())
    (tmp_path / "bad.toml").write_text(text, encoding="utf-8")
    with pytest.raises(cs.SceneError):
        cs.load_scene(tmp_path / "bad.toml")
