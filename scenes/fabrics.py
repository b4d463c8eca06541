"""Cusick's drape test: circles of cloth, 30 cm across, hang over discs of 18 cm."""

import numpy as np
from scipy.spatial import Delaunay

import cubicsim as cs

RADIUS, SUPPORT = 0.15, 0.09
COLORS = {"silk": "#c2436b", "polyester": "#4aa58b", "cotton": "#e0b866", "denim": "#3d5f94"}


def _circle(rings: int) -> cs.Mesh:
    """The middle is held flat, so of that only the outer rings are needed."""
    spacing, points = (RADIUS - SUPPORT) / rings, [np.zeros((1, 2))]
    for ring in range(-1, rings + 1):
        radius = SUPPORT + ring * spacing
        count = round(2 * np.pi * radius / spacing)
        angles = 2 * np.pi * np.arange(count) / count + ring
        points.append(radius * np.column_stack([np.cos(angles), np.sin(angles)]))
    flat = np.concatenate(points)
    return cs.Mesh(np.pad(flat, ((0, 0), (0, 1))), Delaunay(flat).simplices)


def build(rings: int = 7, fabrics: str = "silk,cotton,denim") -> cs.Scene:
    scene, circle = cs.Scene(duration=1.5, integrator="backward-euler"), _circle(rings)  # it is to settle
    held = np.flatnonzero(np.linalg.norm(circle.points, axis=1) < 1.001 * SUPPORT)
    for number, name in enumerate(fabrics.split(",")):
        place = 0.32 * number, 0.28 * (number % 2), 0
        scene.add_shell(name, circle, fabric=name, position=place, color=COLORS.get(name, "grey"))
        scene.add_pin(name, vertices=held)
    return scene


def _shadow(points: np.ndarray, triangles: np.ndarray) -> float:
    """The area within the farthest that any side reaches from the middle, in each direction."""
    start, end = (points[each.ravel(), :2] - points[0, :2] for each in (triangles, np.roll(triangles, 1, 1)))
    samples = np.linspace(start, end, 40).reshape(-1, 2) @ [1, 1j]
    reach = np.zeros(360)
    np.maximum.at(reach, np.floor(np.angle(samples, deg=True)).astype(int) % 360, abs(samples))
    return np.pi * np.mean(reach**2)


def metrics(run: cs.Run, rings: int = 7, fabrics: str = "silk,cotton,denim", **parameters: object) -> dict:
    """The drape coefficient: the share of the overhang that casts a shadow."""
    circle, disc = _circle(rings), np.pi * SUPPORT**2
    whole = _shadow(circle.points, circle.triangles)
    return {
        name: (_shadow(run.body(name).positions[-1], circle.triangles) - disc) / (whole - disc)
        for name in fabrics.split(",")
    }
