"""A user's polyscope program around `view`, which test_window.py runs on a display."""

import sys

import numpy as np
import polyscope as ps
import pytest
from polyscope import imgui

import cubicsim as cs

run, frames = cs.open_run(sys.argv[1]), []
ball = run.body("ball")


def at_pixel(point):
    (width, height), seen = ps.get_window_size(), ps.get_camera_view_matrix() @ (*point, 1)
    focal = height / 2 / np.tan(np.radians(ps.get_vertical_fov_degrees() / 2))
    return ps.pick(screen_coords=(width / 2, height / 2) + focal * seen[:2] / seen[2] * (-1, 1))


def each_frame(frame):
    imgui.TextUnformatted(f"frame {frame}")
    frames.append(frame)
    if frame < 10:
        return
    square = run.body("square")
    last = ps.get_surface_mesh("square").get_buffer("vertexPositions").get_value(7).as_tuple()
    assert last == pytest.approx(square.positions[frame, 7], abs=1e-6)
    speed = ps.get_surface_mesh("square").get_quantity_buffer("speed", "values").get_value(0)
    assert speed == pytest.approx(0.25)

    vertex = ball.positions[frame, :, 1].argmin()  # the nearest to the camera
    found = at_pixel(ball.positions[frame, vertex])
    assert (found.structure_type_name, found.structure_name) == ("Volume Mesh", "ball")
    assert found.structure_data == {"element_type": "vertex", "index": vertex}
    assert at_pixel((0, 0, 0)).structure_name == "mine"
    ps.register_curve_network("added", np.eye(3), "loop")
    ps.unshow()


def failing(frame):
    raise KeyError("the user's own")


ps.set_use_prefs_file(False)
ps.init()
ps.register_point_cloud("mine", np.zeros((1, 3))).set_radius(0.05, relative=False)
ps.look_at((1, 2, 3), (0, 0, 0))
camera = ps.get_camera_view_matrix()
cs.view(run, callback=each_frame, camera=(0, 0))
assert frames[-1] >= 10 and frames == sorted(frames)
with pytest.raises(KeyError, match="the user's own"):
    cs.view(run, callback=failing, slice="y")

assert ps.has_point_cloud("mine") and ps.has_curve_network("added")
assert not ps.has_volume_mesh("ball") and not ps.has_surface_mesh("square")
assert np.array_equal(ps.get_camera_view_matrix(), camera) and ps.get_up_dir() == "y_up"
ps.show(2)
print("all is well")
