"""Mechanisms in the plane: points under soft constraints, and rigid links with impacts."""

from cubicsim.planar.linkage import Linkage
from cubicsim.planar.sketch import Sketch

__all__ = ["Linkage", "Sketch"]
