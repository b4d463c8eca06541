"""A spiral of 63 dominoes falls, from the outside in."""

import _dominoes
import numpy as np

import cubicsim as cs

metrics = _dominoes.metrics


def build(mu: float = 0.3, cells: int = 1, kind: str = "springs") -> cs.Scene:
    scene = cs.Scene(duration=8.0, friction=mu, integrator="backward-euler")
    scene.add_collider("floor", cs.shapes.plane())

    angle = np.linspace(0, 4 * np.pi, 20_001)
    spiral = (1 - angle / (8 * np.pi)) * np.exp(1j * angle)  # x + iy
    arc = np.concatenate([[0], np.cumsum(np.abs(np.diff(spiral)))])
    tangent = np.gradient(spiral, edge_order=2)
    for index, along in enumerate(np.arange(0, arc[-1], _dominoes.SPACING)):
        point, heading = np.interp(along, arc, spiral), np.angle(np.interp(along, arc, tangent))
        _dominoes.add_piece(scene, index, point.real, point.imag, heading, cells, kind)
    return scene
