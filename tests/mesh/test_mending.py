from contextlib import suppress

import numpy as np
import pytest
from mesh_samples import area_vectors, assert_same, enclosed_volume, joined, tet_volumes

from cubicsim import Mesh, SceneError, shapes
from cubicsim.mesh.intersections import find_close_pairs
from cubicsim.mesh.mending import mend
from cubicsim.mesh.topology import is_closed, surface_only

BOX = shapes.box(cells=2)
SKIN = surface_only(BOX)
FINE = [BOX, SKIN, shapes.sphere(), shapes.sheet(cells=3), shapes.line(cells=3), shapes.box((10, 1e-3, 1e-3))]


@pytest.mark.parametrize("mesh", FINE)
@pytest.mark.parametrize("scale", [1e-6, 1, 1e4])
def test_a_sound_mesh_is_left_alone(mesh, scale):
    scaled = Mesh(scale * (mesh.points + 1000), mesh.triangles, mesh.tets, mesh.edges)
    mended, notes = mend(scaled, "a")
    assert notes == []
    assert_same(mended, scaled)


def test_a_mirrored_box_keeps_its_cells():
    box = shapes.box(cells=2)
    box.points[:, 0] *= -1
    mended, _ = mend(box, "a")
    np.testing.assert_array_equal(mended._cells, BOX._cells)
    assert enclosed_volume(mended) == pytest.approx(1)


def test_tets_are_mended_and_named():
    tets = np.vstack([BOX.tets, BOX.tets[3, ::-1], [0, 0, 1, 2]])
    tets[[2, 7]] = tets[[2, 7]][:, [1, 0, 2, 3]]
    mended, notes = mend(Mesh(np.vstack([BOX.points, [9, 9, 9]]), tets=tets), "block")
    assert notes == [
        "block: dropped tetrahedra of no volume (number 41)",
        "block: dropped repeated tetrahedra (number 40)",
        "block: turned flipped tetrahedra right side out (numbers 2, 7)",
        "block: ignored vertices that no element uses (number 27)",
    ]
    assert len(mended.points) == 28
    np.testing.assert_allclose(tet_volumes(mended), tet_volumes(BOX))
    assert enclosed_volume(mended) == pytest.approx(1)


def test_flat_and_tangled_tets_are_refused_by_number():
    with pytest.raises(SceneError, match=r"block: tetrahedra have no volume \(number 40\)"):
        mend(Mesh(BOX.points, tets=np.vstack([BOX.tets, [0, 1, 3, 4]])), "block")
    points = BOX.points.copy()
    points[13] = [0.41, 0.37, 0.33]
    with pytest.raises(SceneError, match=r"tetrahedra overlap their neighbours \(numbers \d"):
        mend(Mesh(points, tets=BOX.tets), "block")


@pytest.mark.parametrize("share", [0.1, 0.5, 1])
def test_closed_surfaces_face_out_of_the_material(share):
    hollow = joined(SKIN, Mesh(SKIN.points / 2, SKIN.triangles), Mesh(SKIN.points / 4, SKIN.triangles))
    mesh = joined(hollow, Mesh(SKIN.points + 0.4, SKIN.triangles))
    turned = np.random.default_rng(0).random(len(mesh.triangles)) < share
    mesh.triangles[turned] = mesh.triangles[turned, ::-1]
    mended, notes = mend(mesh, "a")
    assert enclosed_volume(mended) == pytest.approx(1 - 1 / 8 + 1 / 64 + 1)
    assert "reversed the winding" in notes[0]


def test_an_open_surface_follows_its_majority():
    sheet = shapes.sheet(cells=3)
    triangles = np.vstack([sheet.triangles, sheet.triangles[5, ::-1]])
    triangles[[0, 4]] = triangles[[0, 4]][:, [0, 2, 1]]
    mended, notes = mend(Mesh(sheet.points, triangles), "a")
    assert_same(mended, sheet)
    assert "repeated triangles (number 18)" in notes[0] and "(numbers 0, 4)" in notes[1]


def test_a_moebius_band_is_kept():
    angles = 2 * np.pi * np.arange(5) / 5
    points = np.column_stack([np.cos(angles), np.sin(angles), np.cos(2 * angles)])
    band = Mesh(points, (np.arange(5)[:, None] + np.arange(3)) % 5)
    mended, notes = mend(band, "a")
    assert_same(mended, band)
    assert "one-sided" in notes[0]


@pytest.mark.parametrize("shares", [[0], [0.5], [1], [0.2, 0.4, 0.9], list(np.linspace(0.01, 0.99, 200))])
def test_triangles_of_no_area_leave_no_hole(shares):
    a, b, c = SKIN.triangles[0]
    row = [a, *range(len(SKIN.points), len(SKIN.points) + len(shares)), b]
    points = np.vstack([SKIN.points, SKIN.points[a] + np.outer(shares, SKIN.points[b] - SKIN.points[a])])
    fan = [[row[i], row[i + 1], c] for i in range(len(row) - 1)]
    flat = [[a, row[i + 1], row[i]] for i in range(1, len(row) - 1)]
    mended, notes = mend(Mesh(points, np.vstack([SKIN.triangles[1:], fan, flat])), "a")
    assert any("no area" in note for note in notes)
    assert is_closed(mended.triangles)
    assert np.linalg.norm(area_vectors(points, mended.triangles), axis=1).min() > 1e-4
    assert enclosed_volume(mended) == pytest.approx(1)
    assert not find_close_pairs(points, mended.triangles)


def test_seams_are_joined_only_where_that_closes_the_surface():
    def loose(mesh):
        return Mesh(mesh.points[mesh.triangles].reshape(-1, 3), np.arange(mesh.triangles.size).reshape(-1, 3))

    mended, _ = mend(loose(SKIN), "a")
    assert is_closed(mended.triangles) and len(mended.points) == SKIN.triangles.size
    assert mend(loose(shapes.sheet(cells=2)), "a")[1] == []


def test_a_line_stays_connected_across_a_repeated_point():
    line = Mesh([[0, 0, 0], [1, 0, 0], [1, 0, 0], [2, 0, 0]], edges=[[0, 1], [1, 2], [2, 3], [1, 0]])
    assert mend(line, "a")[0].edges.tolist() == [[0, 1], [1, 3]]


def test_a_mesh_of_nothing_is_refused():
    for mesh in (Mesh(np.eye(3)), Mesh(np.zeros((3, 3)), [[0, 1, 2]]), Mesh(np.eye(3), tets=[[0, 0, 1, 2]])):
        with pytest.raises(SceneError, match="a: the mesh has no"):
            mend(mesh, "a")


def test_random_soups_are_mended_for_good_or_refused():
    rng = np.random.default_rng(0)
    mended_count = 0
    for _ in range(300):
        points = rng.integers(0, 3, (10, 3)) * [1, 1, rng.integers(2)]
        with suppress(SceneError):
            mended, _ = mend(
                Mesh(points, rng.integers(0, 10, (8, 3)), edges=rng.integers(0, 10, (2, 2))), "a"
            )
            mended_count += 1
            assert (np.linalg.norm(area_vectors(points, mended.triangles), axis=1) > 0.1).all()
            assert np.diff(points[mended.edges], axis=1).any(axis=2).all()
            assert len(np.unique(np.sort(mended.triangles), axis=0)) == len(mended.triangles)
    assert mended_count > 200
