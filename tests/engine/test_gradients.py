"""Gradients through `rollout`, in the default precision."""

from unittest.mock import patch

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import cubicsim as cs
from cubicsim.building import setup
from cubicsim.run import adjoint


@pytest.mark.parametrize("wrap", [pytest.param(lambda f: f, id="eager"), pytest.param(jax.jit, id="jit")])
def test_travel_on_the_slope_has_the_exact_derivative_and_an_unconverged_step_has_none(wrap):
    model, state = cs.load_scene("slope", **{"simulation.retry": False}).build()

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


@pytest.mark.parametrize("kind", ["shell", "rod", "rigid"])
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

    np.testing.assert_allclose(jax.grad(height)(jnp.array([0, 0, -9.81])), [0, 0, 5e-4], atol=1e-6)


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


def face_on(precision):
    scene = cs.Scene(precision=precision)
    scene.add_collider("wall", cs.shapes.box((0.1, 1, 1)), position=(0.12, 0, 0))
    scene.add_solid("body", cs.shapes.box(0.1, 2), velocity=(1, 0, 0), young=1e5)
    return scene, 12


def cut(precision):
    """Each of its steps is taken in four."""
    scene = cs.Scene(precision=precision, integrator="bdf2")
    scene.add_collider("floor", cs.shapes.plane())
    place = {"position": (0, 0, 0.07), "rotation": (5, 10, 0)}
    scene.add_solid("body", cs.shapes.box(0.1, 2), velocity=(1, 0, -1), young=1e5, **place)
    return scene, 8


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


CAUSES = [
    "friction",
    "young",
    "density",
    "gravity",
    "velocity",
    "position",
    "force",
    "controls",
    "rest shape",
]


def loss_of(make, precision):
    """Of a number for each of the causes."""
    scene, steps = make(precision)
    with patch.object(setup, "LONGEST_SUBSTEP", int(setup.LONGEST_SUBSTEP * (0.3 if make is cut else 1))):
        model, state = scene.build()
    own, young = model.body("body").vertices, model.blueprint.setup.nodes.named["body"].young
    lift, rest = (
        np.zeros(state.positions.shape),
        next(b for b in scene._describe().bodies if b.name == "body"),
    )
    lift[own] = [1, 0, 0.3]
    aim = np.random.default_rng(0).normal(size=lift.shape) + np.array([1, 0, 1])

    def loss(x, tolerance=1e-3):
        values = {
            "simulation.tolerance": tolerance,
            "contact.friction": 0.3 + x[0],
            "bodies.body.young": young * (1 + x[1]),
            "bodies.body.density": 1000 * (1 + x[2]),
            "simulation.gravity": jnp.stack([x[3], 0, -9.81 + x[3]]),
        }
        shaped = cs.with_rest_shape(
            model, "body", rest.rest_points * (1 + x[8] * np.array([0.02, -0.01, 0.01]))
        )
        start = state.replace(
            velocities=state.velocities + x[4] * lift, positions=state.positions + 0.01 * x[5] * (lift == 1)
        )
        controls = None
        if make is machine:
            controls = {"motor": 30 + 100 * x[7], "hand": state.positions[own[:2]] + 0.01 * x[7]}
        _, path = cs.rollout(shaped.with_values(values), start, steps, 0.01 * x[6] * lift, controls)
        return jnp.sum(aim * path.positions.mean(0)), path.reports

    return loss


@pytest.mark.parametrize(
    "make",
    [cube, face_on, cut, dominoes, cloth, machine],
)
def test_gradients_agree_with_float64_central_differences(make):
    gradient, reports = jax.grad(loss_of(make, "mixed"), has_aux=True)(jnp.zeros(len(CAUSES)))
    assert reports.converged.all() and (make is not cut or reports.substeps.min() == 4)
    with jax.enable_x64(True):
        reference = loss_of(make, "float64")

        def loss(x):
            value, reports = reference(x, 1e-9)
            assert reports.converged.all()
            return float(value)

        expected = np.array([(loss(1e-5 * x) - loss(-1e-5 * x)) / 2e-5 for x in np.eye(len(CAUSES))])
    print(*zip(CAUSES, np.transpose([gradient, expected]), strict=True), sep="\n")
    np.testing.assert_allclose(gradient, expected, rtol=0.02, atol=2e-5 * abs(expected).max())


def test_forward_mode_agrees_with_reverse_mode():
    loss, x = loss_of(cut, "mixed"), jnp.zeros(len(CAUSES))
    forward, reverse = (mode(loss, has_aux=True)(x)[0] for mode in (jax.jacfwd, jax.grad))
    np.testing.assert_allclose(forward, reverse, rtol=1e-3, atol=1e-5 * abs(reverse).max())


@pytest.mark.parametrize("mode", ["forward", "reverse", "reverse with checkpoints"])
def test_a_users_program_has_the_same_derivatives_through_cut_steps(mode, monkeypatch):
    loss, x = loss_of(cut, "mixed"), jnp.zeros(len(CAUSES))
    expected = jax.grad(loss, has_aux=True)(x)[0]
    if mode.endswith("checkpoints"):
        monkeypatch.setattr(adjoint, "KEPT_BYTES", 0)
    found = jax.jit((jax.jacfwd if mode == "forward" else jax.grad)(loss, has_aux=True))(x)[0]
    np.testing.assert_allclose(found, expected, rtol=2e-3, atol=1e-5 * abs(expected).max())


