"""The judge itself must see each kind of fault. Free fall stands in for the engine."""

import pytest
from judging import assert_clear

import cubicsim as cs

OBSTACLES = {
    "a plane": ({"plane": {"normal": (0, 0, 1)}}, "behind"),
    "a sheet": ({"sheet": {"size": 2.0}}, "radius"),
    "a rod": ({"line": {"start": (0, -1, 0), "end": (0, 1, 0)}, "radius": 0.01}, "radius"),
}


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_a_rod_that_sinks_into_its_radius_is_seen(falling, obstacle):
    geometry, complaint = OBSTACLES[obstacle]
    scene = cs.Scene(duration=0.02)
    scene.add_collider("obstacle", **geometry)
    scene.add_rod("rod", cs.shapes.line((-0.5, 0.1, 0.03), (0.5, 0.1, 0.03)), radius=0.01)
    run = cs.simulate(scene)
    assert_clear(run)
    run.body("rod").positions[1, :, 2] = 0.009
    with pytest.raises(AssertionError, match=complaint):
        assert_clear(run)


def test_a_block_that_falls_through_a_sheet_is_seen(falling):
    scene = cs.Scene(duration=0.3)
    scene.add_collider("sheet", cs.shapes.sheet())
    scene.add_springs("block", cs.shapes.box(0.1), position=(0.2, 0, 0.1))
    with pytest.raises(AssertionError, match="intersection"):
        assert_clear(cs.simulate(scene))
