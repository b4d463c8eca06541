"""A pinhole camera on the stage, whose z is up."""

import math
from typing import NamedTuple

import numpy as np


def axes_towards(back: np.ndarray) -> np.ndarray:
    """Right, up and back as rows, with right level. Seen from straight above, it is x."""
    back = back / np.linalg.norm(back)
    level = math.hypot(back[0], back[1])
    right = np.array([-back[1], back[0], 0.0]) / level if level > 1e-9 else np.array([1.0, 0.0, 0.0])
    return np.array([right, np.cross(back, right), back])


class Camera(NamedTuple):
    eye: np.ndarray
    target: np.ndarray
    field_of_view: float  # vertical, in degrees

    @property
    def axes(self) -> np.ndarray:
        return axes_towards(self.eye - self.target)

    @property
    def distance(self) -> float:
        return float(np.linalg.norm(self.eye - self.target))

    @property
    def matrix(self) -> np.ndarray:
        """(4, 4): from the stage to the camera's own axes."""
        return np.vstack([np.column_stack([self.axes, -self.axes @ self.eye]), (0, 0, 0, 1)])
