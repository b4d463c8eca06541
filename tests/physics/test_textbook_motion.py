"""The first scenes of a mechanics book, at the default settings, over sizes, speeds and kinds of body."""

from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from judging import G, assert_converged, assert_near

import cubicsim as cs
from cubicsim.audit.bodies import totals_of

box = cs.shapes.box


def simulated(scene):
    run = cs.simulate(scene)
    assert_converged(run)
    return run


def floored(**settings):
    scene = cs.Scene(**settings)
    scene.add_collider("floor", cs.shapes.plane())
    return scene


def energy(run):
    """After each step, as a fraction of the largest kinetic energy, with 1 for that of the start."""
    totals, stats = totals_of(run), run.stats
    kinetic = totals.kinetic.sum(axis=1)
    whole = kinetic - np.einsum("bi,fbi->f", totals.external_force, totals.centre)
    return 1 + (whole[1:] + stats["elastic_energy"] - whole[0]) / kinetic.max()


def hung(kind, length, young, **settings):
    """Hinged by pins, and let go at 5°."""
    scene, material = cs.Scene(duration=0.5, **settings), {"young": young, "density": 7800}
    if kind == "solid":
        mesh = box((length / 10, length / 10, length), (2, 2, 10))
        pins = np.flatnonzero((mesh.points[:, 2] > 0.499 * length) & (abs(mesh.points[:, 0]) < 1e-9))
        scene.add_solid("bar", mesh, rotation=(0, 5, 0), **material)
    elif kind == "shell":
        mesh = cs.shapes.sheet((length, length / 2), (8, 4))
        pins = np.flatnonzero(mesh.points[:, 0] > 0.499 * length)
        scene.add_shell("bar", mesh, rotation=(0, -85, 0), thickness=length / 40, **material)
    else:
        mesh, pins = cs.shapes.line((0, 0, 0), (0, 0, -length), 10), np.array([0])
        scene.add_rod("bar", mesh, rotation=(0, 5, 0), radius=length / 100, **material)
    scene.add_pin("bar", vertices=pins)
    return scene, pins


@pytest.mark.parametrize("kind", ["solid", "shell", "rod"])
@pytest.mark.parametrize(("length", "young"), [(0.01, 1e8), (0.01, 2e11), (0.05, 2e11), (10, 2e11)])
def test_a_stiff_bar_swings_as_a_pendulum(kind, length, young):
    scene, pins = hung(kind, length, young)
    run = simulated(scene)
    arm = run.body("bar").center_of_mass - run.body("bar").positions[:, pins].mean(axis=1)
    angle, rate = np.degrees(np.arctan2(arm[:, 0], -arm[:, 2])), np.sqrt(1.5 * G / length)
    assert abs(angle).max() < 5.1
    if rate * run.settings.dt < 0.5:
        assert_near(
            "the angle",
            abs(angle - angle[0] * np.cos(rate * run.times))[rate * run.times < 7].max(),
            0,
            abs=0.5,
        )


@pytest.mark.parametrize("kind", ["solid", "shell", "rod"])
@pytest.mark.parametrize("length", [0.001, 0.01, 0.05, 1, 10])
def test_each_step_of_a_steel_bar_is_within_twice_the_tolerance(kind, length):
    """Against the step of a rigid pendulum with the same masses, which has a closed form."""
    scene, pins = hung(kind, length, 2e11, integrator="backward-euler")
    run = simulated(scene._with({"simulation.duration": 0.1}))
    bar, masses, dt = run.body("bar"), run._masses[0], run.settings.dt
    arms = (bar.positions - bar.positions[0, pins].mean(axis=0))[..., [0, 2]] @ [1, 1j]
    predicted = arms + dt * (bar.velocities[..., [0, 2]] @ [1, 1j]) - 1j * G * dt**2
    turns = np.exp(1j * np.angle((masses * predicted * arms.conj()).sum(axis=1)))
    errors = abs(arms[1:] - (turns[:, None] * arms)[:-1]).max(axis=1)[run.stats["substeps"] == 1]
    sag = 7800 * G * length**2 / 2e11 * (1 if kind == "solid" else 10)
    assert errors.max(initial=0) < 2 * run.settings.tolerance * dt + sag


