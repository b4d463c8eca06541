"""The broad phase against all pairs, and islands against SciPy."""

from itertools import combinations

import ipctk
import numpy as np
from lone_kernels import engine_of, run
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

import cubicsim as cs
from cubicsim.engine.collision import pairs
from cubicsim.engine.collision.islands import root_of, unite
from cubicsim.engine.dofs.vertices import VERTEX
from cubicsim.host.engine import exact_positions
from cubicsim.kernel.loops import each
from cubicsim.kernel.machines import NativeMachine
from cubicsim.kernel.tables import Space, whole


def test_every_pair_within_range_is_a_candidate_once_as_cloth_crumples():
    scene = cs.Scene(duration=1.0, gap=5e-3)
    scene.add_collider("floor", cs.shapes.plane())
    scene.add_collider("post", cs.shapes.box(0.08), position=(0.02, 0, 0.05), rotation=(0, 0, 20))
    for name, height in ("lower", 0.3), ("upper", 0.75):
        keys = {"position": (0, 0, height), "rotation": (80, 10, 100 * height), "young": 1e4}
        scene.add_shell(name, cs.shapes.sheet(0.35, 6), thickness=1e-3, **keys)
    engine, seen = engine_of(scene), 0
    machine, nodes, surface = engine.machine, engine.setup.nodes, engine.setup.nodes.surface
    edges = ipctk.edges(surface.triangles)
    moves = surface.body_of > 0
    for _ in range(5):
        engine.take(12)
        points = exact_positions(machine, nodes.count)[nodes.of_vertex]
        found, rows = machine.read(pairs.PAIR), machine.read(pairs.LISTED, machine.read(pairs.LENGTH)[0])
        listed = [*zip(found.kind[rows], machine.read(VERTEX)[found.nodes[rows]].tolist(), strict=True)]
        # A pair that has a force keeps its row through a search, and must not get a second.
        assert len({(kind, *own) for kind, own in listed}) == len(listed)
        listed = {(kind, *sorted(own)) for kind, own in listed}
        every = [
            (1, ipctk.point_triangle_distance, [v, *t]) for v in range(len(points)) for t in surface.triangles
        ]
        every += [(2, ipctk.edge_edge_distance, [*a, *b]) for a, b in combinations(edges, 2)]
        for kind, distance, corners in every:
            if len({*corners}) == 4 and distance(*points[corners]) < 5.5e-3**2 and moves[corners].any():
                assert (kind, *sorted(corners)) in listed
                seen += 1
    assert seen > 50


def test_union_find_agrees_with_scipy():
    items, links = Space("items"), Space("links")
    labels, ends = items.table("label", whole()), links.table("ends", whole(2))

    def label():
        each(links, 0, 200, lambda k: unite(labels, *ends[k]))
        each(items, 0, 200, lambda k: labels.__setitem__(k, root_of(labels, k)))

    rng = np.random.default_rng(0)
    chain, sparse = rng.permutation(200), np.resize(rng.integers(0, 200, (110, 2)), (200, 2))
    for given in sparse, np.column_stack([chain, np.roll(chain, 1)]):
        machine = NativeMachine({}, np.float32, checked=True)
        machine.write(labels, np.arange(200))
        machine.write(ends, given)
        run(machine, label)
        parts = connected_components(coo_array((np.ones(200), tuple(given.T)), (200, 200)), directed=False)[1]
        np.testing.assert_array_equal(
            machine.read(labels, 200), np.unique(parts, return_index=True)[1][parts]
        )
