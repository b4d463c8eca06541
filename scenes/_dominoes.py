"""What the two domino scenes share: the pieces, the push and the metrics."""

import colorsys

import numpy as np

import cubicsim as cs

THICK, WIDE, TALL = 0.025, 0.1, 0.25
SPACING = 0.15
PUSH = 3.0  # rad/s, about the first piece's leading bottom edge
UP = np.array([0.0, 0.0, 1.0])


def add_piece(scene: cs.Scene, index: int, x: float, y: float, heading: float, cells: int, kind: str) -> None:
    """Stands a piece on the floor, to fall towards `heading`, in radians from the x axis."""
    forward = np.array([np.cos(heading), np.sin(heading), 0.0])
    spin = (PUSH if index == 0 else 0.0) * np.cross(UP, forward)
    scene.add_body(
        f"piece-{index}",
        kind,
        box={"size": (THICK, WIDE, TALL), "cells": cells},
        rotation=(0, 0, np.degrees(heading)),
        position=(x, y, TALL / 2 + 0.9e-3),
        velocity=np.cross(spin, TALL / 2 * UP - THICK / 2 * forward),
        spin=np.degrees(spin),
        young=None if kind == "rigid" else 1e7,
        color=colorsys.hsv_to_rgb((0.62 + index / 80) % 1, 0.7, 0.93),
    )


def metrics(run: cs.Run, **parameters: object) -> dict:
    times = [fall_time(run, name) for name in run.bodies if name.startswith("piece-")]
    return {"count": len(times), "fallen": sum(time is not None for time in times), "fall_times": times}


def fall_time(run: cs.Run, name: str) -> float | None:
    """When the line from the middle of a piece's foot to the middle of its top first leans 30°."""
    positions = run.body(name).positions
    heights = positions[0, :, 2]
    top, foot = heights > heights.max() - 1e-6, heights < heights.min() + 1e-6
    axis = positions[:, top].mean(axis=1) - positions[:, foot].mean(axis=1)
    leaning = axis[:, 2] <= np.cos(np.radians(30)) * np.linalg.norm(axis, axis=1)
    return run.times[leaning.argmax()] if leaning.any() else None
