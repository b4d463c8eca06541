"""The audit's continuous test, against pairs built to collide and against ipctk."""

from itertools import pairwise

import numpy as np
import pytest

import cubicsim as cs
from cubicsim.audit.paths import PathChecker
from cubicsim.audit.touching import may_touch, time_of_impact
from cubicsim.store.records import new_record, starting_frame
from tools.colliding_pairs import colliding_pairs

both_kinds = pytest.mark.parametrize("edges", [False, True])


def touches(start, end, edges):
    start, end = (np.moveaxis(corners, 0, -1) for corners in (start, end))
    return np.where(may_touch(start, end, edges), time_of_impact(start, end, edges), np.inf)


def checker_of(scene):
    description = scene._describe()
    run = cs.Run(description, new_record(description, "", {}), starting_frame(description), {})
    return PathChecker(run), run


@both_kinds
def test_every_pair_that_is_built_to_collide_is_found(edges):
    pairs = colliding_pairs(6000, edges, seed=0)
    found = touches(pairs.start, pairs.end, edges)
    assert set(pairs.kind[found > 1]) == set()
    wide = pairs.gap > 1e-4
    np.testing.assert_allclose(found[wide], pairs.first_touch[wide], rtol=1e-3)


@both_kinds
def test_pairs_that_slide_and_tilt_but_stop_short_are_not(edges):
    pairs = colliding_pairs(6000, edges, seed=1, gaps=(1e-6, 1e-3))
    short = pairs.start + 0.9 * pairs.first_touch[:, None, None] * (pairs.end - pairs.start)
    assert set(pairs.kind[touches(pairs.start, short, edges) <= 1]) == set()


@both_kinds
def test_random_pairs_touch_when_ipctk_says(edges):
    ipctk = pytest.importorskip("ipctk")
    ccd = ipctk.TightInclusionCCD(tolerance=1e-9, conservative_rescaling=1.0)
    judge = ccd.edge_edge_ccd if edges else ccd.point_triangle_ccd
    start, end = np.random.default_rng(2).normal(size=(2, 1000, 4, 3))
    hits, times = np.array([judge(*a, *b) for a, b in zip(start, end, strict=True)]).T
    assert hits.sum() > 50
    np.testing.assert_allclose(touches(start, end, edges), np.where(hits, times, np.inf), atol=1e-5)


def test_whole_meshes_cross_when_ipctk_says():
    ipctk = pytest.importorskip("ipctk")
    scene = cs.Scene()
    scene.add_shell("cloth", sheet={"size": 1, "cells": 4})
    scene.add_solid("box", box={"size": 0.3, "cells": 2}, position=(0, 0, 0.4))
    scene.add_rod("rod", cs.shapes.line((-0.5, 0, -0.2), (0.5, 0, -0.2), cells=4))
    checker, run = checker_of(scene)
    mesh, rng = ipctk.CollisionMesh(run.positions[0], run.edges, run.triangles), np.random.default_rng(3)
    ccd = ipctk.TightInclusionCCD(tolerance=1e-9, conservative_rescaling=1.0)
    poses = run.positions[0] + np.linspace(0.01, 0.07, 40)[:, None, None] * rng.normal(
        size=(40, *run.positions[0].shape)
    )
    expected = [ipctk.is_step_collision_free(mesh, *ends, narrow_phase_ccd=ccd) for ends in pairwise(poses)]
    assert [checker.crossing(*ends) is None for ends in pairwise(poses)] == expected
    assert 5 < sum(expected) < 35


@pytest.mark.parametrize(
    ("kind", "exempt", "crosses"),
    [
        ("rigid", lambda scene: None, True),
        ("rigid", lambda scene: scene.add_pair(("a", "b"), collide=False), False),
        ("rigid", lambda scene: scene.add_joint("slider", ("a", "b"), axis=(1, 0, 0)), False),
        ("collider", lambda scene: None, False),
    ],
)
def test_only_what_the_scene_keeps_apart_can_pass_through(kind, exempt, crosses):
    scene = cs.Scene()
    scene.add_body("a", kind, box={"size": 0.1})
    scene.add_body("b", kind, box={"size": 0.1}, position=(0.15, 0, 0))
    scene.add_rigid("far", box={"size": 0.1}, position=(0, 5, 0))
    exempt(scene)
    checker, run = checker_of(scene)
    end = run.positions[0].copy()
    end[run.body("a").vertices, 0] += 0.5
    assert (checker.crossing(run.positions[0], end) is not None) == crosses


@pytest.mark.parametrize("stitched", [False, True])
def test_ends_may_meet_only_at_a_seam(stitched):
    scene = cs.Scene()
    scene.add_rod("a", cs.shapes.line((-1, 0, 0), (0, 0, 0), cells=2))
    scene.add_rod("b", cs.shapes.line((0.1, 0, 0), (1.1, 0, 0), cells=2))
    if stitched:
        scene.add_stitch(("a", "b"), [(2, 0)])
    checker, run = checker_of(scene)
    end = run.positions[0].copy()
    end[:3, 0] += 0.11
    assert (checker.crossing(run.positions[0], end) is None) == stitched


def test_a_flat_sheet_may_spin_and_slide_a_hair_above_another():
    scene = cs.Scene(gap=1e-6)
    for name, height in ("under", 0), ("over", 1e-6):
        scene.add_shell(name, sheet={"size": 1, "cells": 6}, thickness=1e-7, position=(0, 0, height))
    checker, run = checker_of(scene)
    end, over = run.positions[0].copy(), run.body("over").vertices
    end[over] = end[over] @ [[0.8, 0.6, 0], [-0.6, 0.8, 0], [0, 0, 1]] + (0.3, 0, 0)
    assert checker.crossing(run.positions[0], end) is None
    end[over, 2] = -1e-6
    assert "passes through" in checker.crossing(run.positions[0], end)
