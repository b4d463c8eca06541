"""The tables of what pins, colliders and planes are told to do."""

from collections import defaultdict

import jax
import numpy as np

from cubicsim.building.followers import Followers
from cubicsim.building.levels import Tables, listed
from cubicsim.building.nodes import Nodes
from cubicsim.description.description import Frames, KeyedMotion
from cubicsim.engine.collision import planes
from cubicsim.engine.dofs import scripts, spins
from cubicsim.engine.scene import Range

Script = KeyedMotion | Frames
_STILL = KeyedMotion(np.zeros(1), *np.zeros((3, 1, 3)))


class Handles:
    """What a script or a control can move: each mesh collider and pin, by name."""

    def __init__(self, nodes: Nodes) -> None:
        self._nodes, description = nodes, nodes.description
        self.vertices: dict[str, np.ndarray] = {}
        self._scripts: dict[str, tuple[Script | None, float]] = {}  # with the time until which it holds
        for body in (body for body in description.bodies if body.kind == "collider"):
            self.vertices[body.name] = nodes.vertices_of(body.name, np.arange(len(body.mesh.points)))
            self._scripts[body.name] = body.script, np.inf
        of_planes, followers = {plane.name: plane.script for plane in description.planes}, defaultdict(list)
        for index, pin in enumerate(description.pins):
            name, script = pin.name or f"\0{index}", of_planes.get(pin.parent or "", pin.script)
            self.vertices[name] = nodes.vertices_of(pin.body, pin.vertices)
            if parent := nodes.named.get(pin.parent or ""):
                own = Followers.of(
                    self.vertices[name], nodes.surface.points[self.vertices[name]], parent.mesh
                )
                followers[parent.name].append(own)
                if isinstance(script := parent.script, Frames):
                    script = Frames(script.times, own.at(script.positions))
            self._scripts[name] = script, -np.inf if pin.stiffness else pin.until
        self.followers: dict[str, Followers] = {
            name: jax.tree.map(lambda *parts: np.concatenate(parts, -1), *each)
            for name, each in followers.items()
        }

    def tables(self) -> Tables:
        nodes, points, known = self._nodes, self._nodes.surface.points, [_STILL]

        def numbered(script: Script | None) -> int:
            known.extend([script] if script else [])  # type: ignore[list-item]
            return len(known) - 1 if script else -1

        of_body = [-1] * nodes.meshes + [numbered(plane.script) for plane in nodes.description.planes]
        script, first_frame = np.full((2, len(points)), -1)
        ends, frames, is_held = np.full(len(points), -np.inf), [np.zeros((1, 3))], np.zeros(len(points), bool)
        for name, vertices in self.vertices.items():
            own, ends[vertices] = self._scripts[name]
            script[vertices], is_held[vertices] = numbered(own), True
            if isinstance(own, Frames):
                shifts = (own.positions[_keys(own)] - points[vertices]).swapaxes(0, 1)
                first_frame[vertices] = sum(map(len, frames)) + shifts.shape[1] * np.arange(len(vertices))
                frames.append(shifts.reshape(-1, 3))
        # A segment that is held at both ends is clamped.
        vertex, node = (
            np.append(np.arange(len(points)), nodes.segments[:, 0]),
            np.append(nodes.held, nodes.of_spin),
        )
        ends, held = np.append(ends, ends[nodes.segments].min(axis=1)), np.flatnonzero(is_held[vertex])
        order, _, ranges = listed(nodes.body[node[held]], nodes.meshes)
        held, counts = np.append(held, 0)[order], np.array([len(_keys(own)) for own in known])
        tables: Tables = {
            planes.SCRIPT: of_body,
            scripts.HELD.ranges: ranges,
            scripts.WHO: scripts.Held(
                node[held], vertex[held], script[vertex[held]], first_frame[vertex[held]]
            ),
            scripts.WHERE: scripts.Anchor(points[vertex[held]], ends[held]),
            scripts.KEYS_OF: Range(np.cumsum(counts) - counts, np.cumsum(counts)),
            scripts.TIMES: np.concatenate([*map(_times, known)]),
            scripts.KEYS: scripts.Key(*np.split(np.vstack([*map(_poses, known)]), 3, axis=1)),
            scripts.FRAMES: np.concatenate(frames),
        }
        if len(nodes.of_spin):
            order, _, tables[spins.SEGMENTS.ranges] = listed(nodes.body[nodes.of_spin], nodes.meshes)
            pairs = nodes.segments[order]
            tables[spins.SEGMENT] = spins.Segment(
                nodes.of_spin[order], nodes.of_vertex[pairs], script[pairs[:, 0]]
            )
        return tables


def _keys(script: Script) -> np.ndarray:
    """Interpolation needs two, so a single one is repeated."""
    return np.minimum(np.arange(max(len(script.times), 2)), len(script.times) - 1)


def _times(script: Script) -> np.ndarray:
    keys = _keys(script)
    return np.asarray(script.times, float)[keys] + (np.arange(len(keys)) - keys)


def _poses(script: Script) -> np.ndarray:
    if isinstance(script, Frames):
        return np.zeros((len(_keys(script)), 9))
    return np.hstack([script.translations, script.rotations, script.pivots])[_keys(script)]
