"""Sketches against geometry and weighted least squares."""

import csv
import math

import numpy as np
import pytest

from cubicsim import SceneError, planar

EQUILATERAL = np.array([[0, 0], [0, 1], [3**0.5 / 2, 0.5]])


def triangle(points, direction=math.pi / 2, lengths=(1, 1, 1), stiffness=(1, 1, 1)):
    """Every test that can uses this shape, since it then compiles once."""
    sketch = planar.Sketch()
    a, b, c = (sketch.add_point(*point) for point in points)
    for ends, length, k in zip([(a, b), (b, c), (a, c)], lengths, stiffness, strict=True):
        sketch.add_spring(*ends, length, k)
    sketch.add_torsion(a, b, direction)
    return sketch


def side_lengths(points):
    return np.hypot(*(points - np.roll(points, -1, axis=0)).T)


def test_settles_into_the_upright_equilateral_triangle():
    result = triangle([(0, 0), (1, 1), (1, 0)]).solve()
    assert result.converged
    assert result.unmet == ()
    assert np.abs(result.points - result.points[0] - EQUILATERAL).max() < 1e-6
    np.testing.assert_allclose(result.points.mean(axis=0), [2 / 3, 1 / 3], atol=1e-9)


@pytest.mark.parametrize("target", [-3.1, -3.1 + 2 * math.pi, -3.1 - 4 * math.pi])
def test_angles_wrap_and_turn_the_short_way(target):
    start = np.array([math.cos(3.1), math.sin(3.1)])
    result = triangle([(0, 0), start, (-0.5, 0.87)], target).solve()
    line = result.history.positions[:, 1] - result.history.positions[:, 0]
    assert line[:, 0].max() < -0.9
    assert math.atan2(*line[-1][::-1]) == pytest.approx(-3.1, abs=1e-6)


@pytest.mark.parametrize("points", [[(2, 2)] * 3, [(0, 0), (0, 0), (1, 0)], [(0, 0), (0, 1), (0, 2)]])
def test_coincident_and_flat_starts_still_open_up(points):
    result = triangle(points).solve()
    assert np.isfinite(result.history).all()
    assert np.array_equal(result.history.positions[0], points)
    assert result.converged
    assert np.abs(side_lengths(result.points) - 1).max() < 1e-6


def test_random_starts_sizes_and_stiffnesses_settle():
    random = np.random.default_rng(0)
    for _ in range(25):
        size, stiffness = 10 ** random.uniform(-1, 1), 10 ** random.uniform(-1, 4, 3)
        result = triangle(
            size * random.normal(size=(3, 2)), random.uniform(-4, 4), [size] * 3, stiffness
        ).solve()
        assert result.converged
        assert np.abs(side_lengths(result.points) - size).max() < 1e-6
        assert not result.unmet


@pytest.mark.parametrize("start", [(1, 0), (0, 0)])
def test_a_stiff_torsion_spring_turns_its_line_without_crushing_it(start):
    result = triangle([(0, 0), start, (0.5, 1)], direction=3.0, stiffness=[1e-6] * 3).solve()
    assert result.converged
    np.testing.assert_allclose(result.points[1] - result.points[0], [math.cos(3), math.sin(3)], atol=1e-6)


def test_an_impossible_triangle_settles_on_the_weighted_compromise():
    stiffness = np.array([1.0, 2.0, 4.0])
    result = triangle([(0, 0), (0.2, 1), (1, 2)], lengths=(1, 1, 3), stiffness=stiffness).solve()
    tension = 1 / np.sum(1 / stiffness)  # it lies flat, and its three springs share the missing metre
    assert result.converged
    np.testing.assert_allclose(result.residuals, [*(tension / stiffness * [1, 1, -1]), 0], atol=1e-8)
    assert result.unmet == ("length p0-p1", "length p1-p2", "length p0-p2")


def test_fixed_points_angles_and_joins():
    sketch = planar.Sketch()
    a, b = sketch.add_point(0.1, 0.2, fixed=True), sketch.add_point(2.1, 0.2)
    c, d = sketch.add_point(3, 1), sketch.add_point(5, 5)
    sketch.fix(b)
    sketch.add_spring(b, c, 1)
    soft = sketch.add_angle((a, b), (b, c), 1.0, name="soft")
    sketch.add_angle((a, b), (b, c), 2.0, stiffness=3, name="firm")
    sketch.add_spring(c, d, 0)
    result = sketch.solve()
    assert result.points[:2].tolist() == [[0.1, 0.2], [2.1, 0.2]]
    corner = [2.1 + math.cos(1.75), 0.2 + math.sin(1.75)]
    np.testing.assert_allclose([result.points[c], result.points[d]], [corner] * 2, atol=1e-8)
    assert result.residuals[soft] == pytest.approx(0.75)
    assert result.unmet == ("soft", "firm")


def test_history_is_the_motion_and_goes_to_csv(tmp_path):
    result = triangle([(0, 0), (1, 1), (1, 0)]).solve(70, dt=0.001)
    history = result.history
    assert len(history) == 71
    assert not result.converged
    np.testing.assert_allclose(np.diff(history.positions, axis=0) / 0.001, history.velocities[1:], atol=1e-10)
    np.testing.assert_allclose(
        np.diff(history.velocities, axis=0) / 0.001, history.accelerations[1:], atol=1e-5
    )
    with result.to_csv(tmp_path / "sketch.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows[0]) == 1 + 3 * 6
    assert [float(row["ay_p2"]) for row in rows] == history.accelerations[:, 2, 1].tolist()


def test_renders(tmp_path):
    from PIL import Image

    result = triangle([(0, 0), (1, 1), (1, 0)]).solve(5)
    with Image.open(result.render(tmp_path / "settling.gif")) as film:
        assert film.n_frames == 6
    with pytest.raises(SceneError, match=r"must end in \.gif"):
        result.render(tmp_path / "settling.avi")


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda s, a, b: s.add_point(0, 0, mass=-1), "must not be negative"),
        (lambda s, a, b: s.add_point(0, math.inf), "finite"),
        (lambda s, a, b: s.add_spring(a, planar.Sketch().add_point(0, 0), 1), "another system"),
        (lambda s, a, b: s.add_spring(a, a, 1), "two points"),
        (lambda s, a, b: s.add_spring(a, b, -1), "length of p0-p1"),
        (lambda s, a, b: s.add_torsion(a, b, 1, stiffness=0), "must be positive"),
        (lambda s, a, b: s.add_angle(a, b, 1), "two points"),
        (lambda s, a, b: s.solve(2.5), "whole number"),
        (lambda s, a, b: planar.Sketch().solve(), "no points"),
    ],
)
def test_bad_input(misuse, message):
    sketch = planar.Sketch()
    with pytest.raises(SceneError, match=message):
        misuse(sketch, sketch.add_point(0, 0), sketch.add_point(1, 0))
