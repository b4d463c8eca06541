"""Runs that the whole-array solver stopped resume on the engine. That solver wrote the fixtures."""

import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cubicsim as cs
from cubicsim.building.setup import Setup
from cubicsim.engine.clocks import TIME
from cubicsim.engine.collision import pairs
from cubicsim.engine.dofs import turns
from cubicsim.engine.dofs.vertices import REMAINDER, VALUE
from cubicsim.engine.events import stops
from cubicsim.engine.events.seams import APART
from cubicsim.engine.events.tears import TORN
from cubicsim.engine.potentials.adhesion import BONDED
from cubicsim.engine.potentials.motors import MOTION_OF
from cubicsim.kernel.machines import fields_of
from cubicsim.model.state import name_of
from cubicsim.run.checkpoints import state_in
from cubicsim.run.simulation import run_scene
from cubicsim.store.encoding import decode, encode, first_difference
from cubicsim.store.layout import Damaged
from cubicsim.store.migrations import described_as_stored, migrated

FIXTURES = Path(__file__).parents[1] / "fixtures"
DURATIONS = {"materials": 0.5, "impacts": 0.3}
# m: how far each body may end from where the release took it
TOLERANCES = {
    "materials": {"bar": 5e-6, "strip": 5e-5, "wire": 5e-6, "shaft": 1e-6, "paper": 2e-5}
    | {"left": 1e-4, "right": 5e-4, "wheel": 1e-6, "block": 5e-7},
    "impacts": {"grain": 2e-5, "faceted": 1e-6, "box": 1e-6, "ball": 2e-3},
}


def checkpoint_in(folder):
    (path,) = folder.glob("checkpoint-*.npz")
    return dict(np.load(path))


def stored(name):
    return checkpoint_in(FIXTURES / f"format-1-{name}")


@cache
def setup_of(name):
    return Setup(cs.open_run(FIXTURES / f"format-1-{name}")._description)


def table_of(name, table, checkpoint=None):
    return state_in(setup_of(name), checkpoint or stored(name))[name_of(table)]


def multipliers_of(name, potential, checkpoint=None):
    ((elements, placed),) = (
        own for own in setup_of(name).elements.items() if own[0].potential.name == potential
    )
    return table_of(name, elements.memory.latest, checkpoint)[placed.places].T


def copied(name, tmp_path, changes=None):
    folder = shutil.copytree(FIXTURES / f"format-1-{name}", tmp_path / "run")
    if changes:
        np.savez(*folder.glob("checkpoint-*.npz"), **stored(name) | changes)
    return folder


def resumed(name, tmp_path, changes=None, as_released=True):
    """The release's BDF2 had no rules for stops or for turns. Without them, only the state can differ."""
    scene = cs.load_scene(FIXTURES / f"format-1-{name}.toml", **{"simulation.duration": DURATIONS[name]})
    with pytest.MonkeyPatch.context() as patch:
        if as_released and name == "materials":
            patch.setattr(turns, "ROUTINES", {})
            patch.setattr(stops, "judge", no_judge)
        return run_scene(scene, copied(name, tmp_path, changes), resume=True)


def no_judge(island):
    pass


def test_a_released_run_goes_on_under_todays_rules(tmp_path):
    reference = np.load(FIXTURES / "format-1-materials-resumed.npz")
    run = resumed("materials", tmp_path, as_released=False)
    for name in run.bodies:
        own, whips = run.body(name), name in ("left", "right")  # their turns now take shorter substeps
        off = abs(own.positions[-1] - reference["positions"][own.vertices]).max(initial=0)
        assert off < (2e-2 if whips else 2e-3), name
    assert run.status == "ok"
    assert np.array_equal(run._frames.torn[-1], reference["torn"])


