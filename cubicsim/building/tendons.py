"""The elements of tendons. All have as many corners and runs as the one with the most."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from cubicsim.building.nodes import Nodes
from cubicsim.description.masses import affine_weights
from cubicsim.engine.potentials.library.tendons import TendonShape
from cubicsim.engine.potentials.potential import Group


def groups(nodes: Nodes) -> Iterator[tuple[str, str, Group]]:
    """Each group, after its potential and the source whose material it takes."""
    tendons = nodes.description.tendons
    count = max((sum(1 if name == "world" else 4 for name in {*each.bodies}) for each in tendons), default=0)
    runs = max((len(each.shares) for each in tendons), default=0)
    for tendon in tendons:
        moving = [name for name in dict.fromkeys(tendon.bodies) if name != "world"]
        corners = np.concatenate([nodes.of_source[name] for name in moving])
        corners = np.append(corners, nodes.world[-1:] if "world" in tendon.bodies else corners[:0])
        weights, constants = np.zeros((count, runs + 1)), np.zeros((runs + 1, 3))
        for row, (name, point) in enumerate(zip(tendon.bodies, tendon.points, strict=True)):
            if name == "world":
                weights[len(corners) - 1, row], constants[row] = 1, point
            else:
                own = affine_weights(nodes.frames[name].nodes, point[None])
                weights[4 * moving.index(name) :][:4, row] = own[:, 0]
        shares = np.pad(tendon.shares, (0, runs - len(tendon.shares)))
        fields: list[Any] = [
            np.diff(weights) * (shares > 0),
            np.where(shares[:, None] > 0, np.diff(constants, axis=0), 1),
            shares,
            np.array(tendon.slack, float),
            np.array(tendon.limits or (-np.inf, np.inf), float),
            float(tendon.stiffness),
            float(tendon.damping),
            max(float(np.linalg.norm(nodes.frames[name].extents)) for name in moving),
            nodes.first_body[nodes.surface.number_of[moving[0]]],
        ]
        shape: list[Any] = [np.asarray(field)[..., None] for field in fields]
        padded = np.pad(corners, (0, count - len(corners)), "edge")
        yield "tendons", moving[0], Group(padded[None], TendonShape(*shape))
