"""What the engine hands to the host: a few steps' figures, and the frames among them."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from cubicsim.base.status import Status

STATS = (
    "newton_iterations",
    "cg_iterations",
    "contacts",
    "min_gap",  # m; the barrier's range d̂ where no pair is within it
    "converged",
    "float64_fallbacks",  # 1 where the step was redone whole in float64
    "pair_fallbacks",  # pairs that float32 could not advance, and that had their step redone in float64
    "substeps",  # more than 1 where the step was cut
    "condition",  # of the preconditioned system, estimated from CG's coefficients
    "kinetic_energy",
    "elastic_energy",
    "gravity_energy",
)


@dataclass(frozen=True)
class FrameData:
    """A row for each frame. Bodies are counted as the description's bodies, then its planes."""

    times: np.ndarray  # (frames,) s, float64
    positions: np.ndarray  # (frames, vertices, 3) m, float64
    velocities: np.ndarray  # (frames, vertices, 3) m/s
    body_forces: np.ndarray  # (frames, bodies, 3) N: contact forces from all other bodies
    vertex_forces: np.ndarray  # (frames, vertices, 3) N: each pair's force, split among its vertices
    contact_offsets: np.ndarray  # (frames, vertices, 3) m: from each vertex to where its force acts
    gaps: np.ndarray  # (frames, vertices) m: each vertex's smallest gap, at most d̂
    joint_positions: np.ndarray  # (frames, joints) degrees or m
    torn: np.ndarray  # (frames, items), bool: of the triangles and stitches in description/tears.py
    # (frames, vertices, 3), or without rows if nothing yields or twists: von Mises stress in Pa, or 0 where
    # positions tell it; plastic strain; and twist in degrees/m
    material: np.ndarray
    sensors: np.ndarray  # (frames, numbers): all the readings, as description/readings.py lays them out


@dataclass(frozen=True)
class Waypoints:
    """The poses at the ends of the inner substeps of steps that were cut, in order. Some may be missing."""

    times: np.ndarray  # (waypoints,) s, float64
    positions: np.ndarray  # (waypoints, vertices, 3) m, float64


@dataclass(frozen=True)
class Failure:
    status: Status
    time: float  # s
    bodies: tuple[str, ...]
    place: tuple[float, float, float] | None  # m


class Audit(NamedTuple):
    """Of some steps, under the names of the summary."""

    energy_gained: float = 0.0  # J: the most that an island has had beyond the work done on it
    energy_gain_fraction: float = 0.0  # the same, over that island's largest kinetic energy
    energy_lost: float = 0.0  # J: to the integrator
    momentum_error: float = 0.0  # kg·m/s: the sum of each step's


@dataclass(frozen=True)
class Chunk:
    frames: FrameData
    stats: dict[str, np.ndarray]  # (steps,) for each name in STATS
    failure: Failure | None  # why the chunk is shorter than was asked
    waypoints: Waypoints | None = None
    gave_way: dict[str, Any] | None = None  # as the summary's, if an animated collider did
    audit: Audit = field(default_factory=Audit)
