"""Masses, springs and dampers on a line, and the classic integrators for any function."""

from cubicsim.lowdim.ode.marching import integrate
from cubicsim.lowdim.ode.record import Record
from cubicsim.lowdim.ode.system import System

__all__ = ["Record", "System", "integrate"]
