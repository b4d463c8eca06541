"""A strip of cloth is wrung three full turns."""

import numpy as np

import cubicsim as cs

LENGTH, WIDTH = 0.6, 0.12


def build(turns: float = 3.0, cells: int = 8) -> cs.Scene:
    """`cells` counts across the strip."""
    scene = cs.Scene(duration=3.0)
    strip = cs.shapes.sheet((LENGTH, WIDTH), (5 * cells, cells))
    scene.add_shell("cloth", strip, thickness=5e-4, density=400, young=1e5, color="#1f8f9c")
    for name, side in (("left", -1), ("right", 1)):
        end = np.flatnonzero(np.isclose(strip.points[:, 0], side * LENGTH / 2))
        wring = {"time": 3.0, "rotate": (side * turns * 180, 0, 0), "translate": (-side * 0.03, 0, 0)}
        scene.add_pin("cloth", name=name, vertices=end, motion=[wring])
    return scene


def metrics(run: cs.Run, **parameters: object) -> dict:
    """How often one long edge winds round the other. Cloth that passed through itself would lose turns."""
    start, end = run.positions[0], run.positions[-1]
    near, far = (end[np.isclose(start[:, 1], side * WIDTH / 2)] for side in (-1, 1))
    along = np.linspace(end[:, 0].min(), end[:, 0].max(), 2000)
    a, b = (np.interp(along, edge[:, 0], edge[:, 1] + 1j * edge[:, 2]) for edge in (near, far))
    angle = np.unwrap(np.angle(b - a))
    return {"turns": (angle[-1] - angle[0]) / (2 * np.pi)}
