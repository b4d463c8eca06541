"""Each potential against finite differences of its own energy, and the broad phase against all pairs."""

from itertools import combinations

import ipctk
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import cubicsim as cs
from cubicsim.engine.potentials.potential import Given, corner_pairs, with_first
from cubicsim.engine.scene import Material
from cubicsim.engine.setup.elements import POTENTIALS
from cubicsim.run.kernel_stepper import KernelStepper

MATERIAL = Material(*[-1.0] * len(Material._fields))._replace(
    young=2.0, poisson=0.3, thickness=0.5, radius=0.5, section=0.7
)
HINGES = np.array([[0.5, 0.4, 0], [1.6, 1.4, 1.5], [1, 0.2, 0.3], [0.2, 1, 0.25], [0.3, 0.25, 1]])
AT_REST = np.array([[1, 0, 0], [0.4, 0.9, 0], [1.3, 0.9, 0.7], [-0.6, 0.7, 0.2], [0.5, -0.8, -0.1]])


def hessian_of(response, corners):
    blocks = np.zeros((corners, corners, 3, 3))
    for a, b in corner_pairs(corners):
        blocks[a, b] = response.block(a, b)
        blocks[b, a] = blocks[a, b].T
    blocks[np.diag_indices(corners)] = -blocks.sum(1)
    return blocks.swapaxes(1, 2).reshape(3 * corners, -1)


@pytest.mark.parametrize("potential", [p for p in POTENTIALS if not p.multipliers], ids=lambda p: p.name)
@jax.enable_x64(True)
def test_forces_follow_from_the_energy_and_the_hessian_is_positive_and_exact_at_rest(potential):
    rest, corners = AT_REST[: potential.corners - 1], potential.corners
    if potential.name == "rod_bending":  # a bent one keeps some stiffness sideways, where it has none
        rest = np.array([[1, 0.2, 0], [-0.5, -0.1, 0]])
    given = Given(potential.rest(jnp.asarray(rest)), HINGES if potential.shape else 0.8, MATERIAL)

    def differences(function, offsets):
        steps = 1e-6 * np.eye(offsets.size).reshape(-1, *offsets.shape)
        return np.array([(function(offsets + step) - function(offsets - step)) / 2e-6 for step in steps])

    respond = jax.jit(lambda offsets: potential.evaluate(given, offsets)[:2])
    for size in 0.01, 0.2, 1.0:
        offsets = rest + size * np.random.default_rng(0).normal(size=rest.shape)
        response = potential.evaluate(given, jnp.asarray(offsets))
        slopes = differences(lambda offsets: respond(offsets)[0], offsets)
        np.testing.assert_allclose(response.gradient.ravel(), slopes, atol=1e-6 * abs(slopes).max())
        values = np.linalg.eigvalsh(hessian_of(response, corners))
        assert values[0] > -1e-9 * values[-1]
    exact = differences(lambda offsets: with_first(respond(offsets)[1]).ravel(), rest)
    found = hessian_of(potential.evaluate(given, jnp.asarray(rest)), corners)[3:]
    np.testing.assert_allclose(found, exact, atol=1e-5 * abs(exact).max())


def test_every_pair_within_range_is_a_candidate_as_cloth_crumples():
    scene = cs.Scene(duration=1.0, gap=5e-3)
    scene.add_collider("floor", cs.shapes.plane())
    scene.add_collider("post", cs.shapes.box(0.08), position=(0.02, 0, 0.05), rotation=(0, 0, 20))
    for name, height in ("lower", 0.3), ("upper", 0.75):
        keys = {"position": (0, 0, height), "rotation": (80, 10, 100 * height), "young": 1e4}
        scene.add_shell(name, cs.shapes.sheet(0.35, 6), thickness=1e-3, **keys)
    description, seen = scene._describe(), 0
    stepper = KernelStepper(description, None, "native")
    surface = stepper._setup.nodes.surface
    edges = ipctk.edges(surface.triangles)
    moves = surface.body_of > 0
    for _ in range(5):
        points, state = stepper.advance(12).frames.positions[-1], stepper.checkpoint()
        listed = state["nodes.vertex"][state["pairs.pair.nodes"]]
        listed = {(kind, *sorted(own)) for kind, own in zip(state["pairs.pair.kind"], listed, strict=True)}
        every = [
            (1, ipctk.point_triangle_distance, [v, *t]) for v in range(len(points)) for t in surface.triangles
        ]
        every += [(2, ipctk.edge_edge_distance, [*a, *b]) for a, b in combinations(edges, 2)]
        for kind, distance, corners in every:
            if len({*corners}) == 4 and distance(*points[corners]) < 5.5e-3**2 and moves[corners].any():
                assert (kind, *sorted(corners)) in listed
                seen += 1
    assert seen > 50
