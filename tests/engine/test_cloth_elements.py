"""The elements of weave, bending, pressure and drag, against closed forms and finite differences."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from lone_elements import Elements, is_positive, part_of
from scipy.spatial.transform import Rotation

import cubicsim as cs
from cubicsim.engine.potentials.library.drag import Breeze
from cubicsim.engine.potentials.library.pressure import gas_law

DT = 0.01
WEAVE = {"warp": 4e6, "weft": 1.5e6, "shear": 4e5}


class Body:
    """One potential of a body, as a function of its nodes' displacement (nodes, 3)."""

    def __init__(self, name, part, drive=None):
        self.elements, self.points = Elements.of(name, part, drive), part.points
        self.elements.give(dt=self.elements.each(DT))
        # (elements, corners, nodes). An anchored element's first corner is none of them.
        self.incidence = 1.0 * (self.elements.nodes[..., None] == np.arange(len(self.points)))

    def _found(self, moved):
        return self.elements.at(self.elements.rest + self.incidence @ moved)

    def at(self, moved):
        """The energy and its gradient."""
        found = self._found(moved)
        return found.energy.sum(), (self.incidence.mT @ found.gradient).sum(axis=0)

    def hessian(self, moved):
        spread = np.kron(self.incidence, np.eye(3))
        return (spread.mT @ self._found(moved).hessian @ spread).sum(axis=0)

    def noise(self, size, seed=0):
        return size * np.random.default_rng(seed).normal(size=self.points.shape)

    def slope(self, moved, along, which):
        return (self.at(moved + 1e-6 * along)[which] - self.at(moved - 1e-6 * along)[which]) / 2e-6


@pytest.fixture(scope="module")
def cloth():
    values = {f"weave.{key}": modulus for key, modulus in WEAVE.items()} | {"thickness": 1e-3, "poisson": 0.3}
    return Body("weave", part_of("shell", cs.shapes.sheet(1, 2), values, warp=np.array([3**0.5, 1, 0])))


def test_a_weave_stores_the_energy_of_an_orthotropic_sheet(cloth):
    compliance = np.diag([1 / WEAVE["warp"], 1 / WEAVE["weft"], 1 / WEAVE["shear"]])
    compliance[0, 1] = compliance[1, 0] = -0.3 / WEAVE["warp"]
    axes, turn = Rotation.from_euler("z", 30, degrees=True).as_matrix(), Rotation.random(rng=1).as_matrix()
    for a, b, c in 1e-5 * np.random.default_rng(0).normal(size=(6, 3)):
        strain = axes @ np.array([[a, c / 2, 0], [c / 2, b, 0], [0, 0, 0]]) @ axes.T
        energy = cloth.at((cloth.points + cloth.points @ strain) @ turn - cloth.points)[0]
        assert energy == pytest.approx(0.5e-3 * np.linalg.solve(compliance, [a, b, c]) @ [a, b, c], rel=1e-3)


@pytest.mark.parametrize("size", [0.01, 0.2, 2])
def test_a_weave_has_the_force_of_its_energy_and_a_positive_hessian(cloth, size):
    moved, along = cloth.noise(size), cloth.noise(1, 1)
    assert np.sum(cloth.at(moved)[1] * along) == pytest.approx(cloth.slope(moved, along, 0), rel=1e-6)
    assert is_positive(cloth.hessian(moved))


def test_a_taut_weave_has_the_exact_hessian(cloth):
    moved, along = 0.1 * cloth.points, cloth.noise(1)
    np.testing.assert_allclose(
        cloth.hessian(moved) @ along.ravel(), cloth.slope(moved, along, 1).ravel(), atol=1e-3
    )


def test_it_is_the_most_stressed_threads_that_tear(cloth):
    cloth.elements.made_of(tear_stress=1e5)
    warp, weft = np.array([[3**0.5, 1, 0], [-1, 3**0.5, 0]]) / 2
    for along, across, modulus, poisson in (warp, weft, 4e6, 0.3), (weft, warp, 1.5e6, 0.3 * 1.5 / 4):
        strain = 0.01 * (np.outer(along, along) - poisson * np.outer(across, across))
        found = cloth.elements.at(cloth.elements.rest + cloth.elements.rest @ strain)
        np.testing.assert_allclose(found.overload, 0.01 * modulus / 1e5)


