"""The benchmark scenes' starting states, and their metrics on motions with known answers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.spatial.transform import Rotation

import cubicsim as cs
from cubicsim.run.simulation import scene_metrics
from cubicsim.scene.loading import built_in_scenes
from cubicsim.store.records import starting_frame


@pytest.mark.parametrize("name", built_in_scenes())
def test_every_built_in_scene_starts_clear_and_without_warnings(name):
    inspection = cs.load_scene(name)._inspect()
    assert (inspection.clashes, inspection.notes) == ([], [])


@pytest.mark.parametrize("parameters", [{}, {"cells": 3, "offset": 1000}, {"kind": "rigid"}])
def test_the_block_starts_just_above_a_slope_of_one_in_two(parameters):
    scene = cs.load_scene("slope", **parameters)._describe()
    (block,), (plane,) = scene.bodies, scene.planes
    heights = (block.mesh.points - plane.point) @ plane.normal
    assert_allclose([heights.min(), heights.max()], [0.0009, 0.1009], atol=1e-12)
    assert_allclose(block.velocity, np.array([2, 0, -1]) * 0.1 / 5**0.5)
    assert_allclose(np.linalg.norm(plane.point), parameters.get("offset", 0))


def test_the_spiral_has_63_pieces_across_it_at_even_arcs():
    pieces = cs.load_scene("domino")._describe().bodies
    centres = np.array([piece.mesh.points.mean(axis=0) for piece in pieces])
    angles = np.unwrap(np.arctan2(centres[:, 1], centres[:, 0]))
    assert_allclose(np.hypot(*centres.T[:2]), 1 - angles / (8 * np.pi), atol=1e-6)
    arcs = [quad(lambda a: np.hypot(1 - a / (8 * np.pi), 1 / (8 * np.pi)), 0, end)[0] for end in angles]
    assert_allclose(arcs, 0.15 * np.arange(63), atol=1e-6)
    for piece, path in zip(pieces[1:], centres[2:] - centres[:-2], strict=False):
        assert np.ptp(piece.mesh.points @ path) / np.linalg.norm(path) == pytest.approx(0.025, abs=5e-4)


@pytest.mark.parametrize("name", ["domino", "domino-row"])
def test_the_first_piece_turns_about_its_leading_bottom_edge(name):
    scene = cs.load_scene(name)._describe()
    frame = starting_frame(scene)
    points, speeds = frame.positions[0], np.linalg.norm(frame.velocities[0], axis=1)
    assert_allclose(
        np.sort(speeds[:8])[::2], 3 * np.array([0, 0.025, 0.25, np.hypot(0.025, 0.25)]), atol=1e-9
    )
    distances = np.linalg.norm(points[:8] - points[8:16].mean(axis=0), axis=1)
    assert distances[speeds[:8] < 1e-9].max() < distances[np.isclose(speeds[:8], 0.075)].max()
    assert not speeds[8:].any()


def test_the_slopes_metrics_on_the_exact_slide(falling):
    scene = cs.load_scene("slope")
    run, rate = cs.simulate(scene), 9.81 * (1 - 2 * 0.51) / 5**0.5
    sliding = np.minimum(run.times, -0.1 / rate)
    travel = 0.1 * sliding + rate * sliding**2 / 2
    run.positions[:] = run.positions[0] + travel[:, None, None] * np.array([2, 0, -1]) / 5**0.5
    expected = {
        "acceleration": rate,
        "expected_acceleration": rate,
        "travel": -0.005 / rate,
        "final_speed": 0,
    }
    assert scene_metrics(scene, run) == pytest.approx(expected | {"stopped": True}, abs=1e-6)


def test_fall_times_on_a_steady_turn(falling):
    scene = cs.load_scene("domino-row", count=2, cells=2)
    run = cs.simulate(scene)
    piece = run.body("piece-1").positions
    turns = Rotation.from_euler("y", 29 * run.times[:, None], degrees=True).as_matrix()
    piece[:], run.body("piece-0").positions[:] = piece[0] @ turns.mT, run.body("piece-0").positions[0]
    assert scene_metrics(scene, run) == {"count": 2, "fallen": 1, "fall_times": [None, pytest.approx(1.04)]}


@pytest.mark.parametrize(
    ("name", "parameters", "height"), [("pile", {}, 0.48), ("drape", {"copies": 2}, 0.52)]
)
def test_mean_height_is_over_the_moving_vertices(falling, name, parameters, height):
    run = cs.simulate(cs.load_scene(name, **parameters, **{"simulation.duration": 0.01}))
    assert run.metrics["mean_height"] == pytest.approx(height - 9.81e-4)
