"""What the formats of whole scenes share: the up axis, the origin, and patches for the planes."""

import numpy as np

from cubicsim.description.description import Plane
from cubicsim.scene.scripts import plane_at
from cubicsim.store.run import Run

_FAR = 100  # sizes from the origin, beyond which float32 points would blur the scene


class Staging:
    def __init__(self, run: Run, names: tuple[str, ...]) -> None:
        x, y, z = np.abs(run.settings.gravity)
        self.is_y_up = y > max(x, z)
        self.planes = [plane for plane in run._description.planes if plane.name in names]
        self._centre, size = run.positions[0].mean(axis=0), np.ptp(run.positions[0], axis=0).max()
        self.origin = self._centre if np.abs(self._centre).max() > _FAR * size else np.zeros(3)
        self.side = float(4 * size)  # of a plane's patch

    def poses(self, plane: Plane, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The patch's middle from the origin, and the turn that takes z to its normal, as x, y, z and w."""
        from scipy.spatial.transform import Rotation  # slow to import

        middles, turns, turn, before = [], [], Rotation.identity(), np.array([0.0, 0.0, 1.0])
        for time in times if plane.script else times[:1]:
            point, normal = plane_at(plane, time)
            middles.append(self._centre - (self._centre - point) @ normal * normal - self.origin)
            turn, before = Rotation.align_vectors(normal, before)[0] * turn, normal
            turns.append(turn.as_quat())
        return np.array(middles), np.array(turns)
