"""A run of one block with made-up motion and made-up solver figures."""

from dataclasses import replace

import numpy as np
from synthetic_runs import write_run

import cubicsim as cs


def moving_block(
    folder, x=lambda t: 0, z=lambda t: 0, gap=1e-5, fps=100, name="block", barrier="cubic", **summary
):
    """It is moved by x(t) and z(t) for a second, and is in contact where z is 0."""
    scene = cs.Scene(dt=1 / fps, duration=1, barrier=barrier)
    scene.add_collider("floor", cs.shapes.plane())
    scene.add_springs(name, cs.shapes.box(size=0.1), position=(0, 0, 0.051))
    place = folder / f"run-{len(list(folder.iterdir()))}"
    write_run(place, scene, lambda t, points: points + np.array([x(t), 0, z(t)]), count=fps + 1)
    run = cs.open_run(place)
    touching = np.array([z(t) == 0 for t in run.times])
    run._frames = replace(
        run._frames,
        body_forces=run._frames.body_forces * touching[:, None, None],
        gaps=np.where(touching[:, None], gap, np.full(run._frames.gaps.shape, run.settings.gap)),
    )
    run.summary |= {"unconverged_steps": 0, "newton_iterations": 400, "cg_iterations": 5000} | summary
    return run
