"""The tool that writes the study into the manual, with free fall in the engine's place."""

import runpy
import sys
from pathlib import Path

import pytest

TOOL = Path(__file__).resolve().parents[2] / "tools" / "barrier_study.py"


def status_of(monkeypatch, words):
    monkeypatch.setattr(sys, "argv", [str(TOOL), *words.split()])
    with pytest.raises(SystemExit) as ending:
        runpy.run_path(str(TOOL), run_name="__main__")
    return ending.value.code or 0


def test_only_what_is_between_the_markers_is_rewritten(opengl, falling, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("drop.py").write_text(
        "import cubicsim as cs\n"
        "def build():\n"
        "    scene = cs.Scene(duration=0.1)\n"
        "    scene.add_springs('box', cs.shapes.box())\n"
        "    return scene\n"
    )
    words, page = (
        "--scenes drop.py --budget 3 --repeats 2 --write page.md --out images --keep kept",
        Path("page.md"),
    )
    page.write_text("no markers")
    assert status_of(monkeypatch, words) == 2 and not Path("kept").exists()

    page.write_text("before\n<!-- study -->\nstale\n<!-- end of study -->\nafter\n")
    assert status_of(monkeypatch, words) == 0
    text = page.read_text("utf-8")
    assert text.startswith("before\n<!-- study -->\n") and text.endswith("<!-- end of study -->\nafter\n")
    assert "stale" not in text and "barriers tie" in text
    assert "| CG iterations a step, budget 3 | 5.5 | 5.5 | 5.5 | tie |" in text
    assert "(images/comparison.png)" in text and "barrier-snag" not in text
    assert Path("images/comparison.png").read_bytes().startswith(b"\x89PNG")
