"""Each part of the package imports only from the parts before it."""

import ast
import re
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
PACKAGE = CHECKOUT / "cubicsim"


def documented_order():
    """The first column of the table of layers, so that the page cannot drift from the code."""
    page = (CHECKOUT / "docs" / "architecture.md").read_text(encoding="utf-8")
    table = page.partition("## Layers")[2].partition("\n## ")[0]
    cells = re.findall(r"^\|([^|]*)\|", table, re.MULTILINE)
    return [name for cell in cells for name in re.findall(r"`(\w+)(?:/|\.py)`", cell)]


def imported(node):
    """The modules that load with this one. A convenience method may reach a later layer when it is called."""
    match node:
        case ast.Import():
            yield from (alias.name for alias in node.names)
        case ast.ImportFrom():
            assert node.level == 0, "imports are absolute"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        case ast.FunctionDef() | ast.If(test=ast.Name("TYPE_CHECKING")):
            pass
        case _:
            for child in ast.iter_child_nodes(node):
                yield from imported(child)


def parts():
    found = {}
    for path in PACKAGE.rglob("*.py"):
        found.setdefault(path.relative_to(PACKAGE).parts[0].removesuffix(".py"), []).append(path)
    return {part: paths for part, paths in found.items() if not part.startswith("__")}


def test_every_part_has_a_layer():
    assert sorted(documented_order()) == sorted(parts())


def test_no_part_imports_a_later_one():
    order = documented_order()
    upwards = [
        f"{path.relative_to(CHECKOUT)} imports {name}"
        for part, paths in parts().items()
        for path in paths
        for name in imported(ast.parse(path.read_bytes()))
        if name.startswith("cubicsim.") and name.split(".")[1] not in order[: order.index(part) + 1]
    ]
    assert upwards == []
