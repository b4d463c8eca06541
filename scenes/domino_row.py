"""A straight row of dominoes falls."""

import _dominoes

import cubicsim as cs

metrics = _dominoes.metrics


def build(count: int = 16, mu: float = 0.3, cells: int = 1, kind: str = "springs") -> cs.Scene:
    scene = cs.Scene(duration=2.5, friction=mu, integrator="backward-euler")
    scene.add_collider("floor", cs.shapes.plane())
    for index in range(count):
        _dominoes.add_piece(scene, index, index * _dominoes.SPACING, 0.0, 0.0, cells, kind)
    return scene
