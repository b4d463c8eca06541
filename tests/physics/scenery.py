"""What the scenes of impacts, adhesion and grains are made of."""

import numpy as np

import cubicsim as cs

ALPHA = "generalized-alpha"


def points(*places) -> cs.Mesh:
    return cs.Mesh(np.array(places, float))


def on_a_floor(floor: tuple[float, ...] | None = (0, 0, 1), **settings) -> cs.Scene:
    """`floor` is the normal of a plane through the origin."""
    scene = cs.Scene(**settings)
    if floor:
        scene.add_collider("floor", cs.shapes.plane(floor))
    return scene
