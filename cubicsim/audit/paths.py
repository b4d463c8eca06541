"""Whether anything passes through anything on its way from one frame to the next."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from cubicsim.audit.touching import may_touch, time_of_impact
from cubicsim.audit.verdict import Verdict
from cubicsim.base.messages import format_point
from cubicsim.mesh.box_tree import BoxTree, element_boxes
from cubicsim.mesh.nearest import edge_edge
from cubicsim.mesh.topology import unique_edges
from cubicsim.scene.scripts import plane_at
from cubicsim.store.run import Run

_RADIUS_ROUNDING = 1e-6  # the engine holds radii in float32


def judge_paths(run: Run) -> Verdict:
    checker, faults, unjudged = PathChecker(run), {}, Counter[str]()
    for frame in range(1, len(run.times)):
        times, poses, doubt = path_to(run, frame)
        checker.leave_out(run._frames.torn[frame])
        if crossing := checker.behind_plane(times[1:-1], poses[1:-1]):
            faults[frame] = crossing
        elif crossing := next(filter(None, (checker.crossing(*ends) for ends in pairwise(poses))), None):
            if doubt:
                unjudged[f"the straight path crosses, but {doubt}"] += 1
            else:
                faults[frame] = crossing
        elif doubt:
            unjudged[f"the straight path is clear, but {doubt}"] += 1
    return Verdict(max(len(run.times) - 1, 0) - unjudged.total(), dict(unjudged), faults)


def path_to(run: Run, frame: int) -> tuple[list[float], list[np.ndarray], str | None]:
    """The known times and poses from the frame before, and why the path may not be straight between them."""
    inner = slice(*np.searchsorted(run._waypoints.times, run.times[frame - 1 : frame + 1]))
    times = [run.times[frame - 1], *run._waypoints.times[inner], run.times[frame]]
    poses = [run.positions[frame - 1], *run._waypoints.positions[inner], run.positions[frame]]
    if run.settings.steps_per_frame > 1:
        return times, poses, "a frame spans several steps"
    is_whole = len(poses) - 1 >= run.stats["substeps"][frame - 1]
    return times, poses, None if is_whole else "the step was cut and its substeps are not all stored"


class PathChecker:
    """Tests the straight path between two poses of a run's vertices."""

    def __init__(self, run: Run) -> None:
        self._surface = surface = run._surface
        self._triangles, lines = surface.tangible.triangles, surface.tangible.lines
        self._edges = np.concatenate([lines[lines[:, 0] != lines[:, 1]], unique_edges(self._triangles)])
        self._points = np.union1d(self._edges, surface.grains)[:, None]
        # Elements with a label in common are adjacent, and are not tested.
        # A body without self-contact has one label, which spreads across its seams.
        self._labels = surface.seam_of.copy()
        for number, body in enumerate(surface.bodies):
            if surface.description.stitches and not body.self_contact:
                own = self._labels[surface.span(number)]
                self._labels[np.isin(self._labels, own)] = own[0]

    def leave_out(self, torn: np.ndarray) -> None:
        """The triangles in a row of `FrameData.torn`. Their corners are still tested."""
        if torn.any():
            left = self._surface.standing(torn).tangible
            self._triangles = left.triangles
            self._edges = np.concatenate([left.lines, unique_edges(self._triangles)])

    def crossing(self, start: np.ndarray, end: np.ndarray) -> str | None:
        """A message naming a pair that touches on the way, or None."""
        if np.array_equal(start, end):
            return None
        ends = np.ascontiguousarray(start.T), np.ascontiguousarray(end.T)
        if overlap := self._grains_meeting(*ends):
            return overlap
        for pairs, edges in self._candidates(*ends):
            before, after = (pose.take(pairs, axis=1).swapaxes(0, 1) for pose in ends)
            near = np.flatnonzero(may_touch(before, after, edges))
            if not len(near):
                continue
            impact_times = time_of_impact(before[..., near], after[..., near], edges)
            if impact_times.min() <= 1:
                vertex, other = pairs[[0, 3], near[impact_times.argmin()]]
                one, two = (self._surface.names[body] for body in self._surface.body_of[[vertex, other]])
                place = format_point(start[vertex] + impact_times.min() * (end[vertex] - start[vertex]))
                return f"{one!r} passes through {'itself' if one == two else repr(two)} near {place}"
        return None

    def _grains_meeting(self, start: np.ndarray, end: np.ndarray) -> str | None:
        """Two spheres are closest where the line between them is square to their relative motion."""
        surface, grains = self._surface, self._surface.grains
        if len(grains) < 2:
            return None
        low, high = (pick(start[:, grains], end[:, grains]) for pick in (np.minimum, np.maximum))
        boxes = np.concatenate([low - surface.offset[grains], high + surface.offset[grains]])
        for found in BoxTree(boxes).overlapping_pairs():
            first, second = pairs = self._colliding(*(grains[each][None] for each in found))
            before, after = (pose[:, first] - pose[:, second] for pose in (start, end))
            _, apart = edge_edge(before, after, *np.zeros((2, *before.shape)))
            met = np.linalg.norm(apart, axis=0) < (1 - _RADIUS_ROUNDING) * surface.offset[pairs].sum(axis=0)
            if met.any():
                one, two = (surface.names[body] for body in surface.body_of[pairs[:, met.argmax()]])
                place = format_point(start[:, first[met.argmax()]])
                return f"a grain of {one!r} passes through one of {two!r} near {place}"
        return None

    def behind_plane(self, times: list[float], poses: list[np.ndarray]) -> str | None:
        surface = self._surface
        for time, pose in zip(times, poses, strict=True):
            for number, plane in enumerate(surface.description.planes, len(surface.bodies)):
                point, normal = plane_at(plane, time)
                behind = surface.used & surface.collides[number, surface.body_of]
                behind &= ((pose - point) @ normal < 0) & (surface.excused != number).all(axis=0)
                if behind.any():
                    return f"{surface.names[surface.body_of[behind.argmax()]]!r} dips behind {plane.name!r}"
        return None

    def _candidates(self, start: np.ndarray, end: np.ndarray) -> Iterator[tuple[np.ndarray, bool]]:
        """Batches of `(4, pairs)` vertices whose swept boxes overlap, and whether they are edges."""
        # A common translation changes no distance, so the median one is removed to keep the boxes small.
        both = np.concatenate([start, end - np.median(end - start, axis=1, keepdims=True)], axis=1)
        rounding = 1e-14 * np.abs(both).max() * np.repeat([[-1], [1]], 3, axis=0)

        def boxes(elements: np.ndarray) -> np.ndarray:
            return element_boxes(both, np.hstack([elements, elements + start.shape[1]])) + rounding

        if len(self._triangles):
            for point, triangle in BoxTree(boxes(self._triangles)).overlapping(boxes(self._points)):
                yield self._colliding(self._points[point].T, self._triangles[triangle].T), False
        for first, second in BoxTree(boxes(self._edges)).overlapping_pairs() if len(self._edges) else ():
            yield self._colliding(self._edges[first].T, self._edges[second].T), True

    def _colliding(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        body_of = self._surface.body_of
        wanted = self._surface.collides[body_of[first[0]], body_of[second[0]]]
        for ours in self._labels[first]:
            for theirs in self._labels[second]:
                wanted &= ours != theirs
        pairs = np.concatenate([first, second])
        return pairs.compress(wanted & ~self._surface.excuses(pairs.T), axis=1)
