"""Shells and seams give way at their stated loads."""

import ipctk
import numpy as np
import pytest
from judging import assert_converged, assert_near, judged, standing

import cubicsim as cs
from cubicsim.audit.checking import audit
from cubicsim.mesh.topology import components, sides

WEAVE = {"warp": 4e6, "weft": 1.5e6, "shear": 4e5}


def pieces(run: cs.Run, name: str) -> int:
    own = np.isin(run.triangles[:, 0], run.body(name).vertices)
    left = run.triangles[own & ~run.torn[-1]]
    return len(np.unique(components(run.positions.shape[1], *sides(left).T)[left]))


def assert_audited(run: cs.Run) -> None:
    assert {check: verdict.faults for check, verdict in audit(run).items() if verdict.faults} == {}


def sewn(**seam) -> cs.Scene:
    """Two strips are pulled apart, and then the end of one is pressed down on the end of the other."""
    scene, strip = cs.Scene(duration=2.5, gravity=(0, 0, 0)), cs.shapes.sheet(0.1, 5)
    keys = {"poisson": 0, "bending": 1e-3, "damping": 1e-4}
    scene.add_shell("left", strip, position=(-0.05, 0, 0), **keys)
    scene.add_shell("right", strip, position=(0.05, 0, 0), **keys)
    scene.add_stitch(("left", "right"), np.column_stack([30 + np.arange(6), np.arange(6)]), **seam)
    moves = {1: (0.012, 0, 0), 1.3: (0.012, 0, 0.01), 1.6: (-0.01, 0, 0.01), 2.5: (-0.01, 0, -0.01)}
    scene.add_pin("left", vertices=range(12))
    scene.add_pin(
        "right", vertices=range(24, 36), motion=[{"time": t, "translate": x} for t, x in moves.items()]
    )
    return scene


@pytest.mark.parametrize(("seam", "load"), [({"strength": 1.2}, 5 * 1.2), ({"tear_stress": 5e4}, 5e4 * 1e-4)])
def test_a_seam_parts_at_its_load_and_its_sides_then_collide(seam, load):
    run = cs.simulate(sewn(**seam))
    assert_converged(run)
    left, parted = run.body("left"), run.parted[:, 1:]
    strain = (left.positions[:, 12:18, 0] - left.positions[:, 6:12, 0]).mean(axis=1) / 0.02 - 1
    assert_near("the breaking load", 1e6 * 1e-4 * strain.max(), load, rel=0.05)
    assert parted[100].all() and not parted[: strain.argmax() + 1].any()
    assert left.contact_force[-1, 2] < 0 and left.positions[-1, 30:, 2].max() < -0.003
    mesh = ipctk.CollisionMesh(run.positions[0], *standing(run, 0))
    assert not any(ipctk.has_intersections(mesh, points) for points in run.positions[100:])


def pulled(**keys) -> cs.Scene:
    scene = cs.Scene(duration=1.0, gravity=(0, 0, 0), integrator="backward-euler")
    scene.add_shell("strip", cs.shapes.sheet((0.2, 0.1), (16, 8)), poisson=0, **keys)
    scene.add_pin("strip", vertices=range(9))
    scene.add_pin("strip", vertices=range(144, 153), motion=[{"time": 1, "translate": (0.016, 0, 0)}])
    return scene


@pytest.mark.parametrize(
    ("keys", "strain"),
    [
        ({"tear_stress": 6e4}, 0.06),
        ({"tear_stress": 9e4, "weave": WEAVE | {"direction": 90}}, 0.06),
        ({"tear_stress": 3e5, "strain_limit": 0.06}, 0.057),
    ],
)
def test_a_strip_tears_in_two_at_its_stress(keys, strain):
    run = judged(pulled(**keys))
    assert_converged(run)
    assert_audited(run)
    whole = run.times[~run.torn.any(axis=1)][-1]
    assert_near("the strain at which it tears", 0.08 * whole, strain, rel=0.05)
    labels = components(run.positions.shape[1], *sides(run.triangles[~run.torn[-1]]).T)
    along = labels[run.body("strip").vertices]
    assert not np.isin(along[:9], along[144:]).any()
    # A row is 16 triangles. A strain limit shares the load so evenly that cracks start in several.
    assert run.torn[-1].sum() <= (64 if "strain_limit" in keys else 16)
    assert run.stats["elastic_energy"][-1] < 0.01 * run.stats["elastic_energy"].max()


def shot(duration: float = 0.15) -> cs.Scene:
    return cs.load_scene("tear", cells=16, **{"simulation.duration": duration})


def test_a_ball_goes_through_the_hole_that_it_tears_and_a_resumed_run_is_the_same(tmp_path):
    run = judged(shot())
    assert_audited(run)
    assert run.body("ball").center_of_mass[-1, 2] > 0.1
    assert 0 < run.torn[-1].sum() < 0.2 * 512
    first = cs.simulate(shot(run.times[run.torn.any(axis=1).argmax() + 1]), out=tmp_path)
    assert 0 < first.torn[-1].sum() < run.torn[-1].sum()
    resumed = cs.simulate(shot(), out=tmp_path, resume=True)
    np.testing.assert_array_equal(resumed.torn, run.torn)
    np.testing.assert_array_equal(resumed.positions, run.positions)


def test_a_balloon_far_past_its_strength_is_slit_and_not_shattered():
    scene = cs.Scene(duration=0.02, gravity=(0, 0, 0))
    scene.add_shell("balloon", cs.shapes.sphere(0.1, 3), pressure=2e5, gas=True, tear_stress=2.5e5)
    run = judged(scene)
    assert 0 < run.torn[-1].sum() < 30 and pieces(run, "balloon") == 1


def test_a_balloon_bursts_and_loses_its_pressure():
    scene = cs.Scene(dt=0.002, duration=0.1, gravity=(0, 0, 0))
    scene.add_shell("balloon", cs.shapes.sphere(0.1, 2), pressure=4000, tear_stress=2.5e5, damping=0.005)
    run = judged(scene)
    own = np.isin(run.triangles[:, 0], run.body("balloon").vertices) & ~run.torn[-1]
    lengths = np.linalg.norm(np.diff(run.positions[:, sides(run.triangles[own])], axis=2)[:, :, 0], axis=2)
    strain = (lengths / lengths[0]).mean(axis=1) - 1
    assert 0 < run.torn[-1].sum() < 0.3 * 320 and strain.max() > 0.15 and abs(strain[-1]) < 0.02
