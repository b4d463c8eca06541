"""Attachments, soft pins, pins with a parent, and numbers that vary over a body. Most share one program."""

import jax
import meshio
import numpy as np
import pytest
from scipy.integrate import cumulative_trapezoid, solve_ivp
from scipy.interpolate import interp1d
from scipy.spatial.transform import Rotation

pytest.importorskip("ipctk")
from judging import G, assert_clear, assert_converged, assert_near

import cubicsim as cs
from cubicsim.audit.bodies import AffineFit
from cubicsim.audit.checking import audit
from cubicsim.description.masses import rigid_frame

line, box, sheet = cs.shapes.line, cs.shapes.box, cs.shapes.sheet


def with_bystanders(scene):
    """They stand far off, and have whatever else would make this scene's program one of its own."""
    even = {"young": [1e6] * 3, "density": [1e3] * 3, "radius": [1e-3] * 3, "friction": [0.3] * 3}
    scene.add_rod("by-cord", line((0, 5, 2), (0, 5, 1.9), 2), **even)
    scene.add_shell("by-sheet", sheet(0.1), position=(1, 5, 2), thickness=[1e-3] * 4)
    scene.add_rigid("by-block", box(0.01), position=(0, 5, 2.01))
    scene.add_joint("weld", ("by-block", "world"))
    scene.add_attachment("by-cord", "by-block", vertices=[0])
    scene.add_pin("by-sheet", vertices=range(4), stiffness=1e4)
    return scene


def simulated(scene, **options):
    run = cs.simulate(with_bystanders(scene), **options)
    assert run.status == "ok"
    assert_converged(run)
    assert {check: verdict.faults for check, verdict in audit(run).items() if verdict.faults} == {}
    print(f"\nNewton {run.stats['newton_iterations'].mean():.1f}, CG {run.stats['cg_iterations'].mean():.0f}")
    return run


def carried(run, name, point):
    """Where a point that is fixed in a rigid body goes."""
    return AffineFit(run, run._surface.number_of[name]).at(np.array([point]), run.body(name).positions)[:, 0]


def momenta(run, names):
    """Linear, and angular about the origin, in each frame."""
    linear, angular = 0, 0
    for name in names:
        body, number = run.body(name), run._surface.number_of[name]
        masses, x, v = run._masses[number], body.positions, body.velocities
        if (described := run._description.bodies[number]).kind == "rigid":
            x, v = (AffineFit(run, number).at(rigid_frame(described).nodes, each) for each in (x, v))
            masses = np.full(4, body.mass / 4)
        linear, angular = linear + masses @ v, angular + masses @ np.cross(x, v)
    return linear, angular


def arm_cord_and_mass(scene, angle, **arm):
    """A 0.4 m arm from the origin, `angle` from the vertical, with 0.5 kg on 0.3 m of cord from its tip."""
    down = np.array([np.sin(angle), 0, -np.cos(angle)])
    tip, end = 0.4 * down, 0.4 * down - (0, 0, 0.3)
    scene.add_rigid(
        "arm", box((0.02, 0.02, 0.4)), position=tip / 2, rotation=(0, -np.degrees(angle), 0), mass=1, **arm
    )
    scene.add_rod("cord", line(tip, end, 6), radius=3e-4, young=2e10)
    scene.add_rigid("mass", box(0.02), position=end, mass=0.5)
    scene.add_attachment("cord", "arm", vertices=[0])
    scene.add_attachment("cord", "mass", vertices=[6])
    return tip, end


