"""Solids around sheets and lines. The given vertices keep their numbers, and lie in the middle."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from cubicsim.mesh.formats.cells import PRISM, Cells
from cubicsim.mesh.mesh import Mesh

_SIDES = 6
_EQUAL_AREA = np.sqrt(2 * np.pi / (_SIDES * np.sin(2 * np.pi / _SIDES)))  # a polygon's radius over a circle's


def slab(sheet: Mesh, thickness: float, normal: np.ndarray | None = None) -> Mesh:
    """Half the thickness on each side, along `normal` or else each vertex's own."""
    used, faces = np.unique(sheet.triangles, return_inverse=True)
    faces, points = faces.reshape(-1, 3), sheet.points[used]
    if normal is None:
        normal = _vertex_normals(points, faces)
    front, back = len(sheet.points) + faces, len(sheet.points) + len(used) + faces
    cells = Cells(np.vstack([sheet.points, points + thickness / 2 * normal, points - thickness / 2 * normal]))
    cells.add(PRISM, np.block([[sheet.triangles, front], [back, sheet.triangles]]))
    return cells.mesh()


def _vertex_normals(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Weighted by angle, and longer at a crease, so that the faces there keep their thickness."""
    sides = _unit(np.roll(points[triangles], -1, axis=1) - points[triangles])
    angles = np.arccos(np.clip(-(sides * np.roll(sides, 1, axis=1)).sum(axis=2), -1, 1))
    sums = np.zeros_like(points)
    np.add.at(sums, triangles, angles[..., None] * _unit(np.cross(sides[:, 0], sides[:, 1]))[:, None])
    means = sums / np.bincount(triangles.ravel(), angles.ravel())[:, None]
    return means / np.maximum((means**2).sum(axis=1, keepdims=True), 0.25)


def tube(lines: Mesh, radius: float) -> Mesh:
    """A hexagonal tube with the cross-section of a round one. Where lines branch, their tubes overlap."""
    points, prisms, count = [lines.points], [], len(lines.points)
    turn = np.arange(_SIDES)
    for chain in _chains(lines.edges):
        is_loop = chain[0] == chain[-1]
        rings = _rings(lines.points[chain], is_loop, radius * _EQUAL_AREA)
        points.append(rings.reshape(-1, 3))
        firsts = count + _SIDES * (np.arange(len(chain)) % len(rings))[:, None]
        wedges = np.stack(
            np.broadcast_arrays(chain[:, None], firsts + turn, firsts + (turn + 1) % _SIDES), axis=2
        )
        prisms.append(np.concatenate([wedges[:-1], wedges[1:]], axis=2).reshape(-1, 6))
        count += _SIDES * len(rings)
    cells = Cells(np.vstack(points))
    cells.add(PRISM, np.vstack(prisms))
    return cells.mesh()


def _chains(edges: np.ndarray) -> Iterator[np.ndarray]:
    """Runs of vertices between ends and branches, and then loops, which repeat their first vertex."""
    left: dict[int, list[int]] = defaultdict(list)
    for a, b in edges.tolist():
        left[a].append(b)
        left[b].append(a)
    ends = {vertex for vertex, others in left.items() if len(others) != 2}
    for start in [*sorted(ends), *left]:
        while left[start]:
            chain = [start]
            while len(chain) == 1 or (chain[-1] not in ends and left[chain[-1]]):
                chain.append(left[chain[-1]].pop())
                left[chain[-1]].remove(chain[-2])
            yield np.array(chain)


def _rings(path: np.ndarray, is_loop: bool, radius: float) -> np.ndarray:
    """(vertices, sides, 3), twisted as little as can be."""
    along = _unit(np.diff(path, axis=0))
    padded = np.vstack([along[-1 if is_loop else 0], along, along[0 if is_loop else -1]])
    tangents = _unit(padded[:-1] + 1.000001 * padded[1:])  # A line may turn right back.
    across = [_perpendicular(tangents[0])]
    for tangent in tangents[1:]:
        carried = across[-1] - (across[-1] @ tangent) * tangent
        across.append(_unit(carried) if carried @ carried > 1e-12 else _perpendicular(tangent))
    first, second = np.array(across), np.cross(tangents, across)
    twist = np.arctan2(first[0] @ second[-1], first[0] @ first[-1]) * is_loop
    angles = (np.linspace(0, twist, len(path))[:, None] + 2 * np.pi * np.arange(_SIDES) / _SIDES)[..., None]
    rings = path[:, None] + radius * (np.cos(angles) * first[:, None] + np.sin(angles) * second[:, None])
    return rings[:-1] if is_loop else rings


def _perpendicular(vector: np.ndarray) -> np.ndarray:
    return _unit(np.cross(vector, np.eye(3)[np.abs(vector).argmin()]))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
