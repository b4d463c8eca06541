"""Each energy on a few elements, against finite differences."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from cubicsim.energies.elasticity import CONSTRAINTS, MATERIALS
from cubicsim.energies.element import Given, corner_pairs, with_first
from cubicsim.model.values import BodyValues

TRIANGLE = [[1, 0, 0], [0.3, 0.9, 0]]
HINGES = [*TRIANGLE, [1.2, 0.8, 0.1], [-0.6, 0.5, 0], [0.5, -0.8, -0.2]]
TET = [*TRIANGLE, [0.2, 0.3, 0.8]]
ELEMENTS = {  # offsets at rest, and shape
    "springs": ([[1, 0.2, 0]], 0.7),
    "stitches": ([[1, 0.2, 0]], [0.5, 0.7]),
    "solid": (TET, None),
    "membrane": (TRIANGLE, None),
    "shell_bending": (HINGES, [0.5, 0.4, 0.6]),
    "soft_bending": (HINGES, [0.5, 0, 0.6]),
    "rod_bending": ([[-1, 0, 0], [0.8, 0, 0]], 0.9),
}
COUNT = 64


@cache
def evaluator(name):
    rest, shape = ELEMENTS[name]

    def spread(value):
        return jnp.repeat(jnp.asarray(value, float)[..., None], COUNT, -1)

    @jax.jit
    def evaluate(offsets):
        material = BodyValues(*map(spread, (2, 30, 0.3, 0, -1, 0.2, 0.1, 0.05, -1, [0, 0, 0])))
        given = Given(spread(rest), spread(rest), shape and spread(shape), material, 1e-4, 0.1, 0.01)
        response = (MATERIALS | CONSTRAINTS)[name](given, offsets)
        blocks = [response.block(*pair) for pair in corner_pairs(len(rest) + 1)]
        return response.energy, jnp.stack(with_first(response.gradient)), blocks

    def on_corners(corners):
        """Energy, gradient and Hessian for corners (COUNT, k, 3)."""
        with jax.enable_x64(True):
            energy, gradient, blocks = evaluate((corners[:, 1:] - corners[:, :1]).transpose(1, 2, 0))
        k = corners.shape[1]
        hessian = np.zeros((k, k, 3, 3, COUNT))
        for (a, b), block in zip(corner_pairs(k), map(np.asarray, blocks), strict=True):
            hessian[a, b], hessian[b, a] = block, block.swapaxes(0, 1)
        hessian[range(k), range(k)] = -hessian.sum(axis=1)
        hessian = hessian.transpose(4, 0, 2, 1, 3).reshape(COUNT, 3 * k, 3 * k)
        return np.asarray(energy), np.asarray(gradient).transpose(2, 0, 1).reshape(COUNT, -1), hessian

    return on_corners


def poses(name, noise):
    rng = np.random.default_rng(1)
    rest = np.array([[0, 0, 0], *ELEMENTS[name][0]], float)
    return (rest + noise * rng.normal(size=(COUNT, *rest.shape))) @ Rotation.random(COUNT, rng).as_matrix()


def differences(function, corners, h=1e-6):
    nudges = h * np.eye(corners[0].size).reshape(-1, *corners[0].shape)
    return np.stack([(function(corners + x) - function(corners - x)) / (2 * h) for x in nudges], axis=1)


@pytest.mark.parametrize("name", ELEMENTS)
@pytest.mark.parametrize("noise", [0.02, 0.4])
def test_gradient_agrees_with_finite_differences(name, noise):
    evaluate, corners = evaluator(name), poses(name, noise)
    gradient = evaluate(corners)[1]
    expected = differences(lambda x: evaluate(x)[0], corners)
    np.testing.assert_allclose(gradient, expected, rtol=1e-5, atol=1e-6 * abs(expected).max())


@pytest.mark.parametrize("name", sorted(ELEMENTS.keys() - {"stitches", "soft_bending"}))
def test_a_turned_element_at_rest_has_no_force_and_the_exact_hessian(name):
    evaluate, corners = evaluator(name), poses(name, 0)
    _, gradient, hessian = evaluate(corners)
    assert abs(gradient).max() < 1e-10 * abs(hessian).max()
    np.testing.assert_allclose(
        hessian, differences(lambda x: evaluate(x)[1], corners), atol=1e-5 * abs(hessian).max()
    )


@pytest.mark.parametrize("name", sorted(ELEMENTS.keys() - {"soft_bending"}))
@pytest.mark.parametrize("noise", [0.02, 0.2, 2.0])
def test_hessian_is_positive_however_the_element_is_crushed(name, noise):
    values = np.linalg.eigvalsh(evaluator(name)(poses(name, noise))[2])
    assert (values[:, 0] > -1e-9 * values[:, -1]).all()


def test_an_inverted_tetrahedron_is_pushed_back():
    corners = np.tile(np.array([[0, 0, 0], *TET], float), (COUNT, 1, 1))
    corners[:, 3, 2] = np.linspace(-1, 0, COUNT)
    assert (evaluator("solid")(corners)[1][:, -1] < 0).all()


def test_a_tetrahedron_shrunk_towards_a_point_swells_again():
    corners = np.array([[0, 0, 0], *TET]) * np.linspace(0.01, 0.99, COUNT)[:, None, None]
    gradient = evaluator("solid")(corners)[1]
    assert (np.sum(gradient * corners.reshape(COUNT, -1), axis=1) < 0).all()


@pytest.mark.parametrize("name", ["shell_limit", "rod_limit"])
def test_a_strain_limit_pushes_only_near_the_limit_and_with_the_slope_of_its_stretch(name):
    rest = np.array(TRIANGLE[: 2 if name == "shell_limit" else 1], float)
    with jax.enable_x64(True):
        material = BodyValues(
            *(jnp.full(2, value) for value in (2.0, 30.0, 0.3, 0.0, -1.0, 0.2, 0.1, 0.05, -1.0, 0.0))
        )
        at_rest = jnp.repeat(rest[..., None], 2, -1)
        offsets = at_rest * np.array([[1.04, 1.048], [1, 1], [1, 1]])
        given = Given(at_rest, at_rest, None, material, 0.1, 0.1, 0.01)
        gradient = np.asarray(jax.jit(lambda x: jnp.stack(CONSTRAINTS[name](given, x).gradient))(offsets))

    def stretch(corners):
        return np.linalg.norm(corners[0].T @ np.linalg.pinv(rest.T), 2)[None]

    slope = differences(stretch, np.asarray(offsets)[None, ..., 1])[0]
    assert not gradient[..., 0].any()
    np.testing.assert_allclose(
        gradient[..., 1].ravel() / np.linalg.norm(gradient[..., 1]), slope / np.linalg.norm(slope), atol=1e-6
    )
