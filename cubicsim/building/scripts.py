"""The tables of what pins, colliders and planes are told to do."""

from collections import defaultdict
from typing import Any

import jax
import numpy as np

from cubicsim.building.nodes import Numbering
from cubicsim.description.description import Description, Frames, KeyedMotion, Plane
from cubicsim.linalg.double_float import split
from cubicsim.model.followers import Followers
from cubicsim.model.model import Scripts

Script = KeyedMotion | Frames
_STILL = KeyedMotion(np.zeros(1), *np.zeros((3, 1, 3)))


def handles(
    description: Description, numbering: Numbering
) -> tuple[dict[str, tuple[np.ndarray, Script | None]], dict[str, Followers]]:
    """The vertices of each mesh collider and pin, and their script; and the followers of each parent."""
    found = {
        body.name: (numbering.first_vertex[body.name] + np.arange(len(body.mesh.points)), body.script)
        for body in description.bodies
        if body.kind == "collider"
    }
    planes = {plane.name: plane.script for plane in description.planes}
    followers: dict[str, list[Followers]] = defaultdict(list)
    for index, pin in enumerate(description.pins):
        vertices, script = numbering.first_vertex[pin.body] + pin.vertices, pin.script
        if pin.parent in planes:
            script = planes[pin.parent]
        elif pin.parent:
            parent, points = (
                numbering.bodies[pin.parent],
                numbering.bodies[pin.body].mesh.points[pin.vertices],
            )
            followers[parent.name].append(own := Followers.of(vertices, points, parent.mesh))
            if isinstance(script := parent.script, Frames):
                script = Frames(script.times, own.at(script.positions))
        # A rigid pin with no script stays where it is, but a soft one must be told where it started.
        found[pin.name or f"\0{index}"] = vertices, script or (_STILL if pin.stiffness else None)
    return found, {
        name: jax.tree.map(lambda *parts: np.concatenate(parts, -1), *each)
        for name, each in followers.items()
    }


def assemble(
    moved: list[tuple[np.ndarray, Script | None]], planes: list[Plane], points: np.ndarray, dtype: type
) -> Scripts:
    of_plane, of_vertex, first_frame = (np.zeros(len(each), np.int64) for each in (planes, points, points))
    scripts: list[tuple[Script, np.ndarray]] = [(_STILL, np.zeros(3))]
    frames = [np.zeros((3, 1))]
    for vertices, script in moved:
        if script is not None:
            of_vertex[vertices] = len(scripts)
            scripts.append((script, points[vertices[0]]))
        if isinstance(script, Frames):
            shifts = (script.positions[keys_of(script)] - points[vertices]).transpose(2, 1, 0)
            first_frame[vertices] = sum(each.shape[1] for each in frames) + shifts.shape[2] * np.arange(
                len(vertices)
            )
            frames.append(shifts.reshape(3, -1))
    for row, plane in enumerate(planes):
        if plane.script is not None:
            of_plane[row] = len(scripts)
            scripts.append((plane.script, np.array(plane.point, float)))

    counts = np.array([len(keys_of(script)) for script, _ in scripts])
    fields: dict[str, Any] = {
        "times": np.concatenate([times_of(script) for script, _ in scripts]),
        "poses": np.hstack([poses_of(*each) for each in scripts]),
        "owner": np.repeat(np.arange(len(scripts)), counts),
        "bounds": np.stack([np.cumsum(counts) - counts, np.cumsum(counts) - 1]),
        "origin": np.stack(split(np.stack([origin for _, origin in scripts], axis=1), dtype)),
        "of_plane": of_plane,
        "of_vertex": of_vertex,
        "start": np.stack(split(points.T, dtype)),
        "first_frame": first_frame,
        "frames": np.hstack(frames),
    }
    return Scripts(**fields)


def keys_of(script: Script) -> np.ndarray:
    """Interpolation needs two, so a single one is repeated."""
    return np.minimum(np.arange(max(len(script.times), 2)), len(script.times) - 1)


def times_of(script: Script) -> np.ndarray:
    keys = keys_of(script)
    return np.asarray(script.times, float)[keys] + (np.arange(len(keys)) - keys)


def poses_of(script: Script, origin: np.ndarray) -> np.ndarray:
    if isinstance(script, Frames):
        return np.zeros((9, len(keys_of(script))))
    return np.hstack([script.translations, script.rotations, script.pivots - origin])[keys_of(script)].T
