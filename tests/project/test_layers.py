"""Each part of the package imports only from the parts before it, and no modules import each other."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
PACKAGE = CHECKOUT / "cubicsim"
ROOT = "the root"
IMPORTERS = ("import_module", "__import__")


def documented_order():
    """The first column of the table of layers, so that the page cannot drift from the code."""
    page = (CHECKOUT / "docs" / "architecture.md").read_text(encoding="utf-8")
    table = page.partition("## Layers")[2].partition("\n## ")[0]
    cells = re.findall(r"^\|([^|]*)\|", table, re.MULTILINE)
    return [name for cell in cells for name in re.findall(r"`(\w+)(?:/|\.py)`", cell)]


def modules():
    """Each module's syntax tree by its dotted name. A package goes by the name of its folder."""
    return {
        ".".join(path.relative_to(CHECKOUT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
            path.read_bytes()
        )
        for path in PACKAGE.rglob("*.py")
    }


def imported(tree, known):
    """The `known` modules that the code may import: anywhere in it, by a statement or by a call."""
    for node in ast.walk(tree):
        match node:
            case ast.Import():
                yield from (alias.name for alias in node.names if alias.name in known)
            case ast.ImportFrom():
                assert node.level == 0, "imports are absolute"
                for name in (f"{node.module}.{alias.name}" for alias in node.names):
                    yield from known & {name if name in known else node.module}
            case ast.Call(func=ast.Name(called) | ast.Attribute(attr=called)) if called in IMPORTERS:
                yield from named_by(node.args[0], known)


def named_by(argument, known):
    """A name that is computed may be that of any module which starts as it does."""
    match argument:
        case ast.Constant(name):
            return known & {name}
        case ast.JoinedStr([ast.Constant(start), *_]):
            return {name for name in known if name.startswith(start)}
    return known


@pytest.fixture(scope="module")
def graph():
    trees = modules()
    return {name: set(imported(tree, trees.keys())) - {name} for name, tree in trees.items()}


def part_of(module):
    """The root, which hands out the public names, and `__main__` come after every layer."""
    part = module.removeprefix("cubicsim").removeprefix(".").partition(".")[0]
    return ROOT if part in ("", "__main__") else part


def test_every_part_has_a_layer(graph):
    assert sorted(documented_order()) == sorted({part_of(module) for module in graph} - {ROOT})


def test_no_part_imports_a_later_one(graph):
    place = [*documented_order(), ROOT].index
    upwards = [
        f"{module} imports {name}"
        for module, names in graph.items()
        for name in names
        if place(part_of(name)) > place(part_of(module))
    ]
    assert upwards == []


def test_no_modules_import_each_other(graph):
    # The root may import any module, `__main__` among them, so only the test above applies to it.
    TopologicalSorter(graph | {"cubicsim": set()}).prepare()  # raises CycleError, which names the cycle


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("def f():\n    import cubicsim.a.b", {"cubicsim.a.b"}),
        ("if TYPE_CHECKING:\n    from cubicsim.a.b import C", {"cubicsim.a.b"}),
        ("from cubicsim.a import b", {"cubicsim.a.b"}),
        ("from cubicsim import Scene", {"cubicsim"}),
        ("importlib.import_module('cubicsim.a')", {"cubicsim.a"}),
        ("import_module(f'cubicsim.a.{name}')", {"cubicsim.a.b"}),
        ("__import__(name)", {"cubicsim", "cubicsim.a", "cubicsim.a.b"}),
    ],
)
def test_no_way_of_importing_goes_unseen(code, expected):
    assert set(imported(ast.parse(code), {"cubicsim", "cubicsim.a", "cubicsim.a.b"})) == expected
