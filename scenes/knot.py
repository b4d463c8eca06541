"""A cord with a loose overhand knot is pulled tight."""

import numpy as np
from scipy.interpolate import CubicSpline

import cubicsim as cs

RADIUS = 3e-3
TIGHT = 20 * RADIUS  # about the least cord that an overhand knot takes up


def loose_knot(cells: int) -> np.ndarray:
    """A trefoil, cut open at one lobe, with its ends led out along x."""
    t = np.linspace(np.pi + 0.7, 3 * np.pi - 0.7, 24)
    trefoil = np.stack([np.sin(t) + 2 * np.sin(2 * t), np.cos(t) - 2 * np.cos(2 * t), -np.sin(3 * t)], axis=1)
    guide = 0.015 * np.vstack([(5, -2.5, 0), (2.5, -2.2, 0.5), trefoil, (-2.5, -2.2, -0.5), (-5, -2.5, 0)])
    arc = np.append(0, np.cumsum(np.linalg.norm(np.diff(guide, axis=0), axis=1)))
    return CubicSpline(arc, guide)(np.linspace(0, arc[-1], cells + 1))


def build(mu: float = 0.1, cells: int = 100) -> cs.Scene:
    points = loose_knot(cells)
    arc = np.append(0, np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1)))
    cord = cs.Mesh(points, edges=cs.shapes.line(cells=cells).edges)
    scene = cs.Scene(duration=2.0, friction=mu)
    scene.add_rod("cord", cord, rest_mesh=np.outer(arc, (1, 0, 0)), radius=RADIUS, young=1e6, color="#f08a2c")
    pull = (arc[-1] - TIGHT) / 2 - points[0, 0]
    for vertex, side in ((0, 1), (cells, -1)):
        scene.add_pin("cord", vertices=[vertex], motion=[{"time": 1.8, "translate": (side * pull, 0, 0)}])
    return scene


def metrics(run: cs.Run, **parameters: object) -> dict:
    cord = run.positions[-1]
    length = np.linalg.norm(np.diff(cord, axis=0), axis=1).sum()
    return {"knotted": determinant(cord) == 3, "cord_in_knot": length - np.linalg.norm(cord[-1] - cord[0])}


def determinant(cord: np.ndarray) -> int:
    """The knot determinant of the cord seen from above: 1 where it is no knot, 3 for an overhand knot."""
    flat = cord[:, 0] + 1j * cord[:, 1]
    sides, apart = np.diff(flat), flat[None, :-1] - flat[:-1, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        share = (apart.conj() * sides).imag / (sides.conj()[:, None] * sides).imag  # of row's segment
    inside, index = (share >= 0) & (share < 1), np.arange(len(sides))
    i, j = np.nonzero(inside & inside.T & (abs(index - index[:, None]) > 1))
    here, there = i + share[i, j], j + share[j, i]
    below = np.interp(here, np.arange(len(cord)), cord[:, 2]) < np.interp(
        there, np.arange(len(cord)), cord[:, 2]
    )

    # An arc runs from one underpass to the next, and each crossing ties three arcs together.
    arcs = np.eye(below.sum() + 1)
    under = np.sort(here[below])
    ending, over = np.searchsorted(under, here[below]), np.searchsorted(under, there[below])
    return round(abs(np.linalg.det((2 * arcs[over] - arcs[ending] - arcs[ending + 1])[:, 1:])))
