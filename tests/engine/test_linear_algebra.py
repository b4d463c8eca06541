"""The solvers against dense ones."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from newton_system import FOUND, GIVEN, System

import cubicsim as cs
from cubicsim.engine import stages
from cubicsim.engine.angles import arctan2
from cubicsim.engine.collision.pairs import DUAL
from cubicsim.engine.dofs.vertices import INERTIA, SOLVED
from cubicsim.engine.linear import cg, matrix, schwarz
from cubicsim.engine.program import routine
from cubicsim.kernel.tables import TILE
from cubicsim.run import anderson


def test_arctan2_has_the_precision_of_float32_all_round_and_near_zero():
    angles = np.concatenate([np.linspace(-3.1415, 3.1415, 4001), np.geomspace(1e-20, 0.5, 200)])
    y, x = np.float32([7 * np.sin(angles), 7 * np.cos(angles)])
    exact = np.arctan2(np.float64(y), np.float64(x))
    np.testing.assert_allclose(jax.jit(arctan2)(y, x), exact, rtol=3e-7, atol=0)
    slopes = jax.vmap(jax.grad(arctan2, (0, 1)))(y, x)
    np.testing.assert_allclose(slopes, [x / 49, -y / 49], atol=1e-7)
    assert arctan2(jnp.float32(0), jnp.float32(0)) == 0


@pytest.fixture(scope="module")
def resting():
    """A block on the floor, with a pinned corner and three levels of patches."""
    scene = cs.Scene()
    scene.add_solid("block", cs.shapes.box(0.1, 4), position=(0, 0, 0.051), young=1e5)
    scene.add_collider("floor", cs.shapes.plane())
    scene.add_pin("block", vertices=[124])
    system = System(scene, steps=5)
    assert system.machine.read(DUAL.multiplier).any() and system.machine.read(schwarz.LEVELS.depths)[0] == 3
    return system


def precondition():
    body = jnp.int32(0)
    SOLVED.of_body(body, lambda i: (schwarz.solve_patch(i, GIVEN[i]), None)[1])
    schwarz.solve_coarse(body)
    SOLVED.of_body(body, lambda i: FOUND.__setitem__(i, schwarz.corrected(i, INERTIA.mass[i] > 0)))


def test_schwarz_sums_exact_solves_of_each_levels_patches(resting):
    dense, parents = resting.dense(), resting.machine.read(schwarz.LEVELS.parents)
    expected, above = 0, resting.free
    for level in range(3):
        for patch in np.unique(above // TILE):
            space = np.kron(above[:, None] == np.unique(above[above // TILE == patch]), np.eye(3))
            expected += (
                schwarz._COARSE_WEIGHT**level * space @ np.linalg.solve(space.T @ dense @ space, space.T)
            )
        above = parents[above // TILE]
    np.testing.assert_allclose(resting.dense(precondition), expected, atol=1e-8 * abs(expected).max())


def test_cg_solves_and_its_coefficients_bound_the_condition_number(resting):
    dense, machine = resting.dense(), resting.machine
    forces = np.random.default_rng(0).normal(size=len(dense))
    exact, solution = np.linalg.solve(dense, forces), np.zeros(len(dense))
    machine.write(cg.LONGEST, 0)
    # Each solve is only as close as a Newton step needs.
    for turn in range(1, 7):
        resting.write(matrix.FORCE, (forces - dense @ solution).reshape(-1, 3))
        machine.run(routine(stages.on_island, stages.precondition))
        solution += resting.read(cg.X).ravel()
        assert abs(solution - exact).max() < 0.1**turn * abs(exact).max()
    lengths = np.minimum(machine.read(cg.LONGEST, 1), cg.RECORDED)
    (estimate,) = cg.condition_numbers(machine.read(cg.COEFFICIENTS, cg.RECORDED)[None], lengths)
    values = np.linalg.eigvals(resting.dense(precondition) @ dense).real
    assert 0.8 < estimate * values.min() / values.max() <= 1


def test_anderson_solves_what_is_not_symmetric_and_says_when_it_cannot():
    rng = np.random.default_rng(0)
    dense, wanted = np.eye(30) + 0.1 * rng.normal(size=(30, 30)), rng.normal(size=30)
    found = anderson.solved(lambda x: dense @ x, np.copy, wanted)
    np.testing.assert_allclose(found, np.linalg.solve(dense, wanted), atol=1e-3)
    assert anderson.solved(np.zeros_like, np.copy, wanted) is None


def test_anderson_solves_within_a_subspace_when_its_directions_nearly_coincide():
    rng = np.random.default_rng(0)
    basis = np.linalg.qr(rng.normal(size=(12, 12)))[0][:, :6]
    small, wanted = np.eye(6) + 0.1 * rng.normal(size=(6, 6)), rng.normal(size=6)
    small[0, 1:] += 1000  # as friction couples a stiff normal to a soft tangent
    dense, projector = (np.float32(basis @ each @ basis.T) for each in (small, np.eye(6)))
    found = anderson.solved(
        lambda x: dense @ np.float32(x), lambda x: projector @ np.float32(x), basis @ wanted
    )
    expected = basis @ np.linalg.solve(small, wanted)
    np.testing.assert_allclose(found, expected, atol=2e-3 * abs(expected).max())
