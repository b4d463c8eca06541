"""`cs.ccd` against exact answers, and against ipctk's additive CCD."""

import runpy
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import cubicsim as cs
from cubicsim import ccd
from cubicsim.engine.collision import accd
from cubicsim.engine.collision.distance import polygon_of
from cubicsim.kernel.compiling import source_digest
from cubicsim.kernel.loops import Routine, each
from cubicsim.kernel.machines import NativeMachine
from cubicsim.kernel.tables import Space, real

colliding_pairs = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "colliding_pairs.py"))[
    "colliding_pairs"
]

BOTH = pytest.mark.parametrize("edges", [False, True], ids=["point-triangle", "edge-edge"])
EACH = 50_000
FEW = 1280  # short lists are padded to this, so that they share one compilation


def safe_share(start, end, edges):
    count = len(start)
    start, end = (np.resize(np.asarray(x, float), (max(count, FEW), 4, 3)) for x in (start, end))
    return np.asarray((cs.ccd.edge_edge if edges else cs.ccd.point_triangle)(start, end), float)[:count]


def in_native_code(queries, edges, dtype):
    """As the narrow phase calls it: with each corner as a double-float, and no second try."""
    space = Space("queries")
    values, remainders = (space.table(name, real(2, 4, 3)) for name in ("values", "remainders"))
    times = space.table("times", real())

    def query(k):
        ends = [
            polygon_of(a, edges) + polygon_of(b, edges) for a, b in zip(values[k], remainders[k], strict=True)
        ]
        move = accd.Move(*ends, edges, 0, np.inf, 2 * abs(remainders[k]).max())
        times[k] = accd.advance(move, 1e-4, 64, move.error()).toi

    key = f"queries {edges} {source_digest(Path(__file__), Path(accd.__file__).parents[1])}"
    machine = NativeMachine({}, dtype)
    corners = queries.reshape(-1, 2, 4, 3)[:, :, [0, 2, 1, 3] if edges else slice(None)]
    machine.write(values, corners.astype(dtype))
    machine.write(remainders, corners - corners.astype(dtype))
    machine.run(Routine(key, lambda: each(space, 0, space.capacity(), query)))
    return machine.read(times, len(queries))


@BOTH
def test_native_code_misses_no_collision(edges):
    pairs = colliding_pairs(EACH, edges, seed=2, tilting=False)
    share = in_native_code(np.hstack([pairs.start, pairs.end]), edges, np.float32)
    assert (share < pairs.first_touch).all()
    assert np.median((share / pairs.first_touch)[pairs.gap > 1e-4]) > 0.9


def exact_distance_squared(corners, edges):
    """In rational numbers: the nearest of the polygon's four sides, and of its face."""
    p, q, r, s = corners
    origin, a, b = (p - r, q - p, r - s) if edges else (p - q, q - r, q - s)
    sides = [
        (origin, a),
        (origin, b),
        *([(origin + a, b), (origin + b, a)] if edges else [(origin + a, b - a)]),
    ]
    points = [start + min(max(-(start @ side) / (side @ side), 0), 1) * side for start, side in sides]
    if determinant := (a @ a) * (b @ b) - (a @ b) ** 2:
        u = ((a @ b) * (origin @ b) - (b @ b) * (origin @ a)) / determinant
        v = ((a @ b) * (origin @ a) - (a @ a) * (origin @ b)) / determinant
        if min(u, v) >= 0 and (max(u, v) if edges else u + v) <= 1:
            points.append(origin + u * a + v * b)
    return min(point @ point for point in points)


@BOTH
def test_the_generated_pairs_truly_touch_when_they_are_said_to(edges):
    pairs = colliding_pairs(120, edges, seed=5)
    exact = np.vectorize(Fraction, otypes=[object])
    for start, end, gap, touch in zip(
        exact(pairs.start), exact(pairs.end), pairs.gap, pairs.first_touch, strict=True
    ):
        units = round(gap * 2**42)
        time = Fraction(units, round(units / touch))
        assert exact_distance_squared(start + time * (end - start), edges) == 0
        for share in (Fraction(0), Fraction(1, 2), Fraction(999, 1000)):
            assert exact_distance_squared(start + share * time * (end - start), edges) > 0


