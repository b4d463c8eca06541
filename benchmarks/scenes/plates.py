"""A house of thin, stiff solid plates, which a falling box strikes."""

import numpy as np

import cubicsim as cs

THICK, LEAN = 0.013, 25  # m, and degrees from upright
FOOT, RISE = np.sin(np.radians(LEAN)), np.cos(np.radians(LEAN))
CLEAR = 0.9e-3


def build(mesh: str = "") -> cs.Scene:
    """`mesh` is a file with a plate of 1 m square, thin along y."""
    scene = cs.Scene(dt=0.025, duration=1.0, friction=0.6, integrator="backward-euler")
    scene.add_collider("floor", cs.shapes.plane())
    plate = mesh or cs.shapes.box((1, THICK, 1), (19, 1, 19))
    width, height = FOOT + THICK * RISE + CLEAR, RISE + THICK * FOOT + CLEAR
    for name, y, z in ("a", -0.46, 0), ("b", 0.46, 0), ("c", 0, height + THICK + CLEAR):
        for side in -1, 1:
            place = 0, y + side * width / 2, z + (height + CLEAR) / 2
            scene.add_solid(f"{name}{side}", plate, young=1e8, position=place, rotation=(side * LEAN, 0, 0))
    deck = 0, 0, height + CLEAR + THICK / 2
    scene.add_solid("deck", plate, young=1e8, position=deck, rotation=(90, 0, 0))
    scene.add_solid("box", cs.shapes.box(0.3, 2), young=1e8, position=(0, 0.1, 2.2), velocity=(0, 0, -2))
    return scene
