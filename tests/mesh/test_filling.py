import numpy as np
import pytest
from mesh_samples import (
    SHARED,
    assert_same,
    dihedral_angles,
    enclosed_volume,
    joined,
    needs_shared,
    tet_volumes,
)

from cubicsim import Mesh, SceneError, read_mesh, shapes
from cubicsim.mesh import meshers
from cubicsim.mesh.filling import fill
from cubicsim.mesh.topology import surface_only

pytest.importorskip("tetgen")
BALL = surface_only(shapes.sphere(1, 2))


def assert_fills(solid, surface):
    np.testing.assert_array_equal(solid.points[: len(surface.points)], surface.points)
    assert sorted(np.sort(solid.triangles).tolist()) == sorted(np.sort(surface.triangles).tolist())
    assert tet_volumes(solid).min() > 0
    assert tet_volumes(solid).sum() == pytest.approx(enclosed_volume(surface), rel=1e-6)


@needs_shared
def test_spot_is_filled_quietly_and_the_same_each_time(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    surface = read_mesh(SHARED / "spot_low_resolution.obj")
    solid = fill(surface)
    assert_fills(solid, surface)
    assert_same(fill(surface), solid)
    assert len(solid.points) < 1.5 * len(surface.points)
    assert dihedral_angles(solid).min() > 4
    assert (dihedral_angles(solid).min(axis=1) < 10).mean() < 0.003
    assert capfd.readouterr() == ("", "") and not list(tmp_path.iterdir())


def test_a_cavity_stays_empty_and_a_stray_vertex_keeps_its_number():
    hollow = joined(Mesh([[0, 0.7, 0]]), BALL, Mesh(BALL.points / 2, BALL.triangles[:, ::-1]))
    hollow.points = 1e-3 * hollow.points + 0.1
    solid = fill(hollow)
    assert_fills(solid, hollow)
    assert 0 not in solid.tets


@pytest.mark.parametrize(
    ("mesh", "message"),
    [
        (Mesh(BALL.points, BALL.triangles[1:]), "not closed.* 3 edges are open"),
        (joined(BALL, Mesh(BALL.points + 0.3, BALL.triangles)), "intersects itself"),
        (shapes.line(), "segments alone"),
    ],
)
def test_what_encloses_no_volume_is_refused(mesh, message):
    with pytest.raises(SceneError, match=f"ball: .*{message}"):
        fill(mesh, "ball")


def test_a_missing_mesher_names_its_extra(monkeypatch):
    monkeypatch.setattr(meshers, "find_spec", lambda name: None)
    with pytest.raises(SceneError, match="the extra `mesher`"):
        fill(BALL)


def test_a_filled_ball_has_no_slivers():
    surface = surface_only(shapes.sphere(1, 3))
    solid = fill(surface)
    assert_fills(solid, surface)
    assert 12 < dihedral_angles(solid).min() < dihedral_angles(solid).max() < 168
