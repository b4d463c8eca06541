"""The distance that the engine keeps between thick things."""

import numpy as np
from cubicsim.model.values import Material


def test_float32_never_rounds_the_offset_of_a_pair_below_its_true_value():
    thickness, radius = 10 ** np.random.default_rng(0).uniform(-7, 0, (2, 1000))
    none = np.zeros(1000, np.float32)
    shell = Material({"thickness": thickness.astype(np.float32), "radius": none})
    rod = Material({"thickness": none, "radius": radius.astype(np.float32)})
    offset = shell.offset + rod.offset
    assert offset.dtype == np.float32
    np.testing.assert_array_less(thickness / 2 + radius, offset)
    np.testing.assert_allclose(offset, thickness / 2 + radius, rtol=1e-6)
