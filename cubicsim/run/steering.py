"""A run's controls: from a table, from a controller, or from both."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from cubicsim.base.messages import refusal
from cubicsim.description.description import Description
from cubicsim.scene.describing import step_count

if TYPE_CHECKING:
    from cubicsim.model.state import State

Controller = Callable[["State"], Mapping[str, Any] | None]


def steering_of(
    description: Description, controller: Controller | None, controls: Mapping[str, Any] | None
) -> Callable[[int, "State"], dict[str, Any]] | None:
    """From a step's number and the state before it to its controls. A table is checked at once."""
    if controller is None and controls is None:
        return None
    if controller is not None and not callable(controller):
        raise refusal("controller", "a function of the state", controller)
    table = _rows(description, _checked(controls, "controls"))

    def steer(step: int, state: "State") -> dict[str, Any]:
        label = f"what the controller returned at {step * description.settings.dt:g} s"
        returned = _checked(controller(state), label) if controller else {}
        return {name: rows[step] for name, rows in table.items()} | returned

    return steer


def _checked(controls: Any, label: str) -> dict[str, Any]:
    if not isinstance(controls, Mapping | None):
        raise refusal(label, "a dict from names to values", controls)
    for name, value in (controls or {}).items():
        try:
            is_finite = np.isfinite(np.asarray(value, float)).all()
        except (TypeError, ValueError):
            is_finite = False
        if not is_finite:
            raise refusal(f"{label}: {name!r}", "finite numbers", value)
    return dict(controls or {})


def _rows(description: Description, controls: dict[str, Any]) -> dict[str, np.ndarray]:
    if not controls:
        return {}
    from cubicsim.building.setup import Setup
    from cubicsim.model.blueprint import Blueprint

    Blueprint(Setup(description)).inputs(None, controls, steps := step_count(description.settings))
    arrays = {name: np.asarray(value, float) for name, value in controls.items()}
    # A joint's value is a number and a pin's a matrix, so a row for each step makes the rank odd.
    return {
        name: each if each.ndim % 2 else np.broadcast_to(each, (steps, *each.shape))
        for name, each in arrays.items()
    }
