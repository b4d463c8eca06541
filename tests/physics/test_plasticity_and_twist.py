"""Bodies that yield and rods that twist, against closed forms. Bystanders give all the scenes one program."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from judging import assert_clear

import cubicsim as cs
from cubicsim.audit.checking import audit

STEEL = {"young": 200e9, "poisson": 0.3, "density": 7800}
YIELD, HARDENING = 250e6, 2e9
SHEAR = STEEL["young"] / 2.6


def new_scene(**settings):
    return with_bystanders(cs.Scene(**{"gravity": (0, 0, 0)} | settings))


def with_bystanders(scene):
    meshes = {"solid": cs.shapes.box(0.1), "shell": cs.shapes.sheet(0.1, 1)}
    meshes["rod"] = cs.shapes.line((0, 0, 0), (0.1, 0, 0), 2)
    for place, (kind, mesh) in enumerate(meshes.items()):
        scene.add_body(f"idle-{kind}", kind, mesh, position=(place, 20, 5), yield_stress=1e5)
    return scene


def simulated(scene, **options):
    run = cs.simulate(scene, **options)
    stats, summary = run.stats, run.summary
    print(
        f"[{stats['newton_iterations'].mean():.1f} iterations a step, {summary['retried_steps']} steps of",
        f"{summary['steps']} cut, {summary['float64_fallbacks']} in float64]",
    )
    assert run.status == "ok" and stats["converged"].all()
    return run


def close(what, found, expected, tolerance):
    print(f"{what}: {found:.6g} against {expected:.6g}, off by {found / expected - 1:.3%}")
    assert found == pytest.approx(expected, rel=tolerance)


def bar(kind, length, width, cells):
    """Along x from 0: its mesh, its keys and its section's area."""
    if kind == "rod":
        return cs.shapes.line((0, 0, 0), (length, 0, 0), cells), {"radius": width / 2}, np.pi * width**2 / 4
    keys = {"position": (length / 2, 0, 0)}
    if kind == "shell":
        return cs.shapes.sheet((length, width), (cells, 2)), keys | {"thickness": width / 10}, width**2 / 10
    return cs.shapes.box((length, width, width), (cells, 2, 2)), keys, width**2


def between(low, high):
    return [(low - 1e-6, -1, -1), (high + 1e-6, 1, 1)]


def drawn_bar(kind, hardening=HARDENING, **settings):
    """Pulled by 1% in half a second, and then let go."""
    scene, (mesh, keys, _) = new_scene(**{"duration": 0.7} | settings), bar(kind, 1.0, 0.02, 40)
    scene.add_body("bar", kind, mesh, **keys, **STEEL, yield_stress=YIELD, hardening=hardening)
    scene.add_pin("bar", inside=between(0, 0))
    scene.add_pin("bar", inside=between(1, 1), motion=[{"time": 0.5, "translate": (0.01, 0, 0)}], until=0.55)
    return scene


@pytest.mark.parametrize("kind", ["solid", "shell", "rod"])
@pytest.mark.parametrize("hardening", [0, 10 * HARDENING])
def test_a_bar_that_was_drawn_keeps_its_set(kind, hardening):
    body = simulated(drawn_bar(kind, hardening)).body("bar")
    expected = (0.01 - YIELD / STEEL["young"]) / (1 + hardening / STEEL["young"])
    close(f"{kind}'s set", np.ptp(body.positions[-1, :, 0]) - 1, expected, 0.02)
    assert not body.plastic_strain[5].any()


