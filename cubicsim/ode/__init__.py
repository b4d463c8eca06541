"""Masses, springs and dampers on a line, and the classic integrators for any function."""

from cubicsim.ode.marching import integrate
from cubicsim.ode.record import Record
from cubicsim.ode.system import System

__all__ = ["Record", "System", "integrate"]
