"""What the renderer draws of one run at one time. Lengths are the stage's, and colours sRGB."""

from dataclasses import dataclass, field

import numpy as np

UNCUT = np.array([0.0, 0.0, 0.0, 1.0])


@dataclass(frozen=True)
class Batch:
    """Triangles that are drawn alike, however many bodies they belong to."""

    points: np.ndarray  # (vertices, 3)
    normals: np.ndarray  # (vertices, 3)
    triangles: np.ndarray  # (triangles, 3)
    front: np.ndarray  # (vertices, 3) or (3,): the colour
    back: np.ndarray | None = None  # where the other side has its own
    bodies: np.ndarray | int = -1  # (vertices,): numbers, for picking
    wires: np.ndarray | None = None  # (edges, 2), drawn over the triangles
    opacity: float = 1.0
    gloss: float = 0.2
    shadowed: bool = True  # casts shadows and takes them
    sliced: bool = True
    capped: bool = False  # is closed, and looks solid where it is sliced


@dataclass(frozen=True)
class Patch:
    """The part of a plane near the action. It fades out, and is seen only from its front."""

    middle: np.ndarray  # (3,)
    sides: np.ndarray  # (2, 3), of unit length; their cross product is the normal
    half_size: np.ndarray  # (2,)
    color: tuple[float, ...] | None  # without one, it darkens the background
    tiled: bool


@dataclass(frozen=True)
class Scenery:
    batches: list[Batch]
    patches: list[Patch]
    corners: np.ndarray  # (8, 3): of the box in which things cast shadows
    cut: np.ndarray = field(default_factory=UNCUT.copy)  # (4,): keeps the points p with cut · (p, 1) ≥ 0
    picked: int | None = None