@pytest.mark.parametrize("kind", ["solid", "shell", "rod"])
def test_a_bar_that_was_overloaded_keeps_its_set(kind):
    scene, (mesh, keys, area) = new_scene(), bar(kind, 1.0, 0.05, 20)
    scene.add_body("bar", kind, mesh, **keys, **STEEL, yield_stress=YIELD, hardening=10 * HARDENING)
    model, state = scene.build()
    own = model.body("bar").vertices
    # The nodal forces of an even traction: the slope of the volume, or of the area, as the bar is drawn out.
    cells = {"solid": mesh.tets, "shell": mesh.triangles, "rod": mesh.edges}[kind]
    shares = np.zeros(len(own))
    slopes = np.linalg.pinv(mesh.points[cells[:, 1:]] - mesh.points[cells[:, :1]])[:, 0]
    np.add.at(shares, cells, np.column_stack([-slopes.sum(axis=1), slopes]) / len(cells))
    forces, stress = np.zeros((60, len(state.positions), 3)), 1.4 * YIELD
    forces[:, own, 0] = np.outer(np.interp(range(60), [0, 30, 35, 55], [0, 1, 1, 0]), stress * area * shares)
    end, trajectory = cs.rollout(model, state, 60, forces=forces)
    assert trajectory.reports.converged.all()
    strain = (stress - YIELD) / (10 * HARDENING)
    for _ in range(20 * (kind != "rod")):  # the true stress rises as the section shrinks
        strain = (stress * np.exp(strain + stress / STEEL["young"]) - YIELD) / (10 * HARDENING)
    close(f"{kind}'s set", np.ptp(np.array(end.positions[own, 0])) - 1, np.expm1(strain), 0.02)


def curvature(points):
    """Of the circle that fits them best in the xz plane."""
    x, z = points[:, 0], points[:, 2]
    a, b, c = np.linalg.lstsq(np.column_stack([2 * x, 2 * z, 1 + 0 * x]), x**2 + z**2)[0]
    return 1 / np.sqrt(c + a**2 + b**2)


def bent_strip(kind, times_yield):
    """Bent into an arc by its end, and let go. Its curvature then, in units of that at first yield."""
    length, depth, cells = 0.2, 1e-3, 40
    cell, first = length / cells, 2 * YIELD / STEEL["young"] / depth
    scene = new_scene(duration=1.4, gap=1e-4)
    mesh, own, _ = bar(kind, length + 2 * cell, depth * (1 if kind == "rod" else 10), cells + 2)
    own |= STEEL | {"poisson": 0, "position": np.add(own.get("position", 0), (-cell, 0, 0))}
    # Let go without damping, it would whip and yield further.
    scene.add_body("strip", kind, mesh, **own, damping=0.03, yield_stress=YIELD)
    scene.add_pin("strip", inside=between(-cell, 0))
    motion = []
    for time in np.linspace(0, 1, 101)[1:]:
        angle = time * times_yield * first * length
        radius = cell / (2 * np.sin(angle / cells / 2))
        shift = radius * np.sin(angle) - length, 0, radius * (1 - np.cos(angle))
        motion.append({"time": time, "translate": shift, "rotate": (0, -np.degrees(angle), 0)})
    scene.add_pin("strip", inside=between(length, 1), motion=motion, pivot=(length, 0, 0), until=1.05)
    positions = simulated(scene).body("strip").positions
    middle = abs(positions[0, :, 0] - length / 2) < 0.4 * length
    return [curvature(positions[frame, middle]) / first for frame in (104, -1)]


@pytest.mark.parametrize("times_yield", [1.5, 3, 6])
def test_a_bent_strip_springs_back_as_gardiner_found(times_yield):
    held, free = bent_strip("shell", times_yield)
    close("spring-back", held - free, 1.5 - 0.5 / times_yield**2, 0.05)
    close("curvature that stays", free, times_yield - 1.5 + 0.5 / times_yield**2, 0.05)


def test_a_bent_wire_springs_back_by_the_moment_of_its_fibres():
    held, free = bent_strip("rod", 3)
    heights = np.linspace(-1, 1, 2001)
    moment = np.trapezoid(np.clip(3 * heights, -1, 1) * heights * 2 * np.sqrt(1 - heights**2), heights)
    close("spring-back", held - free, moment / (np.pi / 4), 0.05)


