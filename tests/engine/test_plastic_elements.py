"""Elements that yield or twist, taken along paths of their own, against closed forms and differences."""

import jax
import numpy as np
import pytest
from lone_elements import STRAIGHT, is_positive, offsets_of, part_of, sample
from scipy.spatial.transform import Rotation

import cubicsim as cs
from cubicsim.engine.potentials.library.rod_twist import ROD_TWIST
from cubicsim.engine.potentials.rod_frames import Joint

YOUNG, POISSON, YIELD, HARDENING, RADIUS, THICKNESS = 1e9, 0.3, 1e6, 5e7, 0.05, 0.1
STRAIN, SHEAR = YIELD / YOUNG, YOUNG / (2 + 2 * POISSON)
COUNT = 16
NAMES = ["plastic_solid", "plastic_membrane", "creases", "plastic_stretch", "rod_twist"]
PLASTIC = {"young": YOUNG, "poisson": POISSON, "yield_stress": YIELD, "hardening": HARDENING}


def yielding(name, mesh=None):
    """So slow that a rod's spin has no inertia."""
    size = {"thickness": THICKNESS} if name in ("plastic_membrane", "creases") else {"radius": RADIUS}
    element = sample(name, mesh, COUNT, **PLASTIC, **{} if name == "plastic_solid" else size)
    element.give(dt=element.each(1e3))
    return element


def mises(corners, gradient, volume):
    stress = np.einsum("nki,nkj->nij", gradient, corners) / volume
    deviator = stress - np.einsum("nii->n", stress)[:, None, None] / 3 * np.eye(3)
    return np.sqrt(1.5 * (deviator**2).sum(axis=(1, 2)))


@pytest.mark.parametrize("name", NAMES)
def test_below_the_yield_stress_the_force_is_the_slope_of_the_energy(name):
    element = yielding(name)
    element.move(element.shaken(0.02))  # with plastic strain
    element.made_of(yield_stress=1e6 * YIELD)
    corners = element.shaken(0.15, 2)
    expected = element.slopes("energy", corners, 1e-6).reshape(corners.shape)
    np.testing.assert_allclose(
        element.at(corners).gradient, expected, rtol=1e-5, atol=1e-7 * abs(expected).max()
    )


@pytest.mark.parametrize("name", NAMES)
def test_newtons_matrix_becomes_the_tangent_of_a_yielding_element(name):
    element = yielding(name)
    corners = element.shaken(0.1 if name == "rod_twist" else 0.02 if name == "creases" else 0.004)
    if name == "rod_twist":  # a thick one, whose bends are slight
        element.made_of(radius=10 * RADIUS, section=np.pi * (10 * RADIUS) ** 2)
        corners = element.shaken(0.006)
    element.give(latest=element.at(corners).state)
    expected, elastic = element.slopes("gradient", corners, 1e-8), element.at(element.rest).hessian
    errors, softening = (
        np.linalg.norm(each - expected, axis=(1, 2)) for each in (element.at(corners).hessian, elastic)
    )
    assert np.median(errors / softening) < 0.05


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("noise", [0.02, 2.0])
def test_newtons_matrix_is_positive_however_the_element_is_crushed(name, noise):
    element = yielding(name)
    corners = element.shaken(noise)
    element.give(latest=element.at(corners).state)
    assert is_positive(element.at(corners).hessian)


@pytest.mark.parametrize("name", NAMES)
def test_a_yielded_element_is_the_same_when_held_still_or_turned(name):
    element = yielding(name)
    corners = element.shaken(0.05)
    if name == "rod_twist":
        corners[:, 3:] = corners[:, [1, 0]]  # no spin
    element.move(corners)
    forces = element.move(corners)
    np.testing.assert_allclose(element.move(corners), forces, atol=1e-7 * abs(forces).max())
    if name != "rod_twist":  # whose frames would have to be spun along
        turn = Rotation.random(COUNT, np.random.default_rng(0)).as_matrix()
        np.testing.assert_allclose(element.move(corners @ turn), forces @ turn, atol=1e-7 * abs(forces).max())


