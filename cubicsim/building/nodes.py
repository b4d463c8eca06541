"""The nodes that the solver moves, and how they and the vertices follow from each other."""

from typing import Any, NamedTuple

import numpy as np

from cubicsim.building.ordering import aligned_places, compact_order
from cubicsim.building.spins import spin_measures, spin_vertices, unrolled
from cubicsim.description.description import Body, Description
from cubicsim.description.masses import RigidFrame, affine_weights, rigid_frame, vertex_measures
from cubicsim.engine.potentials.registry import ENERGIES
from cubicsim.linalg.schwarz import PATCH
from cubicsim.model.model import Blend, Grains, Nodes


class Numbering(NamedTuple):
    """Where a description's bodies are among the vertices, the nodes and the rows of values."""

    bodies: dict[str, Body]
    row: dict[str, int]
    first_vertex: dict[str, int]
    nodes: dict[str, np.ndarray]  # of a deformable body's vertices and then its spins, or a rigid body's four
    frames: dict[str, RigidFrame]  # in the order of their nodes
    measures: dict[str, np.ndarray]  # of a deformable body's vertices
    world: np.ndarray  # a fixed node for each joint, and then one at the origin if anything is tied to it
    node_points: np.ndarray
    depth: int


def number(description: Description) -> tuple[Numbering, Nodes, np.ndarray]:
    """Also returns each vertex's measure, which is the whole body's where that is rigid."""
    bodies = {body.name: body for body in description.bodies}
    row = {name: index for index, name in enumerate(description.order)}
    ends = np.cumsum([0, *(len(body.mesh.points) for body in description.bodies)])
    first_vertex = dict(zip(bodies, ends.tolist(), strict=False))
    frames = {name: rigid_frame(body) for name, body in bodies.items() if body.kind == "rigid"}
    measures = {
        name: vertex_measures(body) for name, body in bodies.items() if body.kind not in ("rigid", "collider")
    }

    # Rigid bodies come first, so that a body's nodes are found without a table.
    centres = np.reshape([frame.nodes.mean(axis=0) for frame in frames.values()], (-1, 3))
    frames = dict([*frames.items()][index] for index in compact_order(centres, np.zeros(len(frames), int)))
    parts = {name: bodies[name].mesh.points[measure > 0] for name, measure in measures.items()}
    parts |= {
        name: points.repeat(2, axis=0) for name, points in parts.items() if bodies[name].kind == "grains"
    }
    for name, points in parts.items():
        parts[name] = np.vstack([points, bodies[name].mesh.points[spin_vertices(bodies[name])]])
    sizes = [len(points) for points in parts.values()]
    places, count = aligned_places(
        np.concatenate([np.zeros((0, 3)), *(unrolled(bodies[name], parts[name]) for name in parts)]),
        np.repeat(np.arange(len(parts)), sizes),
        smallest=4,
        start=4 * len(frames),
    )
    parts = {name: frame.nodes for name, frame in frames.items()} | parts
    sizes, places = [4] * len(frames) + sizes, np.concatenate([np.arange(4 * len(frames)), places])
    has_origin = any(map(_is_anchored, description.bodies)) or any(pin.stiffness for pin in description.pins)
    world = count + np.arange(len(description.joints) + has_origin)
    count += -(-len(world) // PATCH) * PATCH
    if count % 128 == 0:  # the matrix's rows would share a few cache sets, and take twice as long to read
        count += PATCH

    terms, vertices = 4 if frames else 1, int(ends[-1])
    from_vertices: Any = Blend(np.zeros((terms, count), np.int32), np.zeros((terms, count)))  # type: ignore[arg-type]
    to_vertices: Any = Blend(np.zeros((terms, vertices), np.int32), np.zeros((terms, vertices)))  # type: ignore[arg-type]
    node_points, node_body, node_measure = np.zeros((count, 3)), np.zeros(count, np.int32), np.zeros(count)
    vertex_measure, nodes = np.zeros(vertices), {}
    for (name, points), own in zip(parts.items(), np.split(places, np.cumsum(sizes)[:-1]), strict=False):
        mesh, first = bodies[name].mesh, first_vertex[name]
        node_points[own], node_body[own] = points, row[name]
        if name in frames:
            nodes[name], node_measure[own] = own, frames[name].volume / 4
            whole = slice(first, first + len(mesh.points))
            spread = spread_four(mesh.points, np.unique(mesh.triangles))
            from_vertices.index[:, own], from_vertices.weight[:, own] = (
                first + spread[:, None],
                affine_weights(mesh.points[spread], points),
            )
            to_vertices.index[:, whole], to_vertices.weight[:, whole] = (
                own[:, None],
                affine_weights(points, mesh.points),
            )
            vertex_measure[whole] = frames[name].volume
        else:
            used = np.flatnonzero(measures[name] > 0)
            if bodies[name].kind == "grains":
                own = np.sort(own)[::2][np.argsort(np.argsort(own[::2]))]
                node_points[own], from_vertices.index[:, own + 1] = mesh.points, first + used
            from_vertices.index[:, own] = first + np.append(used, spin_vertices(bodies[name]))
            from_vertices.weight[0, own] = 1
            own, spins = np.split(own, [len(used)])
            nodes[name] = np.append(np.full(len(mesh.points), -1), spins)
            nodes[name][used] = own
            node_measure[own] = vertex_measure[first + used] = measures[name][used]
            if len(spins):
                node_measure[spins] = spin_measures(bodies[name])
            to_vertices.index[:, first + used], to_vertices.weight[0, first + used] = own, 1

    pinned_until = np.full(count, -np.inf)
    for pin in (pin for pin in description.pins if pin.stiffness is None):
        held = nodes[pin.body][pin.vertices]
        pinned_until[held[held >= 0]] = pin.until
    for name in measures:  # a segment that is held at both ends is clamped
        if len(spins := nodes[name][len(bodies[name].mesh.points) :]):
            pinned_until[spins] = pinned_until[nodes[name][bodies[name].mesh.edges]].min(axis=1)
    fixed = np.zeros((3, count))
    for node, joint in zip(world, description.joints, strict=False):
        node_points[node] = fixed[:, node] = joint.point

    # Bodies that are joined are one body to the preconditioner.
    joined = {name for names in description.ties for name in names}
    depths = np.zeros(count, np.int32)
    for (name, size), first in zip(zip(parts, sizes, strict=True), np.cumsum([0, *sizes]), strict=False):
        # Grains don't keep their neighbours, so the coarse levels would know nothing of them.
        span = 1 if bodies[name].kind == "grains" else sum(sizes) if name in joined else size
        depths[places[first : first + size]] = max(-(-(span - 1).bit_length() // 3), 1)
    depth = int(depths.max(initial=1))
    numbering = Numbering(bodies, row, first_vertex, nodes, frames, measures, world, node_points, depth)
    fields: list[Any] = [from_vertices, to_vertices, fixed, node_body, node_measure, pinned_until, depths]
    return numbering, Nodes(*fields), vertex_measure


def grains(numbering: Numbering) -> Grains | None:
    kinds = {name: body.kind for name, body in numbering.bodies.items()}
    if "grains" not in kinds.values():
        return None
    sizes = [len(body.mesh.points) for body in numbering.bodies.values()]
    vertices: Any = np.repeat([kind == "grains" for kind in kinds.values()], sizes)
    spins: Any = np.zeros(len(numbering.node_points), bool)
    spins[np.concatenate([numbering.nodes[name] for name in kinds if kinds[name] == "grains"]) + 1] = True
    return Grains(vertices, spins, {*kinds.values()} <= {"grains", "collider"})


def _is_anchored(body: Body) -> bool:
    given = {each.name for each in body.numbers}
    return any(energy.anchored and energy.parameters[0].name in given for energy in ENERGIES.values())


def spread_four(points: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Four vertices that span a large tetrahedron, from which a rigid body's pose is read."""
    chosen = [int(np.linalg.norm(points[used] - points[used].mean(axis=0), axis=1).argmax())]
    rest = points[used] - points[used[chosen[0]]]
    for _ in range(3):
        chosen.append(int(np.linalg.norm(rest, axis=1).argmax()))
        direction = rest[chosen[-1]] / np.linalg.norm(rest[chosen[-1]])
        rest = rest - np.outer(rest @ direction, direction)
    return used[chosen]
