"""Which body of each adhering pair has its vertices bonded, and the areas that those show."""

import numpy as np

from cubicsim.building.levels import Tables
from cubicsim.building.nodes import Nodes
from cubicsim.building.surface import Touching
from cubicsim.description.description import Body, Pair
from cubicsim.description.surface import Surface
from cubicsim.engine.potentials import adhesion
from cubicsim.engine.scene import Range

_ENOUGH = 400  # of a large body's triangles on an area like the small one's, to measure their overlap by


def sides(surface: Surface, pair: Pair) -> tuple[int, int]:
    """The bonded one first: a sphere or a line, or else the smaller, unless the other is far finer."""
    first, second = sorted(surface.number_of[name] for name in pair.bodies)
    if second >= len(surface.bodies):
        return first, second
    for is_bonded in (is_round, lambda body: not len(body.mesh.triangles)):
        for body, other in ((first, second), (second, first)):
            if is_bonded(surface.bodies[body]):
                return body, other
    areas = {body: _areas(surface.bodies[body]) for body in (first, second)}
    small, large = sorted(areas, key=lambda body: areas[body].sum())
    is_finer = areas[small].sum() / areas[large].mean() > max(_ENOUGH, 4 * len(areas[small]))
    return (large, small) if is_finer else (small, large)


def is_round(body: Body) -> bool:
    return body.kind == "grains" or sum(each.count for each in body.rounds) == len(body.mesh.points)


def assemble(nodes: Nodes, touching: Touching) -> Tables:
    corners, (a, b) = touching.triangles.ravel(), touching.lines.T
    order, every = np.argsort(corners, kind="stable"), np.arange(nodes.count)
    radius = np.where(nodes.radius > 0, nodes.radius, nodes.by_node(nodes.surface.offset))
    # Each end of a line shows half of its width and length, and each of a round half of a disc more.
    halves = np.linalg.norm(nodes.points[a] - nodes.points[b], axis=1)[:, None] * radius[touching.lines]
    halves += np.pi / 2 * nodes.radius[touching.lines] ** 2
    return {
        adhesion.FANS: Range(
            np.searchsorted(corners[order], every), np.searchsorted(corners[order], every, "right")
        ),  # type: ignore[arg-type]
        adhesion.TRIANGLES: touching.triangles[order // 3],
        adhesion.ROUND_AREA: np.bincount(touching.lines.ravel(), halves.ravel(), nodes.count),
    }


def _areas(body: Body) -> np.ndarray:
    a, b, c = body.mesh.points[body.mesh.triangles.T]
    return np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2