def test_a_mass_on_a_cord_from_a_swinging_arm_is_a_double_pendulum():
    scene, start = cs.Scene(dt=2e-3, duration=2, integrator="bdf2"), np.radians(30)
    tip, end = arm_cord_and_mass(scene, start)
    scene.add_joint("hinge", ("arm", "world"), point=(0, 0, 0), axis=(0, 1, 0))
    run = simulated(scene)
    inertia, mixed = 0.4**2 / 3 + 0.02**2 / 12 + 0.5 * 0.4**2, 0.5 * 0.4 * 0.3

    def rates(_, y):
        cos, sin = np.cos(y[0] - y[1]), np.sin(y[0] - y[1])
        torques = (
            -mixed * sin * y[3] ** 2 - 0.4 * G * np.sin(y[0]),
            mixed * sin * y[2] ** 2 - 0.15 * G * np.sin(y[1]),
        )
        return [*y[2:], *np.linalg.solve([[inertia, mixed * cos], [mixed * cos, 0.5 * 0.3**2]], torques)]

    angles = solve_ivp(
        rates, (0, run.times[-1]), [start, 0, 0, 0], t_eval=run.times, rtol=1e-10, atol=1e-12
    ).y
    expected = np.array([0.4, 0.3]) @ np.sin(angles[:2])
    error = abs(run.body("mass").center_of_mass[:, 0] - expected).max() / abs(expected).max()
    assert_near("the mass's path, over its swing", error, 0, abs=0.02)
    ends = np.stack([carried(run, "arm", tip), carried(run, "mass", end)], 1)
    assert_near("drift, m", abs(run.body("cord").positions[:, [0, 6]] - ends).max(), 0, abs=5e-5)


def test_a_free_arm_that_whirls_a_mass_keeps_its_momentum():
    scene = cs.Scene(dt=2e-3, duration=1, integrator="bdf2", gravity=(0, 0, 0))
    arm_cord_and_mass(scene, np.radians(30), velocity=(0.2, 0.3, 1), spin=(60, -120, 0))
    run = simulated(scene)
    assert np.linalg.norm(run.body("mass").velocities[-1].mean(axis=0)) > 0.3
    for label, each, allowed in zip(
        ("momentum", "spin"), momenta(run, ("arm", "cord", "mass")), (1e-4, 0.02), strict=True
    ):
        assert_near(
            label, np.linalg.norm(each - each[0], axis=1).max() / np.linalg.norm(each[0]), 0, abs=allowed
        )


@pytest.mark.parametrize("mass", [1e-3, 1, 1e3])
def test_an_attachment_holds_at_any_load(mass):
    """The cord is as stiff as it must be, and weighs 0.3 g."""
    scene = cs.Scene(duration=1.5)
    scene.add_collider("ceiling", box(1), position=(0, 0, 0.5))
    scene.add_rod("cord", line((0, 0, 0), (0, 0, -0.1), 4), young=3e8 * mass, damping=0.01)
    scene.add_rigid("load", box(0.1), position=(0, 0, -0.15), mass=mass)
    scene.add_attachment("cord", "ceiling", vertices=[0])
    scene.add_attachment("cord", "load", vertices=[4])
    run = simulated(scene)
    end, weight = run.body("cord").positions[:, -1], G * (mass + run.body("cord").mass / 2)
    assert_near("drift, m", abs(end - carried(run, "load", (0, 0, -0.1))).max(), 0, abs=5e-5)
    assert_near("stretch", -0.1 - end[-1, 2], weight * 0.1 / (3e8 * mass * np.pi * 1e-6), rel=0.02)


@pytest.mark.parametrize("held_by", ["pin", "collider", "rigid"])
def test_springs_at_four_vertices_sag_and_bounce_as_a_mass_on_a_spring(held_by):
    scene, top = cs.Scene(dt=2e-3, duration=1, integrator="bdf2"), {"inside": [[-1, -1, 0.04], [1, 1, 1]]}
    scene.add_solid("block", box(0.1), young=1e8)
    if held_by == "pin":
        scene.add_pin("block", stiffness=100, **top)
    else:
        scene.add_body("beam", held_by, box(0.1), position=(0, 0, 0.2))
        scene.add_attachment("block", "beam", stiffness=100, **top)
    if held_by == "rigid":
        scene.add_joint("weld", ("beam", "world"))
    run = simulated(scene)
    expected = -G / 400 * (1 - np.cos(20 * run.times))
    assert_near(
        "error over the sag",
        abs(run.body("block").center_of_mass[:, 2] - expected).max() / (G / 400),
        0,
        abs=0.02,
    )


