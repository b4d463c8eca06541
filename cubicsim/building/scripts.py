"""The tables of what pins, colliders, planes and the wind are told to do."""

from typing import Any

import numpy as np

from cubicsim.building.scripts import Script, handles, keys_of, poses_of, times_of
from cubicsim.building.values import air_of
from cubicsim.description.description import Description, Frames, KeyedMotion
from cubicsim.engine.collision import planes
from cubicsim.engine.dofs import scripts, spins
from cubicsim.engine.potentials import library
from cubicsim.engine.scene import Range
from cubicsim.engine.setup.levels import Tables, by_body
from cubicsim.engine.setup.nodes import Nodes


def has_any(description: Description) -> bool:
    movers: list[Any] = [*description.bodies, *description.planes]
    return bool(description.pins) or any(each.script is not None for each in movers)


def assemble(nodes: Nodes) -> Tables:
    description, points = nodes.description, nodes.surface.points
    listed: list[Script] = []

    def numbered(script: Script | None) -> int:
        listed.extend([script] if script else [])
        return len(listed) - 1 if script else -1

    of_body = [-1] * len(description.bodies) + [numbered(plane.script) for plane in description.planes]
    air: Any = air_of(description.settings)
    wind = numbered(KeyedMotion(air.times, air.wind.T, *np.zeros((2, len(air.times), 3))))
    tables: Tables = {planes.SCRIPT: of_body, library.WIND: wind, library.AIR_DENSITY: air.density}

    until = {
        pin.name or f"\0{index}": -np.inf if pin.stiffness else pin.until
        for index, pin in enumerate(description.pins)
    }
    script, first_frame = np.full((2, len(points)), -1)
    ends, frames = np.full(len(points), -np.inf), [np.zeros((1, 3))]
    for name, (vertices, own) in handles(description, nodes.numbering)[0].items():
        if own or name in until:
            script[vertices], ends[vertices] = numbered(own), until.get(name, np.inf)
        if isinstance(own, Frames):
            shifts = (own.positions[keys_of(own)] - points[vertices]).swapaxes(0, 1)
            first_frame[vertices] = sum(map(len, frames)) + shifts.shape[1] * np.arange(len(vertices))
            frames.append(shifts.reshape(-1, 3))

    # A segment that is held at both ends is clamped.
    vertex = np.append(np.arange(len(points)), nodes.segments[:, 0])
    node, ends = np.append(nodes.of_vertex, nodes.of_spin), np.append(ends, ends[nodes.segments].min(axis=1))
    held = np.flatnonzero((ends > -np.inf) | (script[vertex] >= 0))
    source, tables[scripts.HELD.ranges] = _listed(nodes, held, node)
    segments, tables[spins.SEGMENTS.ranges] = _listed(nodes, np.arange(len(nodes.of_spin)), nodes.of_spin)
    if len(nodes.of_spin):
        own = nodes.segments[segments]
        tables[spins.SEGMENT] = spins.Segment(
            nodes.of_spin[segments], nodes.of_vertex[own], script[own[:, 0]]
        )
    counts = np.array([len(keys_of(own)) for own in listed], np.int64)
    poses = np.hstack([poses_of(own, np.zeros(3)) for own in listed]).T
    tables |= {
        scripts.WHO: scripts.Held(node[source], script[vertex[source]], first_frame[vertex[source]]),
        scripts.WHERE: scripts.Anchor(points[vertex[source]], ends[source]),
        scripts.KEYS_OF: Range(np.cumsum(counts) - counts, np.cumsum(counts)),
        scripts.TIMES: np.concatenate([*map(times_of, listed)]),
        scripts.KEYS: scripts.Key(*np.split(poses, 3, axis=1)),
        scripts.FRAMES: np.concatenate(frames),
    }
    return tables


def _listed(nodes: Nodes, items: np.ndarray, node_of: np.ndarray) -> tuple[np.ndarray, Any]:
    """The item in each row of a list that lies body by body, and that list's ranges."""
    items = items[np.argsort(nodes.body[node_of[items]], kind="stable")]
    places, ranges = by_body(nodes.body[node_of[items]], len(nodes.description.bodies))
    source = np.zeros(places.max(initial=0) + 1, np.int64)
    source[places] = items
    return source, ranges