def turned_shaft(degrees, until=np.inf, seconds=0.5, **keys):
    scene = new_scene(duration=seconds + 0.3)
    scene.add_rod("shaft", cs.shapes.line((-0.02, 0, 0), (1.02, 0, 0), 52), radius=2e-3, twist=True, **keys)
    scene.add_pin("shaft", vertices=[0, 1])
    scene.add_pin(
        "shaft", vertices=[51, 52], motion=[{"time": seconds, "rotate": (degrees, 0, 0)}], until=until
    )
    return simulated(scene)


@pytest.mark.parametrize(("degrees", "seconds"), [(90, 0.5), (-500, 0.01)])
def test_a_shaft_stores_the_energy_of_its_torsion(degrees, seconds):
    run = turned_shaft(degrees, seconds=seconds, **STEEL)
    rate = 2 * run.stats["elastic_energy"][-1] / np.radians(degrees) ** 2
    close("GJ/L", rate, SHEAR * np.pi * 2e-3**4 / 2, 0.02)
    np.testing.assert_allclose(run.body("shaft").twist[-1], degrees, rtol=0.01)


def test_a_lever_turns_a_shaft_by_its_torque_over_gj():
    points = [(x, 0, 0) for x in np.linspace(-0.025, 0.5, 22)] + [
        (0.5, y, 0) for y in np.linspace(0, 0.2, 9)[1:]
    ]
    scene = new_scene(tolerance=1e-4, integrator="backward-euler")  # or the steel would go on ringing
    scene.add_rod(
        "crank", cs.Mesh(points, edges=[(k, k + 1) for k in range(29)]), radius=2e-3, twist=True, **STEEL
    )
    scene.add_pin("crank", vertices=[0, 1])
    model, state = scene.build()
    corner, tip = model.body("crank").vertices[[21, 29]]
    forces = np.zeros(state.positions.shape)
    forces[[corner, tip], 2] = -1, 1  # a couple, which bends only the lever
    heights = cs.rollout(model, state, 100, forces=forces)[0].positions[:, 2]
    inertia = np.pi * 2e-3**4 / 4
    expected = 0.2**2 * 0.5 / (SHEAR * 2 * inertia) + 0.2**3 / (3 * STEEL["young"] * inertia)
    close("the lever's travel", float(heights[tip] - heights[corner]), expected, 0.02)


def test_a_shaft_that_was_wrung_past_yield_unwinds_by_its_plastic_torque():
    first = np.degrees(YIELD / 3**0.5 / SHEAR / 2e-3)
    run = turned_shaft(3 * first, until=0.6, **STEEL, yield_stress=YIELD)
    twists = run.body("shaft").twist[:, 10:40].mean(axis=1)
    close("unwinding", (twists[58] - twists[-1]) / first, (4 - 3.0**-3) / 3, 0.02)


def test_a_flywheel_on_a_wire_swings_as_a_torsion_pendulum():
    scene = cs.Scene(duration=0.9, dt=0.005, integrator="bdf2", gravity=(0, 0, 0))
    axis = np.array([2, -1, 2]) / 3
    scene.add_rod("wire", cs.shapes.line(-0.02 * axis, 1.02 * axis, 52), radius=1e-3, twist=True, **STEEL)
    scene.add_pin("wire", vertices=[0, 1])
    scene.add_rigid("wheel", cs.shapes.box(0.1), position=1.12 * axis, spin=1500 * axis)
    scene.add_attachment("wire", vertices=[51, 52], to="wheel")
    run = simulated(scene)
    twist = run.body("wire").twist[:, 20] * 1.01  # half of the attached segment twists too
    frequency = np.sqrt(SHEAR * np.pi * 1e-3**4 / 2 / 1.01 / (0.1**2 / 6))
    close("swing", twist.max(), 1500 / frequency, 0.02)
    close("swing back", twist.min(), -1500 / frequency, 0.02)


