"""All bodies' elements in one numbering, with the collision filter."""

import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cubicsim.description.description import Description
from cubicsim.description.tears import tearing_triangles
from cubicsim.mesh.topology import components, used_vertices


class Rounds(NamedTuple):
    """All bodies' true spheres and capsules, in order."""

    ends: np.ndarray  # (rounds, 2, 3), m, at the start
    radius: np.ndarray  # (rounds,), m
    first: np.ndarray  # (rounds,): the first vertex that draws each
    drawn: np.ndarray  # (drawn,): all the vertices that draw one
    start: np.ndarray  # (drawn, 3), m: where those start
    weights: np.ndarray  # (drawn, 2): of each in its round's ends

    def ends_at(self, points: np.ndarray) -> np.ndarray:
        """(rounds, 2, 3), m: where the vertices, at these points, have carried the ends."""
        moves = self.weights[:, :, None] * (points[self.drawn] - self.start)[:, None]
        return self.ends + np.add.reduceat(moves, np.searchsorted(self.drawn, self.first))


class Surface:
    """Vertices are numbered as in a run: one body after another."""

    def __init__(self, description: Description) -> None:
        self.description = description
        self.bodies = description.bodies
        self.names = [body.name for body in self.bodies] + [plane.name for plane in description.planes]
        self.number_of = {name: number for number, name in enumerate(self.names)}
        counts = [len(body.mesh.points) for body in self.bodies]
        self.starts = np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)  # (bodies + 1,)
        self.body_of = np.repeat(np.arange(len(counts)), counts)  # (vertices,)
        self.triangles, self.lines = self.joined("triangles"), self.joined("edges")

    def joined(self, elements: str) -> np.ndarray:
        meshes = zip((body.mesh for body in self.bodies), self.starts, strict=False)
        return np.concatenate([getattr(mesh, elements) + start for mesh, start in meshes])

    def span(self, body: int) -> slice:
        return slice(self.starts[body], self.starts[body + 1])

    def torn(self, items: np.ndarray) -> np.ndarray:
        """(..., triangles), bool: from rows of `FrameData.torn`."""
        torn = np.zeros((*items.shape[:-1], len(self.triangles)), bool)
        torn[..., self._tearing] = items[..., : len(self._tearing)]
        return torn

    def standing(self, items: np.ndarray) -> "Surface":
        """Without the triangles that a row of `FrameData.torn` says are gone."""
        if not items.any():
            return self
        left = copy.copy(self)
        left.triangles = self.triangles[~self.torn(items)]
        vars(left).pop("tangible", None)
        return left

    @cached_property
    def tangible(self) -> "Surface":
        """Without the elements that colliders `ignore`."""
        if not any(body.ignored for body in self.bodies):
            return self
        left, used = Surface(self.description), self.used.copy()
        left.triangles, left.lines = self.triangles, self.lines
        for number, body in enumerate(self.bodies):
            if body.ignored:
                left.triangles = self._without(left.triangles, number, body.ignored.triangles)
                left.lines = self._without(left.lines, number, body.ignored.edges)
                used[self.span(number)] = False
        used[left.triangles] = used[left.lines] = True
        vars(left).update(used=used, tangible=left)
        return left

    def _without(self, elements: np.ndarray, body: int, numbers: np.ndarray) -> np.ndarray:
        return np.delete(elements, np.count_nonzero(elements[:, 0] < self.starts[body]) + numbers, axis=0)

    @cached_property
    def _tearing(self) -> np.ndarray:
        return tearing_triangles(self.description)

    @cached_property
    def points(self) -> np.ndarray:
        return np.concatenate([body.mesh.points for body in self.bodies])

    @cached_property
    def used(self) -> np.ndarray:
        return np.concatenate([used_vertices(body.mesh) for body in self.bodies])

    @cached_property
    def offset(self) -> np.ndarray:
        """(vertices,), m: each vertex's thickness offset, which is half a thickness or a radius."""
        offset = np.zeros(len(self.body_of))
        offset[self.triangles] = self.at_vertices("thickness")[self.triangles] / 2
        offset[self.lines] = np.maximum(offset[self.lines], self.at_vertices("radius")[self.lines])
        return offset

    def at_vertices(self, parameter: str) -> np.ndarray:
        return np.concatenate([body.at_vertices(parameter) for body in self.bodies])

    @cached_property
    def collides(self) -> np.ndarray:
        """A square mask over the bodies and then the planes. Its diagonal is self-contact."""
        description = self.description
        moves = np.array(
            [body.kind != "collider" for body in self.bodies] + [False] * len(description.planes)
        )
        collides = moves[:, None] | moves
        for number, body in enumerate(self.bodies):
            collides[number, number] &= body.self_contact and body.kind != "rigid"
        exempt = [pair.bodies for pair in description.pairs if not pair.collide]
        exempt += [joint.bodies for joint in description.joints if "world" not in joint.bodies]
        exempt += [
            (body.name, other)
            for body in self.bodies
            for other in body.passes_through
            if other in self.number_of
        ]
        ghosts = [number for number, body in enumerate(self.bodies) if body.ghost]
        collides[ghosts] = collides[:, ghosts] = False
        for names in exempt:
            first, second = (self.number_of[name] for name in names)
            collides[first, second] = collides[second, first] = False
        return collides

    @cached_property
    def within_meshes(self) -> np.ndarray:
        """A square mask over the bodies, for contact with itself of each that isn't made of loose grains."""
        return np.diag([body.kind != "grains" for body in self.bodies])

    @cached_property
    def grains(self) -> np.ndarray:
        """The vertices that are grains. Each is among the `lines`, as one from itself to itself."""
        return self.lines[self.lines[:, 0] == self.lines[:, 1], 0]

    @cached_property
    def rounds(self) -> Rounds:
        shapes, first, drawn, weights = [], [], [np.zeros(0, np.int64)], [np.zeros((0, 2))]
        for body, start in zip(self.bodies, self.starts, strict=False):
            for each in body.rounds:
                shapes.append(each)
                first.append(start + each.first)
                drawn.append(first[-1] + np.arange(each.count))
                middle = self.points[drawn[-1]].mean(axis=0)
                fit = np.linalg.pinv(self.points[drawn[-1]] - middle)
                weights.append(1 / each.count + ((each.ends - middle) @ fit).T)
        vertices = np.concatenate(drawn)
        return Rounds(
            np.reshape([each.ends for each in shapes], (-1, 2, 3)),
            np.array([each.radius for each in shapes]),
            np.array(first, np.int64),
            vertices,
            self.points[vertices],
            np.concatenate(weights),
        )

    @cached_property
    def excused(self) -> np.ndarray:
        """(any, vertices): the bodies and planes that each vertex's elements pass through, and then -1."""
        excused, filled = [np.full(len(self.body_of), -1)], np.zeros(len(self.body_of), int)
        for overlap in self.description.overlaps:
            first, second = (self.number_of[name] for name in overlap.bodies)
            vertices = self.starts[first] + overlap.vertices
            excused += [np.full(len(filled), -1)] * bool(filled[vertices].max() == len(excused))
            for level, row in enumerate(excused):
                row[vertices[filled[vertices] == level]] = second
            filled[vertices] += 1
        return np.stack(excused)

    def excuses(self, vertices: np.ndarray, other: int | None = None) -> np.ndarray:
        """For (pairs, corners), whether any corner passes through `other`, or the pair's other body."""
        if not self.description.overlaps:
            return np.zeros(len(vertices), bool)
        bodies = self.body_of[vertices][:, None] if other is None else other
        return (self.excused[:, vertices, None] == bodies).any(axis=(0, 2, 3))

    @cached_property
    def seam_of(self) -> np.ndarray:
        """(vertices,): a label shared by the vertices that are stitched together."""
        seams = [
            stitch.vertices + self.starts[[self.number_of[name] for name in stitch.bodies]]
            for stitch in self.description.stitches
        ]
        first, second = np.concatenate([np.zeros((0, 2), dtype=np.int64), *seams]).T
        return components(len(self.body_of), first, second)

    @cached_property
    def probes(self) -> np.ndarray:
        """One vertex of each connected component of the surface, which is not `excused` if it can be."""
        links = np.concatenate([self.lines, self.triangles[:, :2], self.triangles[:, 1:]])
        vertices = np.unique(links)
        vertices = vertices[np.argsort(self.excused[0, vertices] >= 0, kind="stable")]
        labels = components(len(self.body_of), *links.T)[vertices]
        return vertices[np.unique(labels, return_index=True)[1]]
