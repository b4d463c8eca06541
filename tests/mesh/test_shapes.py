from collections import Counter

import numpy as np
import pytest
from mesh_samples import area_vectors, dihedral_angles, enclosed_volume, tet_volumes
from scipy.spatial import ConvexHull

from cubicsim import Mesh, SceneError, shapes
from cubicsim.mesh import topology


@pytest.mark.parametrize("cells", [(1, 1, 1), (2, 2, 2), (3, 4, 5)])
def test_box_conforms_and_fills_its_size(cells):
    box = shapes.box((1, 2, 3), cells)
    i, j, k = cells
    assert len(box.tets) == 5 * i * j * k
    assert len(box.triangles) == 4 * (i * j + j * k + k * i)  # No inner face is left unmatched.
    assert tet_volumes(box).min() > 0
    assert tet_volumes(box).sum() == pytest.approx(6)
    assert enclosed_volume(box) == pytest.approx(6)
    np.testing.assert_array_equal(box.points.max(axis=0), [0.5, 1, 1.5])
    steps = np.array([(n >> 2, n >> 1 & 1, n & 1) for n in range(8)]) * (1, 2, 3) / cells
    assert np.allclose(box.points[box._cells] - box.points[box._cells[:, :1]], steps)


def test_box_prefers_no_direction():
    box = shapes.box(cells=4)
    along = np.diff(box.points[topology.unique_edges(box.tets)], axis=1)[:, 0]
    moment = along.T @ along
    np.testing.assert_allclose(moment, moment[0, 0] * np.eye(3), atol=1e-12)


@pytest.mark.parametrize("subdivisions", range(5))
def test_sphere_is_a_well_shaped_ball(subdivisions):
    ball = shapes.sphere(0.25, subdivisions)
    surface = topology.surface_only(ball)
    assert len(ball.triangles) == 20 * 4**subdivisions
    np.testing.assert_array_equal(surface.triangles, ball.triangles)
    np.testing.assert_allclose(np.linalg.norm(surface.points, axis=1), 0.25)
    assert tet_volumes(ball).min() > 0
    assert tet_volumes(ball).sum() == pytest.approx(ConvexHull(ball.points).volume)
    assert 35 < dihedral_angles(ball).min() < dihedral_angles(ball).max() < 130


def test_sheet_faces_up_with_one_diagonal():
    sheet = shapes.sheet((2, 3), (4, 6))
    assert np.allclose(area_vectors(sheet.points, sheet.triangles), [0, 0, 0.125])
    along = np.diff(sheet.points[topology.unique_edges(sheet.triangles)], axis=1)[:, 0, :2]
    assert Counter(map(tuple, along.round(9))) == {(0.5, 0): 28, (0, 0.5): 30, (0.5, 0.5): 24}
    assert not topology.is_closed(sheet.triangles)
    assert len(topology.boundary_edges(sheet.triangles)) == 20


def test_line_and_plane():
    line = shapes.line((0, 0, 1), np.array([0, 2, 1]), 2)
    assert line.points.tolist() == [[0, 0, 1], [0, 1, 1], [0, 2, 1]]
    assert line.edges.tolist() == [[0, 1], [1, 2]]
    assert shapes.plane((3, 0, 4)).normal == (0.6, 0, 0.8)


def test_set_keys_survive_vertex_numbers_that_overflow_a_packed_key():
    rows = np.random.default_rng(0).choice([0, 1, 2**21, 2**22, 19_999_999], (300, 4))
    expected = np.unique(np.sort(rows, axis=1), axis=0, return_inverse=True)[1].ravel()
    np.testing.assert_array_equal(np.unique(topology.set_keys(rows), return_inverse=True)[1], expected)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: shapes.box(cells=100_000), "box.cells: 1,000,030,000,300,001 vertices .* limit"),
        (lambda: shapes.sheet(cells=10**6), "sheet.cells.*limit"),
        (lambda: shapes.sphere(1, 10**9), "sphere.subdivisions.*limit"),
        (lambda: shapes.line(cells=10**12), "line.cells.*limit"),
        (lambda: shapes.box(cells=0), "box.cells must be whole"),
        (lambda: shapes.box(cells=1.5), "box.cells must be whole"),
        (lambda: shapes.box(cells=True), "box.cells must be one number or 3"),
        (lambda: shapes.box((1, 1)), "box.size must be one number or 3"),
        (lambda: shapes.box((1, -1, 1)), "box.size must be above zero"),
        (lambda: shapes.sphere("big"), "sphere.radius must be a number"),
        (lambda: shapes.sphere(float("nan")), "sphere.radius must be finite"),
        (lambda: shapes.line((1, 1, 1), (1, 1, 1)), "same point"),
        (lambda: shapes.plane((0, 0, 0)), "must not be zero"),
        (lambda: Mesh([[0, 0], [1, 1]]), r"shape \(2, 2\)"),
        (lambda: Mesh([[0, 0, 0], [1, 1]]), "same length"),
        (lambda: Mesh("ring.obj"), "not str"),
        (lambda: Mesh([[0, 0, 0], [0, np.inf, 0]]), "vertex 1 is at"),
        (lambda: Mesh(np.eye(3), [[0, 1, 2], [1, 2, 3]]), r"triangles\[1\] is \[1, 2, 3\]"),
        (lambda: Mesh(np.eye(3), [[0, 1, -1]]), r"triangles\[0\]"),
        (lambda: Mesh(np.eye(3), edges=[[0, 1.5]]), r"edges\[0\]"),
        (lambda: Mesh(np.eye(3), [[0, 1, 2, 0]] * 3), "rows of 3"),
    ],
)
def test_bad_geometry_is_refused_by_name(make, message):
    with pytest.raises(SceneError, match=message):
        make()