def test_a_solid_that_is_drawn_out_hardens_with_its_true_strain():
    element, stretches = yielding("plastic_solid"), np.linspace(1.01, 2, COUNT)[:, None, None]
    element.made_of(hardening=(hardening := 5 * YIELD))
    for part in np.linspace(0, 1, 401)[1:]:
        corners = element.rest * stretches ** (part * np.array([1, -0.5, -0.5]))
        gradient = element.move(corners)
    expected = (YIELD + hardening * np.log(stretches.ravel())) / (1 + hardening / (3 * SHEAR))
    np.testing.assert_allclose(mises(corners, gradient, 0.9 * 0.8 / 6), expected, rtol=3e-3)
    np.testing.assert_allclose((1 + element.inputs.carried[:, :3]).prod(axis=1), 1, atol=1e-12)


def test_a_sheet_yields_on_von_misess_ellipse_and_flows_along_its_normal():
    element, angle = yielding("plastic_membrane"), np.linspace(0, 2 * np.pi, COUNT, endpoint=False)
    element.made_of(hardening=0)
    rates = np.stack([np.cos(angle), np.sin(angle), 0 * angle], axis=1)[:, None]
    for strain in np.linspace(0, 0.05, 26)[1:]:
        corners = element.rest * np.exp(strain * rates)
        gradient = element.move(corners)
    stress = np.einsum("nki,nki->ni", gradient, corners)[:, :2] / (0.45 * THICKNESS)
    expected = rates[:, 0, :2] @ [[2, 1], [1, 2]]
    expected /= np.sqrt((expected**2).sum(axis=1) - expected.prod(axis=1))[:, None]
    np.testing.assert_allclose(stress / YIELD, expected, atol=3e-3)


def fibres(strains, weights):
    """The load on a section, summed over its fibres, each with linear hardening."""
    plastic = (YIELD + HARDENING * abs(strains)) / (1 + HARDENING / YOUNG)
    return (np.sign(strains) * np.minimum(YOUNG * abs(strains), plastic) * weights).sum(axis=1)


def test_a_wire_bends_as_the_sum_of_its_fibres():
    element, angles = yielding("rod_twist", STRAIGHT), np.geomspace(0.01, 1.5, COUNT)
    corners = element.rest.copy()
    for part in (0.1, 0.2, 1):
        corners[:, 2] = np.stack([np.cos(part * angles), np.sin(part * angles), 0 * angles], axis=1)
        moments = np.cross(corners[:, 2], element.move(corners)[:, 2])[:, 2]
    heights = RADIUS * np.linspace(-1, 1, 4001)
    weights = 2 * np.sqrt(RADIUS**2 - heights**2) * heights * np.diff(heights)[0]
    np.testing.assert_allclose(moments, fibres(np.outer(angles, heights), weights), rtol=1e-4)