def test_bending_takes_the_place_of_the_plates_rigidity():
    values = {"bending": 3e-5, "poisson": 0, "thickness": 1e-3}
    strip = Body("shell_bending", part_of("shell", cs.shapes.sheet((1, 0.1), (100, 2)), values))
    x = strip.points[:, 0]
    rolled = np.column_stack([np.sin(2 * x) / 2 - x, 0 * x, (1 - np.cos(2 * x)) / 2])
    assert strip.at(rolled)[0] == pytest.approx(0.5 * 3e-5 * 2**2 * 0.1, rel=0.02)


@pytest.mark.parametrize("gas", [0.0, 1.0, 1.4])
@jax.enable_x64(True)
def test_pressure_follows_its_gas_law(gas):
    def law(volumes):
        """The gauge pressure, its fall with the volume, and the energy."""
        return np.array(gas_law(*map(jnp.asarray, (volumes, 1.0, 5e3, 101325.0, gas))))

    volumes = np.array([0.7, 1, 1.2]) ** 3
    np.testing.assert_allclose(law(volumes)[0], (5e3 + 101325) * volumes**-gas - 101325, rtol=1e-9)
    volumes = np.append(volumes, -0.1)  # inside out
    (gauge, stiffness, _), slopes = law(volumes), (law(volumes + 1e-6) - law(volumes - 1e-6)) / 2e-6
    np.testing.assert_allclose(-slopes[2], gauge, rtol=1e-6)
    np.testing.assert_allclose(-slopes[0], stiffness, rtol=1e-6)


WIND = np.array([3.0, -4, 12])
ALONG, SPEED = WIND / 13, 13


def blown(kind, mesh):
    """Far from the origin."""
    mesh = cs.Mesh(mesh.points + np.array([1e3, 0, 0]), mesh.triangles, mesh.tets, mesh.edges)
    part = part_of(kind, mesh, {"drag": 0.7, "radius": 1e-3 * (kind in ("rod", "grains"))})
    if kind == "rigid":
        part = part._replace(points=mesh.points.mean(axis=0) + np.eye(4, 3))
    if kind == "grains":  # each is a frame
        corners = (mesh.points[:, None] + 1e-3 * np.eye(4, 3)).reshape(-1, 3)
        part = part._replace(points=corners, simplices=np.arange(len(corners)).reshape(-1, 4))
    return Body("drag", part, Breeze(1.1, WIND))


@pytest.mark.parametrize(
    ("kind", "mesh", "force"),
    [
        ("shell", cs.shapes.sheet(2, 2), 4 * ALONG[2] * np.array([0, 0, 1])),
        ("solid", cs.shapes.box(2), 4 * abs(ALONG).sum() * ALONG),
        ("rigid", cs.shapes.box(2), 4 * abs(ALONG).sum() * ALONG),
        ("grains", cs.Mesh([[0, 0, 0], [1, 0, 0]], edges=[[0, 1]]), 2 * np.pi * 1e-6 * ALONG),
        ("rod", cs.shapes.line((0, 0, 0), (0, 0, 2), 3), 2 * 2e-3 * 5 / 13 * ALONG * [1, 1, 0]),
    ],
)
def test_drag_goes_by_the_area_that_the_air_sees(kind, mesh, force):
    body = blown(kind, mesh)
    still = 0 * body.points
    np.testing.assert_allclose(-body.at(still)[1].sum(axis=0), 0.5 * 1.1 * 0.7 * SPEED**2 * force, atol=1e-9)
    assert abs(body.at(still + DT * WIND)[1]).max() < 1e-9
    assert is_positive(body.hessian(body.noise(0.1)))


@pytest.mark.parametrize("kind", ["grains", "rod"])
def test_the_drag_on_a_ball_or_a_line_grows_with_its_velocity_as_its_hessian_says(kind):
    body = blown(kind, cs.shapes.line((0, 0, 0), (1, 0, 2), 1))
    still, along = 0 * body.points, np.tile([0.3, 1, -0.6], (len(body.points), 1))
    np.testing.assert_allclose(
        body.hessian(still) @ along.ravel(), body.slope(still, along, 1).ravel(), rtol=1e-5
    )
