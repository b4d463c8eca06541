"""Each check of the motion, on made-up runs that are right and that are wrong."""

from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from synthetic_runs import write_run

import cubicsim as cs
from cubicsim.audit.checking import audit
from cubicsim.store.chunk import STATS, FrameData, Waypoints
from cubicsim.store.records import new_record, starting_frame

FRAMES, DT, G = 11, 0.01, 9.81
A, B = slice(0, 8), slice(8, 16)


def cubes(kind="rigid", gravity=(0, 0, 0), dt=DT, a=None, **settings):
    """Two of 1 kg, 5 cm apart along x and 1 m above a floor."""
    scene = cs.Scene(gravity=gravity, dt=dt, **{"integrator": "backward-euler"} | settings)
    scene.add_body("a", kind, box={"size": 0.1}, **a or {})
    scene.add_body("b", kind, box={"size": 0.1}, position=(0.15, 0, 0))
    scene.add_collider("floor", cs.shapes.plane(), position=(0, 0, -1))
    return scene


def at_rest(scene):
    """A run in which nothing happens, to be written into."""
    description = scene._describe()
    each = description.settings.steps_per_frame
    rows = {name: row.repeat(FRAMES, axis=0) for name, row in vars(starting_frame(description)).items()}
    rows["times"] = np.arange(FRAMES) * each * description.settings.dt
    steps = {name: np.full((FRAMES - 1) * each, float(name in ("converged", "substeps"))) for name in STATS}
    return cs.Run(description, new_record(description, "", {}), FrameData(**rows), steps)


def faults(run):
    return {check: sorted(verdict.faults) for check, verdict in audit(run).items() if verdict.faults}


def turn(run, body, degrees, axis, about):
    rotation = Rotation.from_rotvec(np.radians(degrees) * np.array(axis))
    run.positions[-1, body] = rotation.apply(run.positions[-1, body] - about) + about


@pytest.mark.parametrize("kind", ["rigid", "solid"])
def test_free_fall_passes_every_check(falling, kind):
    scene = cubes(kind, (0, 0, -G), duration=0.09, a={"velocity": (-1, 2, 3)})
    verdicts = audit(cs.simulate(scene))
    assert [(v.judged, v.unjudged, v.faults) for v in verdicts.values()][:3] == [(9, {}, {})] * 3


def jump(scene):
    run = at_rest(scene)
    run.positions[3:, A, 0] += 0.5
    return run


def test_a_cube_that_jumps_another_passes_through():
    assert faults(jump(cubes())) == {"passing_through": [3]}


@pytest.mark.parametrize(
    ("heights", "expected"), [((0.2, 0.2), {}), ((0.2, -0.05), {"passing_through": [3]}), ((-2, -2), None)]
)
def test_a_cut_step_is_judged_along_its_waypoints(heights, expected):
    run = jump(cubes())
    run.stats["substeps"][2] = 3
    poses = run.positions[2:4].copy()
    poses[:, A, 2] += np.array(heights)[:, None]
    run._waypoints = Waypoints(np.array([0.023, 0.026]), poses)
    verdict = audit(run)["passing_through"]
    assert verdict.judged == 10
    assert faults(run) == expected if expected is not None else "behind 'floor'" in verdict.faults[3]


def test_a_crossing_chord_of_an_unknown_path_is_counted_and_no_fault():
    cut, coarse = jump(cubes()), jump(cubes(fps=50))
    cut.stats["substeps"][2] = 3
    for run, judged in (cut, 9), (coarse, 0):
        verdict = audit(run)["passing_through"]
        assert (verdict.faults, verdict.judged) == ({}, judged)
        assert [count for reason, count in verdict.unjudged.items() if "crosses" in reason] == [1]


@pytest.mark.parametrize("converged", [True, False])
@pytest.mark.parametrize(("lost", "expected"), [(5e-4, {}), (2e-3, {"momentum": [4]})])
def test_free_bodies_keep_their_momentum_converged_or_not(converged, lost, expected):
    run = at_rest(cubes(a={"velocity": (1, 0, 0)}, tolerance=0.1))
    run.velocities[4:, :, 0] = (1 - lost) / 2
    run.stats["converged"][3] = converged
    assert faults(run) == expected


def test_small_losses_of_momentum_add_up():
    run = at_rest(cubes(a={"velocity": (1, 0, 0)}))
    run.velocities[:, A, 0] -= 3e-4 * np.arange(FRAMES)[:, None]
    assert faults(run) == {"momentum": [4, 8]}


def carried(share, **settings):
    run = at_rest(cubes(gravity=(0, 0, -G), **settings))
    run._frames.body_forces[1:, :, 2] = share * G * np.array([1, 1, -2])
    run.stats["contacts"][:] = 8
    return run


def test_a_floor_must_carry_the_weight():
    assert faults(carried(1)) == faults(carried(1.005)) == {}
    assert faults(carried(1.02)) == faults(carried(0)) == {"momentum": list(range(1, FRAMES))}


def test_contact_that_cannot_be_judged_is_counted():
    unconverged = carried(2)
    unconverged.stats["converged"][:] = False
    for run, word in (unconverged, "unconverged"), (carried(2, fps=50), "several steps"):
        verdict = audit(run)["momentum"]
        ((reason, count),) = verdict.unjudged.items()
        assert (verdict.faults, verdict.judged, count) == ({}, 0, 10) and word in reason


