"""Grains pour from a hopper into a heap, which their rolling resistance holds up."""

from itertools import pairwise

import numpy as np

import cubicsim as cs

RADIUS = 0.01
SIDES = 16


def _hopper(size: float, closed: bool) -> cs.Mesh:
    outlet = max(0.33 * size, 7 * RADIUS)
    profile = [(outlet, 0.7 * size), (outlet + 0.45 * size, 1.4 * size), (outlet + 0.45 * size, 2.1 * size)]
    if closed:
        profile = [(0, profile[0][1]), *profile, (0, profile[-1][1])]
    angles = 2 * np.pi * np.arange(SIDES) / SIDES
    points = [(r * np.cos(angle), r * np.sin(angle), z) for r, z in profile for angle in angles]
    a = np.arange(len(points) - SIDES).reshape(-1, SIDES)
    b = np.roll(a, -1, axis=1)
    triangles = np.stack([a, b, b + SIDES, a, b + SIDES, a + SIDES], axis=-1).reshape(-1, 3)
    if closed:  # each end's ring is one point
        same = np.unique(np.array(points) + 0.0, axis=0, return_inverse=True)
        points, triangles = same[0], same[1].ravel()[triangles]
        triangles = triangles[(triangles != np.roll(triangles, 1, axis=1)).all(axis=1)]
    return cs.Mesh(points, triangles)


def build(count: int = 500, rolling: float = 0.2) -> cs.Scene:
    size = RADIUS * (10 * count) ** (1 / 3)  # of a cube that holds them loosely
    scene = cs.Scene(
        dt=0.004, duration=round(8 * size + 0.6, 1), friction=0.6, integrator="backward-euler"
    )  # it is to settle
    scene.add_collider("floor", cs.shapes.plane())
    scene.add_collider("hopper", _hopper(size, closed=False), friction=0.1)
    scene.add_grains(
        "grains",
        _hopper(size, closed=True),
        radius=RADIUS,
        count=count,
        density=2500,
        rolling_resistance=rolling,
        color="#d9a85c",
    )
    return scene


def metrics(run: cs.Run, **parameters: object) -> dict:
    grains = run.body("grains")
    places = grains.positions[-1]
    out = np.linalg.norm(places[:, :2] - np.median(places[:, :2], axis=0), axis=1)
    # The flank: the top of each ring, from a fifth of the heap's radius to four fifths.
    edges = np.quantile(out, 0.95) * np.linspace(0.2, 0.8, 5)
    tops = [places[(low <= out) & (out < high), 2].max(initial=0) for low, high in pairwise(edges)]
    return {
        "height": places[:, 2].max() + RADIUS,
        "slope": np.degrees(np.arctan(-np.polyfit(edges[:-1], tops, 1)[0])),
        "top_speed": np.linalg.norm(grains.velocities[-1], axis=1).max(),
    }
