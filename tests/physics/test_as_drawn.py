"""Bodies that are drawn touching or with little clearance, and animations that pinch cloth."""

import numpy as np
import pytest
from judging import G, assert_converged, assert_near, judged

import cubicsim as cs

box, GAP = cs.shapes.box, 1e-3


def floored(**settings):
    scene = cs.Scene(duration=0.5, **settings)
    scene.add_collider("floor", cs.shapes.plane())
    return scene


def assert_stays(scene, drawn):
    run = judged(scene)
    assert_converged(run)
    assert abs(run.positions - np.concatenate(drawn)).max() < GAP
    return run


@pytest.mark.parametrize(
    ("kind", "joint"), [("rigid", 0), ("rigid", -1e-7), ("rigid", 5e-4), ("solid", 0), ("springs", 0)]
)
def test_a_wall_of_bricks_stays_where_it_is_drawn(kind, joint):
    scene, brick, drawn = floored(), box((0.2, 0.1, 0.05)), []
    for row, column in np.ndindex(12, 2):
        place = ((column + 0.3 * (row % 2)) * (0.2 + joint), 0, 0.025 + joint + row * (0.05 + joint))
        scene.add_body(
            f"{row} {column}", kind, brick, position=place, **({} if kind == "rigid" else {"young": 1e9})
        )
        drawn.append(brick.points + place)
    run = assert_stays(scene, drawn)
    assert_near("a brick's mass", run.body("5 1").mass, 1, rel=1e-9)
    assert_near("the load", -run.body("floor").contact_force[-1, 2], 24 * G, rel=0.01)


@pytest.mark.parametrize(("digits", "separate"), [(15, False), (4, False), (15, True)])
def test_an_arch_stands(digits, separate):
    scene, cube, drawn = floored(friction=0.6, separate=separate), box(1), []
    for k in range(15):
        angle, radius = (k + 0.5 + cube.points[:, 0]) * np.pi / 15, 1 + 0.2 * cube.points[:, 2]
        drawn.append(
            np.c_[-radius * np.cos(angle), 0.5 * cube.points[:, 1], radius * np.sin(angle)].round(digits)
        )
        scene.add_rigid(f"{k}", cs.Mesh(drawn[-1], tets=cube.tets))
    assert_stays(scene, drawn)


def test_every_kind_of_body_may_lie_on_a_floor():
    scene, ball, sheet = floored(), cs.shapes.sphere(0.05), cs.shapes.sheet(0.2, 4)
    line, grains = cs.shapes.line((2, 0, 0.01), (3, 0, 0.01), 5), np.array([[4, 0, 0.01], [4.02, 0, 0.01]])
    scene.add_rigid("ball", ball, position=(0, 0, 0.05))
    scene.add_shell("sheet", sheet, thickness=1e-3, position=(1, 0, 5e-4))
    scene.add_rod("rod", line, radius=0.01)
    scene.add_grains("grains", cs.Mesh(grains), radius=0.01)
    run = assert_stays(
        scene,
        [
            ball.points[: ball.triangles.max() + 1] + np.array([0, 0, 0.05]),
            sheet.points + np.array([1, 0, 5e-4]),
            line.points,
            grains,
        ],
    )
    assert_near("the true sphere's mass", run.body("ball").mass, 4000 / 3 * np.pi * 0.05**3, rel=1e-9)


def test_a_deeper_overlap_is_an_error_that_names_the_place():
    scene = floored()
    scene.add_rigid("low", box(0.1), position=(0, 0, 0.05))
    scene.add_rigid("high", box(0.1), position=(0.02, 0.01, 0.1495))
    with pytest.raises(cs.SceneError, match=r"'low' and 'high' intersect: .* at \[.*Move 'high'"):
        scene.build()


@pytest.mark.parametrize("kind", ["rigid", "solid"])
@pytest.mark.parametrize("clearance", [9e-4, 5e-4, 1e-4, 5e-5])
def test_a_block_falls_through_a_slot(kind, clearance):
    scene = cs.Scene(duration=0.5)
    for name, side in (("left", -1), ("right", 1)):
        scene.add_collider(name, box((0.02, 0.2, 3), (1, 1, 10)), position=(side * (0.06 + clearance), 0, -1))
    scene.add_body("block", kind, box(0.1))
    assert_near("its fall", -judged(scene).body("block").center_of_mass[-1, 2], G * 0.5**2 / 2, rel=0.005)


def tube(rings, count):
    """A closed surface through rings of points."""
    at = np.arange(len(rings) * count).reshape(-1, count)
    on, up = np.roll(at, -1, axis=1), np.roll(at, -1, axis=0)
    return cs.Mesh(
        np.concatenate(rings), np.dstack([at, up, on, on, up, np.roll(on, -1, axis=0)]).reshape(-1, 3)
    )