@BOTH
@pytest.mark.parametrize(("count", "tilting"), [(EACH, False), (EACH // 5, True)])
def test_no_collision_is_missed_and_no_pair_is_stuck(edges, count, tilting):
    pairs = colliding_pairs(count, edges, seed=0, tilting=tilting)
    assert pairs.gap.min() < 1.2e-12 and pairs.gap.max() > 0.9e-3
    share = safe_share(pairs.start, pairs.end, edges)
    assert not list(pairs.kind[~(share < pairs.first_touch)])
    assert not list(pairs.kind[~(share > 0)])
    assert np.median(share / pairs.first_touch) > 0.9


@BOTH
def test_float32_alone_misses_collisions_and_sticks(edges):
    pairs = colliding_pairs(EACH, edges, seed=0, tilting=False)
    plain = np.asarray(
        ccd._time_of_impact(pairs.start, pairs.end, edges, rule=ccd._RULE._replace(guarded=False))
    )
    tight = pairs.gap < 1e-8
    assert np.mean(plain[tight] >= pairs.first_touch[tight]) > 0.05
    assert np.mean(plain[tight] == 0) > 0.05


@BOTH
def test_a_move_that_stops_short_or_draws_away_is_wholly_safe(edges):
    pairs = colliding_pairs(FEW, edges, seed=1, gaps=(1e-10, 1e-3), tilting=False)
    short = pairs.start + 0.5 * pairs.first_touch[:, None, None] * (pairs.end - pairs.start)
    assert (safe_share(pairs.start, short, edges) == 1).all()
    assert (safe_share(short, pairs.start, edges) == 1).all()
    assert (safe_share(pairs.start, pairs.start, edges) == 1).all()


def test_a_pair_that_starts_in_touch_gets_nothing():
    on_face = np.array([[[0.25, 0.25, 0], [0, 0, 0], [1, 0, 0], [0, 1, 0]]])
    crossed = np.array([[[-1, 0, 0], [1, 0, 0], [0, -1, 0], [0, 1, 0]]])
    lifted = np.array([[0, 0, 1], [0, 0, 0], [0, 0, 0], [0, 0, 0]])
    assert safe_share(on_face, on_face + lifted, edges=False) == 0
    assert safe_share(crossed, crossed + lifted, edges=True) == 0


def test_other_shapes_are_refused():
    with pytest.raises(cs.SceneError, match=r"\(n, 4, 3\)"):
        cs.ccd.edge_edge(np.zeros((2, 3, 3)), np.zeros((2, 3, 3)))
    assert cs.ccd.point_triangle(np.zeros((0, 4, 3)), np.zeros((0, 4, 3))).shape == (0,)


@BOTH
def test_published_queries_beside_ipctk(shared_data, edges):
    ipctk = pytest.importorskip("ipctk")
    files = sorted(shared_data.glob(f"ccd/*/{'edge-edge' if edges else 'vertex-face'}/*.csv"))
    rows = [[int(word) for word in line.split(",")] for file in files for line in file.read_text().split()]
    queries = np.array([[row[k] / row[k + 1] for k in (0, 2, 4)] for row in rows]).reshape(-1, 8, 3)
    collides = np.array([row[6] for row in rows[::8]], bool)
    assert collides.any() and not collides.all()

    ours = safe_share(queries[:, :4], queries[:, 4:], edges) < 1
    assert ours[collides].all()
    for dtype in np.float32, np.float64:
        assert (in_native_code(queries, edges, dtype)[collides] < 1).all()
    ipctk.set_logger_level(ipctk.LoggerLevel.off)
    additive = ipctk.AdditiveCCD()
    judge = additive.edge_edge_ccd if edges else additive.point_triangle_ccd
    theirs = sum(judge(*query)[0] for query in queries[~collides])
    print(f"{collides.sum()} collisions, false alarms {ours[~collides].sum()} against {theirs}")
    assert ours[~collides].sum() <= 1.1 * theirs