def astray(name, run):
    """The bodies that end elsewhere, or in another state, than the release left them."""
    reference, found = np.load(FIXTURES / f"format-1-{name}-resumed.npz"), set()
    assert run.times[-1] == pytest.approx(reference["time"])
    for body, tolerance in TOLERANCES[name].items():
        own = run.body(body)
        errors = [abs(own.positions[-1] - reference["positions"][own.vertices]).max() / tolerance]
        if len(reference["material"]):
            _, strain, twist = reference["material"][own.vertices].T
            # The twist is compared away from a clamp that turns.
            errors += [
                abs(own.plastic_strain[-1] - strain).max() / 1e-4,
                abs(own.twist[-1] - twist).max(),
            ]
        found |= {body} if max(errors) > 1 else set()
    found |= set() if np.array_equal(run._frames.torn[-1], reference["torn"]) else {"torn"}
    return found | (set() if np.allclose(run.joint_positions[-1], reference["joint_positions"]) else {"axle"})


def assert_frames_are_kept(name, folder):
    for path in (FIXTURES / f"format-1-{name}").glob("*.bin"):
        before, after = path.read_bytes(), (folder / path.name).read_bytes()
        assert len(after) > len(before) and after.startswith(before), path.name


@pytest.mark.parametrize("name", DURATIONS)
def test_a_released_run_keeps_its_frames_and_ends_where_the_release_took_it(tmp_path, name):
    run = resumed(name, tmp_path)
    assert_frames_are_kept(name, run.folder)
    assert astray(name, run) == set() and run.status == "ok" and run.summary["unconverged_steps"] == 0
    own = checkpoint_in(run.folder)
    assert migrated(setup_of(name), own) is own


@pytest.mark.parametrize(
    ("name", "array", "body"),
    [
        ("materials", "time", "shaft"),
        ("materials", "velocities", "wheel"),
        ("materials", "joints", "axle"),
        ("materials", "history.displacement", "wire"),
        ("materials", "history.velocities", "wire"),
        ("materials", "history.weight", "wire"),
        ("materials", "memory.contacts.traction", "block"),
        ("materials", "memory.duals['creases.state']", "strip"),
        ("materials", "memory.duals['plastic_membrane.state']", "strip"),
        ("materials", "memory.duals['plastic_solid.state']", "bar"),
        ("materials", "memory.duals['plastic_stretch.state']", "wire"),
        ("materials", "memory.duals['rod_twist.state']", "shaft"),
        ("materials", "memory.torn.items", "right"),
        ("impacts", "spins", "grain"),
        ("impacts", "history.velocities", "ball"),
        ("impacts", "rebound.tries", "ball"),
    ],
)
def test_the_tolerances_notice_what_is_dropped(tmp_path, name, array, body):
    assert body in astray(name, resumed(name, tmp_path, {array: 0 * stored(name)[array]}))


def test_what_the_next_step_would_find_again_is_carried_too():
    old, setup = stored("materials"), setup_of("materials")
    assert_array_equal(table_of("materials", VALUE)[setup.nodes.of_vertex], old["positions"])
    assert_array_equal(table_of("materials", REMAINDER)[setup.nodes.of_vertex], old["remainder"])
    assert_array_equal(table_of("materials", TIME), [[old["time"], old["time_remainder"]]])
    assert_array_equal(table_of("materials", MOTION_OF.latest).T[1:], old["joint_motion"])
    assert_array_equal(table_of("materials", TORN.latest)[setup.tears.places, 0], old["memory.torn.items"])
    assert_array_equal(
        table_of("materials", APART.latest)[setup.tears.mate_places, 0], old["memory.torn.apart"]
    )
    for potential in "joints", "stitches":
        assert_array_equal(multipliers_of("materials", potential), old[f"memory.duals[{potential!r}]"])

    old, nodes = stored("impacts"), setup_of("impacts").nodes
    bonded = table_of("impacts", BONDED.latest)[nodes.of_vertex, 0]
    assert bonded.sum() == 4 and np.array_equal(bonded, old["memory.bonds"][0] > 0)
    is_grain = fields_of(pairs.PAIR, table_of("impacts", pairs.PAIR)).nodes[:, 0] == nodes.of_vertex[0]
    (contact,) = np.flatnonzero(old["memory.contacts.pairs.vertices"][0, : old["memory.length"]] == 0)
    roll = old["memory.contacts.traction"][3:6, contact]
    assert roll.any() and np.array_equal(table_of("impacts", pairs.ROLL_ANCHOR)[is_grain], [roll])