def test_a_soft_pin_follows_its_script_or_its_control_and_lets_go():
    scene = cs.Scene(duration=2.2, integrator="backward-euler")
    scene.add_solid("block", box(0.1))
    motion = [{"time": 0.1, "translate": (0.3, 0, 0)}]
    scene.add_pin("block", name="hand", vertices=range(8), stiffness=200, until=2, motion=motion)
    run = simulated(scene)
    np.testing.assert_allclose(run.body("block").center_of_mass[200], (0.3, 0, -G / 1600), atol=2e-5)
    assert_near("fall", run.body("block").velocities[-1, :, 2].mean(), -0.2 * G, rel=1e-3)
    model, state = scene.build()
    end, _ = cs.rollout(
        model, state, 150, controls={"hand": np.asarray(state.positions[:8]) + np.array([0, 0.2, 0])}
    )
    np.testing.assert_allclose(end.positions[:8].mean(axis=0), (0, 0.2, -G / 1600), atol=2e-5)


OTHERS = {
    "solid": {"mesh": box(0.1, 2), "position": (0, 0, -0.052)},
    "springs": {"mesh": box(0.1, 2), "position": (0, 0, -0.052)},
    "rigid": {"mesh": box(0.1), "position": (0, 0, -0.052)},
    "shell": {"mesh": sheet(0.1, 3), "position": (0, 0, -0.004), "thickness": 3e-3, "young": 1e7},
    "rod": {"mesh": line((0, -0.1, -0.003), (0, 0.1, -0.003), 7), "radius": 3e-3, "young": 1e8},
}
OWN = {
    "shell": {"mesh": sheet((0.1, 0.08), 4), "rotation": (0, 90, 0), "position": (0, 0, 0.05)},
    "rod": {"mesh": line((0, 0.01, 0), (0, 0.01, 0.1), 5), "radius": 2e-3},
    "solid": {"mesh": box((0.004, 0.04, 0.1), (1, 1, 3)), "position": (0, 0, 0.05)},
}


@pytest.mark.parametrize("stiffness", [None, 1e3])
@pytest.mark.parametrize("other", OTHERS)
@pytest.mark.parametrize("own", OWN)
def test_any_two_kinds_fly_on_together(own, other, stiffness):
    scene = cs.Scene(dt=2e-3, duration=0.3, integrator="bdf2", gravity=(0, 0, 0))
    scene.add_body("own", own, velocity=(0.05, 0.02, 0.5), **OWN[own])
    scene.add_body("other", other, spin=(0, 0, 100), **OTHERS[other])
    scene.add_attachment("own", "other", inside=[[-1, -1, -1], [1, 1, 1e-3]], stiffness=stiffness)
    run = simulated(scene)
    linear, angular = momenta(run, ("own", "other"))
    # A gram pulls on up to a kilogram, whose spinning vertices' velocities are rounded too.
    gross = sum(body.mass * abs(body.velocities[0]).max() for body in map(run.body, ("own", "other")))
    assert_near("momentum", abs(linear - linear[0]).max() / gross, 0, abs=1e-4)
    assert_near("spin", abs(angular - angular[0]).max() / (0.05 * abs(linear[0]).max()), 0, abs=0.05)
    apart = np.linalg.norm(run.body("own").center_of_mass - run.body("other").center_of_mass, axis=1)
    assert apart.max() < apart[0] + 0.02  # alone, it would have gone 0.15 m


def test_a_curtain_swings_round_its_rail():
    scene = cs.Scene(duration=3, integrator="backward-euler")
    scene.add_rod("rail", line((0, -0.2, 0), (0, 0.2, 0), 7), radius=5e-3, young=1e10)
    scene.add_pin("rail", vertices=[0, 7])
    scene.add_shell("curtain", sheet(0.2, 5), position=(0.11, 0, 0), damping=1e-3)
    scene.add_attachment("curtain", "rail", vertices=range(6))
    run = simulated(scene)
    hem, rail = run.body("curtain").positions[:, :6], run.body("rail").positions
    hem = hem.copy()
    hem[..., ::2] -= np.stack([interp1d(rail[0, :, 1], rail[..., k])(hem[0, :, 1]) for k in (0, 2)], -1)
    np.testing.assert_allclose(np.hypot(hem[..., 0], hem[..., 2]), 0.01, atol=2e-5)
    np.testing.assert_allclose(hem[..., 1] - hem[0, :, 1], 0, atol=5e-5)
    assert hem[-1, :, 2].max() < -0.009