@pytest.mark.parametrize(("integrator", "wrong"), [("bdf2", False), ("backward-euler", True)])
def test_an_impulse_is_spread_over_steps_as_bdf2_does(integrator, wrong):
    run = at_rest(cubes(integrator=integrator))
    run._frames.body_forces[3, :, 2] = 100, 0, -100
    speed = run.velocities[:, A, 2]
    for n in range(2, FRAMES):
        speed[n] = (4 * speed[n - 1] - speed[n - 2] + 2 * DT * run._frames.body_forces[n, 0, 2]) / 3
    assert ("momentum" in faults(run)) == wrong


def test_a_pinned_body_is_left_out_until_it_is_let_go():
    scene = cubes("solid", a={"force": (0, 0, 1)})
    scene.add_pin("a", vertices=[0], until=0.075)
    verdict = audit(at_rest(scene))["momentum"]
    assert (sorted(verdict.faults), verdict.left_out) == ([9, 10], ("a",))


@pytest.mark.parametrize(("speed", "wrong"), [(0.04, False), (0.9, True)])
def test_a_body_in_the_barrier_may_settle_but_not_be_launched(speed, wrong):
    run = at_rest(cubes(gravity=(0, 0, -G), dt=1e-4))
    run._frames.body_forces[1, :, 2] = 1, 0, -1
    run.velocities[1:, A, 2], run.positions[1:, A, 2] = speed, run.positions[1:, A, 2] + 9e-4
    assert ("energy" in faults(run)) == wrong


def test_energy_that_was_lost_may_not_come_back_unless_a_barrier_held_it():
    run = at_rest(cubes(a={"spin": (0, 0, 3600)}))
    run.velocities[4] *= 0.9
    assert faults(run) == {"energy": list(range(5, FRAMES))}
    lost = 0.19 * 0.5 * (0.1**2 / 6) * (20 * np.pi) ** 2  # of ½Iω²
    assert f"gained {lost:.3g} J" in audit(run)["energy"].faults[5]
    run._frames.vertex_forces[4, 0, 0] = lost / run.settings.gap
    assert faults(run) == {}


def test_elastic_energy_counts_and_a_body_force_may_do_work():
    run = at_rest(cubes("solid", a={"force": (0, 10, 0)}))
    run.stats["elastic_energy"][-1] = 1
    assert faults(run)["energy"] == [10]
    run.positions[-1, A, 1] += 0.1
    assert "energy" not in faults(run)


def test_energy_is_judged_again_once_a_script_has_ended():
    scene = cubes()
    scene.add_collider("bat", box={}, position=(0, 5, 0), motion=[{"time": 0.045, "translate": (1, 0, 0)}])
    run = at_rest(scene)
    run.velocities[3:, A, 1], run.velocities[9:, A, 1] = 1, 2
    verdict = audit(run)["energy"]
    assert (sorted(verdict.faults), verdict.unjudged) == ([9, 10], {"a script can do work": 5})


@pytest.mark.parametrize(
    ("scale", "wrong"),
    [((1, 1, 0.992), False), ((1, 1, 0.988), True), ((1.02, 1, 1), True), ((1, 1, -1), True)],
)
def test_a_rigid_body_may_turn_but_not_strain(scale, wrong):
    run = at_rest(cubes())
    run.positions[-1, A] *= scale
    turn(run, A, 70, (0.6, 0.8, 0), 0)
    assert ("rigid_shape" in faults(run)) == wrong


@pytest.mark.parametrize(
    ("kind", "free"),
    [("weld", ()), ("hinge", ("spin",)), ("ball", ("spin", "tilt")), ("slider", ("slide",))],
)
@pytest.mark.parametrize("other", ["b", "world"])
@pytest.mark.parametrize("move", ["spin", "tilt", "slide", "shift"])
def test_a_joint_drifts_by_what_it_forbids(kind, free, other, move):
    scene, point = cubes(), (0.07, 0, 0)
    scene.add_joint(kind, ("a", other), point=point, axis=(0, 0, 1))
    run = at_rest(scene)
    turn(run, A, 2, {"spin": (0, 0, 1), "tilt": (0, 1, 0)}.get(move, (0, 0, 0)), point)
    run.positions[-1, A] += {"slide": (0, 0, 2e-3), "shift": (0, 2e-3, 0)}.get(move, 0)
    if other == "b":
        turn(run, slice(None), 40, (0.6, 0, 0.8), 0)
    assert faults(run).get("joint_drift") == (None if move in free else [10])


def test_check_reports_wrong_motion_between_frames_that_are_clear(cli):
    def leap(time, points):
        return points + np.outer(np.arange(16) < 8, (0.5, 0, 0)) * (time > 0.025)

    write_run(Path("leap"), cubes(), leap, count=6)
    done = cli("check", "leap", "--json")
    assert (done.status, done.json["status"], done.json["intersecting_frames"]) == (3, "wrong_motion", 0)
    path = done.json["motion"]["passing_through"]
    assert (path["judged_frames"], path["faulty_frames"], path["faults"][0]["frame"]) == (5, 1, 3)
    assert "passing through: WRONG in 1 of 5 frames" in cli("check", "leap").out
    assert "frame 3, at 0.03 s" in done.err and "passes through" in done.err


def test_check_says_what_it_could_not_judge(cli, falling):
    cs.simulate(cubes(duration=0.2), "still")
    done = cli("check", "still")
    assert done.status == 0 and "passing through: could not be judged in 2 frames" in done.out
