import jax
import jax.numpy as jnp
import numpy as np
from cubicsim.contact import candidates
from cubicsim.solver.problem import Masses, Substep, pose_problem

import cubicsim as cs
from cubicsim.mesh.intersections import find_close_pairs
from cubicsim.model.state import Inputs


def setting_of(model, state):
    return pose_problem(model, state, Inputs(), Masses.of(model, Inputs()), Substep.whole(model)).setting


def test_candidates_hold_every_pair_that_comes_within_range_along_a_move():
    scene = cs.Scene(gap=0.004)
    scene.add_collider("floor", cs.shapes.sheet(size=(50, 50), cells=(1, 1)))
    for k in range(3):
        scene.add_shell(
            f"sheet{k}",
            cs.shapes.sheet(size=(0.3, 0.3), cells=(7, 7)),
            position=(0, 0, 0.02 + 0.02 * k),
            rotation=(0, 0, 20 * k),
            thickness=1e-3,
        )
    model, state = scene.build(capacity=8000)
    points, bodies = np.asarray(state.positions, float), scene._describe().bodies
    triangles = np.concatenate([body.mesh.triangles + model.body(body.name).vertices[0] for body in bodies])
    move = np.random.default_rng(0).normal(size=points.shape) * 0.01 + [0.05, 0, -0.02]
    move[:4] = 0

    @jax.jit
    def search(model, state, move):
        setting = setting_of(model, state)
        found, needed = candidates.search(setting, state._memory, 0 * move, move)
        return found, needed, [candidates.covers(found, setting, share * move) for share in (0, 0.5, 1, -1)]

    with jax.enable_x64(True):
        found, needed, covered = search(model, state, move.T.astype(np.float32))
    assert covered == [True, True, True, False]
    assert (np.asarray(needed) <= model.layout.capacity[:2]).all()
    listed = [frozenset(pair) for pair in np.asarray(found.pairs.vertices).T[: found.length].tolist()]

    seen = 0
    for share in np.linspace(0, 1, 12):
        close = find_close_pairs(points + share * move, triangles, offset=0.002)
        for group in (close.point_triangle, close.edge_edge):
            wanted = {
                frozenset(pair) for pair in np.hstack([group.first_vertices, group.second_vertices]).tolist()
            }
            assert wanted <= set(listed)
            seen += len(wanted)
    assert seen > 500


def test_a_new_list_gives_each_contact_to_its_own_pair_and_to_no_other():
    scene = cs.Scene()
    sheet = cs.shapes.sheet(size=(0.005, 0.005), cells=(5, 5))  # so fine that neighbours are candidates
    scene.add_shell("sheet", sheet, thickness=1e-3)
    model, state = scene.build()

    @jax.jit
    def search(memory):
        setting = setting_of(model, state)
        still = jnp.zeros_like(state.positions.T)
        return candidates.search(setting, memory, still, still)[0]

    with jax.enable_x64(True):
        memory = jax.tree.map(np.array, state._memory)
        found = jax.tree.map(np.asarray, search(memory))
        vertices, edges = found.pairs.vertices[:, : found.length], found.pairs.edges[: found.length]
        loaded = np.flatnonzero(~edges)[:300]
        assert {*map(tuple, vertices.T[loaded])} & {*map(tuple, vertices.T[edges])}
        memory.contacts.pairs.vertices[:, : len(loaded)] = vertices[:, loaded]
        memory.contacts.multiplier[:], memory.contacts.plane[:] = 1, -1
        link = search(memory._replace(length=np.int32(len(loaded)))).link

    expected = np.full(found.length, -1)
    expected[loaded] = np.arange(len(loaded))
    np.testing.assert_array_equal(link[: found.length], expected)
