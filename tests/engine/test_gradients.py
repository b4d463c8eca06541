"""Gradients through `rollout`, in the default precision."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import cubicsim as cs


@pytest.mark.parametrize(
    "wrap", [pytest.param(lambda f: f, id="eager"), pytest.param(jax.jit, id="jit", marks=pytest.mark.slow)]
)
def test_travel_on_the_slope_has_the_exact_derivative_and_an_unconverged_step_has_none(wrap):
    model, state = cs.load_scene("slope").build()

    def travel(mu, budget):
        own = model.with_values({"contact.friction": mu, "simulation.max_iterations": budget})
        end, _ = cs.rollout(own, state, 200)
        return jnp.linalg.norm(end.positions.mean(0) - state.positions.mean(0))

    slope = wrap(jax.grad(travel))
    assert slope(0.49, 100) == pytest.approx(-2 * 9.81 / np.sqrt(5) * 2 * 2.01 / 2, rel=0.01)
    assert abs(slope(0.7, 100)) == pytest.approx(
        0.1**2 * np.sqrt(5) / 9.81 / 0.4**2, rel=0.15
    )  # it stops in 6 steps
    assert np.isnan(slope(0.49, 1))


@pytest.mark.parametrize("kind", ["shell", "rod", pytest.param("rigid", marks=pytest.mark.slow)])
def test_the_empty_lists_of_a_family_leave_the_gradient_exact(kind):
    mesh, keys = {
        "shell": (cs.shapes.sheet(1, 2), {"thickness": 1e-3}),
        "rod": (cs.shapes.line((0, 0, 0), (1, 0, 0), 3), {"radius": 0.01}),
        "rigid": (cs.shapes.box(0.1), {}),
    }[kind]
    scene = cs.Scene()
    scene.add_body("body", kind, mesh, **keys)
    model, state = scene.build()

    def height(gravity):
        end, _ = cs.rollout(model.with_values({"simulation.gravity": gravity}), state, 3)
        return end.positions[:, 2].mean()

    np.testing.assert_allclose(jax.grad(height)(jnp.array([0, 0, -9.81])), [0, 0, 6e-4], atol=1e-6)


def cube(precision):
    scene = cs.Scene(precision=precision)
    scene.add_collider("floor", cs.shapes.plane())
    block = cs.shapes.box(size=(0.1, 0.1, 0.1), cells=(2, 2, 2))
    scene.add_solid(
        "body",
        block,
        position=(0, 0, 0.08),
        rotation=(5, 10, 0),
        velocity=(1, 0, -1),
        young=2e4,
        damping=1e-3,
    )
    return scene, 20


def cloth(precision):
    scene = cs.Scene(precision=precision)
    scene.add_collider("ball", cs.shapes.sphere(radius=0.25, subdivisions=1), rotation=(10, 20, 30))
    sheet = cs.shapes.sheet(size=(0.5, 0.5), cells=(6, 6))
    scene.add_shell(
        "body", sheet, position=(0.03, 0.01, 0.26), velocity=(0.5, 0, -0.2), young=1e4, thickness=1e-3
    )
    return scene, 14


def dominoes(precision):
    scene = cs.Scene(precision=precision)
    scene.add_collider("floor", cs.shapes.plane())
    piece, push = (
        cs.shapes.box(size=(0.025, 0.1, 0.25)),
        {"spin": (0, 172, 0), "velocity": (0.375, 0, 0.0375)},
    )
    for k, name in enumerate(["body", "second", "third"]):
        scene.add_springs(
            name, piece, position=(0.15 * k, 0.013 * k, 0.1259), young=1e7, **({} if k else push)
        )
    return scene, 45


def machine(precision):
    scene = cs.Scene(precision=precision, integrator="bdf2")
    scene.add_collider("floor", cs.shapes.plane(), position=(0, 0, -0.1))
    scene.add_rigid("arm", cs.shapes.box(size=(0.3, 0.05, 0.05)), position=(0.15, 1, 0.2))
    scene.add_joint(
        "hinge", ("arm", "world"), name="motor", point=(0, 1, 0.2), axis=(0, 1, 0), motor={"speed": 30}
    )
    scene.add_rigid("stone", cs.shapes.box(size=(0.1, 0.1, 0.1)), position=(0, 2, -0.049), velocity=(1, 0, 0))
    scene.add_rod("body", cs.shapes.line(start=(0, 0, 0), end=(0.4, 0, 0), cells=6), radius=0.01, young=1e6)
    scene.add_pin("body", name="hand", vertices=[0, 1])
    return scene, 20


@pytest.mark.parametrize("make", [cube, cloth, dominoes, pytest.param(machine, marks=pytest.mark.slow)])
def test_gradients_agree_with_float64_central_differences(make):
    names = ["friction", "young", "density", "gravity", "velocity", "position", "force", "controls"]

    def loss_of(precision):
        scene, steps = make(precision)
        model, state = scene.build()
        own, young = model.body("body").vertices, model.values.bodies.young[model.body("body").row]
        lift = np.zeros(state.positions.shape)
        lift[own] = [1, 0, 0.3]
        aim = np.random.default_rng(0).normal(size=lift.shape) + np.array([1, 0, 1])

        def loss(x, tolerance):
            values = {
                "simulation.tolerance": tolerance,
                "contact.friction": 0.3 + x[0],
                "bodies.body.young": young * (1 + x[1]),
                "bodies.body.density": 1000 * (1 + x[2]),
                "simulation.gravity": jnp.stack([x[3], 0, -9.81 + x[3]]),
            }
            start = state.replace(
                velocities=state.velocities + x[4] * lift,
                positions=state.positions + 0.01 * x[5] * (lift == 1),
            )
            controls = None
            if make is machine:
                controls = {"motor": 30 + 100 * x[7], "hand": state.positions[own[:2]] + 0.01 * x[7]}
            _, path = cs.rollout(model.with_values(values), start, steps, 0.01 * x[6] * lift, controls)
            return jnp.sum(aim * path.positions.mean(0)), path.reports.converged.all()

        return loss

    gradient = jax.grad(loss_of("mixed"), has_aux=True)
    (default, tight), converged = zip(
        *(gradient(jnp.zeros(len(names)), t) for t in (1e-3, 1e-4)), strict=True
    )
    assert all(converged)
    with jax.enable_x64(True):
        reference = loss_of("float64")

        def loss(x):
            value, converged = reference(x, 1e-9)
            assert converged
            return float(value)

        coarse, fine = (
            np.array([(loss(h * x) - loss(-h * x)) / (2 * h) for x in np.eye(len(names))])
            for h in (1e-4, 1e-5)
        )
    print(*zip(names, np.transpose([default, tight, coarse, fine]), strict=True), sep="\n")
    stable = abs(coarse - fine) <= 0.005 * abs(fine)
    assert stable.sum() >= 6
    assert np.linalg.norm((default - fine)[stable]) <= 0.02 * np.linalg.norm(fine[stable])
    # The smallest components depend on contacts that slip by less than the default tolerance.
    np.testing.assert_allclose(np.asarray(tight)[stable], fine[stable], rtol=0.02)
