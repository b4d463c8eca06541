"""The manual's examples run, and its links lead somewhere.

A page's blocks run in order, in an empty folder, on the real engine.
"""

import re
import shlex
import tomllib
from pathlib import Path
from typing import NamedTuple

import pytest

import cubicsim as cs
from cubicsim.cli.main import _parse
from cubicsim.scene import schema

CHECKOUT = Path(__file__).resolve().parents[2]
PAGES = {page.name: page for folder in (CHECKOUT, CHECKOUT / "docs") for page in sorted(folder.glob("*.md"))}

FENCED = re.compile(r"^```(\w*)\n(.*?)^```\n", re.MULTILINE | re.DOTALL)
NEEDS_A_SCREEN_OR_A_CLUSTER = re.compile(r"^view |--view|--coordinator|^srun ")
OPENS_A_WINDOW = re.compile(r"\b(cs\.view|ps\.init)\(")
# Runs that a page expects its reader to have made.
EARLIER_RUNS = {"export.md": "domino", "viewing.md": "domino"}


class Block(NamedTuple):
    language: str
    code: str
    line: int
    file_name: str | None  # where the text before it says "Save this as `NAME`"


def text_of(page):
    return page.read_text(encoding="utf-8")


def blocks_of(page):
    text = text_of(page)
    for found in FENCED.finditer(text):
        before = text[: found.start()]
        named = re.search(r"Save this as `(.+?)`", before.rstrip().rpartition("\n\n")[2])
        yield Block(found[1], found[2], before.count("\n") + 1, named and named[1])


def commands_of(block):
    for line in block.code.replace("\\\n", " ").splitlines():
        yield from filter(None, (shlex.split(part, comments=True) for part in line.split("&&")))


def check_toml(block):
    """A whole file is saved for the commands that follow, and a part of one is read by the schema."""
    document = tomllib.loads(block.code)
    if block.file_name:
        Path(block.file_name).write_text(block.code, encoding="utf-8")
        cs.load_scene(block.file_name)
    document.pop("format", None)
    for key, value in document.items():
        if key in schema.LISTS:
            for entry in value:
                schema.LISTS[key](entry, key)
        else:
            (schema.SETTINGS | schema.BODY)[key](value, key)


def check_other_command(words):
    """Installing and measuring are not done here, but what they name must exist."""
    extras = tomllib.loads(text_of(CHECKOUT / "pyproject.toml"))["project"]["optional-dependencies"]
    for word in words:
        if found := re.fullmatch(r"\.\[(.+)\]", word):
            assert set(found[1].split(",")) <= extras.keys()
        elif re.fullmatch(r"(tools|examples|benchmarks|tests)/.*\.py", word):
            assert (CHECKOUT / word).is_file()
        elif re.fullmatch(r"(tools|benchmarks)\.\w+", word):
            assert (CHECKOUT / f"{word.replace('.', '/')}.py").is_file()


def run_command(words, cli):
    programs = [Path(word).name for word in words]
    if "cubicsim" not in programs:
        return check_other_command(words)
    at = programs.index("cubicsim")
    arguments = words[at + 1 :]
    _parse(arguments)
    line = " ".join(words[:at] + arguments)
    if not NEEDS_A_SCREEN_OR_A_CLUSTER.search(line):
        outcome = cli(*arguments)
        assert outcome.status == 0, f"{shlex.join(words)}\n{outcome.err}"


def run_python(page, block, namespace):
    code = compile("\n" * block.line + block.code, page, "exec")
    if not OPENS_A_WINDOW.search(block.code):
        exec(code, namespace)
    if "def build(" in block.code:
        Path("example.py").write_text(block.code, encoding="utf-8")
        assert cs.simulate(cs.load_scene("example.py")).metrics or "def metrics(" not in block.code


def run_page(name, cli, request):
    page, namespace = PAGES[name], {"__name__": "example"}
    request.getfixturevalue("forgotten")
    if re.search(r"cubicsim render|cs\.render", "".join(block.code for block in blocks_of(page))):
        request.getfixturevalue("opengl")
    if scene := EARLIER_RUNS.get(name):
        assert cli("run", scene, "--set", "simulation.fps=1").status == 0
    for block in blocks_of(page):
        if block.language == "python":
            run_python(page, block, namespace)
        elif block.language == "toml":
            check_toml(block)
        elif block.language == "sh":
            for words in commands_of(block):
                run_command(words, cli)
        else:
            assert block.language == "text", f"line {block.line}: mark the block python, toml, sh or text"


@pytest.mark.parametrize("name", PAGES)
def test_examples_run(name, cli, request):
    run_page(name, cli, request)


def prose_of(page):
    return FENCED.sub("", text_of(page))


def links_of(page):
    return re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", re.sub(r"`[^`\n]*`", "", prose_of(page)))


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    page, broken = PAGES[name], []
    for file, anchor in links_of(page):
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(f"{file}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    listed = {Path(file).name for file, _ in links_of(PAGES["README.md"])}
    assert sorted(PAGES.keys() - listed) == ["README.md"]
