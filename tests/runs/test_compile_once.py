"""Editing a scene must not wait for the compiler. A routine counts whether it is compiled or loaded."""

import pytest

import cubicsim as cs
from cubicsim.kernel import machines
from tools.soak_scenes import random_scene

BRIEFLY = {"simulation.duration": 0.02}


@pytest.fixture
def routines_of(monkeypatch):
    """The routines that running some scenes takes."""
    load = machines.loaded

    def of(*scenes):
        keys = set()
        monkeypatch.setattr(machines, "loaded", lambda own, *how: keys.add(own.key) or load(own, *how))
        for scene in scenes:
            cs.simulate(scene)
        assert keys
        return keys

    return of


def row(**changes):
    return cs.load_scene("domino-row", **BRIEFLY, **changes)


def test_edits_of_the_domino_row_need_no_other_code(routines_of):
    fenced, named = row(), row()
    fenced.add_collider("ball", cs.shapes.box(0.1), position=(0, 1, 0.2))
    named.add_body("any name", row()._describe().bodies[3].kind, cs.shapes.box(0.1, 3), position=(0, 1, 0.2))
    settings = [{"contact.friction": 0.1}, {"simulation.dt": 0.005}, {"count": 12}, {"count": 170}]
    assert routines_of(fenced, named, *(row(**each) for each in settings)) == routines_of(row())


def test_a_new_feature_leaves_most_of_the_code_as_it_is(routines_of):
    pinned, swept = row(), row()
    pinned.add_pin(pinned._describe().bodies[3].name, vertices=[0, 1])
    motion = [{"time": 1, "translate": [1, 0, 0]}]
    swept.add_collider("broom", cs.shapes.box(0.1), position=(0, 1, 0.2), motion=motion)
    plain = routines_of(row())
    for scene in pinned, swept, row(**{"contact.barrier": "log"}):
        assert len(routines_of(scene) - plain) == 1
    assert plain < routines_of(row(**{"simulation.integrator": "adaptive"}))


def test_random_scenes_of_the_same_kinds_of_body_share_their_code(routines_of):
    scenes = [random_scene(seed) for seed in range(20)]
    scenes = [each._with({"simulation.duration": each._describe().settings.dt}) for each in scenes]
    new = routines_of(*scenes) - routines_of(scenes[0], scenes[4])  # a column, and a mechanism
    assert all("stages.at_rest" in key for key in new)  # after a step in float64
