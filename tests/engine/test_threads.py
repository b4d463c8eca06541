"""A scene's motion is the same, bit for bit, on any number of threads."""

import numpy as np
import pytest

import cubicsim as cs


@pytest.mark.parametrize(
    ("name", "duration", "parameters"),
    [
        ("drape", 0.14, {"cells": 72}),  # one large body
        ("heap", 0.2, {"count": 700}),  # an island of many
        ("drape", 0.4, {"cells": 16, "copies": 9}),  # many islands
        ("domino-row", 0.5, {"count": 400}),
    ],
)
def test_threads_change_nothing(name, duration, parameters, monkeypatch):
    def motion(threads):
        monkeypatch.setattr("cubicsim.host.engine.usable_cores", lambda: threads)
        run = cs.simulate(cs.load_scene(name, **parameters, **{"simulation.duration": duration}))
        assert run.stats["contacts"].any()
        return run.positions, run.stats["cg_iterations"]

    np.testing.assert_equal(motion(3), motion(1))