def test_layers_that_press_on_each_other_stay_where_they_are_attached():
    scene = cs.Scene(duration=0.5)
    scene.add_rigid("bar", box((0.02, 0.3, 0.02)), position=(-0.07, 0, 0))
    scene.add_joint("weld", ("bar", "world"))
    for layer in (0, 1):
        scene.add_shell(f"layer-{layer}", sheet(0.1, 3), position=(0, 0, 1.2e-3 * layer))
        scene.add_attachment(f"layer-{layer}", "bar", vertices=range(4))
    held = simulated(scene).body("layer-1").positions[:, :4]
    assert_near("drift, m", abs(held - held[0]).max(), 0, abs=5e-5)


def test_pins_on_both_sides_of_an_attachment_have_the_last_word():
    scene = cs.Scene(duration=0.3)
    for name, top in (("upper", 0.1), ("lower", 0)):
        scene.add_rod(name, line((0, 0, top), (0, 0, top - 0.1), 4))
    scene.add_attachment("lower", "upper", vertices=[0])
    scene.add_pin("upper", vertices=[4])
    scene.add_pin("lower", vertices=[0], motion=[{"time": 0.2, "translate": (0, 0, -0.02)}])
    assert_near("end", simulated(scene).body("lower").positions[-1, 0, 2], -0.02, abs=1e-6)


def test_a_hook_falls_with_the_triangle_that_tears_under_it():
    for strength, holds in ((1e9, True), (1e4, False)):
        scene = cs.Scene(duration=0.5)
        scene.add_shell("sheet", sheet(0.1, 3), tear_stress=strength, young=1e7)
        scene.add_pin("sheet", vertices=[k for k in range(16) if k not in (5, 6, 9, 10)])
        scene.add_rod("hook", line((0.005, -0.005, -0.003), (0.005, -0.005, -0.1), 2), density=1e7, young=1e9)
        scene.add_attachment("hook", "sheet", vertices=[0])
        run = cs.simulate(scene)
        speed = -run.body("hook").velocities[-1, :, 2].mean()
        assert_near("its speed", speed, 0 if holds else 0.5 * G, abs=0.2)


def test_a_robots_motor_bears_what_hangs_from_its_hand(tmp_path):
    pytest.importorskip("mujoco")
    (tmp_path / "arm.urdf").write_text(
        """<robot name="r"><link name="base"/><link name="tool"/>
        <link name="boom"><collision><origin xyz="0.2 0 0"/><geometry><box size="0.4 0.02 0.02"/></geometry>
        </collision><inertial><origin xyz="0.2 0 0"/><mass value="1"/>
        <inertia ixx="1e-4" iyy="0.013" izz="0.013" ixy="0" ixz="0" iyz="0"/></inertial></link>
        <joint name="lift" type="continuous"><parent link="base"/><child link="boom"/>
        <axis xyz="0 1 0"/></joint>
        <joint name="mount" type="fixed"><parent link="boom"/><child link="tool"/>
        <origin xyz="0.4 0 0"/></joint>
        </robot>"""
    )
    scene = cs.Scene(duration=1)
    scene.add_robot("arm", tmp_path / "arm.urdf", hold=True)
    scene.add_solid("load", box(0.1), position=(0.4, 0, -0.08))
    scene.add_attachment("load", "arm/tool", inside=[[-1, -1, -0.04], [1, 1, 1]])
    model, state = with_bystanders(scene).build()
    reports = cs.rollout(model, state, 100)[1].reports
    assert_near("torque", abs(reports.motor_forces[-1]).max(), G * (0.2 + 0.4), rel=0.02)