def ring(radius, height, count):
    angles = (np.arange(count) + 0.5) * 2 * np.pi / count
    return np.c_[radius * np.cos(angles), radius * np.sin(angles), np.full(count, height)]


@pytest.mark.parametrize(("sides", "clearance"), [(4, 1e-4), (4, 5e-4), (32, 1e-4)])
def test_a_drawer_and_a_piston_slide_by_coulombs_law(sides, clearance):
    scene, wider = (
        cs.Scene(duration=0.3, gravity=(0, -G, -G), friction=0.2),
        0.02 + clearance / np.cos(np.pi / sides),
    )
    scene.add_collider(
        "bore",
        tube([ring(*each, sides) for each in ((wider, -1), (wider, 0.1), (0.04, 0.1), (0.04, -1))], sides),
    )
    scene.add_rigid(
        "piston",
        tube(
            [ring(*each, sides) for each in ((0.01, -0.03), (0.01, 0.03), (0.02, 0.03), (0.02, -0.03))], sides
        ),
    )
    fall = -judged(scene).body("piston").center_of_mass[-1, 2]
    assert_near("its travel", fall, 0.8 * G * 0.3**2 / 2, rel=0.03)


@pytest.mark.parametrize("clearance", [3e-4, 1e-4])
def test_a_nut_runs_down_its_screw(clearance):
    """Both are twisted prisms, with a pitch of 0.1 m."""

    def twisted(radius, heights):
        turns = np.exp(2j * np.pi * heights / 0.1)[:, None] * (ring(radius, 0, 4)[:, :2] @ [1, 1j])
        turns = (
            turns[..., None] + np.arange(6) / 6 * (np.roll(turns, -1, axis=1) - turns)[..., None]
        ).reshape(-1, 24)
        return [
            np.c_[own.real, own.imag, np.full(24, height)] for own, height in zip(turns, heights, strict=True)
        ]

    scene, heights = cs.Scene(duration=0.2, friction=0), np.arange(-0.1, 0.0125, 0.001)
    near, outer = heights[abs(heights) < 0.0055], 0.005 + 2**0.5 * (clearance + 5e-5)
    scene.add_collider("screw", tube(twisted(0.002, heights) + twisted(0.005, heights[::-1]), 24))
    scene.add_rigid("nut", tube(twisted(outer, near) + twisted(0.02, near[::-1]), 24))
    nut = judged(scene).body("nut")
    turned = np.unwrap(np.angle(nut.positions[:, -1, :2] @ [1, 1j]))
    fall, gyration = -nut.center_of_mass[-1, 2], (0.02**2 + outer**2) / 3
    assert_near("its fall", fall, G * 0.2**2 / 2 / (1 + gyration * (2 * np.pi / 0.1) ** 2), rel=0.15)
    assert_near("its turn", turned[0] - turned[-1], 2 * np.pi * fall / 0.1, abs=0.2)


@pytest.mark.parametrize(("kind", "pinned"), [("shell", False), ("shell", True), ("rod", False)])
def test_an_animated_collider_gives_way_where_it_pinches_and_comes_back(kind, pinned):
    ball = cs.shapes.sphere(0.05, 1)
    faces, points = ball.triangles, ball.points[: ball.triangles.max() + 1]
    poses = np.array(
        [np.vstack([points, points + np.array([0.005, 0, height])]) for height in (0.13, 0.085, 0.13)]
    )
    scene = cs.Scene(duration=0.9, friction=1)
    both = cs.Mesh(poses[0], np.vstack([faces, faces + len(points)]))
    scene.add_collider("body", both, frames={"times": [0, 0.4, 0.8], "positions": poses})
    if kind == "shell":
        scene.add_shell("cloth", cs.shapes.sheet(0.2, 6), position=(0, 0, 0.055), young=4e6, thickness=4.5e-4)
    else:
        scene.add_rod("cloth", cs.shapes.line((-0.1, 0, 0.055), (0.1, 0, 0.055), 12), radius=5e-4)
    if pinned:
        scene.add_pin("cloth", vertices=[24])
    run = judged(scene)
    given, moved = run.summary["gave_way"], run.body("body").positions
    assert given["body"] == "body" and 0.003 < given["distance"] < 0.03 and abs(given["time"] - 0.4) < 0.1
    assert np.linalg.norm(np.subtract(given["place"], (0, 0, 0.045))) < 0.03
    np.testing.assert_allclose(moved[-1], poses[-1], atol=1e-6)
    assert np.count_nonzero(abs(moved[40] - poses[1]).max(axis=1) > 1e-6) < len(points)
