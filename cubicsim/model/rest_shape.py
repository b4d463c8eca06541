"""Another stress-free shape for a body of a built model."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.engine.potentials.registry import ENERGIES
from cubicsim.model.model import Model
from cubicsim.engine.potentials.parameters import YOUNG
from cubicsim.xla.calling import is_traced


def with_rest_shape(model: Model, body: str, points: Any) -> Model:
    """A copy in which the body has no stress at these (vertices, 3) points, which may be traced.

    It is the same material in another shape: each vertex keeps its mass.
    """
    vertices, row = model.body(body)
    if YOUNG.name not in dict(dict(model.names.body_keys)[body]):
        raise SceneError(f"{body!r} does not deform, so it has no rest shape")
    with jax.enable_x64(True):
        try:
            points = jnp.asarray(points) if is_traced(points) else np.asarray(points, float)
        except (TypeError, ValueError):
            raise SceneError(f"the rest shape of {body!r} must be an array of numbers") from None
        if points.shape != (len(vertices), 3):
            raise SceneError(f"the rest shape of {body!r} must be {(len(vertices), 3)}, not {points.shape}")
        if not is_traced(points) and not np.isfinite(points).all():
            raise SceneError(f"the rest shape of {body!r} must be finite")
        points = jnp.asarray(points - points[0], model.values.dt.dtype)
        at_nodes = points[jnp.clip(model.nodes.from_vertices.index[0] - vertices[0], 0, len(points) - 1)]
        elements = dict(model.elements)
        for name, each in elements.items():
            if ENERGIES[name].elements and not ENERGIES[name].anchored:
                corners, own = at_nodes[each.nodes].swapaxes(1, 2), each.body == row
                rest = ENERGIES[name].rest(jnp.where(own, corners[1:] - corners[0], 0))
                elements[name] = each._replace(rest=jnp.where(own, rest, each.rest))
        return replace(model, elements=elements)
