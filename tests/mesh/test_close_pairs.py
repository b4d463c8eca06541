from itertools import combinations, product

import numpy as np
import pytest
from mesh_samples import SHARED, joined, needs_shared
from scipy.spatial import Delaunay
from scipy.spatial.transform import Rotation

from cubicsim import Mesh, read_mesh, shapes
from cubicsim.mesh import box_tree
from cubicsim.mesh.enclosure import points_inside
from cubicsim.mesh.intersections import find_close_pairs
from cubicsim.mesh.topology import surface_only, unique_edges

ipctk = pytest.importorskip("ipctk")
TURN = Rotation.from_rotvec([0.3, 0.5, 0.7])


def ipctk_intersects(mesh):
    collision_mesh = ipctk.CollisionMesh(mesh.points, unique_edges(mesh.triangles), mesh.triangles)
    return ipctk.has_intersections(collision_mesh, mesh.points)


def as_map(pairs):
    numbers = list(zip(pairs.first.tolist(), pairs.second.tolist(), strict=True))
    assert len(set(numbers)) == len(numbers)
    return dict(zip(numbers, pairs.distance, strict=True))


@pytest.mark.parametrize("seed", range(4))
def test_every_pair_and_distance_agrees_with_ipctk(seed):
    rng = np.random.default_rng(seed)
    sheet = shapes.sheet(cells=4)
    points = np.vstack([sheet.points + rng.normal(0, 0.15, (25, 3)), rng.normal(0, 0.3, (6, 3))])
    points = np.vstack(
        [points, [[-90, -90, 0], [90, -90, 0], [0, 90, 0], [0, 0, 0]]]
    )  # A floor, and a stray.
    triangles = np.vstack([sheet.triangles, [31, 32, 33]])
    lines = np.array([[25, 26], [26, 27], [27, 28], [29, 30], [30, 0], [1, 0]])
    offset = rng.uniform(0, 0.05, len(points))
    found = find_close_pairs(points, triangles, lines, offset)
    edges = found.edges
    np.testing.assert_array_equal(edges[: len(lines)], lines)
    assert len(edges) == len(unique_edges(triangles)) + 5

    def close(pairs, squared_distance):
        apart = [(i, j, a, b) for (i, a), (j, b) in pairs if not set(a) & set(b)]
        measured = [(i, j, a, b, squared_distance(*points[a], *points[b]) ** 0.5) for i, j, a, b in apart]
        return {
            (i, j): distance
            for i, j, a, b, distance in measured
            if distance <= offset[a].max() + offset[b].max()
        }

    def crossing(*corners):
        return 0 if ipctk.is_edge_intersecting_triangle(*corners) else np.inf

    expected = (
        close(product(enumerate(edges), enumerate(triangles)), crossing),
        close(
            product(enumerate(np.arange(34)[:, None]), enumerate(triangles)), ipctk.point_triangle_distance
        ),
        close(combinations(enumerate(edges), 2), ipctk.edge_edge_distance),
    )
    for pairs, theirs in zip(found, expected, strict=True):
        assert theirs and as_map(pairs) == pytest.approx(theirs, abs=1e-11)
        for side, vertices in ((1, pairs.first_vertices), (-1, pairs.second_vertices)):
            for place, corners in zip(
                pairs.position + side * pairs.separation / 2, points[vertices], strict=True
            ):
                distance = [
                    lambda p, a: (p - a) @ (p - a),
                    ipctk.point_edge_distance,
                    ipctk.point_triangle_distance,
                ]
                assert distance[len(corners) - 1](place, *corners) < 1e-20


def test_verdicts_on_two_balls_agree_with_ipctk():
    ball = surface_only(shapes.sphere(1, 1))
    verdicts = []
    for seed, distance in enumerate(np.linspace(1.85, 2.0, 20)):
        moved = Rotation.random(random_state=seed).apply(ball.points) + np.array([distance, 0, 0])
        both = joined(ball, Mesh(moved, ball.triangles))
        verdicts.append(bool(find_close_pairs(both.points, both.triangles)))
        assert verdicts[-1] == ipctk_intersects(both)
    assert set(verdicts) == {True, False}


