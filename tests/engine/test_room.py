"""The distance that the engine keeps between thick things."""

from types import SimpleNamespace

import numpy as np

from cubicsim.model import values


def test_float32_never_rounds_the_room_of_a_pair_below_its_true_value():
    thickness, radius = 10 ** np.random.default_rng(0).uniform(-7, 0, (2, 1000))
    none = np.zeros(1000, np.float32)
    shell = SimpleNamespace(thickness=thickness.astype(np.float32), radius=none)
    rod = SimpleNamespace(thickness=none, radius=radius.astype(np.float32))
    room = values.BodyValues.room.fget(shell) + values.BodyValues.room.fget(rod)
    assert room.dtype == np.float32
    np.testing.assert_array_less(thickness / 2 + radius, room)
    np.testing.assert_allclose(room, thickness / 2 + radius, rtol=1e-6)
