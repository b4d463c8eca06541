"""The free bodies' momentum, against the impulse of gravity, body forces and contact with the others."""

import numpy as np
from numpy.typing import ArrayLike

from cubicsim.audit.bodies import Totals, by_interval
from cubicsim.audit.verdict import Verdict, verdict_of
from cubicsim.description.description import BACKWARD_EULER
from cubicsim.mesh.topology import components
from cubicsim.store.run import Run

_RELATIVE_TOLERANCE = 1e-3  # of the bodies' momenta and the impulses on them
_FADING = 0.7  # the most that an integrator remembers of a force, a step later
_ROUNDING = 1e-6  # forces are summed in float32


def judge_momentum(run: Run, totals: Totals) -> Verdict:
    free = _held_until(run, totals) <= run.times[:-1, None]  # (intervals, bodies)
    durations, forces = np.diff(run.times), run._frames.body_forces[1:]
    outside = forces * ~free[..., None]
    touched = outside.any(axis=(1, 2))
    impulse = durations[:, None] * (free @ totals.external_force - outside.sum(axis=1))
    changes = np.diff(totals.momentum, axis=0)
    errors = np.einsum("fb,fbi->fi", free, changes) - impulse
    one_step, has_memory = run.settings.steps_per_frame == 1, run.settings.integrator != BACKWARD_EULER

    # sqrt(2mK) equals |momentum| in pure translation, and also gives a scale for spin and vibration.
    motion = np.sqrt(2 * totals.mass * totals.kinetic)
    scale = np.maximum.accumulate((free * np.maximum(motion[:-1], motion[1:])).sum(axis=1))
    scale += durations * (free @ _norm(totals.external_force) + _norm(outside.sum(axis=1)))
    substeps = by_interval(run, run.stats["substeps"])
    slack = run.settings.tolerance * substeps.sum(axis=1) * (free @ totals.mass)
    allowed = _RELATIVE_TOLERANCE * scale + _ROUNDING * slack  # bodies at rest have no scale of their own
    allowed += touched * (slack + _ROUNDING * durations * _norm(outside).sum(axis=1))

    contact = (by_interval(run, run.stats["contacts"]) > 0).any(axis=1) | (substeps > 1).any(axis=1)
    contact = np.logical_or.accumulate(contact) if has_memory else contact
    # A method of several steps spreads each change of force over the next few, as does a pin's letting go.
    changed = _norm(np.diff(impulse, axis=0, prepend=impulse[:1]))
    cut = substeps.max(axis=1) > 1
    spread = has_memory * _fading(changed)
    was_freed = _fading(np.diff(free, axis=0, prepend=free[:1]).any(axis=1)) > _ROUNDING
    uneven = has_memory & (was_freed | (contact & (_fading(cut) > _RELATIVE_TOLERANCE)))
    allowed += spread
    unseen = contact & ~free.all(axis=1) & (not one_step)
    # In free flight momentum is exact, so errors are accumulated to catch a slow drift.
    for row in range(1, len(errors)):
        if (
            not (touched | unseen | (spread > _ROUNDING * scale))[row - 1 : row + 1].any()
            and _norm(errors[row - 1]) <= allowed[row - 1]
        ):
            errors[row] += errors[row - 1]
    error = _norm(errors)
    unconverged = ~by_interval(run, run.stats["converged"]).all(axis=1)
    held = (totals.mass > 0) & ~free.all(axis=0)
    return verdict_of(
        error,
        allowed,
        {
            "every body is held by a pin, a joint or the air, whose force is not stored": ~free.any(axis=1),
            "a frame spans several steps, and holds only the last one's contact forces": unseen,
            "the integrator weighs the forces of substeps unevenly": uneven & (error > allowed),
            "the contact forces of an unconverged step do not balance": touched
            & unconverged
            & (error > allowed),
        },
        lambda row: f"momentum is off by {error[row]:.3g} kg m/s, where {allowed[row]:.3g} is allowed",
        tuple(name for name, is_held in zip(run.bodies, held, strict=True) if is_held),
    )


def _held_until(run: Run, totals: Totals) -> np.ndarray:
    """For each body, the time from which no pin or world joint holds it or any body joined to it."""
    description, number_of = run._description, run._surface.number_of
    until = np.where(totals.mass > 0, -np.inf, np.inf)
    for pin in description.pins:
        until[number_of[pin.body]] = max(until[number_of[pin.body]], pin.until)
    for body in description.bodies:
        if any(each.name == "drag" for each in body.numbers):  # the air's force is not stored either
            until[number_of[body.name]] = np.inf
    ties = [[number_of[name] for name in stitch.bodies] for stitch in description.stitches]
    ties += [[number_of[name] for name in each.bodies] for each in description.attachments]
    for names in [each.bodies for each in description.joints] + [each.bodies for each in description.tendons]:
        ends = [number_of[name] for name in names if name != "world"]
        ties += [[ends[0], end] for end in ends]
        if "world" in names:
            until[ends] = np.inf
    groups = components(len(until), *np.array(ties, np.int64).reshape(-1, 2).T)
    latest = np.full(len(until), -np.inf)
    np.maximum.at(latest, groups, until)
    return latest[groups]


def _norm(vectors: np.ndarray) -> np.ndarray:
    return np.linalg.norm(vectors, axis=-1)


def _fading(events: ArrayLike) -> np.ndarray:
    return np.convolve(np.asarray(events), _FADING ** np.arange(50))[: np.size(events)]
