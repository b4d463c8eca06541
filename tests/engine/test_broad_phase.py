import jax
import jax.numpy as jnp
import numpy as np

import cubicsim as cs
from cubicsim.contact import candidates
from cubicsim.meshes.intersections import find_close_pairs
from cubicsim.solver.problem import Inputs, pose_problem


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
        setting = pose_problem(model, state, Inputs(None, {}), jnp.int32(1), jnp.int32(0)).setting
        found, needed = candidates.search(setting, state._memory, 0 * move, move)
        return found, needed, [candidates.covers(found, setting, share * move) for share in (0, 0.5, 1, -1)]

    with jax.enable_x64(True):
        found, needed, covered = search(model, state, move.T.astype(np.float32))
    assert covered == [True, True, True, False]
    assert (np.asarray(needed) <= model.layout.capacity[:2]).all()
    listed = [frozenset(pair) for pair in np.asarray(found.pairs.vertices).T[: found.length].tolist()]

    seen = 0
    for share in np.linspace(0, 1, 12):
        close = find_close_pairs(points + share * move, triangles, room=0.002)
        for group in (close.point_triangle, close.edge_edge):
            wanted = {
                frozenset(pair) for pair in np.hstack([group.first_vertices, group.second_vertices]).tolist()
            }
            assert wanted <= set(listed)
            seen += len(wanted)
    assert seen > 500
