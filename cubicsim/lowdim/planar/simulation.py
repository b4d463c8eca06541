"""From a linkage's blueprint to its motion."""

import jax
import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.lowdim import inputs
from cubicsim.lowdim.errors import RunStoppedError
from cubicsim.lowdim.planar.blueprint import Blueprint
from cubicsim.lowdim.planar.contacts import Pairs
from cubicsim.lowdim.planar.mechanism import Mechanism
from cubicsim.lowdim.planar.motion import Impact, Motion
from cubicsim.lowdim.planar.running import Outcome, run_steps
from cubicsim.lowdim.planar.starting import onto_constraints, separate_touching


def simulate(blueprint: Blueprint, dt: float, duration: float) -> Motion:
    dt = inputs.positive(dt, "dt")
    if not blueprint.rates:
        raise SceneError("nothing in the linkage can move: add a free link, a hinged link or a polygon")
    steps = inputs.count_steps(dt, duration, 4 * (len(blueprint.vertices) + len(blueprint.links)))
    y = np.stack([np.zeros(len(blueprint.rates)), blueprint.rates])
    with jax.enable_x64(True):
        mechanism, labels = blueprint.mechanism()
        y = onto_constraints(mechanism, y, labels)
        y, pairs = separate_touching(mechanism, y, blueprint.pairs(), blueprint.vertices, blueprint.links)
        outcome = run_steps(mechanism, pairs, y, len(labels), dt, steps)
    motion = _motion(blueprint, mechanism, pairs, outcome, dt)
    if outcome.failure:
        raise RunStoppedError(
            f"the linkage stopped after t = {motion.times[-1]:g} s: {outcome.failure}", motion
        )
    return motion


def _motion(blueprint: Blueprint, mechanism: Mechanism, pairs: Pairs, outcome: Outcome, dt: float) -> Motion:
    # As complex numbers, all steps' points are two matrix products.
    q, v = outcome.states.swapaxes(0, 1)
    base, slides, arms = ((table[0] + 1j * table[1]).T for table in mechanism[:3])
    turns = np.exp(1j * q)
    points, velocities = base + q @ slides + turns @ arms, v @ slides + (1j * v * turns) @ arms
    count = len(blueprint.vertices)
    impacts = tuple(
        Impact(
            time,
            blueprint.vertices[pairs.vertices[int(pair)]],
            blueprint.links[pairs.links[int(pair)]],
            impulse,
        )
        for time, pair, impulse in outcome.impacts.tolist()
    )
    return Motion(
        times=dt * np.arange(len(q)),
        positions=np.stack([points.real, points.imag], axis=2)[:, :count],
        velocities=np.stack([velocities.real, velocities.imag], axis=2)[:, :count],
        kinetic_energy=(np.abs(velocities[:, count:]) ** 2 @ mechanism.masses + v**2 @ mechanism.inertias)
        / 2,
        potential_energy=blueprint.gravity * points[:, count:].imag @ mechanism.masses,
        impacts=impacts,
        substeps=outcome.substeps,
        _angles=mechanism.angles + q @ mechanism.turns.T,
        _vertices=tuple(blueprint.vertices),
        _links=tuple(blueprint.links),
        _owner=blueprint.owner,
    )
