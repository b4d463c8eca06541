"""Another stress-free shape for a body of a built model."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.building.nodes import split
from cubicsim.model.changes import with_rows
from cubicsim.model.model import Model
from cubicsim.xla.calling import is_traced


def with_rest_shape(model: Model, body: str, points: Any) -> Model:
    """A copy in which the body has no stress at these (vertices, 3) points, which may be traced.

    It is the same material in another shape: each vertex keeps its mass.
    """
    vertices = model.body(body).vertices
    if f"bodies.{body}.young" not in model.blueprint.places:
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
        points, values, real = points - points.mean(axis=0), model._plain_values(), model.blueprint.setup.real
        own = jnp.stack([points, 0 * points]) if is_traced(points) else np.stack(split(points, real))
        return model._with(values | {"rest": with_rows(values["rest"], (slice(None), vertices), own)})