def test_a_helical_spring_has_its_rate():
    turns, radius, wire, pitch = 8, 0.01, 5e-4, 3e-3
    angles = np.linspace(0, 2 * np.pi * turns, 24 * turns + 1)
    coil = np.column_stack([radius * np.cos(angles), radius * np.sin(angles), -pitch * angles / (2 * np.pi)])
    points = np.vstack([[radius, -1e-3, 0], coil, [0, 0, coil[-1, 2]]])
    scene = new_scene(gap=1e-4, integrator="backward-euler")  # to settle
    edges = [(k, k + 1) for k in range(len(points) - 1)]
    scene.add_rod("spring", cs.Mesh(points, edges=edges), radius=wire, twist=True, **STEEL)
    scene.add_pin("spring", vertices=[0, 1])
    model, state = scene.build()
    hook, forces = model.body("spring").vertices[-1], np.zeros(state.positions.shape)
    forces[hook, 2] = -0.1
    end = cs.rollout(model, state, 12, forces=forces)[0]
    rate = 0.1 / float(state.positions[hook, 2] - end.positions[hook, 2])
    close("rate", rate, SHEAR * (2 * wire) ** 4 / (8 * (2 * radius) ** 3 * turns), 0.05)


def ring_warp(twist, poisson):
    """A straight rod is clamped in a ring, and one end turned. How much the ring's warp then grows."""
    angles = np.linspace(0, 2 * np.pi, 65)
    ring = 0.1 * np.column_stack([np.sin(angles), 1 - np.cos(angles), 2e-3 * (1 - np.cos(2 * angles))])
    points = np.vstack([[-0.01, 0, 0], ring, [0.01, 0, 0]])
    straight = np.outer(np.append(0, np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1))), [1, 0, 0])
    scene, mesh = (
        new_scene(dt=0.002, duration=0.2, tolerance=1e-3, integrator="backward-euler"),
        cs.Mesh(points, edges=[(k, k + 1) for k in range(66)]),
    )
    keys = {"radius": 2e-3, "young": 1e9, "poisson": poisson, "self_contact": False}
    scene.add_rod("ring", mesh, rest_mesh=straight, twist=True, **keys)
    scene.add_pin("ring", vertices=[0, 1])
    scene.add_pin("ring", vertices=[65, 66], motion=[{"time": 0.02, "rotate": (np.degrees(twist), 0, 0)}])
    return np.ptp(simulated(scene).body("ring").positions[-5:, :, 2], axis=1).max() / 4e-4


@pytest.mark.parametrize("poisson", [0, 0.4])
def test_a_ring_buckles_at_michells_twist(poisson):
    critical = 2 * np.pi * 3**0.5 * (1 + poisson)
    below, above = (ring_warp(part * critical, poisson) for part in (0.98, 1.02))
    print(f"its warp is {below:.3g} of the first at 0.98 of Michell's twist, and {above:.3g} at 1.02")
    assert below < 2.5 and above > 20  # a stable warp only swings


def mangle(duration=0.12):
    """A bar of each kind is drawn, bent and wrung past yield by one end, and then let go."""
    scene = cs.Scene(duration=duration, tolerance=1e-5)
    for place, kind in enumerate(("solid", "shell", "rod")):
        mesh, keys, _ = bar(kind, 0.1, 0.02 if kind != "rod" else 0.005, 5)
        keys |= {"position": np.add(keys.get("position", 0), (0, 0.2 * place, 0)), "young": 2e7}
        scene.add_body(kind, kind, mesh, **keys, yield_stress=2e5, hardening=2e6, damping=1e-3)
        scene.add_pin(kind, inside=between(0, 0.02))
        motion = [{"time": 0.06, "translate": (0.002, 0, 0.01), "rotate": (30, -20, 0)}]
        scene.add_pin(kind, inside=between(0.08, 0.1), motion=motion, until=0.08)
    return scene


def tips(model, state, scales):
    """Summed over the bodies. `scales` has a row for each."""
    given = {"yield_stress": 2e5, "hardening": 2e6, "poisson": 0.3}
    values = {
        f"bodies.{name}.{key}": given[key] * scales[row, column]
        for row, name in enumerate(("solid", "shell", "rod"))
        for column, key in enumerate(given)
    }
    end = cs.rollout(model.with_values(values), state, 12)[0]
    return jnp.sum((end.positions - state.positions) @ np.array([1, 1, 0.3], np.float32))


