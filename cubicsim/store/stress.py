"""Von Mises stress at a body's vertices, from their positions."""

import numpy as np

from cubicsim.description.description import Body
from cubicsim.description.masses import cell_volumes, simplices, vertex_measures


class Stress:
    """The elastic Cauchy stress of stretch and shear, averaged by volume around each vertex.

    Bending, damping and strain limits are not in it. Rigid bodies, grains and colliders have none.
    """

    def __init__(self, body: Body) -> None:
        self._body = body
        self._is_elastic = body.kind not in ("rigid", "collider", "grains")
        if not self._is_elastic:
            return
        self._simplices, self._sizes = simplices(body)
        rest = _offsets(body.rest_points, self._simplices)
        self._slopes = np.linalg.pinv(rest)
        self._moduli = [
            body.at_vertices(name)[self._simplices].mean(axis=1)[:, None] for name in ("young", "poisson")
        ]
        self._rest_extents = _extents(rest)
        self._springs = _springs(body) if body.kind in ("springs", "rod") else None
        # Springs follow a box's cells, and a solid's stress its tetrahedra.
        of_simplices = _lumped(self._simplices, self._sizes, len(body.rest_points))
        self._measures = vertex_measures(body) if self._springs else of_simplices

    def at(self, points: np.ndarray, torn: np.ndarray | None = None) -> np.ndarray:
        """(vertices,), Pa. `torn` is a mask of a shell's triangles."""
        if not self._is_elastic or not np.isfinite(points).all():
            return np.full(len(points), np.nan if self._is_elastic else 0.0)
        offsets, left = _offsets(points, self._simplices), 1 if torn is None else ~torn
        if self._springs:
            ends, rest_lengths, stiffness = self._springs
            sides = points[ends[:, 1]] - points[ends[:, 0]]
            pull = stiffness * (1 - _ratio(rest_lengths, np.linalg.norm(sides, axis=1)))
            moments = _lumped(ends, np.einsum("e,ei,ej->eij", pull, sides, sides), len(points))
        else:
            law = _solid if self._body.kind == "solid" else _membrane
            gradient, body = offsets @ self._slopes, self._body
            kirchhoff = _woven(gradient, body) if body.weave else law(gradient, *self._moduli)
            moments = _lumped(self._simplices, (left * self._sizes)[:, None, None] * kirchhoff, len(points))
        now = _lumped(self._simplices, left * _extents(offsets), len(points))
        rest = _lumped(self._simplices, self._rest_extents, len(points))
        deviator = moments - np.trace(moments, axis1=1, axis2=2)[:, None, None] / 3 * np.eye(3)
        return _ratio(np.sqrt(1.5 * (deviator**2).sum(axis=(1, 2))), self._measures * _ratio(now, rest))


def _solid(gradient: np.ndarray, young: np.ndarray, poisson: np.ndarray) -> np.ndarray:
    """Kirchhoff's stress of the stable Neo-Hookean solid, but for its pressure, which von Mises ignores."""
    shrunk = np.maximum(1 - (gradient**2).sum(axis=(1, 2)) / 3, 0)
    return (young / (2 * (1 + poisson)) * (1 - shrunk**2)[:, None])[:, None] * (gradient @ gradient.mT)


def _membrane(gradient: np.ndarray, young: np.ndarray, poisson: np.ndarray) -> np.ndarray:
    squares, axes = np.linalg.eigh(gradient @ gradient.mT)  # the least is the normal's, and 0
    strains, axes = np.sqrt(np.maximum(squares[:, 1:], 0)) - 1, axes[:, :, 1:]
    nominal = young / (1 - poisson**2) * (strains + poisson * strains[:, ::-1])
    return (axes * (nominal * (1 + strains))[:, None]) @ axes.mT


def _woven(gradient: np.ndarray, body: Body) -> np.ndarray:
    assert body.weave is not None
    warp, weft, shear, poisson = (
        body.at_vertices(key)[body.mesh.triangles].mean(axis=1)
        for key in ("weave.warp", "weave.weft", "weave.shear", "poisson")
    )
    normals = np.cross(*_offsets(body.rest_points, body.mesh.triangles).transpose(2, 0, 1))
    across = np.cross(normals / np.linalg.norm(normals, axis=1, keepdims=True), body.weave.warp)
    threads = gradient @ np.stack([body.weave.warp, across], axis=2)
    lengths = np.linalg.norm(threads, axis=1)
    units, mixed = _ratio(threads, lengths[:, None]), -poisson / np.maximum(warp, weft)
    compliance = np.stack([1 / warp, mixed, mixed, 1 / weft], axis=1).reshape(-1, 2, 2)
    pulls = lengths * np.linalg.solve(compliance, lengths[..., None] - 1)[..., 0]
    cosine = np.prod(units, axis=2).sum(axis=1).clip(-1, 1)
    lean = _ratio(shear * np.arcsin(cosine), np.sqrt(1 - cosine**2))
    along = pulls - (lean * cosine)[:, None]
    return units @ np.stack([along[:, 0], lean, lean, along[:, 1]], axis=1).reshape(-1, 2, 2) @ units.mT


def _springs(body: Body) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Their ends, their lengths at rest, and their stiffness for each unit of the body's section."""
    from cubicsim.engine.potentials.library.springs import SPRINGS
    from cubicsim.engine.potentials.potential import Part  # these import JAX

    mesh, points = body.mesh, body.rest_points
    cells, volumes = (mesh._cells, cell_volumes(body)) if len(mesh.tets) else (mesh._cells[:0], np.zeros(0))
    assert SPRINGS.elements is not None
    unused = np.zeros(0)
    group = SPRINGS.elements(
        Part(body.kind, points, *simplices(body), cells, volumes, unused, {}, 0.0, unused)
    )
    assert group is not None
    lengths = np.linalg.norm(_offsets(points, group.corners), axis=(1, 2))
    if body.stiffness:
        return (
            group.corners,
            lengths,
            (body.at_vertices("stiffness") / body.sections)[group.corners].mean(axis=1),
        )
    young = body.at_vertices("young")[group.corners].mean(axis=1)
    return group.corners, lengths, _ratio(young * group.shape, lengths**2)


def _offsets(points: np.ndarray, elements: np.ndarray) -> np.ndarray:
    """(elements, 3, corners − 1)."""
    return (points[elements[:, 1:]] - points[elements[:, :1]]).mT


def _extents(offsets: np.ndarray) -> np.ndarray:
    """Volumes, areas or lengths, but for a factor."""
    return np.sqrt(np.abs(np.linalg.det(offsets.mT @ offsets)))


def _lumped(elements: np.ndarray, amounts: np.ndarray, vertices: int) -> np.ndarray:
    sums = np.zeros((vertices, *amounts.shape[1:]))
    for corner in elements.T:
        np.add.at(sums, corner, amounts / elements.shape[1])
    return sums


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return above / np.where(below > 0, below, np.inf)
