"""Users' barriers, energies and force fields."""

import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from lone_kernels import in_a_kernel
from numpy.testing import assert_allclose

import cubicsim as cs
from cubicsim.building.setup import Setup
from cubicsim.engine.potentials.automatic import differentiated
from cubicsim.engine.potentials.potential import corner_pairs
from cubicsim.scene import python_files

PAGE = Path(__file__).parents[2] / "docs" / "extending.md"
MINE = """
import jax.numpy as jnp
import cubicsim as cs

def cubic(g, g_hat, kappa):
    return 2 * kappa / (3 * g_hat) * (g_hat - g) ** 3

def spring(x, rest, material):
    return 0.5 * material.spring * (jnp.linalg.norm(x[1] - x[0]) - jnp.linalg.norm(rest[1] - rest[0])) ** 2

def well(x, time, material):
    return 0.5 * material.well * (x[0] - material.drift * time) ** 2

cs.register_barrier("mine", cubic)
cs.register_energy("spring", spring, "edges")
cs.register_force("well", well, parameters={"drift": 0.0})
"""
SCENE = """
{extensions}
[simulation]
duration = 0.5
integrator = "backward-euler"
tolerance = 1e-4
[contact]
barrier = "{barrier}"
[[bodies]]
name = "floor"
kind = "collider"
plane = {{}}
[[bodies]]
name = "cube"
kind = "springs"
box = {{ size = 0.1, cells = 2 }}
position = [0, 0, 0.1]
rotation = [10, 20, 0]
velocity = [1, 0, 0]
damping = 0.002
{springs}
[[bodies]]
name = "bob"
kind = "solid"
box = {{ size = 0.1 }}
position = [1, 5, 5]
damping = 0.01
{well}
"""
pytestmark = pytest.mark.usefixtures("forgotten")


@pytest.fixture
def files(tmp_path):
    """The same cube by the built-in barrier and springs, and by the user's."""
    (tmp_path / "mine.py").write_text(MINE)
    own = {"extensions": "", "barrier": "cubic", "springs": "stiffness = 300", "well": ""}
    (tmp_path / "own.toml").write_text(SCENE.format(**own))
    users = {"barrier": "mine", "springs": "stiffness = 1e-6\nspring = 300", "well": "well = 16\ndrift = 1"}
    (tmp_path / "users.toml").write_text(SCENE.format(extensions='extensions = ["mine.py"]', **users))
    return tmp_path / "own.toml", tmp_path / "users.toml"


def swung(well, steps=50):
    """Backward Euler on one mass in the drifting well."""
    x, v = 1.0, 0.0
    for step in range(1, steps + 1):
        v = (v - 0.01 * well * (x - 0.01 * step)) / (1 + 0.01**2 * well)
        x += 0.01 * v
    return x


def test_a_users_cubic_and_spring_give_the_built_in_motion_and_a_field_its_closed_form(files, tmp_path):
    own, users = (cs.simulate(cs.load_scene(each, trust=True), tmp_path / each.stem) for each in files)
    assert own.stats["contacts"].max() > 3 and users.stats["converged"].all()
    assert_allclose(users.body("cube").positions, own.body("cube").positions, atol=2e-5)
    assert users.body("bob").center_of_mass[-1, 0] == pytest.approx(swung(16), abs=1e-5)
    assert cs.open_run(tmp_path / "users").settings.barrier == "mine"


def test_they_have_the_built_in_gradient(files):
    def slopes(file, key):
        model, state = cs.load_scene(file, trust=True).build()

        def place(x):
            values = {f"bodies.cube.{key}": 300 * x[0], "contact.friction": 0.3 * x[1]}
            values |= {"bodies.bob.well": 16 * x[2]} if key == "spring" else {}
            end = cs.rollout(model.with_values(values), state, 25)[0].positions
            return end[0, 0] + end[0, 2] + end[model.body("bob").vertices, 0].mean()

        return jax.grad(place)(jnp.ones(3))

    own, users = slopes(files[0], "stiffness"), slopes(files[1], "spring")
    assert_allclose(users[:2], own[:2], rtol=0.01)
    assert users[2] == pytest.approx(16 * (swung(16.001, 25) - swung(15.999, 25)) / 0.002, rel=1e-3)