def cantilever(length, load, rigidity):
    """The tip's deflection by beam theory, from functions of the place along it."""
    x = np.linspace(0, length, 4001)
    shear = cumulative_trapezoid(load(x)[::-1], x, initial=0)
    moment = cumulative_trapezoid(shear, x, initial=0)[::-1]
    return np.trapezoid(moment * (length - x) / rigidity(x), x)


GRADES = {
    "young": lambda x: 4e9 * (1 - 4 * x),
    "density": lambda x: 500 + 5000 * x,
    "radius": lambda x: 3e-3 * (1 - 2.5 * x),
    "thickness": lambda x: 4e-3 * (1 - 2.5 * x),
}


@pytest.mark.parametrize("kind", ["rod", "shell"])
@pytest.mark.parametrize("varied", ["young", "density", "size", "all"])
def test_a_graded_beams_deflection(kind, varied):
    size = "radius" if kind == "rod" else "thickness"
    keys = {"young": "young", "density": "density", "size": size}
    young, density, width = (
        GRADES[key] if varied in (name, "all") else lambda x, key=key: GRADES[key](0 * x)
        for name, key in keys.items()
    )
    mesh = line((-0.005, 0, 0), (0.2, 0, 0), 41) if kind == "rod" else sheet((0.205, 0.01), (41, 2))
    x = mesh.points[:, 0] = mesh.points[:, 0] - mesh.points[:, 0].max() + 0.2
    scene = cs.Scene(duration=1, tolerance=1e-4, integrator="backward-euler")
    scene.add_body("beam", kind, mesh, young=young(x), density=density(x), poisson=0, **{size: width(x)})
    scene.add_pin("beam", inside=[[-1, -1, -1], [1e-6, 1, 1]])

    def section(x):
        return np.pi * width(x) ** 2 if kind == "rod" else width(x)

    gyration = 4 if kind == "rod" else 12
    expected = cantilever(
        0.2, lambda x: G * density(x) * section(x), lambda x: young(x) * section(x) * width(x) ** 2 / gyration
    )
    assert_near(
        "deflection", -simulated(scene).body("beam").positions[-1, x > 0.199, 2].mean(), expected, rel=0.02
    )


def test_a_hanging_solid_takes_its_grades_from_its_file(tmp_path):
    mesh = box((0.02, 0.02, 0.2), (2, 2, 20))
    depth = 0.1 - mesh.points[:, 2]
    data = {"E": 1e6 * (0.1 + 4 * depth), "heavy": depth / 0.2, "top": (depth < 1e-9).astype(np.int32)}
    meshio.write_points_cells(tmp_path / "bar.vtu", mesh.points, {"tetra": mesh.tets}, data)
    scene, density = (
        cs.Scene(duration=1, tolerance=1e-4, integrator="backward-euler"),
        {"data": "heavy", "range": (500, 2000)},
    )
    scene.add_solid("bar", tmp_path / "bar.vtu", young="E", density=density, poisson=0)
    scene.add_pin("bar", group="top")
    bar, s = simulated(scene).body("bar"), np.linspace(0, 0.2, 2001)
    below = 500 * (0.2 - s) + 3750 * (0.04 - s**2)
    assert_near("mass", bar.mass, below[0] * 4e-4, rel=1e-3)
    expected = np.trapezoid(G * below / (1e6 * (0.1 + 4 * s)), s)
    assert_near("stretch", -0.1 - bar.positions[-1, depth > 0.199, 2].mean(), expected, rel=0.02)


def test_a_puck_stops_where_a_floor_that_roughens_has_taken_its_energy():
    scene, floor = cs.Scene(dt=2e-3, duration=1), sheet((1.2, 0.4), (3, 1))
    scene.add_collider("floor", floor, position=(0.5, 0, 0), friction=0.5 * (floor.points[:, 0] + 0.6))
    scene.add_rigid("puck", box((0.04, 0.04, 0.005)), position=(0, 0.05, 0.00345), velocity=(1.5, 0, 0))
    travel = simulated(scene).body("puck").center_of_mass[-1, 0]
    assert_near("travel", travel, np.sqrt(0.1**2 + 1.5**2 / (0.5 * G)) - 0.1, rel=0.02)


