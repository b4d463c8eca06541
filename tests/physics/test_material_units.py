"""Materials against beam theory, with pins, damping and rest shapes. The experiments share one scene."""

import numpy as np
import pytest
from judging import G, assert_converged, assert_near, judged, speeds

import cubicsim as cs

RHO = 1000
BAR, BAR_YOUNG = 0.5, 1e6
SPAN, RADIUS, THICKNESS, BEAM_YOUNG = 0.2, 2e-3, 3e-3, 4e9
COARSE, FINE = 8, 24
STIFF = 6e10  # so that no joint of the wire bends by 10⁻⁴
PULL = 100.0
RELEASE = 0.5
DAMPING = 0.2


def add_hanging_bar(scene: cs.Scene, name: str, kind: str, y: float, cells: tuple, **keys) -> None:
    bar = cs.shapes.box((0.1, 0.1, BAR), cells)
    scene.add_body(name, kind, bar, position=(0, y, -BAR / 2), young=BAR_YOUNG, **keys)
    scene.add_pin(name, inside=[[-1, y - 1, -1e-6], [1, y + 1, 1]])


def add_cantilevers(scene: cs.Scene, cells: int, y: float) -> None:
    """Each reaches from x = 0 to SPAN, and has one more cell in the clamp."""
    cell = SPAN / cells
    line = cs.shapes.line((-cell, y, 0), (SPAN, y, 0), cells + 1)
    scene.add_rod(f"rod-{cells}", line, radius=RADIUS, young=BEAM_YOUNG)
    strip = cs.shapes.sheet((SPAN + cell, SPAN / 4), (cells + 1, cells // 4))
    centre = ((SPAN - cell) / 2, y + 1, 0)
    scene.add_shell(
        f"strip-{cells}", strip, position=centre, thickness=THICKNESS, young=BEAM_YOUNG, poisson=0
    )
    for name in (f"rod-{cells}", f"strip-{cells}"):
        scene.add_pin(name, inside=[[-1, y - 2, -1], [1e-6, y + 2, 1]])


@pytest.fixture(scope="module")
def run() -> cs.Run:
    scene = cs.Scene(duration=1.0, integrator="backward-euler")
    add_hanging_bar(scene, "bar", "solid", 0, (2, 2, 10), poisson=0)
    add_hanging_bar(scene, "damped", "solid", 1, (1, 1, 5), poisson=0, damping=DAMPING)
    add_hanging_bar(scene, "springs", "springs", 2, (2, 2, 10), force=(0, 0, -PULL))
    add_cantilevers(scene, COARSE, 3)
    add_cantilevers(scene, FINE, 5)
    wire = cs.shapes.line((-SPAN / COARSE, 12, 0), (SPAN, 12, 0), COARSE + 1)
    scene.add_rod("wire", wire, radius=RADIUS, young=STIFF, damping=0.05)
    scene.add_pin("wire", vertices=[0, 1])

    cube = cs.shapes.box(0.1, 2)
    scene.add_solid("spinning", cube, position=(0, 7, 0), spin=(0, 0, 90))
    scene.add_solid("spinning-damped", cube, position=(0, 8, 0), spin=(0, 0, 90), damping=DAMPING)
    squashed = cs.Mesh(cube.points * (1, 1, 0.5), tets=cube.tets)
    scene.add_solid("squashed", squashed, rest_mesh=cube.points, position=(0, 9, 0))
    scene.add_solid("carried", cube, position=(0, 10, 0))
    motion = [{"time": 1.0, "translate": (1, 0, 0), "rotate": (0, 0, 180)}]
    scene.add_pin("carried", inside=[[-1, 9, 0.049], [1, 11, 1]], motion=motion, until=RELEASE)
    return judged(scene)


def drop(run: cs.Run, name: str, axis: int, sign: int) -> np.ndarray:
    """How far the face at one end of an axis has sunk, in each frame."""
    positions = run.body(name).positions
    along = sign * positions[0, :, axis]
    heights = positions[:, along > along.max() - 1e-6, 2].mean(axis=1)
    return heights[0] - heights


def test_every_step_converges(run):
    assert_converged(run)


def test_a_hanging_bar_lengthens_by_its_weight(run):
    assert_near("lengthening", drop(run, "bar", 2, -1)[-1], RHO * G * BAR**2 / (2 * BAR_YOUNG), rel=0.02)


def test_a_stretched_bar_of_springs_shows_its_youngs_modulus(run):
    load = PULL + run.body("springs").mass * G
    young = load * BAR / (2 * 0.1**2 * drop(run, "springs", 2, -1)[-1])
    assert_near("Young's modulus", young, BAR_YOUNG, rel=0.15)


@pytest.mark.parametrize(("beam", "gyration"), [("rod", RADIUS**2 / 4), ("strip", THICKNESS**2 / 12)])
def test_a_clamped_beam_sags_as_beam_theory_says_and_closer_on_a_finer_mesh(run, beam, gyration):
    expected = RHO * G * SPAN**4 / (8 * BEAM_YOUNG * gyration)
    coarse, fine = (drop(run, f"{beam}-{cells}", 0, 1)[-1] for cells in (COARSE, FINE))
    assert_near(f"sag of the coarse {beam}", coarse, expected, rel=0.05)
    assert_near(f"sag of the fine {beam}", fine, expected, rel=0.05)
    assert abs(fine - expected) < abs(coarse - expected)


def test_damping_is_the_time_in_which_a_body_creeps_to_its_load(run):
    left = 1 - drop(run, "damped", 2, -1) / (RHO * G * BAR**2 / (2 * BAR_YOUNG))
    assert_near("creep time", 0.2 / np.log(left[10] / left[30]), DAMPING, rel=0.05)


def test_damping_does_not_stiffen_a_rod_that_barely_bends(run):
    expected = RHO * G * SPAN**4 / (2 * STIFF * RADIUS**2)
    assert_near("sag of the damped wire", drop(run, "wire", 0, 1)[-1], expected, rel=0.05)


def test_damping_never_slows_a_rigid_motion(run):
    def spin(name: str) -> float:
        body = run.body(name)
        arms = (body.positions[-1] - body.center_of_mass[-1]) @ [1, 1j, 0]
        return np.vdot(arms, body.velocities[-1] @ [1, 1j, 0]).imag / np.vdot(arms, arms).real

    assert_near("spin", spin("spinning-damped"), spin("spinning"), rel=0.01)
    assert_near("spin", spin("spinning-damped"), np.pi / 2, rel=0.05)


def test_a_body_springs_back_to_its_rest_mesh(run):
    heights = np.ptp(run.body("squashed").positions[:, :, 2], axis=1)
    assert heights[0] == pytest.approx(0.05)
    assert_near("height", heights[-1], 0.1, rel=0.01)


def test_a_pin_follows_its_script_exactly_and_then_lets_go(run):
    positions = run.body("carried").positions
    held = positions[:51, positions[0, :, 2] > 0.049] @ [1, 1j, 0] - 10j
    times = run.times[:51, None]
    assert_near("off the script", abs(held - held[0] * np.exp(1j * np.pi * times) - times).max(), 0, abs=1e-6)
    last = speeds(run, "carried")[-1]
    assert_near("falling speed", -last[2], G * (1 - RELEASE), rel=0.005)
    assert_near("onward speed", last[0], 1, rel=0.005)