def test_a_users_program_keeps_no_more_for_a_longer_rollout():
    model, state = cs.load_scene("domino").build()

    def kept(steps):
        def height(gravity):
            return cs.rollout(model.with_values({"simulation.gravity": gravity}), state, steps)[0].positions

        pull = jax.eval_shape(lambda gravity: jax.vjp(height, gravity)[1], jnp.zeros(3))
        return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(pull))

    assert kept(10_000) == kept(10)


def test_a_rest_shape_acts_as_a_rest_mesh_does():
    def built(**keys):
        scene = cs.Scene(gravity=(0, 0, 0))
        scene.add_collider("far", cs.shapes.box(0.1), position=(0, 0, -5))
        scene.add_solid("other", cube, position=(0, 1, 0))
        scene.add_solid("body", cube, young=1e4, **keys)
        return scene.build()

    cube = cs.shapes.box(0.1, 2)
    sheared = cube.points + np.outer(cube.points[:, 2], [0.3, 0.1, 0])  # which keeps each vertex's mass
    model, state = built()
    ends = [
        cs.rollout(each, state, 5)[0].positions
        for each in (cs.with_rest_shape(model, "body", sheared), built(rest_mesh=sheared)[0])
    ]
    assert abs(ends[1] - state.positions).max() > 0.005
    np.testing.assert_allclose(*ends, atol=1e-5)
    for name, points, cause in [("far", sheared, "does not deform"), ("body", sheared[1:], r"\(27, 3\)")]:
        with pytest.raises(cs.SceneError, match=cause):
            cs.with_rest_shape(model, name, points)


def test_the_force_between_two_bodies_has_the_weights_derivative():
    scene = cs.Scene()
    scene.add_collider("floor", cs.shapes.plane())
    scene.add_solid("body", cs.shapes.box(0.1), position=(0, 0, 0.0509))
    model, state = scene.build()

    def forces(density):
        end, path = cs.rollout(model.with_values({"bodies.body.density": density}), state, 30)
        return jnp.stack(
            [model.force_between(end, "body", "floor")[2], path.reports.contact_forces[-1, 1, 2]]
        )

    np.testing.assert_allclose(jax.jacrev(forces)(1000.0), 9.81e-3, rtol=1e-3)


def test_the_arms_gradients_agree_with_float64_central_differences():
    """It sweeps a soft block along the floor, by motors with gains."""
    steps, names = 25, ("turn", "shoulder", "elbow")

    def loss_of(precision):
        pose = {"turn": 0, "shoulder": 51.5, "elbow": 87.6, "wrist": 40.9, "grip": 0.02}
        motors = {name: {"target": pose[name], "stiffness": 400, "damping": 40} for name in names}
        scene = cs.Scene(precision=precision)
        scene.add_collider("floor", cs.shapes.plane())
        scene.add_robot("arm", "package://cubicsim/arm.urdf", joints=pose, hold=True, motors=motors)
        tip = (lambda model, state: model.body("arm/tip").pose(state).position)(*scene.build())
        place = {"position": (tip[0] + 0.004, 0.08, 0.0309), "rotation": (0, 0, 10)}
        scene.add_solid("block", cs.shapes.box(0.06, 2), young=1e5, **place)
        model, state = scene.build()

        def loss(x, tolerance=1e-3):
            values = {
                "simulation.tolerance": tolerance,
                "contact.friction": 0.3 + x[3],
                "bodies.block.young": 1e5 * (1 + x[4]),
                "bodies.block.density": 1000 * (1 + x[5]),
                "joints.arm/turn.motor.stiffness": 400 * (1 + x[6]),
            }
            ramp = np.linspace(0, 1, steps)
            controls = {
                f"arm/{name}": pose[name] + ramp * (12 * (k == 0) + x[k]) for k, name in enumerate(names)
            }
            end, path = cs.rollout(model.with_values(values), state, steps, controls=controls)
            block = end.positions[model.body("block").vertices].mean(axis=0) - np.array(place["position"])
            effort = model.joint("arm/turn").motor_force(path.reports).mean()
            return 100 * block.sum() + effort + model.joint("arm/elbow").position(end) / 10, block

        return loss

    gradient, pushed = jax.grad(loss_of("mixed"), has_aux=True)(jnp.zeros(7))
    assert pushed[1] > 0.005
    with jax.enable_x64(True):
        loss = loss_of("float64")
        expected = np.array([(loss(1e-5 * x, 1e-9)[0] - loss(-1e-5 * x, 1e-9)[0]) / 2e-5 for x in np.eye(7)])
    print(pushed, *np.transpose([gradient, expected]), sep="\n")
    np.testing.assert_allclose(gradient, expected, rtol=0.02, atol=2e-4 * abs(expected).max())
