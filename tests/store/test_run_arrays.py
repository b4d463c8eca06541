"""A run's tetrahedra, fields and poses."""

from pathlib import Path

import meshio
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from synthetic_runs import AWKWARD_NAMES, every_kind, write_run

import cubicsim as cs

STORED = sorted(path.parent for path in (Path(__file__).parents[1] / "fixtures").rglob("run.json"))


@pytest.fixture(scope="module")
def kinds(tmp_path_factory):
    return cs.open_run(every_kind(tmp_path_factory.mktemp("runs") / "kinds"))


def test_tets_fill_the_solids(tmp_path):
    scene = cs.Scene()
    scene.add_rigid("first", cs.shapes.box(1.0))
    scene.add_solid("second", cs.shapes.box(0.5, cells=2), position=(2, 0, 0))
    run = cs.open_run(write_run(tmp_path / "run", scene, lambda time, points: points, count=2))
    corners = run.positions[0, run.tets]
    assert np.array_equal(np.unique(run.tets), run.body("second").vertices)
    assert np.linalg.det(corners[:, 1:] - corners[:, :1]).sum() / 6 == pytest.approx(0.125)


def test_fields_match_their_definitions(kinds):
    assert kinds.field("strain", 10)[kinds.body("../a").vertices] == pytest.approx(0.1)
    assert kinds.field("strain", 10)[kinds.body("1 post").vertices] == pytest.approx(0)
    assert kinds.field("speed", 10)[:-8] == pytest.approx(0.1 * kinds.positions[0, :-8, 2])
    assert np.array_equal(kinds.field("velocity", -1), kinds.velocities[20])
    assert (kinds.field("contact_force", 10)[::4] == (0, 0, 2)).all()
    assert kinds.field("force", 10)[:5].tolist() == [2, 0, 0, 0, 2]


def test_fields_are_those_of_the_export(kinds, tmp_path):
    solid = kinds.body(AWKWARD_NAMES[0])
    cs.export(kinds, "vtu", tmp_path / "out", bodies=[solid.name])
    data = meshio.read(sorted((tmp_path / "out").glob("*.vtu"))[10]).point_data
    assert data["stress"].min() > 0
    for name in ("stress", "gap", "contact_force"):
        assert kinds.field(name, 10)[solid.vertices] == pytest.approx(data[name], rel=1e-6)


@pytest.mark.parametrize("shape", [{"box": {"size": (1, 2, 3)}}, {"sheet": {"size": 1}, "thickness": 0.01}])
def test_a_pose_is_that_of_the_body_s_own_frame(tmp_path, shape):
    def turn(time):
        return Rotation.from_rotvec(time * np.array([1.0, 2.0, 0.5])).as_matrix()

    scene, start = cs.Scene(dt=0.1), np.array([4.0, 5.0, 6.0])
    scene.add_body("a", kind="rigid", position=start, rotation=(0, 0, 90), **shape)
    run = cs.open_run(write_run(tmp_path / "run", scene, lambda time, points: points @ turn(time).T + time))
    position, rotation = run.body("a").pose
    turns = np.array([turn(time) for time in run.times])
    assert position == pytest.approx(turns @ start + run.times[:, None])
    assert rotation == pytest.approx(turns @ [(0, -1, 0), (1, 0, 0), (0, 0, 1)], abs=1e-9)


@pytest.mark.parametrize("folder", STORED, ids=lambda folder: folder.name)
def test_runs_of_format_1_have_them(folder):
    run = cs.open_run(folder)
    assert np.isfinite(run.field("stress", -1)).all() and run.tets.shape[1] == 4
    for body in map(run.body, run.bodies):
        if body.kind == "rigid":
            own = (body.positions - body.pose.position[:, None]) @ body.pose.rotation
            assert np.ptp(own, axis=0).max() < 1e-5


def test_what_a_run_lacks_is_refused(kinds):
    for call, message in (
        (lambda: kinds.field("sped", 0), "'speed'"),
        (lambda: kinds.field("speed", 21), "at most 20"),
        (lambda: kinds.field("speed", 0.5), "whole number"),
        (lambda: kinds.body("../a").pose, "not a rigid body"),
        (lambda: kinds.body("lift").pose, "not a rigid body"),
    ):
        with pytest.raises(cs.SceneError, match=message):
            call()
