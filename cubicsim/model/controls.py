"""From the forces and the controls that a user gives to a step's inputs."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.base.messages import nearest
from cubicsim.building.setup import Setup
from cubicsim.model.changes import with_rows
from cubicsim.model.skeleton import Rig
from cubicsim.model.state import Inputs
from cubicsim.xla.calling import namespace


@jax.enable_x64(True)
def inputs_of(
    setup: Setup, rig: Rig, forces: Any, controls: Mapping[str, Any] | None, steps: int | None
) -> Inputs:
    """With `steps` None, nothing may have a row for each."""
    joints, handles, vertices = setup.description.joints, setup.handles, len(setup.nodes.of_vertex)
    motors = {joint.name: row for row, joint in enumerate(joints) if joint.name and joint.motor}
    moved, steered = [], []
    for name, value in (controls or {}).items():
        label = f"controls[{name!r}]"
        if name in motors:
            steered.append(
                (np.array([motors[name]]), _rows(label, value, (), steps, setup.real).reshape(-1, 1, 1))
            )
        elif name in handles.vertices:
            places = handles.vertices[name]
            moved.append((places, rows := _rows(label, value, (len(places), 3), steps, np.float64)))
            if name in handles.followers:  # first, so that a pin's own control stands
                moved.insert(0, (handles.followers[name].vertices, handles.followers[name].at(rows)))
        elif any(joint.name == name for joint in joints):
            raise SceneError(f"controls: the joint {name!r} has no motor{rig.hint(name)}")
        else:
            known = [*handles.vertices, *motors]
            raise SceneError(
                f"controls: there is no pin, mesh collider or motor {name!r}{nearest(name, known)}"
            )
    pushes = None if forces is None else _rows("forces", forces, (vertices, 3), steps, setup.real)
    (targets, is_controlled), (goals, is_steered) = _spread(moved, vertices), _spread(steered, len(joints))
    return Inputs(
        pushes, targets, goals, np.full(vertices, forces is not None, np.int32), is_controlled, is_steered
    )


def _rows(label: str, value: Any, shape: tuple[int, ...], steps: int | None, dtype: Any) -> Any:
    try:
        array = namespace(value).asarray(value, dtype)
    except (TypeError, ValueError):
        array = None
    if array is None or value is None:
        raise SceneError(f"{label} must be an array of numbers")
    if array.shape not in (shape, (steps, *shape)):
        other = "" if steps is None else f" or {(steps, *shape)}"
        raise SceneError(f"{label} must have the shape {shape}{other}, not {array.shape}")
    return array[None] if array.shape == shape else array


def _spread(given: list[tuple[np.ndarray, Any]], count: int) -> tuple[Any, np.ndarray]:
    """Values at their places in one array, and which places have one."""
    is_given = np.zeros(count, np.int32)
    if not given:
        return None, is_given
    rows = next((len(values) for _, values in given if len(values) != 1), 1)
    spread = np.zeros((rows, count, given[0][1].shape[-1]), given[0][1].dtype)
    for places, values in given:
        spread, is_given[places] = with_rows(spread, (slice(None), places), values), 1
    return spread, is_given
