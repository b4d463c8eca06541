"""Each potential on a typical element: its derivatives, its Hessian, and what it declares."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from lone_elements import COUNT, QUICKLY, SHELL, STRAIGHT, is_positive, offsets_of, respond, sample
from scipy.spatial.transform import Rotation

from cubicsim.engine.potentials.registry import POTENTIALS
from cubicsim.mesh.mesh import Mesh

# Joints, gears and pressure are more than a function of one element, and are in test_assembly.py.
# These read the engine's tables, so whole runs judge them.
IN_RUNS = "joints", "sockets", "tendons", "mimics", "pressure"
NAMES = [name for name in POTENTIALS if name not in IN_RUNS and "@" not in name]
LIMITS = ["shell_limit", "rod_limit"]
WITH_ENERGY = [name for name in NAMES if name not in (*LIMITS, "attachments", "drag", "rod_grips")]
AT_REST = [name for name in NAMES if name not in (*LIMITS, "stitches", "drag")]


def poses(elements, noise):
    """Turned at random, unless the element would remember the turn as a spin."""
    corners = elements.shaken(noise)
    if elements.name in ("rod_twist", "rod_grips"):
        return corners
    return corners @ Rotation.random(COUNT, np.random.default_rng(1)).as_matrix()


def assert_force_is_the_slope(elements, corners):
    expected = elements.slopes("energy", corners).reshape(corners.shape)
    np.testing.assert_allclose(elements.at(corners).gradient, expected, atol=1e-6 * abs(expected).max())


def assert_hessian_is_exact(elements, corners, tolerance=1e-5):
    hessian = elements.at(corners).hessian
    np.testing.assert_allclose(
        hessian, elements.slopes("gradient", corners), atol=tolerance * abs(hessian).max()
    )


@pytest.mark.parametrize("name", WITH_ENERGY)
def test_gradient_agrees_with_finite_differences(name):
    elements = sample(name)
    for noise in 0.01, 0.02, 0.2, 0.4, 1.0:
        assert_force_is_the_slope(elements, poses(elements, noise))


def test_a_grip_has_the_force_of_its_energy_as_its_body_moves_rigidly():
    elements, rng = sample("rod_grips"), np.random.default_rng(0)
    turns, shifts = 0.5 * rng.normal(size=(2, COUNT, 3)), 0.1 * rng.normal(size=(2, COUNT, 2, 3))

    def pose(time):
        corners = elements.rest @ Rotation.from_rotvec(turns[0] + time * turns[1]).as_matrix()
        corners[:, :2] += shifts[0] + time * shifts[1]
        return corners

    change = elements.at(pose(1e-6)).energy - elements.at(pose(-1e-6)).energy
    work = elements.at(pose(0)).gradient * (pose(1e-6) - pose(-1e-6))
    np.testing.assert_allclose(work.sum(axis=(1, 2)), change, rtol=1e-5)


@pytest.mark.parametrize("name", AT_REST)
def test_a_turned_element_at_rest_has_no_force_and_the_exact_hessian(name):
    elements = sample(name)
    found = elements.at(corners := poses(elements, 0))
    assert abs(found.gradient).max() < 1e-10 * abs(found.hessian).max()
    assert_hessian_is_exact(elements, corners)


@pytest.mark.parametrize("name", NAMES)
def test_hessian_is_positive_however_the_element_is_crushed(name):
    elements = sample(name)
    elements.give(latest=elements.inputs.latest + 1e3 * bool(POTENTIALS[name].multipliers))
    for noise in 0.01, 0.02, 0.2, 1.0, 2.0:
        found = elements.at(poses(elements, noise))
        assert found.hessian.any() and is_positive(found.hessian)
        assert found.elastic is None or is_positive(found.elastic)


def awkward(name):
    """Elements where a length or an angle is exactly zero, each with its pose."""
    flat, lone = (
        Mesh(SHELL.points * [1, 1, 0], SHELL.triangles),
        Mesh(np.eye(3)[[2, 0, 1]] * [1, 1, 0], [[0, 1, 2]]),
    )
    meshes = [None, STRAIGHT] if name == "rod_twist" else [None]
    if name in ("membrane", "plastic_membrane", "shell_bending", "creases", "shell_limit", "weave", "drag"):
        meshes += [flat, lone]
    if name == "drag":
        meshes += [STRAIGHT, Mesh(STRAIGHT.points, edges=[[0, 1]])]
    for mesh in meshes:
        for viscous in False, True:
            elements = sample(name, mesh)
            elements.give(viscous=elements.each(viscous))
            yield elements, elements.rest
            yield elements, elements.rest * 1.5
    if name in ("springs", "plastic_stretch", "rod_limit", "stitches", "solid", "plastic_solid", "drag"):
        yield elements, 0 * elements.rest
    if name == "stitches":  # a seam that has closed
        (elements := sample(name)).give(start=0 * elements.inputs.start)
        yield elements, 0 * elements.rest


@pytest.mark.parametrize("name", NAMES)
@jax.enable_x64(True)
def test_derivatives_are_finite_at_rest_and_where_lengths_or_angles_vanish(name):
    cases = [jax.tree.map(lambda own: own[0], (each.inputs, corners)) for each, corners in awkward(name)]
    leaves, structure = jax.tree.flatten(jax.tree.map(lambda *own: np.stack(own), *cases))
    numbers = {k: leaf for k, leaf in enumerate(leaves) if leaf.dtype.kind == "f"}

    def total(numbers):
        given = jax.tree.unflatten(structure, [numbers.get(k, leaf) for k, leaf in enumerate(leaves)])
        found = jax.vmap(lambda *own: respond(name, *own, converged=True))(*given)
        # Large weights, as a real loss has, turn a huge intermediate into an infinite one.
        results = jax.tree.leaves(found._replace(overload=None, multipliers=None))
        return sum(jnp.sum(own * rng.normal(0, 1e6, own.shape)) for own in results)

    rng = np.random.default_rng(0)
    slopes = jax.jit(jax.grad(total), compiler_options=QUICKLY)(numbers)
    assert all(np.isfinite(own).all() for own in slopes.values())


def test_an_inverted_tetrahedron_is_pushed_back():
    corners = (elements := sample("solid")).rest.copy()
    corners[:, 3, 2] = np.linspace(-1, 0, COUNT)
    assert (elements.at(corners).gradient[:, 3, 2] < 0).all()


def test_a_tetrahedron_shrunk_towards_a_point_swells_again():
    corners = (elements := sample("solid")).rest * np.linspace(0.01, 0.99, COUNT)[:, None, None]
    assert (np.sum(elements.at(corners).gradient * corners, axis=(1, 2)) < 0).all()


def test_a_torn_hinge_is_a_free_edge():
    torn, free = sample("shell_bending"), sample("shell_bending", Mesh(SHELL.points, SHELL.triangles[:3]))
    torn.give(intact=torn.each([True, True, False]))
    corners = torn.shaken(0.1)
    found, expected = torn.at(corners), free.at(corners[:, free.nodes[0]])
    np.testing.assert_allclose(found.energy, expected.energy, rtol=1e-12)
    assert not found.gradient[:, 5].any()
    assert_force_is_the_slope(torn, corners)
    assert_hessian_is_exact(torn, torn.rest)


def stretched(elements, strains):
    """Along the first side."""
    along = (side := elements.rest[0, 1] - elements.rest[0, 0]) / np.linalg.norm(side)
    return elements.rest + np.reshape(strains, (-1, 1, 1)) * (elements.rest @ along)[..., None] * along


def loaded(name):
    """Near the limit of 0.5, with the multipliers that the barrier has there."""
    elements = sample(name)
    elements.give(dt=elements.each(1e3))
    corners = stretched(elements, np.linspace(0.455, 0.48, COUNT))
    for _ in range(30):
        elements.give(latest=elements.at(corners).multipliers)
    return elements, corners


@pytest.mark.parametrize("name", LIMITS)
def test_a_strain_limit_pushes_only_near_the_limit_and_with_the_slope_of_its_stretch(name):
    elements = sample(name)
    assert not elements.at(stretched(elements, 0.4)).gradient.any()
    corners, rest = stretched(elements, 0.48), offsets_of(elements.rest)[0]
    gradient = elements.at(corners).gradient[0].ravel()

    def stretch(corners):
        return np.linalg.norm((corners[1:] - corners[0]).T @ np.linalg.pinv(rest.T), 2)

    nudges = 1e-6 * np.eye(gradient.size).reshape(-1, *corners[0].shape)
    slope = np.array([stretch(corners[0] + x) - stretch(corners[0] - x) for x in nudges])
    np.testing.assert_allclose(gradient / np.linalg.norm(gradient), slope / np.linalg.norm(slope), atol=1e-6)


@pytest.mark.parametrize("name", LIMITS)
def test_a_strain_limit_that_bears_its_multiplier_has_the_exact_hessian(name):
    assert_hessian_is_exact(*loaded(name))


@pytest.mark.parametrize("name", LIMITS)
@jax.enable_x64(True)
def test_a_solved_strain_limit_has_the_force_and_slope_of_its_multiplier_whatever_its_gap(name):
    elements, corners = loaded(name)
    expected, inputs = elements.at(corners), elements.inputs

    def force(inputs, corners):
        return (respond(name, inputs, corners, converged=True).gradient.ravel(),) * 2

    solved = jax.jit(jax.vmap(jax.jacfwd(force, 1, has_aux=True)), compiler_options=QUICKLY)
    for pose, tolerance in (corners, 1e-4), (stretched(elements, 0.6), 1e-2):  # which is behind the wall
        slopes, gradient = (np.reshape(own, (COUNT, corners[0].size, -1)) for own in solved(inputs, pose))
        np.testing.assert_allclose(gradient.reshape(corners.shape), expected.gradient, rtol=1e-4, atol=1e-3)
        errors = abs(slopes - expected.hessian).max(axis=(1, 2))
        assert (errors < tolerance * abs(expected.hessian).max(axis=(1, 2))).all()


def test_a_load_is_told_as_a_fraction_of_that_which_tears():
    sheet = sample("membrane", tear_stress=2e5, poisson=0)
    np.testing.assert_allclose(sheet.at(stretched(sheet, 0.1)).overload, 0.1 * 1e6 / 2e5)
    limit = sample("shell_limit", tear_stress=2e5)
    limit.give(latest=limit.each([1e4, 0.0]))
    np.testing.assert_allclose(limit.at(limit.rest).overload, 1e4 / (0.45**0.5 * 0.2 * 2e5))
    for strength, stress, expected in (-1, -1, 0), (4, -1, 3), (-1, 100, 2), (4, 100, 3), (12, 100, 2):
        seam = sample("stitches", **{"seam.strength": strength, "seam.tear_stress": stress})
        seam.give(latest=seam.each([0.0, 12.0]))
        np.testing.assert_allclose(seam.at(seam.rest).overload, expected)
