"""The camera, light and options of a picture, against what geometry says that it must show."""

from functools import partial

import numpy as np
import pytest
from pictures_seen import colored, drawn
from synthetic_runs import sliding_block, write_run

import cubicsim as cs
from cubicsim.mesh.topology import solid_mesh
from cubicsim.viewer.slicing import cap, section
from cubicsim.viewer.smoothing import split

FOCAL = 120 / np.tan(np.radians(18))  # pixels, of a camera that is given as a point
ABOVE = {"camera": (0, 0, 4), "look_at": (0, 0, 0)}


@pytest.fixture
def draw(opengl, tmp_path):
    return partial(drawn, folder=tmp_path)


@pytest.fixture
def still(tmp_path):
    """A run of some bodies at rest, each given as its name and its keys."""

    def make(**bodies):
        scene = cs.Scene()
        for name, keys in bodies.items():
            scene.add_body(name, **keys)
        return write_run(tmp_path / "-".join(bodies), scene, lambda time, points: points, count=2)

    return make


def sheet(size, height, **keys):
    return {
        "kind": "shell",
        "sheet": {"size": size, "cells": 2},
        "position": (0, 0, height),
        "thickness": 1e-3,
    } | keys


def extent(mask):
    """Left, right, top and bottom."""
    rows, columns = np.nonzero(mask)
    return columns.min(), columns.max() + 1, rows.min(), rows.max() + 1


def test_a_camera_at_a_point_projects_as_a_pinhole(draw, still):
    run = still(card=sheet((1.0, 0.5), 0.0))
    for zoom, (x, y) in ((1, (0, 0)), (1.5, (0.6, -0.2))):
        picture = draw(run, camera=(x, y, 4), look_at=(x, y, 0), zoom=zoom)
        scale = FOCAL * zoom / 4
        edges = np.array([200, 200, 120, 120]) + scale * np.array([-0.5 - x, 0.5 - x, y - 0.25, y + 0.25])
        assert extent(colored(picture)) == pytest.approx(edges, abs=1)


def test_the_camera_follows_a_body(draw, tmp_path):
    run = sliding_block(tmp_path / "block")
    start, end = (colored(draw(run, time=time, look_at="block")) for time in (0, 2))
    assert np.mean(start != end) < 1e-3 and start[120, 200]
    near, far = (colored(draw(run, time=time, look_at="block", camera=(0, -2, 0.21))) for time in (0, 2))
    assert near[120, 200] and far[120, 200] and near.sum() > 1.4 * far.sum()


def test_a_body_has_its_colour_and_a_sheet_another_on_its_back(draw, still):
    run = still(card=sheet(1.0, 0.0, color="#2060c0"))
    front, back = (draw(run, camera=(0, 0, side), look_at=(0, 0, 0))[120, 200] for side in (4, -4))
    assert front == pytest.approx([0x20, 0x60, 0xC0], abs=20)
    assert back[0] / back[2] > 0.6  # paler, and not only darker


def test_a_transparent_picture_over_a_colour_is_the_picture_on_that_colour(draw, still):
    run = still(ball={"kind": "rigid", "sphere": {"radius": 0.3}, "position": (0, 0, 0.5)})
    clear, peach = (draw(run, samples=4, background=each) for each in (None, (1.0, 0.8, 0.6)))
    alpha = clear[..., 3:] / 255
    assert alpha[0, 0] == 0 and alpha[120, 200] == 1 and np.sum(alpha % 1 > 0) > 100
    blended = (clear[..., :3] ** 2.2 * alpha + (1 - alpha) * np.array([255, 204, 153]) ** 2.2) ** (1 / 2.2)
    assert np.abs(blended - peach).max() < 3


@pytest.mark.parametrize("color", [{}, {"color": "white"}])
def test_a_shadow_falls_where_the_light_puts_it(draw, still, color):
    """From above, the key light is to the left and below: (−0.60, −0.30, 0.74)."""
    run = still(ground={"kind": "collider", "plane": {}} | color, card=sheet(0.3, 0.8))
    shaded = draw(run, samples=0, **ABOVE)
    is_shadow = ~colored(shaded) & (draw(run, samples=0, hide="card", **ABOVE) - shaded > 25).all(axis=2)
    x, y = 0.8 * 0.60 / 0.74, 0.8 * 0.30 / 0.74
    edges = np.array([200, 200, 120, 120]) + FOCAL / 4 * np.array([x - 0.15, x + 0.15, -y - 0.15, 0.15 - y])
    assert extent(is_shadow) == pytest.approx(edges, abs=2.5)


def test_on_a_transparent_background_the_floor_leaves_only_its_shadow(draw, still):
    run = still(floor={"kind": "collider", "plane": {}}, card=sheet(0.3, 0.4))
    alpha = draw(run, samples=0, background="none", **ABOVE)[..., 3]
    assert alpha[105, 230] > 60 and alpha[120, 170] == 0