def test_they_work_in_a_sweep_and_a_comparison(files, cli, tmp_path):
    scene = cs.load_scene(files[1], trust=True)
    cs.sweep(scene, {"bodies.bob.well": [4, 9]}, out=tmp_path / "sweep", keep_runs=True)
    ends = [cs.open_run(run.parent) for run in sorted((tmp_path / "sweep").rglob("run.json"))]
    assert_allclose([run.body("bob").center_of_mass[-1, 0] for run in ends], [swung(4), swung(9)], atol=1e-5)
    done = cli("compare", files[1], "--trust", "--barriers", "mine,log", "--out", "both")
    assert done.status == 0, done.err
    assert "mine" in (tmp_path / "both" / "report.html").read_text(encoding="utf-8")


def test_a_field_turns_a_rigid_body_as_its_gradient_does_a_satellite():
    cs.register_force("tide", lambda x, time, material: -0.5 * material.tide * x[0] ** 2)
    scene = cs.Scene(gravity=(0, 0, 0), dt=0.002, duration=1.0, integrator="bdf2", tolerance=1e-5)
    scene.add_rigid("bar", cs.shapes.box((0.4, 0.1, 0.1)), rotation=(0, 0, 2), tide=9)
    along = np.diff(cs.simulate(scene).positions[:, [0, 4], :2] @ [1, 1j])[:, 0]
    rate = np.sqrt(9 * (0.4**2 - 0.1**2) / (0.4**2 + 0.1**2))
    turned = 2 + np.degrees(np.angle(along / along[0]))
    assert_allclose(turned, 2 * np.cos(rate * 0.002 * np.arange(501)), atol=0.02)


def test_the_automatic_hessian_is_the_true_ones_positive_part():
    def energy(offsets):
        return jnp.sin(offsets[0] @ jnp.cross(offsets[1], offsets[2])) + jnp.sum(offsets[0] ** 4)

    def blocks(offsets):
        response = differentiated(energy, offsets)
        return jnp.stack([response.block(*pair) for pair in corner_pairs(4)])

    offsets = np.random.default_rng(0).normal(size=(16, 3, 3)).astype(np.float32)
    values, vectors = np.linalg.eigh(jax.jit(jax.vmap(jax.hessian(energy)))(offsets).reshape(16, 9, 9))
    assert values.min() < -1
    by_corner = np.kron(np.hstack([-np.ones((3, 1)), np.eye(3)]), np.eye(3))
    positive = by_corner.T @ (vectors * np.maximum(values, 0)[:, None]) @ vectors.swapaxes(1, 2) @ by_corner
    found = in_a_kernel(blocks, offsets, (6, 3, 3), np.float32).swapaxes(0, 1)
    for (a, b), block in zip(corner_pairs(4), found, strict=True):
        error = block - positive[:, 3 * a : 3 * a + 3, 3 * b : 3 * b + 3]
        assert (abs(error).max(axis=(1, 2)) < 0.005 * abs(values).max(axis=1)).all()


def test_a_changed_function_has_another_program_and_other_scenes_keep_theirs():
    def program(**keys):
        scene = cs.Scene(barrier=keys.pop("barrier", "cubic"))
        scene.add_solid("cube", cs.shapes.box(0.1), **keys)
        return tuple(each.key for own in Setup(scene._describe()).hooks(False).values() for each in own)

    plain, seen = program(), []
    for power in (2, 4, 2):
        cs.register_energy(
            "pull", lambda x, rest, m, p=power: m.pull * jnp.sum((x - rest) ** p), "tetrahedra"
        )
        cs.register_barrier("mine", lambda g, g_hat, kappa, p=power: kappa * (g_hat - g) ** p)
        seen.append([program(pull=1), program(barrier="mine")])
        assert program() == plain
    assert seen[0] == seen[2] and not {*seen[0]} & {*seen[1], plain}


