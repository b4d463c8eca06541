"""A material for polyscope that is lit as the shadows fall: from above and to the left of the camera.

It is also brighter than polyscope's own, so that a body has the colour that it was given.
"""

import itertools
import tempfile
from pathlib import Path

import numpy as np
import polyscope as ps
from PIL import Image

from cubicsim.viewer.looks import GAMMA

_KEY = np.array([-0.52, 0.56, 0.645])  # right, up, and towards the camera
_SIZE = 128

_numbers = itertools.count(1)  # polyscope complains of a name that it has


def load_material() -> str:
    """Its name. Polyscope blends four pictures of a ball, in red, green, blue and black."""
    x, y = np.meshgrid(np.linspace(-1, 1, _SIZE), np.linspace(1, -1, _SIZE))
    normals = np.stack([x, y, np.sqrt(np.maximum(1 - x * x - y * y, 0))], axis=-1)
    halfway = (_KEY + np.array([0, 0, 1])) / np.sqrt(2 + 2 * _KEY[2])
    light = 0.6 * np.maximum(normals @ _KEY, 0) + 0.2 + 0.09 * y + 0.17 * normals[..., 2]
    gloss = 0.07 * np.clip(normals @ halfway, 0, 1) ** 40 + 0.02 * (1 - normals[..., 2]) ** 3
    name = f"cubicsim {next(_numbers)}"
    with tempfile.TemporaryDirectory() as folder:
        paths = [str(Path(folder, f"{letter}.png")) for letter in "rgbk"]
        for path, color in zip(paths, np.eye(4, 3), strict=True):
            ball = np.minimum(light[..., None] * color + gloss[..., None], 1) ** (1 / GAMMA)
            Image.fromarray((255 * ball).round().astype(np.uint8)).save(path)
        ps.load_blendable_material(name, paths)
    return name
