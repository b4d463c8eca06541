"""A block slides down a slope of 1 in 2, where a friction of 0.5 just balances gravity."""

import numpy as np

import cubicsim as cs

SIDE = 0.1
NORMAL = np.array([1, 0, 2]) / np.sqrt(5)
DOWNHILL = np.array([2, 0, -1]) / np.sqrt(5)


def build(
    mu: float = 0.51, cells: int = 1, speed: float = 0.1, kind: str = "springs", offset: float = 0.0
) -> cs.Scene:
    origin = np.full(3, offset / np.sqrt(3))  # `offset` metres away, along the diagonal
    scene = cs.Scene(duration=2.0, friction=mu, integrator="backward-euler")
    scene.add_collider("slope", cs.shapes.plane(normal=NORMAL), position=origin)
    scene.add_body(
        "block",
        kind,
        box={"size": SIDE, "cells": cells},
        rotation=(0, np.degrees(np.arctan(0.5)), 0),
        position=origin + (SIDE / 2 + 0.9e-3) * NORMAL,
        velocity=speed * DOWNHILL,
        young=None if kind == "rigid" else 1e7,
    )
    return scene


def metrics(run: cs.Run, **parameters: object) -> dict:
    centre = run.body("block").center_of_mass
    travel = (centre - centre[0]) @ DOWNHILL
    speeds, times = np.diff(travel) / np.diff(run.times), run.times[1:]

    # The first third of the slide is left out, up to 0.2 s: the block is still settling on the barrier.
    sliding = np.logical_and.accumulate(speeds > 2e-3)
    steady = sliding & (times > min(0.2, times[sliding].max(initial=0) / 3))
    gravity = np.array(run.settings.gravity)
    return {
        "acceleration": np.polyfit(times[steady], speeds[steady], 1)[0] if steady.sum() > 1 else None,
        "expected_acceleration": gravity @ DOWNHILL + run.settings.friction * gravity @ NORMAL,
        "travel": travel[-1],
        "final_speed": abs(speeds[-1]),
        "stopped": abs(speeds[-1]) < 1e-4,
    }
