"""Restitution, adhesion and grains, as far as building a model."""

import jax
import numpy as np
import pytest
from cubicsim.building.building import build_on_host
from cubicsim.building.pack import shared
from cubicsim.contact.impacts import restitution
from scipy.spatial.distance import pdist

import cubicsim as cs
from cubicsim.model.state import ON_A_PLANE, ON_A_TRIANGLE


def stack(body=None, pair=None, **settings) -> cs.Scene:
    scene = cs.Scene(**settings)
    scene.add_rigid("low", cs.shapes.box(0.2), position=(0, 0, 0.1009), **(body or {}))
    scene.add_rigid("high", cs.shapes.box(0.1), position=(0.01, 0, 0.2518))
    scene.add_collider("floor", cs.shapes.plane())
    if pair:
        scene.add_pair(**{"bodies": ("low", "high")} | pair)
    return scene


def sand(**keys) -> cs.Scene:
    scene = cs.Scene()
    scene.add_grains("sand", cs.shapes.box(0.1), **{"radius": 0.01} | keys)
    return scene


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: stack(restitution=1.1), "restitution must be from 0 to 1"),
        (lambda: stack({"restitution": -0.1}), "restitution must be from 0 to 1"),
        (lambda: stack(pair={"restitution": 2}), "restitution must be from 0 to 1"),
        (lambda: stack(pair={"adhesion": -1}), "adhesion must"),
        (lambda: stack(pair={"adhesion": 1, "collide": False}), "adhesion acts where bodies touch"),
        (lambda: stack(pair={"adhesion": 1, "bodies": ("low", "low")}), "two different bodies"),
        (lambda: stack(restitution=0).build()[0].with_values({"contact.restitution": 2}), "from 0 to 1"),
        (lambda: stack().build()[0].with_values({"contact.restitution": 0.5}), "contact.restitution"),
        (lambda: sand(radius=0), "radius must"),
        (lambda: sand(radius=0.2), "has no grains"),
        (lambda: sand(count=5000), "count is 5,000, but its shape holds only"),
        (lambda: sand(rolling_resistance=-1), "rolling_resistance must"),
    ],
)
def test_bad_values_are_named(make, message):
    with pytest.raises(cs.SceneError, match=message):
        make().build()


@pytest.mark.parametrize(
    ("scene", "expected"),
    [
        (stack(restitution=0.2), 0.2),
        (stack(integrator="generalized-alpha"), 1),
        (stack({"restitution": 0.7}, restitution=0.2), 0.7),
        (stack({"restitution": 0.7}, {"restitution": 0.9}), 0.9),
        (stack({"restitution": 0.7}, {"adhesion": 10}), 0),
        (stack(pair={"adhesion": 10, "restitution": 0.4}), 0.4),
    ],
)
def test_whose_restitution_holds(scene, expected):
    model = scene.build()[0]
    bodies = np.int32([[model.body(name).row] for name in ("low", "high")])
    assert jax.jit(restitution)(model, bodies)[0] == pytest.approx(expected)


def test_bodies_that_start_in_touch_are_bonded():
    scene = stack(pair={"adhesion": 10})
    scene.add_pair(("floor", "low"), adhesion=10)
    state = build_on_host(scene._describe())[1]
    heights = state.positions[:, 2].round(2)
    expected = np.where(heights == 0, ON_A_PLANE, ON_A_TRIANGLE * ((heights == 0.2) & (np.arange(16) >= 8)))
    np.testing.assert_array_equal(state._memory.bonds[0], expected)


def test_grains_fill_a_shape_without_touching():
    centres = sand()._describe().bodies[0].mesh.points
    assert len(centres) > 40 and pdist(centres).min() > 0.021 and abs(centres).max() < 0.04


@pytest.mark.parametrize("scene", [stack(restitution=0.5), stack(pair={"adhesion": 10}), sand()])
def test_such_worlds_are_not_packed(scene):
    description = scene._describe()
    assert shared(description, build_on_host(description)[0]) is None
