"""What the window offers to plot."""

from pathlib import Path

import numpy as np
import pytest
from synthetic_runs import sliding_block, write_run

import cubicsim as cs
from cubicsim.store.chunk import STATS
from cubicsim.viewer.quantities import quantities
from cubicsim.viewer.tracks import open_tracks

STORED = sorted(path.parent for path in (Path(__file__).parents[1] / "fixtures").rglob("run.json"))


def offered(folder, body=None):
    (track,) = open_tracks(folder, None)
    return {caption: curves() for caption, curves in quantities(track, body).items()}


def test_every_figure_of_a_step_and_a_body_s_motion(tmp_path):
    folder = sliding_block(tmp_path / "run", speed=3.0)
    assert len(offered(folder)) == len(STATS) + 1
    curves = offered(folder, "block")
    line, missed = curves["Newton iterations"]
    assert line.times == pytest.approx(0.1 * np.arange(1, 21))
    assert np.array_equal(line.values, np.arange(1, 21) % 7)
    assert missed.times == pytest.approx([0.9, 1.8])
    x, _, z = curves["its position (m)"]
    assert x.values == pytest.approx(3 * x.times) and z.values == pytest.approx(0.21)
    assert curves["its velocity (m/s)"][0].values[1:] == pytest.approx(3)
    assert curves["all energies (J)"][-1].values == pytest.approx(3)


def test_a_long_curve_keeps_its_spike(tmp_path):
    scene = cs.Scene(dt=0.01, duration=50)
    scene.add_springs("block", cs.shapes.box())
    folder = write_run(tmp_path / "run", scene, lambda time, points: points, count=5000)
    curve = offered(folder, "block")["its contact force (N)"][0]
    forces = cs.open_run(folder)._frames.body_forces[:, 0, 0]
    assert len(curve.values) <= 2000
    assert (curve.values.min(), curve.values.max()) == (forces.min(), forces.max())


@pytest.mark.parametrize("folder", STORED, ids=lambda folder: folder.name)
def test_runs_of_format_1_are_plotted_with_their_joints(folder):
    run, curves = cs.open_run(folder), offered(folder)
    joints = [each[0].values for caption, each in curves.items() if caption.startswith("joint ")]
    assert np.array_equal(np.reshape(joints, (-1, len(run.times))).T, run.joint_positions)
    assert np.array_equal(curves["CG iterations"][0].values, run.stats["cg_iterations"])
