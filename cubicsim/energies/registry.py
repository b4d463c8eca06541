"""The energies that the files in `library/` declare, and the parameters of bodies that they read."""

import pkgutil
from importlib import import_module

from cubicsim.energies import library
from cubicsim.energies.element import Energy
from cubicsim.model.parameters import COMMON, Parameter

ENERGIES: dict[str, Energy] = {
    found.name: found
    for module in pkgutil.iter_modules(library.__path__)
    for found in vars(import_module(f"cubicsim.energies.library.{module.name}")).values()
    if isinstance(found, Energy)
}
DECLARED: dict[str, Parameter] = {
    parameter.name: parameter for energy in ENERGIES.values() for parameter in energy.parameters
}
PARAMETERS: dict[str, Parameter] = {parameter.name: parameter for parameter in COMMON} | DECLARED