@pytest.mark.parametrize("integrator", ["adaptive", "backward-euler"])
@pytest.mark.parametrize("shape", ["round", "faceted", "cylinder"])
@pytest.mark.parametrize(("radius", "speed"), [(0.05, 1.5), (0.01, 1), (0.3, 10)])
def test_nothing_that_rolls_speeds_up(shape, radius, speed, integrator):
    mesh, scene = cs.shapes.sphere(radius), floored(duration=4, integrator=integrator)
    mesh = {"round": mesh, "faceted": cs.Mesh(mesh.points, mesh.triangles)}.get(shape) or cs.shapes.cylinder(
        radius, radius
    )
    motion = {"velocity": (speed, 0, 0), "spin": (0, np.degrees(speed / radius), 0)}
    scene.add_rigid("ball", mesh, position=(0, 0, radius + 9e-4), rotation=(90, 0, 0), **motion)
    found = energy(simulated(scene))
    assert found.max() < 1.01 and (shape != "round" or found[-1] > 0.99)


SPINNERS = {
    "solid": (box((0.1, 0.07, 0.05), 2), {"young": 2e11}),
    "springs": (box(0.1), {"young": 1e8}),
    "shell": (cs.shapes.sheet(0.1, 4), {"thickness": 2e-3, "young": 1e9}),
    "rod": (cs.shapes.line((-0.1, 0, 0), (0.1, 0, 0), 6), {"radius": 3e-3, "young": 1e9}),
    "rigid": (box((0.1, 0.07, 0.05)), {}),
}


@pytest.mark.parametrize("kind", [*SPINNERS, "hinged", "welded"])
@pytest.mark.parametrize("rate", [25, 40, 300])
def test_fifty_turns_keep_nine_tenths_of_the_energy(kind, rate):
    scene, spin = cs.Scene(duration=100 * np.pi / rate, gravity=(0, 0, 0)), np.degrees(rate)
    if kind in SPINNERS:
        scene.add_body("body", kind, SPINNERS[kind][0], spin=(0.1 * spin, 0, spin), **SPINNERS[kind][1])
    else:
        for name, side in (("a", 1), ("b", -1))[: 1 + (kind == "welded")]:
            motion = {"spin": (0, 0, spin), "velocity": (0, 0.1 * rate * side, 0)}
            scene.add_rigid(name, box(0.05), position=(0.1 * side, 0, 0), **motion)
        if kind == "welded":
            scene.add_joint("weld", ("a", "b"))
        else:
            scene.add_joint("hinge", ("a", "world"), point=(0, 0, 0), axis=(0, 0, 1))
    found = energy(simulated(scene))
    assert found[-1] > 0.9 and found.max() < 1.01


@pytest.mark.parametrize(
    ("length", "degrees"), [(0.003, 30), (0.003, 120), *product((0.01, 0.1, 1), (5, 30, 120))]
)
def test_ten_swings_keep_nine_tenths_of_the_energy(length, degrees):
    scene, angle = cs.Scene(duration=20 * np.pi * np.sqrt(length / G)), np.radians(degrees)
    scene.add_rigid("bob", box(length / 5), position=(length * np.sin(angle), 0, -length * np.cos(angle)))
    scene.add_joint("hinge", ("bob", "world"), point=(0, 0, 0), axis=(0, 1, 0))
    found = energy(simulated(scene))
    assert found[-1] > 0.9 and found.max() < 1.01


