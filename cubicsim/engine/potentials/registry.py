"""The energies that the files in `library/` declare, and the parameters of bodies that they read."""

import pkgutil
from collections.abc import Collection
from dataclasses import replace
from importlib import import_module

from cubicsim.engine.potentials import library
from cubicsim.engine.potentials.potential import Energy
from cubicsim.engine.potentials.parameters import COMMON, OF_CONTACT, Parameter

ENERGIES: dict[str, Energy] = {
    found.name: found
    for module in pkgutil.iter_modules(library.__path__)
    for found in vars(import_module(f"cubicsim.engine.potentials.library.{module.name}")).values()
    if isinstance(found, Energy)
}
DECLARED: dict[str, Parameter] = {
    parameter.name: parameter for energy in ENERGIES.values() for parameter in energy.parameters
} | {parameter.name: parameter for parameter in OF_CONTACT}
PARAMETERS: dict[str, Parameter] = {parameter.name: parameter for parameter in COMMON} | DECLARED
OWNERS: dict[str, str] = {}  # of each parameter that a user has declared, the key that switches its energy on


def register(energy: Energy, parameters: tuple[Parameter, ...]) -> None:
    """Adds a user's. One that it replaces stays for the models that have it, and goes in no new one."""
    owner = parameters[0].name
    for name, old in ENERGIES.items():
        if old.parameters and OWNERS.get(old.parameters[0].name) == owner:
            ENERGIES[name] = replace(old, elements=lambda part: None)
    ENERGIES[energy.name] = replace(energy, parameters=parameters, optional=True, outside=True)
    for each in parameters:
        DECLARED[each.name], PARAMETERS[each.name], OWNERS[each.name] = each, each, owner


def parameters_with(present: Collection[str], given: Collection[str] = ()) -> list[str]:
    """Those that a model has arrays of, if it has elements of these energies, and bodies with these keys."""
    energies = [energy for name, energy in ENERGIES.items() if name in present or not energy.optional]
    declared = (*COMMON, *(each for energy in energies for each in energy.parameters))
    return list({each.name: None for each in declared if not each.optional or each.name in given})
