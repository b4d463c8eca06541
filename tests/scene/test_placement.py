import numpy as np
from scipy.spatial.transform import Rotation

import cubicsim as cs


def test_a_rotation_turns_about_x_then_y_then_z():
    mesh = cs.shapes.box((0.1, 0.2, 0.3))
    for angles in np.random.default_rng(0).uniform(-360, 360, (20, 3)):
        scene = cs.Scene()
        scene.add_solid("block", mesh, rotation=angles)
        turned = Rotation.from_euler("xyz", angles, degrees=True).apply(np.array(mesh.points))
        np.testing.assert_allclose(scene._describe().bodies[0].mesh.points, turned, atol=1e-15)
