"""A tower of soft cubes tumbles into a pile."""

import numpy as np

import cubicsim as cs


def build(count: int = 8) -> cs.Scene:
    scene = cs.Scene(duration=2.0, integrator="backward-euler")
    scene.add_collider("floor", cs.shapes.plane())
    cube = cs.shapes.box(size=(0.1, 0.1, 0.1), cells=(4, 4, 4))
    for i in range(count):
        position = (0.03 * np.cos(2.4 * i), 0.03 * np.sin(2.4 * i), 0.06 + 0.12 * i)
        scene.add_solid(f"cube-{i}", cube, position=position, rotation=(0, 0, np.degrees(0.5 * i)), young=1e5)
    return scene


def metrics(run: cs.Run, **parameters: object) -> dict:
    return {"mean_height": run.positions[-1, :, 2].mean()}
