"""A pinhole camera on the stage, whose z is up."""

import math
from dataclasses import dataclass, replace

import numpy as np


def axes_towards(back: np.ndarray) -> np.ndarray:
    """Right, up and back as rows, with right level. Seen from straight above, it is x."""
    back = back / np.linalg.norm(back)
    level = math.hypot(back[0], back[1])
    right = np.array([-back[1], back[0], 0.0]) / level if level > 1e-9 else np.array([1.0, 0.0, 0.0])
    return np.array([right, np.cross(back, right), back])


@dataclass(frozen=True)
class Camera:
    eye: np.ndarray
    target: np.ndarray
    field_of_view: float  # vertical, in degrees

    @property
    def axes(self) -> np.ndarray:
        return axes_towards(self.eye - self.target)

    def orbited(self, across: float, up: float) -> "Camera":
        """About the target, by angles in radians. It stops short of the poles."""
        x, y, z = offset = self.eye - self.target
        azimuth, elevation = (
            math.atan2(y, x) + across,
            np.clip(math.atan2(z, math.hypot(x, y)) + up, -1.56, 1.56),
        )
        back = np.cos(elevation) * np.array([math.cos(azimuth), math.sin(azimuth), math.tan(elevation)])
        return replace(self, eye=self.target + np.linalg.norm(offset) * back)

    def panned(self, right: float, up: float) -> "Camera":
        """By shares of the picture's height, as seen at the target."""
        height = 2 * np.linalg.norm(self.eye - self.target) * math.tan(math.radians(self.field_of_view / 2))
        shift = height * np.array([right, up]) @ self.axes[:2]
        return replace(self, eye=self.eye + shift, target=self.target + shift)

    def dollied(self, factor: float) -> "Camera":
        distance = np.clip(factor * np.linalg.norm(self.eye - self.target), 1e-3, 1e3)
        return replace(self, eye=self.target + distance * self.axes[2])

    def matrix(self, aspect: float, nudge: np.ndarray) -> np.ndarray:
        """From the stage to clip space, where the picture is then moved by `nudge`."""
        view = np.eye(4)
        view[:3] = np.column_stack([self.axes, -self.axes @ self.eye])
        focal = 1 / math.tan(math.radians(self.field_of_view / 2))
        near = 0.02 * float(np.linalg.norm(self.eye - self.target))  # and no far plane
        lens = [
            [focal / aspect, 0, -nudge[0], 0],
            [0, focal, -nudge[1], 0],
            [0, 0, -1, -2 * near],
            [0, 0, -1, 0],
        ]
        return np.array(lens) @ view