@pytest.mark.parametrize("rate", [150, 400])
def test_a_top_stays_up(rate):
    count, tilt, scene = 24, np.radians(10), floored(duration=2)
    around, rim = np.arange(count) * 2 * np.pi / count, np.arange(count)
    points = [
        *np.c_[0.04 * np.cos(around), 0.04 * np.sin(around), np.full(count, 0.03)],
        (0, 0, 0),
        (0, 0, 0.035),
    ]
    faces = [
        face
        for i, j in zip(rim, np.roll(rim, -1), strict=True)
        for face in ([count, j, i], [count + 1, i, j])
    ]
    spin = np.degrees(rate) * np.array([0, -np.sin(tilt), np.cos(tilt)])
    scene.add_rigid("top", cs.Mesh(points, faces), rotation=(10, 0, 0), position=(0, 0, 9e-4), spin=spin)
    axis = np.diff(simulated(scene).body("top").positions[:, count:], axis=1)[:, 0]
    assert np.degrees(np.arccos(axis[:, 2] / 0.035)).max() < 15


@pytest.mark.parametrize("young", [1e5, 1e6, 1e7])
def test_a_soft_ball_rolls_down_a_slope(young):
    down, into = G * np.sin(np.radians(20)), G * np.cos(np.radians(20))
    scene = floored(duration=3, gravity=(down, 0, -into), friction=0.8)
    scene.add_solid("ball", cs.shapes.sphere(0.05), position=(0, 0, 0.0509), young=young)
    assert 0.85 < simulated(scene).body("ball").velocities[-1, :, 0].mean() / (5 / 7 * down * 3) < 1.01


@pytest.mark.parametrize("integrator", ["adaptive", "bdf2"])
@pytest.mark.parametrize("dt", [0.01, 0.002])
def test_nothing_hard_bounces_without_a_restitution(integrator, dt):
    scene, heights = floored(duration=1, dt=dt, integrator=integrator), {}
    for row, (kind, keys) in enumerate(
        {"rigid": {}, "solid": {"young": 1e9}, "springs": {"young": 1e9}}.items()
    ):
        for column, height in enumerate((0.02, 0.2, 0.21, 1, 1.02)):
            scene.add_body(
                f"{kind}{column}", kind, box(0.1, 2), position=(row, column, height + 0.051), **keys
            )
            heights[f"{kind}{column}"] = height
    run = simulated(scene)
    for name, height in heights.items():
        above = run.body(name).center_of_mass[:, 2] - 0.051
        assert above[np.argmax(above < 1e-4) :].max() < 0.01 * height, name


@pytest.mark.parametrize("rotation", [(20, 30, 0), (45, 0, 0), (5, 80, 33)])
@pytest.mark.parametrize("friction", [0, 0.5])
def test_a_bouncing_box_gains_nothing_and_without_friction_loses_next_to_nothing(rotation, friction):
    scene = floored(duration=5, restitution=1, friction=friction)
    scene.add_rigid("box", box(0.1), position=(0, 0, 1), rotation=rotation)
    found = energy(simulated(scene))
    assert found.max() < 1.01 and (friction or found[-1] > 0.95)


@pytest.mark.parametrize(("clear", "speed"), [(0.02, 5), (0.004, 1), (0.05, 12)])
def test_a_cradle_with_clear_gaps_passes_on_the_blow(clear, speed):
    scene = cs.Scene(duration=0.4, gravity=(0, 0, 0), restitution=1, friction=0)
    for k in range(5):
        scene.add_rigid(
            f"{k}", box(0.05), position=(k * (0.05 + clear), 0, 0), velocity=(speed * (k == 0), 0, 0)
        )
    run = simulated(scene)
    found = [run.body(f"{k}").velocities[-1, :, 0].mean() / speed for k in range(5)]
    np.testing.assert_allclose(found, [0, 0, 0, 0, 1], atol=0.01)