def test_a_ball_is_smooth_and_a_box_keeps_its_edges(draw, still):
    def steps(**shape):
        picture = draw(still(**{next(iter(shape)): {"kind": "rigid"} | shape}), camera=(45, 0), samples=0)
        left, right, *_ = extent(colored(picture))
        return np.abs(np.diff(picture[110, left + 25 : right - 25, 2]))

    assert 0 < steps(sphere={"radius": 1, "subdivisions": 2}).max() <= 3
    flat, edge = np.sort(steps(box={"size": 1}))[-2:]
    assert flat <= 1 and edge > 30


def test_text_and_wires_come_only_on_request(draw, still):
    run = still(card=sheet(1.0, 0.0))
    bare = draw(run, **ABOVE)
    assert (bare[~colored(bare)] == 255).all()
    left, right, top, _ = extent((draw(run, time_stamp=True, **ABOVE) != bare).any(axis=2))
    assert left < 20 and right < 100 and top > 210
    wired = (bare - draw(run, wireframe=True, **ABOVE))[95, 160:240, 2] > 30
    assert (
        np.sum(np.diff(wired * 1) > 0) == 3 and wired[39:41].any()
    )  # two diagonals, and the line between the cells


@pytest.mark.parametrize("kind", ["solid", "rigid"])
def test_a_slice_through_a_ball_is_a_full_disc(draw, still, kind):
    run = still(ball={"kind": kind, "sphere": {"radius": 1, "subdivisions": 3}, "color": "blue"})
    for side in (1, -1):
        picture = draw(run, slice=f"z = {0.6 * side}", samples=0, camera=(0, 0, 4 * side), look_at=(0, 0, 0))
        is_face = colored(picture) & (picture[..., 0] > 0.4 * picture[..., 2])
        assert is_face.sum() == pytest.approx(np.pi * (FOCAL * 0.8 / 3.4) ** 2, rel=0.03)


def test_hidden_bodies_are_neither_drawn_nor_framed(draw, still):
    card, others = sheet(1.0, 0.0, color="red"), {f"far-{n}": sheet(1.0, 5.0 + n) for n in range(2)}
    assert np.array_equal(draw(still(card=card, **others), hide=["far-*"]), draw(still(card=card)))


def area(quads):
    a, b, c, d = quads[..., :3].transpose(1, 0, 2)
    return np.linalg.norm(np.cross(c - a, d - b), axis=1).sum() / 2


def test_a_cut_through_a_cube_has_the_hexagon_s_area():
    cube, plane = cs.shapes.box(1.0, cells=3), np.array([1, 1, 1, 0]) / np.sqrt(3)
    solid = solid_mesh(cube.points, cube.tets)
    table = np.column_stack([cube.points, cube.points @ (1, 2, 3)])
    for quads in (section(table, solid.tets, plane), cap(table, solid.triangles, plane)):
        assert area(quads) == pytest.approx(3 * np.sqrt(3) / 4)
        assert quads[..., 3] == pytest.approx(quads[..., :3] @ (1, 2, 3))


def test_a_cap_leaves_a_cavity_open_and_covers_an_overlap_once():
    box, plane = cs.shapes.box(1.0), np.array([0, 0, 1, -0.1])
    faces = solid_mesh(box.points, box.tets).triangles
    hollow = np.vstack([box.points, box.points / 2]), np.vstack([faces, 8 + faces[:, ::-1]])
    joined = np.vstack([box.points, box.points + np.array([0.5, 0.5, 0])]), np.vstack([faces, 8 + faces])
    assert area(cap(*hollow, plane)) == pytest.approx(0.75)
    assert area(cap(*joined, plane)) == pytest.approx(1.75)


def test_a_box_is_split_along_its_edges_and_a_ball_is_not():
    ball, box = cs.shapes.sphere(1.0, subdivisions=2), cs.shapes.box(1.0, cells=2)
    assert len(split(ball.triangles, ball.points)[0]) == len(np.unique(ball.triangles))
    vertices, triangles = split(box.triangles, box.points)
    assert len(vertices) == 6 * 9 and np.array_equal(vertices[triangles], box.triangles)


def test_a_sheet_s_back_takes_the_field(draw, still):
    run = still(card=sheet(1.0, 0.0))
    front, back = (draw(run, color="speed", camera=(0, 0, side), look_at=(0, 0, 0)) for side in (4, -4))
    assert colored(front)[120, 200] and front[120, 200] == pytest.approx(back[120, 200], abs=3)


def test_rods_and_grains_have_their_radii(draw, tmp_path):
    scene = cs.Scene()
    scene.add_rod("rod", cs.shapes.line((-1, 0.5, 0), (1, 0.5, 0), cells=4), radius=0.1, color="red")
    scene.add_grains("grains", cs.Mesh([(0, -0.5, 0), (1, -0.5, 0)]), radius=0.2, color="blue")
    run = write_run(tmp_path / "run", scene, lambda time, points: points, count=2)
    column = colored(draw(run, **ABOVE))[:, 200]
    assert [column[:120].sum(), column[120:].sum()] == pytest.approx(FOCAL / 4 * np.array([0.2, 0.4]), abs=2)
