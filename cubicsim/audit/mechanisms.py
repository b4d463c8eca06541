"""Whether rigid bodies keep their shape, and joints hold."""

import numpy as np

from cubicsim.audit.bodies import AffineFit
from cubicsim.audit.verdict import Verdict, verdict_of
from cubicsim.description.description import Joint
from cubicsim.store.run import Run

_STRAIN = 0.01
_DRIFT = 0.005  # of the larger body's size, or contact.gap if that is more


def judge_shapes(run: Run) -> Verdict:
    names = [body.name for body in run._description.bodies if body.kind == "rigid"]
    if not names:
        return Verdict(0, {}, {})
    strains = np.array([_strain(run, name)[1:] for name in names])
    worst, largest = strains.argmax(axis=0), strains.max(axis=0)
    return verdict_of(
        largest, _STRAIN, {}, lambda row: f"{names[worst[row]]!r} is strained by {largest[row]:.1%}"
    )


def _strain(run: Run, name: str) -> np.ndarray:
    fit, positions = AffineFit(run, run._surface.number_of[name]), run.body(name).positions
    linear = fit.linear(positions)
    stretches = np.linalg.svd(linear, compute_uv=False)
    stretches[:, -1] *= np.sign(np.linalg.det(linear))  # a mirror image is no rigid motion
    return np.maximum(np.abs(stretches - 1).max(axis=1), fit.misfit(positions) / fit.size)


def judge_joints(run: Run) -> Verdict:
    joints = run._description.joints
    if not joints:
        return Verdict(0, {}, {})
    drifts, limits = map(np.array, zip(*(_drift(run, joint) for joint in joints), strict=True))
    worst = (drifts / limits[:, None]).argmax(axis=0)
    drift, allowed = drifts[worst, np.arange(len(worst))], limits[worst]

    def describe(row: int) -> str:
        joint = joints[worst[row]]
        return (
            f"the {joint.kind} of {joint.bodies[0]!r} and {joint.bodies[1]!r} "
            f"has drifted by {drift[row]:.3g} m, where {allowed[row]:.3g} is allowed"
        )

    return verdict_of(drift, allowed, {}, describe)


def _drift(run: Run, joint: Joint) -> tuple[np.ndarray, float]:
    """The drift in each frame after the first, and its limit. Rotation counts as travel at the rim."""
    point, axis = np.array([joint.point]), np.array(joint.axis)
    places, rotations, size = [], [], 0.0
    for name in joint.bodies:
        if name == "world":
            places.append(point)
            rotations.append(np.eye(3)[None])
            continue
        fit, positions = AffineFit(run, run._surface.number_of[name]), run.body(name).positions[1:]
        places.append(fit.at(point, positions)[:, 0])
        left, _, right = np.linalg.svd(fit.linear(positions))
        rotations.append(left @ right)
        size = max(size, fit.size)
    apart, twist = places[0] - places[1], rotations[0] - rotations[1]
    if joint.kind == "slider":
        apart = np.cross(apart, axis @ rotations[1])
    held = {"ball": np.zeros((1, 3)), "hinge": axis[None]}.get(joint.kind, np.eye(3))
    turned = np.linalg.norm(held @ twist, axis=2).max(axis=1)
    return np.maximum(np.linalg.norm(apart, axis=1), turned * size / 2), max(run.settings.gap, _DRIFT * size)