def test_a_wire_twists_as_the_sum_of_its_rings_through_whole_turns():
    element, angles = yielding("rod_twist", STRAIGHT), np.geomspace(0.01, 20, COUNT)
    corners = element.rest.copy()
    corners[:, 4, 0] += angles / 2
    element.move(corners)
    radii = RADIUS * (np.arange(4000) + 0.5) / 4000
    shears = np.outer(angles, radii)
    plastic = (YIELD / 3**0.5 + HARDENING / 3 * shears) / (1 + HARDENING / (3 * SHEAR))
    expected = np.minimum(SHEAR * shears, plastic) @ (2 * np.pi * radii**2 * RADIUS / 4000)
    np.testing.assert_allclose(element.move(corners)[:, 4, 0], expected, rtol=1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_damping_is_elastic_about_the_start_whatever_has_yielded(name):
    element = yielding(name)
    corners = element.shaken(0.05)
    if name == "rod_twist":
        corners[:, 3:] = corners[:, [1, 0]]
    forces = element.move(corners)
    element.give(rest=offsets_of(corners), viscous=element.each(True))
    assert abs(element.at(corners).gradient).max() < 1e-9 * abs(forces).max()
    nudge = element.shaken(0.002, 3) - element.rest
    np.testing.assert_allclose(
        element.at(corners + 2 * nudge).energy / element.at(corners + nudge).energy, 4, rtol=0.1
    )


@pytest.mark.parametrize("closed", [False, True])
def test_a_curled_rod_that_starts_turned_and_is_numbered_anyhow_has_no_stress(closed):
    rng, angle = np.random.default_rng(0), np.linspace(0, 2 * np.pi, 24, endpoint=False)
    points = np.stack(
        [np.cos(angle), np.sin(angle), 0.3 * np.sin(2 * angle) + 0.2 * np.cos(3 * angle)], axis=1
    )
    edges = [[k, (k + 1) % 24] for k in range(23 + closed)] + [[5, 24]]
    edges, points = rng.permuted(rng.permutation(edges), axis=1), np.vstack([points, [0.1, 0.5, 0.5]])
    turned = cs.Mesh(Rotation.from_rotvec([1, 2, -0.5]).apply(points), edges=edges)
    part = part_of("rod", cs.Mesh(points, edges=edges), {}, twist=True)._replace(mesh=turned)
    shape = ROD_TWIST.elements(part).shape
    with jax.enable_x64(True):
        bends = jax.jit(jax.vmap(lambda rows: Joint.of(rows).bend().angles, -1))
        np.testing.assert_allclose(bends(shape.at_start), bends(shape.at_rest), atol=1e-9)
    np.testing.assert_allclose(Joint.of(shape.at_start).twist, 0, atol=1e-9)


@pytest.mark.parametrize(
    ("kind", "keys", "message"),
    [
        ("solid", {"yield_stress": 0}, "bodies.a.yield_stress must be positive"),
        ("solid", {"yield_stress": 1e6, "hardening": -1}, "bodies.a.hardening must be zero or positive"),
        ("solid", {"hardening": 1e6}, "bodies.a.hardening raises a yield_stress, and there is none"),
        ("shell", {"yield_stress": 1e6, "fabric": "silk"}, "a.yield_stress cannot be combined with fabric"),
        ("shell", {"yield_stress": 1e6, "tear_stress": 2e6}, "cannot be combined with tear_stress"),
        ("rigid", {"yield_stress": 1e6}, "only to solid, shell, rod"),
        ("solid", {"twist": True}, "bodies.a.twist does not apply to kind 'solid', only to rod"),
        ("rod", {"twist": False, "yield_stress": 1e6}, "bodies.a.twist must be true with a yield_stress"),
        ("rod", {"twist": 90}, "bodies.a.twist must be true or false"),
    ],
)
def test_bad_values_are_named(kind, keys, message):
    scene = cs.Scene()
    with pytest.raises(cs.SceneError, match=message):
        scene.add_body("a", kind, cs.shapes.box(), **keys)
        scene.build()


def test_new_positions_keep_plastic_strain_and_a_new_time_clears_it():
    scene = cs.Scene(gravity=(0, 0, 0))
    scene.add_solid("cube", cs.shapes.box(0.1), young=1e6, yield_stress=1e4, damping=0.01)
    model, state = scene.build()
    built = np.asarray(state.positions)
    drawn = cs.step(model, state.replace(positions=built * [1.2, 1.2**-0.5, 1.2**-0.5]))[0]

    def moves(**time):
        """When put back as it was built."""
        put_back = drawn.replace(positions=built, velocities=0 * built, **time)
        return abs(np.asarray(cs.step(model, put_back)[0].positions) - built).max()

    assert moves() > 1e-4 and moves(time=0) < 1e-7
