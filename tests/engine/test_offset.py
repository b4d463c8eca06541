"""The distance that the engine keeps between thick things."""

import numpy as np

import cubicsim as cs
from cubicsim.building.setup import Setup
from cubicsim.engine.dofs.vertices import OFFSET


def test_float32_never_rounds_the_offset_of_a_pair_below_its_true_value():
    thickness, radius = 10 ** np.random.default_rng(0).uniform(-7, 0, (2, 1000))
    scene = cs.Scene()
    scene.add_shell("shell", cs.shapes.sheet((400, 250), (39, 24)), thickness=thickness)
    scene.add_rod("rod", cs.shapes.line((0, 0, 10), (1e4, 0, 10), 999), radius=radius)
    setup = Setup(scene._describe())
    offset = setup.derivation.tables(setup.values)[OFFSET][setup.nodes.of_vertex].reshape(2, -1).sum(axis=0)
    assert offset.dtype == np.float32
    np.testing.assert_array_less(thickness / 2 + radius, offset)
    np.testing.assert_allclose(offset, thickness / 2 + radius, rtol=1e-6)
