"""Editing a scene must not wait for the compiler. A program counts whether it is compiled or loaded."""

import itertools
import mmap
import sys
from pathlib import Path

import pytest

import cubicsim as cs
from cubicsim.xla import compiling
from tools.soak_scenes import random_scene

BRIEFLY = {"simulation.duration": 0.02}


@pytest.fixture
def programs(monkeypatch):
    asked, fetch = [], compiling.cached_program
    compiling._recent.clear()
    # What other tests have left loaded must not make these load a program twice.
    monkeypatch.setattr(compiling, "_make_room", lambda: None)
    monkeypatch.setattr(compiling, "cached_program", lambda *given: asked.append(given[0]) or fetch(*given))
    return asked


def row(**changes):
    return cs.load_scene("domino-row", **BRIEFLY, **changes)


def test_edits_of_the_domino_row_share_its_program(programs):
    pinned, fenced, named, swept = row(), row(), row(), row()
    pinned.add_pin(pinned._describe().bodies[3].name, vertices=[0, 1])
    fenced.add_collider("ball", cs.shapes.sphere(radius=0.1), position=(0, 1, 0.2))
    named.add_solid("any name", cs.shapes.box(size=0.1, cells=(3, 3, 3)), position=(0, 1, 0.2), damping=0.01)
    swept.add_collider(
        "broom", cs.shapes.box(size=0.1), position=(0, 1, 0.2), motion=[{"time": 1, "translate": [1, 0, 0]}]
    )
    settings = [{"contact.barrier": "log"}, {"simulation.integrator": "bdf2"}, {"count": 12}, {"count": 17}]
    for scene in [row(), pinned, fenced, named, swept, *(row(**each) for each in settings)]:
        cs.rollout(*scene.build(), 2)
    assert len(programs) == 1


def test_twenty_random_scenes_need_four_programs_at_most(programs):
    scenes = (random_scene(seed) for seed in itertools.count())
    small = (
        scene for scene in scenes if sum(len(body.mesh.points) for body in scene._describe().bodies) < 1000
    )
    kinds = set()
    for scene in itertools.islice(small, 20):
        description = scene._describe()
        cs.rollout(*scene.build(), 2)
        kinds |= {body.kind for body in description.bodies}
    assert kinds >= {"springs", "solid", "shell", "rod", "rigid"} and len(programs) <= 4


@pytest.mark.skipif(sys.platform != "linux", reason="the limit is Linux's")
def test_old_programs_are_unloaded_before_memory_mappings_run_out(monkeypatch, tmp_path):
    def mappings():
        return len(Path("/proc/self/maps").read_bytes().splitlines())

    def load(function, static, arguments):
        loaded.append((static[0], mappings()))
        return [mmap.mmap(-1, mmap.PAGESIZE) for _ in range(500)]

    loaded, half = [], mappings() + 1250
    (tmp_path / "limit").write_text(f"{2 * half}\n")
    monkeypatch.setattr(compiling, "_MOST_MAPPINGS", tmp_path / "limit")
    monkeypatch.setattr(compiling, "_recent", {})
    monkeypatch.setattr(compiling, "cached_program", load)
    for number in (0, 1, 2, 0, 3, 4, 0, 1):
        compiling.compiled(row, static=(number,))
    assert [number for number, _ in loaded] == [0, 1, 2, 3, 4, 1]
    assert max(count for _, count in loaded) <= half
