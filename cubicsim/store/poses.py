"""A rigid body's pose in each frame, from its vertices."""

from typing import NamedTuple

import numpy as np

from cubicsim.description.description import Body
from cubicsim.mesh.topology import used_vertices


class Poses(NamedTuple):
    position: np.ndarray  # (frames, 3), m: of the body's own origin
    rotation: np.ndarray  # (frames, 3, 3): its axes, as columns


def poses(body: Body, positions: np.ndarray) -> Poses:
    """Kabsch's fit."""
    weights = used_vertices(body.mesh) / np.count_nonzero(used_vertices(body.mesh))
    start, middles = weights @ body.mesh.points, weights @ positions
    arms = weights[:, None] * (body.mesh.points - start)
    left, _, right = np.linalg.svd(np.einsum("fvi,vj->fij", positions - middles[:, None], arms))
    left[..., 2] *= np.linalg.det(left @ right)[:, None]  # a flat body fits its mirror image as well
    turns = left @ right
    own = body.landmarks[0]  # those of the links that it carries follow
    return Poses(middles + turns @ (own.origin - start), turns @ own.rotation)
