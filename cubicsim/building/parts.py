"""A scene's elements, potential by potential. Their corners are nodes."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.building import attachments, mechanisms
from cubicsim.building.nodes import Nodes
from cubicsim.description.description import Body, Plane
from cubicsim.description.masses import cell_volumes, simplices
from cubicsim.engine.potentials.parameters import ELASTIC, ROLLING
from cubicsim.engine.potentials.potential import Group, Part, Potential
from cubicsim.engine.potentials.registry import PARAMETERS, POTENTIALS


class Rows(NamedTuple):
    """All the elements of one potential. Each array has them along its last axis."""

    corners: np.ndarray
    source: np.ndarray  # whose material each takes
    shape: Any
    stand_in: np.ndarray
    entry: np.ndarray


def numbers_of(body: Body | Plane) -> dict[str, float]:
    """The parameters that were given or have a default."""
    given = vars(body) | {each.name: each.value for each in body.numbers}
    found = {name: given.get(name, parameter.default) for name, parameter in PARAMETERS.items()}
    if getattr(body, "kind", None) != "grains":  # a pair takes the smaller of its bodies'
        del found[ROLLING.name]
    return {name: value for name, value in found.items() if value is not None}


def rows_of(nodes: Nodes) -> dict[Potential, Rows]:
    parts = defaultdict(list)
    for name, source, group in _groups(nodes):
        if count := len(group.corners):
            shape = np.zeros(count) if group.shape is None else group.shape
            others = (
                np.broadcast_to(own, count)
                for own in (nodes.surface.number_of[source], group.stand_in, group.entry)
            )
            parts[name].append(Rows(group.corners.T, next(others), shape, *others))
    return {
        potential: jax.tree.map(lambda *own: np.concatenate(own, -1), *parts[name])
        for name, potential in POTENTIALS.items()
        if name in parts
    }


def _groups(nodes: Nodes) -> Iterator[tuple[str, str, Group]]:
    """Each after its potential and its source."""
    for name, own in nodes.of_source.items():
        part = _part(nodes.named[name], nodes)
        for potential in POTENTIALS.values():
            if not potential.elements or (part.kind not in ELASTIC and not potential.anchored):
                continue
            try:
                group = potential.elements(part)
            except SceneError as error:
                raise SceneError(f"bodies.{name}: {error}") from None
            if group:
                corners = (
                    np.insert(own[group.corners], 0, nodes.world[-1], 1)
                    if potential.anchored
                    else own[group.corners]
                )
                yield potential.name, name, group._replace(corners=corners)
    yield from mechanisms.groups(nodes)
    yield from attachments.groups(nodes)


def _part(body: Body, nodes: Nodes) -> Part:
    own, cells = nodes.of_source[body.name], (np.zeros((0, 8), int), np.zeros(0))
    if body.kind in ELASTIC:
        points, elements, own = body.rest_points, simplices(body), own[: len(body.rest_points)]
    else:
        points, elements = (
            nodes.points[own],
            (np.arange(len(own)).reshape(-1, 4), 4 * nodes.measures[own[::4]]),
        )
    if body.kind in ELASTIC and len(body.mesh._cells) and len(body.mesh.tets):
        cells = body.mesh._cells, cell_volumes(body)
    clamped = np.zeros(len(points), bool)
    for pin in nodes.description.pins:
        if pin.body == body.name and pin.until == np.inf and pin.stiffness is None:
            clamped[pin.vertices] = True
    numbers = numbers_of(body), nodes.description.settings.dt, nodes.measures[own]
    warp = body.weave.warp if body.weave else None
    return Part(body.kind, points, *elements, *cells, clamped, *numbers, body.mesh, warp, body.twist)
