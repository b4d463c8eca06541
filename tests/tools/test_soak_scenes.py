"""The soak's scenes and its rule for passing."""

from collections import Counter

import numpy as np
import pytest

pytest.importorskip("ipctk")
import cubicsim as cs
from cubicsim.scene.describing import step_count
from tools.soak import judge, passed
from tools.soak_scenes import MATERIALS, material_scene, random_scene


def test_scenes_start_clear_are_short_and_span_decades():
    scenes = [random_scene(seed)._describe() for seed in range(100)]
    assert max(step_count(scene.settings) for scene in scenes) < 175
    dts = [scene.settings.dt for scene in scenes]
    assert min(dts) < 1e-4 and max(dts) > 0.04
    assert max(np.ptp(np.log10([body.density for body in scene.bodies])) for scene in scenes) > 5


@pytest.mark.parametrize("name", MATERIALS)
def test_the_scenes_of_other_materials_start_clear(name):
    assert not any(material_scene(name, seed)._inspect().clashes for seed in range(5))


@pytest.mark.parametrize("seed", [5, 17])
def test_all_the_materials_work_in_one_scene(seed):
    tally = Counter()
    judge("", material_scene("mixed", seed), tally, second_opinion=True)
    assert tally["in contact"] and passed(Counter(), tally)


@pytest.mark.parametrize("seed", [2, 4])
def test_an_engine_without_contact_fails_by_both_judges(falling, seed):
    tally = Counter()
    judge("", random_scene(seed), tally, second_opinion=True)
    assert tally["passing_through"] == tally["ipctk_path"] == 1


@pytest.mark.parametrize("collide", [True, False])
def test_only_a_pair_that_does_not_collide_may_overlap(falling, collide):
    scene, tally = cs.Scene(duration=0.3), Counter()
    scene.add_collider("table", cs.shapes.box(0.2))
    scene.add_solid("block", cs.shapes.box(0.1), position=(0, 0, 0.2))
    scene.add_pair(("block", "table"), collide=collide, friction=0.1)
    judge("", scene, tally)
    assert tally["intersection"] == collide


@pytest.mark.parametrize(
    ("change", "expected"),
    [({}, True), ({"with an unconverged step": 6}, False), ({"finished": 99}, False), ({"energy": 1}, False)],
)
def test_what_fails_the_soak(change, expected):
    random = {"runs": 100, "finished": 100, "with an unconverged step": 5} | change
    assert passed(Counter(), Counter(random)) == expected
