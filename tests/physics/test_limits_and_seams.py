"""Strain limits, seams, and meshes finer than their own thickness. The experiments share one scene."""

import numpy as np
import pytest
from judging import G, assert_clear, assert_converged, assert_near, judged
from scipy.spatial.distance import pdist

import cubicsim as cs

LIMIT = 0.05
SIZE = 0.4
SOFT = 1000 * G * SIZE  # the modulus at which a hanging body's own weight stretches it by half
SEWN = ["back"]  # a shut seam touches


def laundry() -> cs.Scene:
    scene = cs.Scene(duration=1.0)
    sheet = cs.shapes.sheet(SIZE, 8)
    top, bottom = np.arange(8, 81, 9), np.arange(0, 81, 9)

    def hang(name: str, x: float, y: float, **keys) -> None:
        scene.add_shell(name, sheet, rotation=(90, 0, 0), position=(x, y, 0), **keys)
        scene.add_pin(name, vertices=top)

    hang("limited", 0, 0, young=SOFT, strain_limit=LIMIT)
    hang("unlimited", 0, 1, young=SOFT, damping=0.2)
    scene.add_rod("cord", cs.shapes.line((0, 3, 0), (0, 3, -SIZE), 10), young=SOFT, strain_limit=LIMIT)
    scene.add_pin("cord", vertices=[0])

    hang("front", 0, 4)
    scene.add_shell("back", sheet, rotation=(90, 0, 0), position=(0, 4, -SIZE - 0.1))
    scene.add_stitch(("front", "back"), np.stack([bottom, top], axis=1))

    scene.add_shell("fine-sheet", cs.shapes.sheet(0.005, 5), position=(0, 5, 0), thickness=3e-3)
    scene.add_rod("fine-rod", cs.shapes.line((0, 6, 0), (0.01, 6, 0), 10), radius=3e-3)
    return scene


@pytest.fixture(scope="module")
def run() -> cs.Run:
    return judged(laundry(), SEWN)


def largest_strain(run: cs.Run, name: str) -> np.ndarray:
    """In each frame, over all directions in all of a sheet's triangles."""
    triangles = run.triangles[np.isin(run.triangles[:, 0], run.body(name).vertices)]
    corners = np.asarray(run.positions)[:, triangles]
    sides = (corners[:, :, 1:] - corners[:, :, :1]).swapaxes(2, 3)
    return np.linalg.svd(sides @ np.linalg.pinv(sides[0]), compute_uv=False).max(axis=(1, 2)) - 1


def test_every_step_converges(run):
    assert_converged(run)


def test_a_sheet_never_passes_its_strain_limit(run):
    unlimited = np.ptp(run.body("unlimited").positions[-1, :, 2]) / SIZE - 1
    assert_near("stretch without a limit", unlimited, 0.5, rel=0.2)
    strain = largest_strain(run, "limited").max()
    assert_near("largest strain", strain, LIMIT, rel=0.1)
    assert strain <= LIMIT


def test_a_rod_never_passes_its_strain_limit(run):
    strain = np.linalg.norm(np.diff(run.body("cord").positions, axis=1), axis=2).max() / (SIZE / 10) - 1
    assert_near("largest strain", strain, LIMIT, rel=0.1)
    assert strain <= LIMIT


def test_a_seam_pulls_shut_and_carries_a_load(run):
    front, back = run.body("front").positions[-1, 0::9], run.body("back").positions[-1, 8::9]
    assert_near("seam open by", np.linalg.norm(front - back, axis=1).max(), 0, abs=1e-4)


@pytest.mark.parametrize("name", ["fine-sheet", "fine-rod"])
def test_a_fine_mesh_does_not_push_itself_apart(run, name):
    distances = np.array([pdist(points) for points in run.body(name).positions])
    assert_near("change of shape", abs(distances - distances[0]).max(), 0, abs=1e-5)


@pytest.mark.parametrize("name", ["fine-sheet", "fine-rod"])
def test_a_small_stiff_body_falls_without_starting_to_turn(run, name):
    spread = np.ptp(run.body(name).velocities, axis=1).max()
    assert_near("speed of one part against another", spread, 0, abs=run.settings.tolerance)


@pytest.mark.parametrize("self_contact", [False, True])
def test_pins_that_pull_past_the_limit_end_the_run_with_a_name(self_contact):
    scene = cs.Scene(duration=1.0)
    sheet = cs.shapes.sheet(SIZE, 4)
    scene.add_shell(
        "sheet", sheet, rotation=(90, 0, 0), young=1e5, strain_limit=LIMIT, self_contact=self_contact
    )
    scene.add_pin("sheet", vertices=np.arange(4, 25, 5))
    scene.add_pin("sheet", vertices=np.arange(0, 25, 5), motion=[{"time": 1.0, "translate": (0, 0, -0.095)}])
    with pytest.raises(cs.SimulationError, match=r"STRAIN_LIMIT: at [\d.]+ s .*'sheet'.* near") as stop:
        cs.simulate(scene)
    run = stop.value.run
    assert_near("time of the stop", run.times[-1], LIMIT * SIZE / 0.095, abs=0.02)
    assert largest_strain(run, "sheet").max() <= LIMIT
    assert_clear(run)