@pytest.mark.parametrize("falling", [0, G])
def test_the_gradient_through_an_impact_is_right_wherever_in_the_step_it_falls(falling):
    scene = floored(gravity=(0, 0, -falling), restitution=0.8)
    scene.add_rigid("cube", box(0.1), position=(0, 0, 0.25), velocity=(0, 0, -1))
    model, state = scene.build()

    def height(lift):
        start = state.replace(positions=state.positions + lift * jnp.array([0, 0, 1.0]))
        return cs.rollout(model, start, 30)[0].positions[:, 2].mean()

    def exact(lift):
        speed = np.sqrt(1 + 2 * falling * (0.199 + lift))
        left = 0.3 - 2 * (0.199 + lift) / (1 + speed)
        return 0.8 * speed * left - falling * left**2 / 2

    for lift in np.linspace(0.0005, 0.0195, 7):
        assert_near("the slope", jax.grad(height)(lift), (exact(lift + 1e-6) - exact(lift)) / 1e-6, rel=0.05)


@pytest.mark.parametrize(
    ("mass", "speed", "stress"),
    [(1, 1, 2e4), (1, 3, 2e5), (3, 0.7, 2e4), (2, 2, 1e5), (1, 0.9, 2e4), (2, 0.5, 2e4), (0.5, 1.5, 2e4)],
)
def test_a_dent_takes_the_whole_blow(mass, speed, stress):
    """Its energy is the yield stress times the volume times the true strain, and what stays elastic."""
    young, scene = 500 * stress, floored(duration=0.2, gravity=(0, 0, 0), friction=0)
    scene.add_solid(
        "clay", box(0.05, 2), position=(0, 0, 0.026), young=young, yield_stress=stress, density=100
    )
    scene.add_rigid("ram", box((0.1, 0.1, 0.02)), position=(0, 0, 0.062), mass=mass, velocity=(0, 0, -speed))
    end = simulated(scene).body("clay").positions[-1].reshape(9, 3, 3)
    strain = mass * speed**2 / 2 / (stress * 0.05**3) - stress / young / 2
    assert_near(
        "the dent",
        0.05 - np.linalg.norm(end[:, 2] - end[:, 0], axis=1).mean(),
        0.05 * -np.expm1(-strain),
        rel=0.1,
    )


def test_the_summary_tells_what_the_integrator_has_lost():
    for integrator, share in (("backward-euler", 0.95), ("adaptive", 0.0)):
        scene = cs.Scene(duration=3, integrator=integrator)
        scene.add_rigid("bob", box(0.02), position=(0.05, 0, -0.0866))
        scene.add_joint("hinge", ("bob", "world"), point=(0, 0, 0), axis=(0, 1, 0))
        run = simulated(scene)
        had = run.body("bob").mass * G * (0.1 - 0.0866)
        left = (
            run.stats["kinetic_energy"][-1] + run.stats["gravity_energy"][-1] + run.body("bob").mass * G * 0.1
        )
        assert_near("what is lost", run.summary["energy_lost"] / had, 1 - left / had, abs=0.02)
        assert_near("that share", 1 - left / had, share, abs=0.05)
        assert run.summary["energy_gained"] == 0


def test_a_run_that_gains_energy_fails(forgotten):
    """A force that is no energy's gradient, which the engine takes for one."""

    def pump(x, rest, material):
        stretch = jnp.linalg.norm(x[1] - x[0]) - jnp.linalg.norm(rest[1] - rest[0])
        return -material.pump * (stretch - jax.lax.stop_gradient(stretch))

    cs.register_energy("pump", pump, "edges")
    scene = cs.Scene(duration=0.3, gravity=(0, 0, 0))
    scene.add_rod("rod", cs.shapes.line((0, 0, 0), (1, 0, 0), 4), radius=0.01, young=1e4, pump=1.0)
    with pytest.raises(
        cs.SimulationError, match=r"GAINED_ENERGY: bodies gained .* J that no work explains"
    ) as raised:
        cs.simulate(scene)
    assert raised.value.run.summary["steps"] == 30
