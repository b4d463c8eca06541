"""Woven cloth, pressure, drag and tearing in gradients and sweeps."""

import jax
import numpy as np
import pytest

import cubicsim as cs
from cubicsim.model.model import torn_items


def everything() -> cs.Scene:
    """A flag in the wind, one corner of which tears off, and a balloon."""
    scene = cs.Scene(duration=0.1, wind=(2, 1, 3), tolerance=1e-4, integrator="backward-euler")
    flag = {"weave": {"warp": 4e4, "weft": 1.5e4, "shear": 4e3}, "bending": 1e-4, "tear_stress": 2500}
    scene.add_shell("flag", cs.shapes.sheet(0.2, 3), drag=1.2, density=300, **flag)
    scene.add_pin("flag", vertices=range(4))
    scene.add_pin("flag", vertices=[12], motion=[{"time": 0.1, "translate": (0.04, 0, 0)}])
    scene.add_shell("balloon", cs.shapes.sphere(0.1, 0), position=(0, 1, 0), pressure=2e4, gas=True, drag=0.5)
    return scene


NUMBERS = {
    "bodies.flag.weave.warp": 4e4,
    "bodies.flag.weave.shear": 4e3,
    "bodies.flag.bending": 1e-4,
    "bodies.flag.drag": 1.2,
    "bodies.balloon.pressure": 2e4,
    "bodies.balloon.gas": 1.0,
    "simulation.air_density": 1.2,
    "simulation.wind": np.array([2.0, 1, 3]),
}


def test_gradients_agree_with_finite_differences_across_a_tear():
    model, state = everything().build()
    flag, balloon = model.body("flag").vertices, model.body("balloon").vertices

    def final(scales):
        numbers = {key: scale * value for (key, value), scale in zip(NUMBERS.items(), scales, strict=True)}
        return cs.rollout(model.with_values(numbers), state, 10)[0]

    def loss(scales):
        moved = final(scales).positions - state.positions
        return moved[flag[4:12]].sum() + moved[balloon[0]].sum()

    ones = np.ones(len(NUMBERS), np.float32)
    assert torn_items(everything()._describe(), final(ones)).any()
    gradient = jax.grad(loss)(ones)
    for key, nudge, slope in zip(NUMBERS, 0.02 * np.eye(len(ones), dtype=np.float32), gradient, strict=True):
        found = float(loss(ones + nudge) - loss(ones - nudge)) / 0.04
        print(key, slope, found)
        assert float(slope) == pytest.approx(found, rel=0.02, abs=2e-5), key


def test_a_batch_gives_each_world_its_own_wind_and_tears(tmp_path):
    vary = {"bodies.flag.tear_stress": [2500, 1e6], "simulation.wind": [(2, 1, 3), (0, 0, -2)]}
    cs.sweep(everything(), vary, out=tmp_path, keep_runs=True, chunk=4)
    runs = [cs.open_run(folder) for folder in sorted(tmp_path.glob("worlds/*"))]
    assert [bool(run.torn.any()) for run in runs] == [True, True, False, False]
    alone = cs.simulate(everything())
    np.testing.assert_array_equal(runs[0].torn, alone.torn)
    np.testing.assert_allclose(runs[0].positions, alone.positions, atol=1e-4)
    assert abs(runs[1].positions - alone.positions).max() > 0.01
