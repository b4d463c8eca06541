"""Restitution, adhesion and grains: what their keys come to, and what is refused."""

import jax.numpy as jnp
import numpy as np
import pytest
from lone_kernels import engine_of, run
from scipy.spatial.distance import pdist

import cubicsim as cs
from cubicsim.engine.collision.pairs import Pair
from cubicsim.engine.events.impacts import restitution
from cubicsim.engine.potentials.adhesion import BONDED
from cubicsim.engine.scene import WORLD
from cubicsim.kernel.tables import real

AGREED = WORLD.table("test_agreed", real())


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


def agree():
    AGREED[0] = restitution(Pair(None, jnp.int32(0), jnp.int32(1), None))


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
    machine = engine_of(scene).machine
    run(machine, agree)
    assert machine.read(AGREED)[0] == pytest.approx(expected)


def test_bodies_that_start_in_touch_are_bonded():
    scene = stack(pair={"adhesion": 10})
    scene.add_pair(("floor", "low"), adhesion=10)
    engine = engine_of(scene)
    engine.take(1)
    nodes = engine.setup.nodes
    heights = nodes.points[nodes.of_vertex, 2].round(2)
    expected = (heights == 0) | ((heights == 0.2) & (np.arange(16) >= 8))
    np.testing.assert_array_equal(engine.machine.read(BONDED.latest)[nodes.of_vertex, 0], expected)


def test_grains_fill_a_shape_without_touching():
    centres = sand()._describe().bodies[0].mesh.points
    assert len(centres) > 40 and pdist(centres).min() > 0.021 and abs(centres).max() < 0.04
