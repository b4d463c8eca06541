"""A GPU works on whole lists, padding included, where a CPU takes chunks. Here a CPU runs both layouts."""

import numpy as np
import pytest
from cubicsim.building.building import build_on_host

import cubicsim as cs
from cubicsim.run import stepper

KINDS = ("rigid", "springs", "solid", "shell", "rod")


def dropped_on_a_slab(kinds):
    scene = cs.Scene(duration=0.3)
    scene.add_collider("floor", cs.shapes.plane())
    scene.add_body("slab", "solid", cs.shapes.box((0.6, 2.0, 0.05), 3), position=(0, 0, 0.027))
    shapes = {"shell": cs.shapes.sheet(0.2, 4), "rod": cs.shapes.line((-0.1, 0, 0), (0.1, 0, 0), 4)}
    for place, kind in enumerate(kinds):
        mesh = shapes.get(kind, cs.shapes.box((0.2, 0.2, 0.04)))
        scene.add_body(kind, kind, mesh, position=(0, 0.3 * place - 0.6, 0.1), velocity=(0.5, 0, 0))
    return scene


@pytest.mark.slow
@pytest.mark.parametrize("kinds", [KINDS, ("rigid", "rod")], ids=["every kind", "with empty lists"])
def test_whole_lists_give_the_same_motion(kinds, monkeypatch, tmp_path):
    def last_frame(name):
        run = cs.simulate(dropped_on_a_slab(kinds), tmp_path / name, device="cpu")
        return np.array(run.positions[-1])

    chunked = last_frame("chunked")
    monkeypatch.setattr(stepper, "build_on_host", lambda given, platform: build_on_host(given, None, "gpu"))
    whole = last_frame("whole")
    assert chunked[:, 2].max() < 0.1  # all have landed
    np.testing.assert_allclose(whole, chunked, atol=3e-4)  # the tolerance, over the run
