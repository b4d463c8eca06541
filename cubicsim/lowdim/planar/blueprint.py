"""A linkage as the user has described it so far, and its translation into arrays."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.lowdim.functions import UserFunction, adopt
from cubicsim.lowdim.inputs import owned
from cubicsim.lowdim.planar.contacts import Pairs
from cubicsim.lowdim.planar.mechanism import Mechanism
from cubicsim.lowdim.planar.parts import Link, Track, Vertex

_SKIN = 1e-7  # of the longest moving link


class Hold(NamedTuple):
    """One coordinate of a vertex keeps the value `target`, or that of the `other` vertex."""

    vertex: int
    axis: int
    target: float
    other: int | None
    label: str


@dataclass
class Blueprint:
    owner: object
    gravity: float
    restitution: float
    vertices: list[Vertex] = field(default_factory=list)
    tracks: list[Track] = field(default_factory=list)  # of the vertices
    links: list[Link] = field(default_factory=list)
    rates: list[float] = field(default_factory=list)  # of the coordinates, at the start
    ties: list[tuple[int, int]] = field(default_factory=list)  # vertices of one group, besides links' ends
    holds: list[Hold] = field(default_factory=list)
    constraints: list[Callable[[Callable[[Vertex], Any]], Any]] = field(default_factory=list)
    forces: list[tuple[Vertex | Link, Any]] = field(default_factory=list)
    torques: list[tuple[Link, Any]] = field(default_factory=list)

    def mechanism(self) -> tuple[Mechanism, list[str]]:
        """The arrays, and a label for each equality."""
        base, slides, arms = self._tracks()
        turns = np.array([[link._turn == j for j in range(len(self.rates))] for link in self.links], float)
        moving = turns.any(axis=1)
        masses = moving * np.array([link.mass for link in self.links])
        lengths = np.array([link.length for link in self.links])
        points = np.eye(base.shape[1])
        forces, timed_forces = np.zeros_like(base), []
        forces[1, len(self.vertices) :] = -self.gravity * masses
        for part, force in self.forces:
            mask = points[part.index + len(self.vertices) * isinstance(part, Link)]
            if callable(force):
                timed_forces.append((mask, _timed(force, f"the force on {part.name!r}", (2,))))
            else:
                forces += np.outer(force, mask)
        torques, timed_torques = np.zeros(len(self.links)), []
        for link, torque in self.torques:
            mask = np.eye(len(self.links))[link.index]
            if callable(torque):
                timed_torques.append((mask, _timed(torque, f"the torque on {link.name!r}", ())))
            else:
                torques += torque * mask
        holds = np.zeros((len(self.holds), *base.shape))
        for row, hold in zip(holds, self.holds, strict=True):
            row[hold.axis] = points[hold.vertex] - (0 if hold.other is None else points[hold.other])
        constraints = tuple(self._constraint(number) for number in range(len(self.constraints)))
        labels = [hold.label for hold in self.holds]
        labels += [
            f"constraint {number}" for number, f in enumerate(constraints) for _ in np.ndindex(f.shape)
        ]
        extent = np.abs([vertex.position for vertex in self.vertices]).max()
        mechanism = Mechanism(
            base=base,
            slides=slides,
            arms=arms,
            turns=turns,
            angles=np.array([link._angle for link in self.links]),
            lengths=lengths,
            starts=np.array([link.start.index for link in self.links]),
            masses=masses,
            inertias=np.array([link.inertia for link in self.links]) @ turns,
            forces=forces,
            torques=torques,
            timed_forces=tuple(timed_forces),
            timed_torques=tuple(timed_torques),
            holds=holds,
            hold_targets=np.array([hold.target for hold in self.holds]),
            constraints=constraints,
            restitution=self.restitution,
            skin=float(max(_SKIN * lengths[moving].max(), 1e-12 * extent)),
        )
        return mechanism, labels

    def pairs(self) -> Pairs:
        """Every vertex with every edge of another group, unless neither can move."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        ties = np.array([(link.start.index, link.end.index) for link in self.links] + self.ties).T
        graph = coo_array((np.ones(ties.shape[1]), tuple(ties)), shape=(len(self.vertices),) * 2)
        groups = connected_components(graph, directed=False)[1]
        apart = groups[:, None] != groups[ties[0, : len(self.links)]]
        vertex_moves = np.array([bool(track.arms) for track in self.tracks])
        link_moves = np.array([link._turn is not None for link in self.links])
        return Pairs(*np.nonzero(apart & (vertex_moves[:, None] | link_moves)))

    def _tracks(self) -> list[np.ndarray]:
        """Base, slides and arms of the vertices and then of the links' centres."""
        slides, arms = np.zeros((2, 2, len(self.tracks), len(self.rates)))
        for vertex, track in enumerate(self.tracks):
            for table, entries in ((slides, track.slides), (arms, track.arms)):
                for coordinate, vector in entries.items():
                    table[:, vertex, coordinate] = vector
        ends = np.array([(link.start.index, link.end.index) for link in self.links])
        tables = np.array([track.base for track in self.tracks]).T, slides, arms
        return [np.concatenate([table, table[:, ends].mean(axis=2)], axis=1) for table in tables]

    def _constraint(self, number: int) -> UserFunction:
        def of_positions(positions: Any) -> Any:
            def position_of(part: Vertex | Link) -> Any:
                if isinstance(part, Link):
                    return (position_of(part.start) + position_of(part.end)) / 2
                return positions[owned(part, Vertex, self.owner, f"a part of constraint {number}").index]

            return self.constraints[number](position_of)

        return adopt(of_positions, f"constraint {number}", [vertex.position for vertex in self.vertices])


def _timed(of_time: Callable[[Any], Any], what: str, shape: tuple[int, ...]) -> UserFunction:
    function = adopt(of_time, what, 0.0)
    if function.shape != shape:
        wanted = "two numbers (x, y)" if shape else "one number"
        raise SceneError(f"{what} must give {wanted}, but its result has the shape {function.shape}")
    return function
