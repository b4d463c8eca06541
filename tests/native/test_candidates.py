"""The broad phase against all pairs."""

from itertools import combinations

import ipctk
from cubicsim.run.kernel_stepper import KernelStepper

import cubicsim as cs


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
