"""What the window shows of sensors."""

import numpy as np
import pytest

import cubicsim as cs
from cubicsim.viewer.quantities import quantities
from cubicsim.viewer.sensors import images
from cubicsim.viewer.tracks import Track


def test_each_sensor_has_its_images_or_its_curves():
    scene = cs.Scene(duration=0.3)
    scene.add_collider("floor", cs.shapes.plane())
    scene.add_rigid("ball", cs.shapes.sphere(0.05), position=(0.05, 0.15, 0.0509), mass=1)
    scene.add_sensor("eye", "camera", position=(0, 0, 1), size=(400, 200))
    scene.add_sensor("pad", "tactile", size=(0.2, 0.4), taxels=(4, 2))
    scene.add_sensor("imu", "imu", body="ball")
    track = Track.of(cs.simulate(scene), "")
    shown, curves = {caption: image(-1) for caption, image in images(track).items()}, quantities(track, None)
    depth = shown["eye: depth (m)"]
    assert depth.cells.shape == (50, 100) and depth.aspect == 2 and depth.low == pytest.approx(0.9, abs=2e-3)
    assert np.nonzero(shown["eye: body"].cells)[0].max() < 25
    np.testing.assert_allclose(shown["pad: normal force (N)"].cells, [[0, 9.81], *[[0, 0]] * 3], atol=0.1)
    assert curves["pad: force (N)"]()[2].values[-1] == pytest.approx(-9.81, rel=0.01)
    assert curves["imu: acceleration (m/s²)"]()[2].values[-1] == pytest.approx(9.81, rel=0.01)
