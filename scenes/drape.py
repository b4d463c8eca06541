"""A square of cloth falls over a sphere."""

import numpy as np

import cubicsim as cs


def build(cells: int = 32, copies: int = 1) -> cs.Scene:
    scene = cs.Scene(duration=2.0, integrator="backward-euler")
    scene.add_collider("floor", cs.shapes.plane())
    for i in range(copies):
        x, suffix = 1.5 * i, f"-{i}" if i else ""
        scene.add_collider(
            f"sphere{suffix}", sphere={"radius": 0.25, "subdivisions": 3}, position=(x, 0, 0.25)
        )
        scene.add_shell(
            f"cloth{suffix}",
            sheet={"size": 1.0, "cells": cells},
            position=(x, 0, 0.52),
            thickness=5e-4,
            density=400,
            young=1e5,
            color="#e2583e",
        )
    return scene


def metrics(run: cs.Run, **parameters: object) -> dict:
    cloth = np.concatenate([run.body(name).vertices for name in run.bodies if name.startswith("cloth")])
    return {"mean_height": run.positions[-1][cloth, 2].mean()}