@pytest.mark.parametrize(
    ("elements", "kind", "mesh", "count"),
    [
        ("edges", "shell", cs.shapes.sheet(1, 2), 16),
        ("triangles", "shell", cs.shapes.sheet(1, 2), 8),
        ("hinges", "shell", cs.shapes.sheet(1, 2), 8),
        ("bends", "rod", cs.shapes.line((0, 0, 0), (1, 0, 0), 5), 4),
        ("tetrahedra", "shell", cs.shapes.sheet(1, 2), 0),
    ],
)
def test_each_kind_of_element_is_found(elements, kind, mesh, count):
    cs.register_energy("pull", lambda x, rest, m: m.pull * jnp.sum((x - rest) ** 2), elements)
    scene = cs.Scene()
    scene.add_body("body", kind, mesh, pull=1)
    if not count:
        with pytest.raises(cs.SceneError, match=r"bodies\.body: pull acts on tetrahedra"):
            scene.build()
        return
    setup = Setup(scene._describe())
    (own,) = (each for each in setup.elements if each.potential.name.startswith("pull"))
    nodes = np.sort(setup.tables[own.topology].nodes[setup.elements[own].places])
    assert len(np.unique(nodes, axis=0)) == len(nodes) == count
    assert (np.diff(nodes) > 0).all()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ('register_barrier("log", lambda g, d, k: k * (d - g) ** 2)', "built in"),
        ('register_barrier("a/b", lambda g, d, k: k * (d - g) ** 2)', "small letters"),
        ('register_barrier("b", lambda g, d, k: k * (g - d) ** 3)', "must push"),
        ('register_barrier("b", lambda g, d, k: k * (d - g))', "no force at g = g_hat"),
        ('register_barrier("b", lambda g, d, k: k if g < d else 0)', "'b', line 3: .*jnp.where for if"),
        ('register_barrier("b", lambda g: g)', "TypeError.*argument"),
        ('register_energy("young", lambda x, r, m: x.sum(), "edges")', "a key 'young' already"),
        ('register_energy("e", lambda x, r, m: x.sum(), "edge")', "Did you mean 'edges'"),
        ('register_energy("e", lambda x, r, m: x[1], "edges")', r"one number, not \(3,\)"),
        ('register_energy("e", lambda x, r, m: m.typo * x.sum(), "edges")', "line 3: .*'typo'"),
        ('register_energy("e", lambda x, r, m: jnp.linalg.norm(x - r), "edges")', "no finite force"),
        ('register_force("f", 9.81)', "must be a function"),
        ('register_force("f", lambda x, t, m: x[0], parameters={"k": "a"})', "k must be a number"),
    ],
)
def test_a_fault_is_named_with_its_file(call, cause, cli, tmp_path):
    (tmp_path / "bad.py").write_text(f"import jax.numpy as jnp\nimport cubicsim as cs\ncs.{call}\n")
    done = cli("run", "slope", "--extension", "bad.py")
    assert done.status and "bad.py" in done.err and "Traceback" not in done.err
    assert re.search(cause, " ".join(done.err.split())), done.err


def test_the_manuals_file_registers_its_keys(tmp_path):
    (source,) = re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    (tmp_path / "mine.py").write_text(source, encoding="utf-8")
    python_files.run_extension(tmp_path / "mine.py")
    scene = cs.Scene(barrier="quartic")
    scene.add_shell("flag", cs.shapes.sheet(1, 2), thread=50, well=4)
    values = scene.build()[0].with_values({"bodies.flag.slack": 0.5}).values
    assert [values[key][0] for key in ("thread", "slack", "well")] == [50, 0.5, 4]