def test_a_resumed_run_keeps_its_plastic_strain_and_its_frames(tmp_path):
    whole = simulated(mangle())
    cs.simulate(mangle(0.07), out=tmp_path / "run")
    cs.simulate(mangle(), out=tmp_path / "run", resume=True)
    resumed = cs.open_run(tmp_path / "run")
    np.testing.assert_array_equal(resumed.positions, whole.positions)
    for name in whole.bodies:
        assert whole.body(name).plastic_strain[6].max() > 0.01
        np.testing.assert_array_equal(resumed.body(name).plastic_strain, whole.body(name).plastic_strain)
    assert abs(resumed.body("rod").twist[-1]).max() > 10


def test_gradients_agree_with_finite_differences():
    (model, state), ones = (
        mangle()._with({"simulation.integrator": "backward-euler"}).build(),
        np.ones((3, 3), np.float32),
    )
    gradient = jax.grad(lambda scales: tips(model, state, scales))(ones).ravel()
    steps = 0.02 * np.eye(9).reshape(9, 3, 3)
    expected = np.array([tips(model, state, 1 + h) - tips(model, state, 1 - h) for h in steps]) / 0.04
    print(f"gradient {1e3 * gradient}, expected {1e3 * expected}")
    np.testing.assert_allclose(gradient, expected, rtol=0.02, atol=1e-5)


def test_a_batch_agrees_with_its_worlds_alone():
    model, state = mangle().build()
    scales = np.random.default_rng(0).uniform(0.6, 1.4, (3, 3, 3)).astype(np.float32)
    together = jax.vmap(lambda scales: tips(model, state, scales))(scales)
    assert np.ptp(together) > 1e-3
    np.testing.assert_allclose(together, [tips(model, state, each) for each in scales], atol=2e-5)


def test_a_ply_keeps_the_turns_that_were_put_in():
    metrics = simulated(with_bystanders(cs.load_scene("plectoneme"))).metrics
    close("twist and writhe", metrics["link"], 6, 0.002)
    assert metrics["writhe"] > 3


def test_what_a_press_has_crushed_stays_so():
    run = simulated(cs.load_scene("crush"))
    assert_clear(run)
    assert all(verdict.faults == {} for verdict in audit(run).values())
    assert run.metrics["can_set"] > 0.018 and run.metrics["wire_set"] > 0.016
    # The press stops at 0.0408 m, and the billet began 0.048 m high on a gap of 0.0002 m.
    close("the billet's height", np.ptp(run.body("billet").positions[-1, :, 2]), 0.0404, 0.01)
    assert abs(run.body("billet").velocities[-10:]).max() < 2e-3  # whatever its residual stress


@pytest.mark.parametrize("kind", ["solid", "shell"])
def test_residual_stress_does_not_keep_a_torque_from_turning_a_body(kind):
    scene, (mesh, keys, _) = new_scene(), bar(kind, 0.04, 0.02, 4)
    scene.add_body("bar", kind, mesh, **keys, **STEEL, yield_stress=YIELD, hardening=10 * HARDENING)
    scene.add_pin("bar", inside=between(0, 0), until=0.1)
    scene.add_pin("bar", inside=between(0.04, 0.04), motion=[{"time": 0.08, "rotate": (0, 0, 3)}], until=0.1)
    model, state = scene.build()
    own, state = model.body("bar").vertices, cs.rollout(model, state, 15)[0]
    bodies = cs.simulate(scene._with({"simulation.duration": 0.01}))
    masses = np.concatenate(bodies._masses)[own, None]
    arms = np.array(state.positions[own], float)
    arms -= (masses * arms).sum(axis=0) / masses.sum()
    forces = np.zeros(state.positions.shape)
    forces[own] = masses * np.cross([0, 0, 200], arms)
    end = cs.rollout(model, state, 3, forces=forces)[0]
    gained = np.cross(arms, masses * np.array((end.velocities - state.velocities)[own]))[:, 2].sum()
    close("spin", gained, 0.03 * np.cross(arms, forces[own])[:, 2].sum(), 0.02)