def test_generalized_alpha_goes_on_with_its_rates(tmp_path):
    """The ball's impact took the history's weight, but the grain's rates are those of a steady roll."""
    weight = {"history.weight": np.float32(1)}
    assert "grain" not in astray("impacts", resumed("impacts", tmp_path / "with", weight))
    without = weight | {"history.rates": 0 * stored("impacts")["history.rates"]}
    assert "grain" in astray("impacts", resumed("impacts", tmp_path / "without", without))


def test_a_run_from_before_joint_friction_resumes():
    old = stored("materials")
    joints = old["memory.duals['joints']"][:8]
    old = {name: own for name, own in old.items() if name != "joint_motion"} | {
        "memory.duals['joints']": joints
    }
    assert_array_equal(multipliers_of("materials", "joints", old), [*joints, [0]])
    assert_array_equal(table_of("materials", MOTION_OF.latest, old), [[*old["joints"], 0, 0, 0, 0, 0]])


def test_a_run_of_the_first_release_resumes_in_mid_lift_with_its_grip_and_its_motors_loads(tmp_path):
    assert_array_equal(multipliers_of("gripper", "joints")[7:8], stored("gripper")["memory.duals['joints']"])
    scene = cs.load_scene("gripper", **{"simulation.fps": 2})
    run = cs.simulate(scene, copied("gripper", tmp_path), resume=True)
    unbroken = cs.simulate(scene._with({"simulation.integrator": "backward-euler"}))
    assert_frames_are_kept("gripper", run.folder)
    assert run.metrics["held"] and run.summary["unconverged_steps"] == 0
    # The release held the block 0.1 mm further from each pad.
    assert_allclose(run.positions, unbroken.positions, rtol=0, atol=2e-4)


def test_contacts_become_the_pairs_that_a_search_finds(tmp_path):
    """One whose nodes were in another order would be found again, and push twice."""
    cs.simulate(cs.load_scene("gripper", **{"simulation.fps": 2, "simulation.duration": 0.5}), tmp_path)
    found, old = checkpoint_in(tmp_path), stored("gripper")
    searched = found[name_of(pairs.PAIR)][
        found[name_of(pairs.LISTED)][: found[name_of(pairs.LENGTH)][0, 0], 0]
    ]
    carried = table_of("gripper", pairs.PAIR)
    assert len(carried) == np.count_nonzero(old["memory.contacts.load"][: old["memory.length"]])
    assert {pairs.POINT_TRIANGLE, pairs.EDGE_EDGE} <= set(fields_of(pairs.PAIR, carried).kind)
    assert set(map(tuple, carried)) <= set(map(tuple, searched))
    grips = old["memory.contacts.grip"].T[np.flatnonzero(old["memory.contacts.load"][: old["memory.length"]])]
    assert grips.any() and np.array_equal(abs(table_of("gripper", pairs.ANCHOR)[:, 1:]), abs(grips))

    # The same contacts, with the two edges of each in the other order.
    swapped, edges = dict(old), old["memory.contacts.pairs.edges"]
    for name, rows, sign in [
        ("pairs.vertices", [1, 0, 3, 2], 1),
        ("weights", [1, 0, 3, 2], -1),
        ("force", [0, 1, 2], -1),
        ("grip", [0, 1, 2], -1),
    ]:
        own = old[key := f"memory.contacts.{name}"]
        swapped[key] = np.where(edges, sign * own[rows], own)
    for table in pairs.PAIR, pairs.DUAL, pairs.ANCHOR:
        assert_array_equal(table_of("gripper", table, swapped), table_of("gripper", table))


def with_robot(duration, **changes):
    pytest.importorskip("mujoco")
    return cs.load_scene(FIXTURES / "format-1-robot.toml", **{"simulation.duration": duration} | changes)