def test_a_sheets_own_friction_holds_only_where_it_touches():
    """Its two halves are apart, and one is slippery."""
    half = sheet(0.1, 2)
    mesh = cs.Mesh(
        np.vstack([half.points, half.points + np.array([0, 0.2, 0])]),
        np.vstack([half.triangles, half.triangles + 9]),
    )
    scene = cs.Scene(duration=0.5, gravity=(3, 0, -G))
    scene.add_collider("floor", cs.shapes.plane())
    scene.add_shell("halves", mesh, position=(0, 0, 1.45e-3), friction=np.repeat([0, 0.5], 9))
    speeds = simulated(scene).body("halves").velocities[-1, :, 0]
    np.testing.assert_allclose(speeds, np.repeat([1.5, 0], 9), atol=5e-3)


@pytest.mark.parametrize("floor", [cs.shapes.plane(), sheet(1.0)], ids=["plane", "mesh"])
def test_a_wedge_of_a_sheet_lies_and_bears_a_block_at_its_own_thickness(floor):
    scene, mesh = cs.Scene(duration=0.6), sheet(0.2, (4, 2))
    half = np.where(mesh.points[:, 0] > -0.01, 0.01, 0.002)
    scene.add_collider("floor", floor, position=(0.3, -0.1, 0))
    scene.add_shell("mat", mesh, position=(0, 0, 0.012), thickness=2 * half, young=1e4)
    scene.add_rigid("block", box(0.02), position=(0.06, 0.03, 0.04))
    run = simulated(scene)
    ends = abs(mesh.points[:, 0]) > 0.09
    np.testing.assert_allclose(run.body("mat").positions[-1, ends, 2], half[ends] + 9e-4, atol=2e-4)
    assert_near("the block's height", run.body("block").center_of_mass[-1, 2], 0.0318, abs=3e-4)


def walker(time):
    """The rotation and the travel of something that walks, bobs and sways."""
    turn = Rotation.from_rotvec(np.outer(0.3 * np.sin(2 * np.pi * time), (0, 0, 1)))
    return turn, np.column_stack(
        [0.8 * time**2 / (0.3 + time), 0 * time, 0.02 * (1 - np.cos(4 * np.pi * time))]
    )


@pytest.mark.parametrize("driven_by", ["motion", "frames", "controls"])
def test_a_cape_stays_on_a_walking_collider_and_then_falls_freely(driven_by, tmp_path):
    cape, torso, times = sheet((0.4, 0.3), (8, 6)), box((0.2, 0.3, 0.6)), np.arange(151) / 100
    faces = {True: "", False: ""}
    for face in cape.triangles:
        faces[bool(cape.points[face, 0].max() < -0.14)] += "f {} {} {}\n".format(*face + 1)
    points = "".join("v {} {} {}\n".format(*point) for point in cape.points)
    (tmp_path / "cape.obj").write_text(f"{points}g collar\n{faces[True]}g hem\n{faces[False]}")
    turn, travel = walker(times)
    poses = torso.points @ turn.as_matrix().mT + travel[:, None]
    keys = [
        {"time": t, "translate": x, "rotate": r}
        for t, x, r in zip(times, travel, turn.as_rotvec(True), strict=True)
    ]
    script = {"motion": keys, "frames": {"times": times, "positions": poses}}
    scene = cs.Scene(duration=1.5)
    scene.add_collider("torso", torso, **{key: script[key] for key in script if key == driven_by})
    scene.add_shell("cape", tmp_path / "cape.obj", rotation=(0, 90, 0), position=(-0.105, 0, 0.08), young=1e5)
    scene.add_pin("cape", group="collar", parent="torso", until=1.0)
    run = simulated(scene, controls={"torso": poses[1:]} if driven_by == "controls" else None)
    assert_clear(run)
    cloth = run.body("cape")
    collar = cloth.positions[:101, :14]
    expected = (collar[0] @ turn.as_matrix().mT + travel[:, None])[:101]
    assert_near("drift, m", abs(collar - expected).max(), 0, abs=1e-6)
    velocity = momenta(run, ["cape"])[0] / cloth.mass
    fall = (velocity[-1] - velocity[-11]) / 0.1  # by then it is below the torso
    assert_near("error of its fall", np.linalg.norm(fall - (0, 0, -G)) / G, 0, abs=1e-4)


