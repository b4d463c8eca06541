"""Three cantilevers of one mean radius: one tapers, one is even, and one thickens towards its tip."""

import numpy as np
from scipy.integrate import cumulative_trapezoid

import cubicsim as cs

LENGTH, RADIUS, CELLS = 0.4, 0.008, 40
RODS = {"tapered": (-0.6, "#3f9c8f"), "even": (0.0, "#566073"), "clubbed": (0.3, "#f2953a")}


def _radius(x: np.ndarray, taper: float) -> np.ndarray:
    return RADIUS * (1 + taper * (2 * x / LENGTH - 1))


def build(young: float = 1.5e8) -> cs.Scene:
    scene = cs.Scene(duration=2.0, integrator="backward-euler")  # it is to settle
    scene.add_collider("wall", cs.shapes.box((0.04, 0.26, 0.12)), position=(-0.02, 0, -0.02))
    rod = cs.shapes.line((-LENGTH / CELLS, 0, 0), (LENGTH, 0, 0), CELLS + 1)
    for row, (name, (taper, color)) in enumerate(RODS.items()):
        keys = {"radius": _radius(rod.points[:, 0], taper), "young": young, "color": color}
        scene.add_rod(name, rod, position=(0, 0.08 * (1 - row), 0), **keys)
        scene.add_pin(name, vertices=[0, 1])
        scene.add_pair((name, "wall"), collide=False)
    return scene


def metrics(run: cs.Run, young: float = 1.5e8, **parameters: object) -> dict:
    """Each tip's sag, and what beam theory says of a small one."""
    x, found = np.linspace(0, LENGTH, 1001), {}
    for name, (taper, _) in RODS.items():
        radius = _radius(x, taper)
        shear = cumulative_trapezoid(9810 * np.pi * radius[::-1] ** 2, x, initial=0)
        curvature = cumulative_trapezoid(shear, x, initial=0)[::-1] / (young * np.pi * radius**4 / 4)
        found[name] = -run.body(name).positions[-1, -1, 2]
        found[f"{name}_expected"] = np.trapezoid(curvature * (LENGTH - x), x)
    return found
