"""Tactile pads against the contact forces and against Hertz."""

import jax
import numpy as np
import pytest

import cubicsim as cs

G = 9.81


def block_on_a_plate(offset=0.0, **settings):
    """Gravity is tilted, so that there is shear. The pad covers the plate's top, and is turned on it."""
    scene = cs.Scene(**{"duration": 0.3, "gravity": (1, 0.5, -G), "friction": 0.6} | settings)
    scene.add_rigid("plate", cs.shapes.box((0.1, 0.1, 0.01)), position=np.add((0, 0, -0.005), offset))
    scene.add_joint("weld", ("plate", "world"))
    block = cs.shapes.box(0.04, cells=2)
    scene.add_solid("block", block, position=np.add((0.02, -0.01, 0.0209), offset), young=1e5, damping=0.01)
    top = {"body": "plate", "size": (0.1, 0.1), "taxels": (10, 10)}
    scene.add_sensor("top", "tactile", position=(0, 0, 0.005), rotation=(0, 0, 90), **top)
    scene.add_sensor("bottom", "tactile", position=(0, 0, -0.005), rotation=(180, 0, 0), **top)
    return scene


@pytest.mark.parametrize("offset", [0, 30_000])
def test_a_pads_total_is_the_contact_force_and_lies_under_the_block(offset):
    run = cs.simulate(block_on_a_plate(offset))
    taxels, (x, y, z) = run.sensor("top").force, run.body("plate").contact_force[5:].T
    print(abs(taxels[5:].sum(axis=(1, 2)) - np.transpose([y, -x, z])).max() / abs(z).max())
    np.testing.assert_allclose(taxels[5:].sum(axis=(1, 2)), np.transpose([y, -x, z]), rtol=0.01)
    np.testing.assert_allclose(taxels[-1].sum(axis=(0, 1)), 0.064 * np.array([0.5, -1, -G]), atol=2e-3)
    pressure, is_under = -taxels[-1, ..., 2], np.zeros((10, 10), bool)
    is_under[1:5, 2:6] = True  # the pad's y is the world's −x
    assert pressure[is_under].min() > 0.2 * pressure[is_under].mean()
    assert pressure[~is_under].sum() < 0.02 * pressure.sum()
    assert not run.sensor("bottom").force.any()


def test_a_soft_balls_contact_radius_is_hertzs():
    radius, young, poisson, side, taxels = 0.05, 1e5, 0.3, 0.06, 40
    ball = cs.shapes.sphere(radius, subdivisions=3)
    scene = cs.Scene(duration=0.3, fps=10, dt=0.02, gap=1e-4, friction=0, gravity=(0, 0, 0))
    press = [{"time": 0.2, "translate": (0, 0, -0.008)}]
    scene.add_collider("floor", cs.shapes.plane())
    scene.add_collider("lid", cs.shapes.plane((0, 0, -1)), position=(0, 0, 2 * radius + 2e-4), motion=press)
    scene.add_solid("ball", ball, position=(0, 0, radius + 1e-4), young=young, poisson=poisson)
    scene.add_sensor("pad", "tactile", size=(side, side), taxels=(taxels, taxels))
    pressure = -cs.simulate(scene).sensor("pad").force[-1, ..., 2]
    load, middles = pressure.sum(), (np.indices(pressure.shape) + 0.5 - taxels / 2) * side / taxels
    hertz = (3 * load * radius * (1 - poisson**2) / (4 * young)) ** (1 / 3)
    by_moment = np.sqrt(2.5 * (pressure * (middles**2).sum(axis=0)).sum() / load)
    by_area = np.sqrt((pressure > 0.1 * pressure.max()).sum() / np.pi) * side / taxels
    print(hertz, by_moment / hertz, by_area / hertz)
    assert by_moment == pytest.approx(hertz, rel=0.1) and by_area == pytest.approx(hertz, rel=0.1)


THINGS = {
    "sphere": ("rigid", cs.shapes.sphere(0.02), {"position": (0.01, 0.02, 0.0209)}),
    "capsule": (
        "rigid",
        cs.shapes.capsule(0.02, 0.04),
        {"position": (0.01, 0.02, 0.0209), "rotation": (90, 0, 0)},
    ),
    "rod": ("rod", cs.shapes.line((-0.02, 0.02, 0.0109), (0.04, 0.02, 0.0109), cells=4), {"radius": 0.01}),
    "grains": (
        "grains",
        cs.shapes.box((0.05, 0.05, 0.025)),
        {"radius": 0.01, "position": (0.01, 0.02, 0.0135)},
    ),
    "cloth": ("shell", cs.shapes.sheet(0.04, cells=3), {"position": (0.01, 0.02, 0.0014)}),
}


@pytest.mark.parametrize("thing", THINGS)
def test_a_pad_feels_each_kind_of_body_where_it_lies(thing):
    scene, (kind, mesh, keys) = cs.Scene(duration=0.2), THINGS[thing]
    scene.add_collider("table", cs.shapes.box((0.2, 0.2, 0.01)), position=(0, 0, -0.005))
    scene.add_body("thing", kind, mesh, **keys)
    scene.add_sensor(
        "pad", "tactile", body="table", position=(0, 0, 0.005), size=(0.1, 0.2), taxels=(100, 50)
    )
    run = cs.simulate(scene)
    pressure = -run.sensor("pad").force[-1, ..., 2]
    assert pressure.sum() == pytest.approx(run.body("thing").mass * G, rel=0.01)
    middles = (np.indices(pressure.shape)[::-1].T + 0.5 - (25, 50)).T * 0.002
    centre = (pressure * middles).sum(axis=(1, 2)) / pressure.sum()
    np.testing.assert_allclose(centre, run.body("thing").center_of_mass[-1, :2], atol=1.1e-3)


def test_a_pad_on_a_round_foot_feels_a_plane_and_a_box_feels_from_any_side():
    scene = cs.Scene(duration=0.2)
    scene.add_collider("floor", cs.shapes.plane())
    scene.add_rigid("foot", cs.shapes.sphere(0.02), position=(0, 0, 0.0209), mass=1)
    sole = {"body": "foot", "position": (0, 0, -0.02), "taxels": (1, 1)}
    scene.add_sensor("sole", "tactile", size=(0.01, 0.01), rotation=(180, 0, 0), **sole)
    scene.add_sensor("inward", "tactile", size=(0.01, 0.01), **sole)
    scene.add_sensor("box", "tactile", size=(0.01, 0.01, 0.01), **sole)
    run = cs.simulate(scene)
    np.testing.assert_allclose(
        [run.sensor(name).force[-1, 0, 0, 2] for name in run.sensors], [-G, 0, G], rtol=0.01
    )


def test_a_pad_has_a_gradient_under_jit_and_vmap():
    model, state = block_on_a_plate().build()

    def weight(density):
        own = model.with_values({"bodies.block.density": density})
        taxels = own.sense(cs.rollout(own, state, 30)[0], "top").force
        return -taxels[..., 2].sum(), taxels

    (weights, taxels), slopes = jax.jit(jax.vmap(jax.value_and_grad(weight, has_aux=True)))(
        np.array([1e3, 2e3])
    )
    np.testing.assert_allclose(weights, np.array([0.064, 0.128]) * G, rtol=0.01)
    np.testing.assert_allclose(slopes, 0.04**3 * G, rtol=0.01)
    np.testing.assert_allclose(taxels[0], weight(1e3)[1], atol=3e-3)