def swing(**settings):
    scene = cs.Scene(**settings)
    scene.add_rod("cord", line((0, 0, 0), (0.1, 0, -0.2), 4), young=np.linspace(1e7, 3e7, 5))
    scene.add_rigid("mass", box(0.04), position=(0.11, 0, -0.22))
    scene.add_shell(
        "tag", sheet(0.04), position=(0.11, 0, -0.25), thickness=[1e-3, 2e-3, 1e-3, 3e-3], young=1e7
    )
    scene.add_rod("tail", line((0.12, 0.01, -0.255), (0.12, 0.01, -0.3), 2), radius=3e-3)
    scene.add_pin("cord", name="hook", vertices=[0], stiffness=50)
    scene.add_attachment("cord", "mass", vertices=[4])
    scene.add_attachment("tag", "mass", name="clip", vertices=range(4), stiffness=2)
    scene.add_attachment("tail", "tag", vertices=[0])
    return with_bystanders(scene)


def test_a_resumed_run_is_the_same(tmp_path):
    whole = cs.simulate(swing(duration=0.2))
    cs.simulate(swing(duration=0.1), out=tmp_path / "run")
    resumed = cs.simulate(swing(duration=0.2), out=tmp_path / "run", resume=True)
    np.testing.assert_array_equal(resumed.positions, whole.positions)


def lowest(model, state, scales):
    values = {
        "pins.hook.stiffness": 50 * scales[0],
        "attachments.clip.stiffness": 2 * scales[1],
        "bodies.cord.young": 1e7 * (1 + scales[2] * np.linspace(0, 2, 5)),
        "bodies.tag.thickness": 1e-3 * (1 + scales[3] * np.array([0, 1, 0, 2])),
        "bodies.mass.mass": 0.064 * scales[4],
    }
    return cs.rollout(model.with_values(values), state, 12)[0].positions[model.body("tail").vertices[-1], 2]


def test_gradients_agree_with_finite_differences():
    model, state = swing(tolerance=1e-5).build()
    gradient = jax.grad(lambda scales: lowest(model, state, scales))(np.ones(5, np.float32))
    steps = 0.03 * np.eye(5)
    expected = [(lowest(model, state, 1 + h) - lowest(model, state, 1 - h)) / 0.06 for h in steps]
    print(f"\ngradient {gradient}, expected {np.array(expected)}")
    np.testing.assert_allclose(gradient, expected, rtol=0.02, atol=1e-6)


def test_a_batch_agrees_with_its_worlds_alone():
    model, state = swing(tolerance=1e-4).build()
    scales = np.random.default_rng(0).uniform(0.5, 2, (3, 5)).astype(np.float32)
    together = jax.vmap(lambda scales: lowest(model, state, scales))(scales)
    assert np.ptp(together) > 1e-3
    np.testing.assert_allclose(together, [lowest(model, state, each) for each in scales], atol=2e-5)


def outcome(name, ghosts=(), **parameters):
    run = simulated(cs.load_scene(name, **parameters))
    assert_clear(run, ghosts)
    return run.metrics


def test_the_gallerys_hooks_bear_the_hammocks_weight():
    assert_near(
        "borne", outcome("hammock", **{"simulation.integrator": "backward-euler"})["borne"], 1, rel=0.02
    )


def test_the_gallerys_cape_stays_on_and_then_falls():
    metrics = outcome("cape")
    assert metrics["slip"] < 1e-6 and metrics["fallen"]


def test_the_gallerys_tapered_rods_sag_as_beams():
    metrics = outcome("taper", ghosts=["wall"])
    for name in ("tapered", "even", "clubbed"):
        assert_near(name, metrics[name], metrics[f"{name}_expected"], rel=0.02)
