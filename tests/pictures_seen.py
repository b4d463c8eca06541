"""Reading pictures back, and skipping where there is nothing to draw them with."""

import os

import numpy as np
import pytest
from PIL import Image

import cubicsim as cs


def lacking(what):
    """Under CI everything is installed, so a skip would hide a fault."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def pixels(source):
    picture = source if isinstance(source, Image.Image) else Image.open(source)
    return np.asarray(picture.convert("RGB")).astype(int)


def colored(picture):
    """The ground, colliders, shadows and text are all grey."""
    return np.ptp(picture, axis=2) > 40


def centre_x(picture):
    """Of what has a colour, as a share of the width."""
    columns = np.nonzero(colored(picture))[1]
    assert len(columns) > 50, "no body is in the picture"
    return columns.mean() / picture.shape[1]


def drawn(runs, folder, **options):
    """A small picture with few samples, with alpha if it has any."""
    path = cs.render(runs, folder / "new" / "a.png", **{"size": (400, 240), "samples": 1} | options)
    return np.asarray(Image.open(path)).astype(int)
