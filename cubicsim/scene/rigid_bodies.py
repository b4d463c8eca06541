"""A rigid body's true shapes, its stated mass, and its own frame."""

from dataclasses import replace

import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.base.validation import Table
from cubicsim.description.description import Body, Landmark, Round
from cubicsim.description.masses import spread_of, uniform_inertia, with_depth
from cubicsim.description.rounds import rounds_of, solid_inertia
from cubicsim.mesh.mesh import Mesh
from cubicsim.scene.placement import Placement

_ROUNDING = 1e-3  # of the largest moment: a plate's, typed with few digits, may just break the rule


def _with_rounds(body: Body, solids: list[Mesh], placement: Placement) -> Body:
    cores = ((placement.core(each.ends, each.radius), each) for each in rounds_of(solids))
    rounds = tuple(Round(*core, each.first, each.count) for core, each in cores if core)
    return replace(body, rounds=rounds, inertia=solid_inertia(body.mesh, rounds)) if rounds else body


def with_stated_mass(body: Body, solids: list[Mesh], entry: Table, placement: Placement, place: str) -> Body:
    """What is not stated is as the uniform body has it. Round `solids`, in its own frame, are exact."""
    body = _with_rounds(body, solids, placement)
    body = replace(body, landmarks=(Landmark(body.name, placement.position, placement.rotation),))
    if not entry.keys() & {"mass", "center_of_mass", "inertia"}:
        return body
    if "mass" in entry and "density" in entry:
        raise SceneError(f"{place}: give a mass or a density, not both")
    inertia = body.inertia or uniform_inertia(body.mesh, body.thickness)
    volume = inertia.volume * (body.thickness or 1)
    mass = entry.get("mass", body.density * volume)
    if "center_of_mass" in entry:
        inertia = replace(inertia, centre=placement.pose(np.array(entry["center_of_mass"])))
    if "inertia" in entry:
        spread = spread_of(_tensor(np.array(entry["inertia"]), f"{place}.inertia"), mass)
        inertia = replace(
            inertia, spread=with_depth(placement.rotation @ spread @ placement.rotation.T, body.mesh)
        )
    return replace(body, density=mass / volume, inertia=inertia)


def _tensor(given: np.ndarray, place: str) -> np.ndarray:
    tensor = np.diag(given) if given.ndim == 1 else given
    if abs(tensor - tensor.T).max() > _ROUNDING * abs(tensor).max():
        raise SceneError(f"{place} must be symmetric")
    tensor = (tensor + tensor.T) / 2
    least, middle, most = np.linalg.eigvalsh(tensor)
    if most <= 0 or least + middle < (1 - _ROUNDING) * most:
        raise SceneError(
            f"{place} has the principal moments {least:.4g}, {middle:.4g} and {most:.4g}, which no body has: "
            "they must be positive, and none may be more than the sum of the other two"
        )
    return tensor
