"""Whether the bodies gain energy while nothing can do work on them."""

import numpy as np

from cubicsim.audit.bodies import Totals, by_interval, in_parts
from cubicsim.audit.verdict import Verdict, verdict_of
from cubicsim.description.description import Description, Settings
from cubicsim.description.masses import starting_spins
from cubicsim.store.run import Run

_RELATIVE_TOLERANCE = 0.01  # of the peak kinetic plus elastic energy so far
_SETTLING_SPEED = 0.05  # m/s, that a body may gain which starts within the barrier's range
_OPENING_TIME = 0.1  # s, in which the range of a pair that starts within it opens


def judge_energy(run: Run, totals: Totals) -> Verdict:
    description, settings = run._description, run.settings
    # Only the engine knows the materials' energy. It reports none for the start.
    elastic = np.append(0, by_interval(run, run.stats["elastic_energy"])[:, -1])
    kinetic_and_elastic = _kinetic(run, totals) + elastic
    work = np.einsum("bi,fbi->f", totals.external_force, totals.centre - totals.centre[0])
    energy = kinetic_and_elastic - work
    exemptions = _exemptions(run)
    restarts = np.logical_or.reduce(list(exemptions.values()))

    # A barrier stores less energy than its force times d̂, and may release it.
    forces = [np.linalg.norm(part, axis=2).sum(axis=1) for part in in_parts(run._frames.vertex_forces)]
    bound = energy + settings.gap * np.concatenate(forces)
    bounces = _has_restitution(description)
    # Joints, strain limits, rebounds and an integrator's history store energy that the run does not record.
    # With them, only the starting energy is a bound.
    has_hidden_energy = bool(description.joints) or settings.integrator != "backward-euler" or bounces
    has_hidden_energy |= any(body.strain_limit is not None for body in description.bodies)
    has_hidden_energy |= any(each.stiffness is None for each in description.attachments)
    tightens = by_interval(run, run.stats["converged"])[:, -1] & (not has_hidden_energy)
    for row in range(len(restarts)):
        if not restarts[row]:
            bound[row + 1] = min(bound[row], bound[row + 1]) if tightens[row] else bound[row]

    gain = energy[1:] - bound[:-1]
    peak, mass = np.maximum.accumulate(kinetic_and_elastic)[:-1].clip(min=0), totals.mass.sum()
    solver_error = settings.tolerance * (np.sqrt(2 * mass * peak) + mass * settings.tolerance)
    allowed = _RELATIVE_TOLERANCE * peak + solver_error + _settling(run, totals, np.concatenate(forces))
    if bounces:  # backward Euler's velocity lags by half a step, so it reads high on the way up
        allowed += settings.dt * np.linalg.norm(settings.gravity) * np.sqrt(mass * peak / 2)
    return verdict_of(
        gain,
        allowed,
        exemptions,
        lambda row: f"the bodies have gained {gain[row]:.3g} J, where {allowed[row]:.3g} is allowed",
    )


def _has_restitution(description: Description) -> bool:
    numbers = [
        *(body.numbers for body in description.bodies),
        *(plane.numbers for plane in description.planes),
    ]
    stated = [description.settings.restitution, *(pair.restitution for pair in description.pairs)]
    return any(stated) or any(each.name == "restitution" for own in numbers for each in own)


def _kinetic(run: Run, totals: Totals) -> np.ndarray:
    """Frames don't hold the spins of grains, so with them this too is the engine's figure."""
    kinetic = totals.kinetic.sum(axis=1)
    if not len(run._surface.grains):
        return kinetic
    spinning = np.concatenate(run._masses) @ (starting_spins(run._description) ** 2).sum(axis=1) / 5
    return np.append(kinetic[0] + spinning, by_interval(run, run.stats["kinetic_energy"])[:, -1])


def _exemptions(run: Run) -> dict[str, np.ndarray]:
    """For each reason why energy may rise, an `(intervals,)` mask of where it applies."""
    description, began = run._description, run.times[:-1]
    everywhere = np.ones(len(began), bool)
    scripts = [(each.script, np.inf) for each in description.bodies]
    scripts += [(each.script, np.inf) for each in description.planes]
    scripts += [(pin.script, pin.until) for pin in description.pins]
    scripted_until = max((min(script.times[-1], until) for script, until in scripts if script), default=0)
    strained = description.settings.pre_roll > 0 or not all(
        np.allclose(body.rest_points, body.mesh.points, 0, 1e-9 * np.ptp(body.mesh.points, axis=0).max())
        for body in description.bodies
    )
    tears = np.diff(run._frames.torn.sum(axis=1)) > 0
    has_gas = any(each.name == "pressure" for body in description.bodies for each in body.numbers)
    return {
        "a gas that escapes has done work": has_gas & (tears | np.append(False, tears[:-1])),
        "a motor can do work": everywhere & any(joint.motor for joint in description.joints),
        "a joint's spring can do work": everywhere & any(joint.stiffness for joint in description.joints),
        "a tendon can do work": everywhere & any(each.stiffness for each in description.tendons),
        "controls can do work": everywhere & bool(run.summary.get("controlled")),
        "the wind can do work": everywhere & (description.settings.wind != Settings.wind),
        "adhesion can do work": everywhere & any(pair.adhesion for pair in description.pairs),
        "a seam can do work": everywhere & bool(description.stitches),
        "a script can do work": began < scripted_until,
        "a body starts strained, and that energy is not stored": (began == 0) & strained,
    }


def _settling(run: Run, totals: Totals, contact_forces: np.ndarray) -> np.ndarray:
    """The energy that bodies may gain as the barrier lifts them to their resting gaps.

    Each may rise by d̂, and by another d̂ for each touching body below it. Where something else presses
    them together, an opening range does more work than that.
    """
    touching = run._frames.body_forces[1].any(axis=1) | (run.settings.steps_per_frame > 1)
    touching &= totals.mass > 0
    forces, centres, gap = totals.external_force[touching], totals.centre[0, touching], run.settings.gap
    gravity = np.array(run.settings.gravity)
    heights = -centres @ gravity
    below = np.searchsorted(np.sort(heights), heights - gap * np.linalg.norm(gravity))
    lifting = gap * np.linalg.norm(forces, axis=1) @ (1 + below)
    opened = gap * np.diff(np.minimum(run.times / _OPENING_TIME, 1))
    opening = np.cumsum(opened * contact_forces[1:]) * touching.any()
    return np.maximum(lifting, opening) + totals.mass[touching].sum() * _SETTLING_SPEED**2 / 2
