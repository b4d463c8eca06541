"""Mechanisms in the plane: points under soft constraints, and rigid links with impacts."""

from cubicsim.lowdim.planar.linkage import Linkage
from cubicsim.lowdim.planar.sketch import Sketch

__all__ = ["Linkage", "Sketch"]