@needs_shared
def test_verdicts_on_the_shared_meshes_agree_with_ipctk():
    for path in SHARED.iterdir():
        mesh = surface_only(read_mesh(path))
        if len(mesh.triangles):
            found = bool(find_close_pairs(mesh.points, mesh.triangles))
            assert found == ipctk_intersects(mesh) == (path.name == "spot_control_mesh.obj")


@pytest.mark.parametrize(("turn", "away"), [(Rotation.identity(), 0), (TURN, 0), (TURN, 1000)])
@pytest.mark.parametrize("shift", [(0, 0), (0.13, 0.07), (0.25, 0), (1, 1)])
def test_touching_is_told_from_a_nanometre_of_gap(turn, away, shift):
    sheet = shapes.sheet(cells=4)
    for gap in (0, 1e-9):
        both = joined(sheet, Mesh(sheet.points + np.array([*shift, gap]), sheet.triangles))
        assert bool(find_close_pairs(turn.apply(both.points) + away, both.triangles)) == (gap == 0)


@pytest.mark.parametrize("angle", [0, 1e-12, 1e-8, 1e-4, 1])
def test_rods_keep_their_radii_however_parallel(angle):
    along = np.array([np.cos(angle), np.sin(angle), 0])
    up = np.array([0, 0, 0.01])
    points = TURN.apply([[-1, 0, 0], [1, 0, 0], up - 0.3 * along, up + 0.6 * along])
    assert not find_close_pairs(points, [], [[0, 1], [2, 3]], 0.00499999)
    assert find_close_pairs(points, [], [[0, 1], [2, 3]], 0.005).edge_edge.distance == pytest.approx([0.01])


def test_bodies_that_do_not_collide_are_skipped():
    sheet = shapes.sheet()
    three = joined(sheet, sheet, sheet)
    body_of, collides = np.repeat(np.arange(3), 4), np.array([[1, 0, 1], [0, 1, 0], [1, 0, 1]], dtype=bool)
    found = find_close_pairs(three.points, three.triangles, body_of=body_of, collides=collides)
    assert set(body_of[found.point_triangle.first]) == {0, 2}


def test_nothing_to_test_finds_nothing():
    assert not find_close_pairs(np.zeros((0, 3)), [])
    assert not find_close_pairs(np.zeros((2, 3)), [])


@pytest.mark.parametrize("count", [1, 2, 3, 64, 500])
def test_the_tree_finds_what_brute_force_finds(count, monkeypatch):
    monkeypatch.setattr(box_tree, "_BATCH", 37)
    rng = np.random.default_rng(count)
    low = rng.integers(0, 30, (3, count)).astype(float)
    boxes = np.vstack([low, low + np.floor(rng.pareto(0.7, (3, count)))])
    meets = (boxes[:3, :, None] <= boxes[3:, None]).all(axis=0)
    meets &= meets.T
    tree = box_tree.BoxTree(boxes)
    pairs = [sorted(pair) for batch in tree.overlapping_pairs() for pair in zip(*batch, strict=True)]
    assert sorted(pairs) == np.argwhere(np.triu(meets, 1)).tolist()
    pairs = [list(pair) for batch in tree.overlapping(boxes) for pair in zip(*batch, strict=True)]
    assert sorted(pairs) == np.argwhere(meets).tolist()


def test_inside_agrees_with_qhull():
    ball = shapes.sphere(1, 2)
    queries = np.random.default_rng(0).uniform(-1.1, 1.1, (2000, 3))
    expected = Delaunay(ball.points).find_simplex(queries) >= 0
    np.testing.assert_array_equal(points_inside(queries, ball.points, ball.triangles), expected)


def test_inside_holds_for_rays_through_edges_and_vertices():
    box = shapes.box(cells=4)
    queries = shapes.box((2, 2, 2), 16).points
    queries = queries[np.abs(queries).max(axis=1) != 0.5]
    np.testing.assert_array_equal(
        points_inside(queries, box.points, box.triangles), np.abs(queries).max(axis=1) < 0.5
    )