@pytest.mark.parametrize("kind", ["solid", "shell"])
def test_a_bar_with_residual_stress_tips_off_a_ledge_as_one_without(kind):
    def fall(degrees):
        scene, (mesh, keys, _) = (
            cs.Scene(
                duration=0.16, gravity=(0, 0, -1), gap=1e-4, tolerance=1e-5, integrator="backward-euler"
            ),
            bar(kind, 0.04, 0.02, 4),
        )
        scene.add_body("bar", kind, mesh, **keys, **STEEL, yield_stress=YIELD, hardening=10 * HARDENING)
        scene.add_pin("bar", inside=between(0, 0), until=0.05)
        motion = [{"time": 0.04, "rotate": (0, 0, degrees)}]
        scene.add_pin("bar", inside=between(0.04, 0.04), motion=motion, until=0.05)
        top = mesh.points[:, 2].min() - keys.get("thickness", 0) / 2 - 2e-4
        scene.add_collider("ledge", cs.shapes.box(0.1), position=(-0.045, 0, top - 0.05))
        run = simulated(scene)
        return (run.body("bar").positions[0] - run.body("bar").positions[-1])[:, 2].max()

    close("the far end's fall", fall(3), fall(0), 0.05)


@pytest.mark.parametrize("tie", ["pin", "attachment"])
def test_a_bar_with_residual_stress_swings_on_a_tie_as_one_without(tie):
    def swing(degrees):
        scene, mesh = cs.Scene(duration=0.16), cs.shapes.box((0.04, 0.02, 0.02), (4, 2, 2))
        scene.add_solid("bar", mesh, **STEEL, yield_stress=YIELD, hardening=10 * HARDENING)
        x, y, z = mesh.points.T
        left, right, hinge = x < -0.0199, x > 0.0199, (x < -0.0199) & (abs(z) < 1e-9)
        scene.add_pin("bar", vertices=np.flatnonzero(left & ~hinge), until=0.05)
        bend = [{"time": 0.04, "rotate": (0, 0, degrees)}]
        scene.add_pin("bar", vertices=np.flatnonzero(right), motion=bend, until=0.05)
        pivot = np.flatnonzero(hinge & (abs(y) < 1e-9))
        if tie == "pin":
            scene.add_pin("bar", vertices=pivot)
        else:
            scene.add_rigid("post", cs.shapes.box(0.1), position=(-0.1, 0, 0))
            scene.add_joint("weld", ("post", "world"))
            scene.add_attachment("bar", "post", vertices=pivot)
        run = cs.simulate(scene)
        end = run.body("bar").positions[-1]
        along = end[right].mean(axis=0) - end[left].mean(axis=0)
        return np.degrees(np.arctan2(-along[2], along[0])), run.stats["elastic_energy"][-1]

    (bent, stored), (straight, _) = swing(3), swing(0)
    assert stored > 1 and straight > 90
    close("the swing", bent, straight, 0.01)


def test_a_gradient_is_exact_where_one_island_waits_for_the_broad_phase_and_another_goes_on():
    keys = {"integrator": "backward-euler", "precision": "float64", "tolerance": 1e-7}
    with jax.enable_x64(True):
        model, state = mangle()._with({f"simulation.{key}": own for key, own in keys.items()}).build()
        ones, steps = np.ones((3, 3)), 1e-4 * np.eye(9).reshape(9, 3, 3)
        gradient = jax.grad(lambda scales: tips(model, state, scales))(ones).ravel()
        expected = np.array([tips(model, state, 1 + h) - tips(model, state, 1 - h) for h in steps]) / 2e-4
    np.testing.assert_allclose(gradient, expected, rtol=2e-3)
