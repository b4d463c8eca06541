"""The elements of attachments, against finite differences and rigid motion."""

import numpy as np
import pytest
from lone_elements import TETRAHEDRON, sample, tied
from scipy.spatial.transform import Rotation

import cubicsim as cs

CARRIERS = {"rigid": cs.shapes.box(0.2), "solid": cs.shapes.box(0.2, 2), "shell": cs.shapes.sheet(0.2, 2)}
CARRIERS["rod"] = cs.shapes.line((-0.1, 0, 0), (0.1, 0.05, 0), 3)
# The carrier's corners, their weights, and the way from the point that they give to the vertex.
PLACES = {
    "in a volume": ([0, 1, 2, 3], [0.5, -0.4, 0.3, 0.6], {}, [0, 0, 0]),
    "over a triangle": ([0, 1, 2, 2], [0.2, 0.3, 0.5, 0], {"height": 0.12}, [0, 0, 0.12]),
    "beside a line": ([0, 1, 1, 1], [0.3, 0.7, 0, 0], {"ring": 0.1}, [0, 0.06, 0.08]),
}
TURN = Rotation.from_rotvec((1, 2, 3)).as_matrix()


@pytest.mark.parametrize("place", PLACES)
def test_a_spring_rests_in_any_pose_of_its_carrier_and_exerts_no_net_torque(place):
    nodes, weights, keys, arm = PLACES[place]
    carrier = 0.2 * TETRAHEDRON[nodes]
    elements = tied("tethers", weights @ carrier + arm, carrier, weights, **keys)
    resting = elements.rest @ TURN + 1
    np.testing.assert_allclose(elements.at(resting).energy, 0, atol=1e-20)
    moves = np.random.default_rng(0).normal(size=(2, *resting.shape))[:, :, [0, *np.add(nodes, 1)]]
    corners, along = resting + 0.01 * moves[0], 1e-6 * moves[1]
    gradient = elements.at(corners).gradient
    np.testing.assert_allclose(np.cross(corners, gradient).sum(axis=1), 0, atol=1e-12)
    change = (elements.at(corners + along).energy - elements.at(corners - along).energy) / 2
    np.testing.assert_allclose(change, (gradient * along).sum(axis=(1, 2)), rtol=1e-5)
    predicted = elements.at(resting).hessian @ along.reshape(len(along), -1, 1)
    change = (elements.at(resting + along).gradient - elements.at(resting - along).gradient) / 2
    np.testing.assert_allclose(change, predicted.reshape(change.shape), atol=1e-11)


def test_a_rigid_attachment_settles_on_its_law():
    elements, give = sample("attachments"), 3e-3 * 0.01
    stiffness = 0.1 * (100 * 1000 / 0.1**2 + 10 * 1e6 / 0.5**2)
    corners, stretches = elements.rest.copy(), give * np.linspace(0.01, 5, len(elements.rest))
    corners[:, 0, 0] += stretches
    for _ in range(20):
        elements.give(latest=elements.at(corners).multipliers)
    expected = stiffness * give * np.sinh(stretches / give)
    np.testing.assert_allclose(elements.at(corners).gradient[:, 0, 0], expected, rtol=1e-6)


@pytest.mark.parametrize("kind", CARRIERS)
def test_a_built_spring_rests_as_it_starts_and_when_all_is_turned(kind):
    scene = cs.Scene(precision="float64", gravity=(0, 0, 0))
    scene.add_body("carrier", kind, CARRIERS[kind])
    scene.add_rod("cord", cs.shapes.line((0.03, 0.02, 0.12), (0.2, -0.1, 0.15), 2))
    scene.add_attachment("cord", "carrier", vertices=range(3), stiffness=50.0)
    model, state = scene.build()
    for positions in np.asarray(state.positions), np.asarray(state.positions) @ TURN + 1:
        end = cs.step(model, state.replace(positions=positions))[0]
        np.testing.assert_allclose(end.positions, positions, rtol=0, atol=1e-11)
