"""A long skirt on a figure whose legs swing as it walks."""

import numpy as np

import cubicsim as cs

WAIST, HIP, ROWS, COLUMNS = 1.0, 0.9, 24, 64


def _skirt() -> cs.Mesh:
    down, angle = np.meshgrid(
        np.linspace(0, 1, ROWS), 2 * np.pi * np.arange(COLUMNS) / COLUMNS, indexing="ij"
    )
    out = 0.18 + 0.2 * down
    points = np.stack([out * np.cos(angle), out * np.sin(angle), WAIST - 0.65 * down], -1).reshape(-1, 3)
    a = np.arange(len(points) - COLUMNS).reshape(-1, COLUMNS)
    b = np.roll(a, -1, axis=1)
    return cs.Mesh(points, np.stack([a, a + COLUMNS, b, b, a + COLUMNS, b + COLUMNS], -1).reshape(-1, 3))


def build() -> cs.Scene:
    scene = cs.Scene(dt=1 / 120, duration=2.0, integrator="backward-euler")
    times = np.arange(1, 61) / 30
    walk = [{"time": t, "translate": (t * t / (t + 0.5), 0, 0)} for t in times]
    scene.add_collider("hips", cs.shapes.sphere(0.17), position=(0, 0, 0.97), motion=walk)
    for name, side in ("left", 1), ("right", -1):
        swing = [key | {"rotate": (0, side * 28 * np.sin(5 * key["time"]), 0)} for key in walk]
        pose = {"position": (0, side * 0.085, HIP / 2), "pivot": (0, 0, HIP), "motion": swing}
        scene.add_collider(name, cs.shapes.capsule(0.07, 0.75, 16, 4), **pose)
    scene.add_shell("skirt", _skirt(), young=1e5, thickness=5e-4, density=400)
    scene.add_pin("skirt", vertices=list(range(COLUMNS)), motion=walk)
    return scene