def test_a_released_run_goes_on_with_its_robot_as_it_was_read(tmp_path, caplog):
    """Its wheel has 16 sides, and a free box starts within a table, which a new run may not."""
    folder, reference = copied("robot", tmp_path), np.load(FIXTURES / "format-1-robot-resumed.npz")
    with pytest.raises(cs.SceneError, match="'r/table' and 'r/sunk' intersect"):
        cs.simulate(with_robot(0.1), tmp_path / "new", resume=True)
    for duration in 0.1, 0.15:  # the second time, the checkpoint is the engine's own
        run = cs.simulate(with_robot(duration), folder, resume=True)
    assert "the robot 'r' as an earlier release read it" in caplog.text
    assert_frames_are_kept("robot", folder)
    assert_allclose(run.positions[-1], reference["positions"], rtol=0, atol=2e-4)
    assert_allclose(run.joint_positions[-1], reference["joint_positions"], rtol=0, atol=0.01)


@pytest.mark.parametrize("change", [{"bodies.box.velocity": (1, 0, 0)}, {"pairs.0.friction": 0.2}])
def test_a_change_beside_a_released_robot_is_refused(tmp_path, change):
    with pytest.raises(cs.SceneError, match=f"has changed: {next(iter(change))}"):
        cs.simulate(with_robot(0.1, **change), copied("robot", tmp_path), resume=True)


def test_a_change_to_the_robot_of_a_new_run_shows():
    first, moved = (
        with_robot(0.1, **{"contact.separate": True, "robots.r.position": (x, 0, 0)}) for x in (0, 0.1)
    )
    stored = decode(encode(first._describe()))
    assert first_difference(stored, described_as_stored(first, stored)) is None
    assert "bodies.r/" in first_difference(stored, described_as_stored(moved, stored))


def test_a_body_from_before_frames_has_the_world_s_axes():
    finger = cs.open_run(FIXTURES / "format-1-gripper").body("left")
    assert_allclose(finger.pose.position, finger.positions.mean(axis=1), atol=1e-9)
    assert_allclose(finger.pose.rotation[0], np.eye(3), atol=1e-9)


# What only saved the release some time, or what the fixture's state has no use for.
_UNREAD = re.compile(
    r"steps_done|memory\.(candidates\..*|accelerations|gains|halvings|contacts\.(pairs\.scale|anchor|origin))"
    r"|rebound\.(began|shortfall)|history\.coasting"
)


@pytest.mark.parametrize("name", [*DURATIONS, "gripper"])
def test_an_array_that_is_missing_or_does_not_fit_is_named(name):
    old = stored(name) | ({"history.weight": np.float32(1)} if name == "impacts" else {})
    for array, own in old.items():
        if _UNREAD.fullmatch(array) or not own.size:
            continue
        spoilt = [None, own[..., None], own.astype(str), np.full(own.shape, np.nan)]
        spoilt += [own[..., :-1], np.zeros((), own.dtype)] if own.ndim else []
        spoilt += [np.full_like(own, -2)] if own.dtype.kind == "i" else []
        spoilt += [np.full_like(own, 10**6)] if own.dtype.kind == "i" and array != "capacity" else []
        for each in spoilt:
            checkpoint = {key: rows for key, rows in (old | {array: each}).items() if rows is not None}
            with pytest.raises(Damaged, match=re.escape(repr(array))):
                state_in(setup_of(name), checkpoint)


def test_a_damaged_checkpoint_is_refused_in_words_and_nothing_is_written(tmp_path):
    with pytest.raises(cs.SceneError, match=r"damaged: the checkpoint's 'history\.weight'.*--overwrite"):
        resumed("materials", tmp_path, {"history.weight": np.float32(2)})
    for path in (FIXTURES / "format-1-materials").iterdir():
        assert (
            path.name.startswith("checkpoint")
            or path.read_bytes() == (tmp_path / "run" / path.name).read_bytes()
        )


def test_a_checkpoint_that_no_solver_wrote_is_refused(tmp_path):
    scene = cs.load_scene(FIXTURES / "format-1.toml", **{"simulation.duration": 0.08})
    with pytest.raises(cs.SceneError, match=r"damaged: the checkpoint's '.*' is missing"):
        cs.simulate(scene, copied("run", tmp_path), resume=True)


def test_opening_a_folder_does_not_import_the_engine_s_tables():
    code = "import sys, cubicsim.store.run; sys.exit('cubicsim.engine.entering' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
