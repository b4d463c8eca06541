"""The potentials that the files in `library/` declare, and the parameters of bodies that they read."""

import pkgutil
from dataclasses import replace
from importlib import import_module

from cubicsim.engine.potentials import library
from cubicsim.engine.potentials.parameters import COMMON, OF_CONTACT, Parameter
from cubicsim.engine.potentials.potential import Potential

POTENTIALS: dict[str, Potential] = {
    found.name: found
    for module in pkgutil.iter_modules(library.__path__)
    for found in vars(import_module(f"cubicsim.engine.potentials.library.{module.name}")).values()
    if isinstance(found, Potential)
}
DECLARED: dict[str, Parameter] = {
    parameter.name: parameter for potential in POTENTIALS.values() for parameter in potential.parameters
} | {parameter.name: parameter for parameter in OF_CONTACT}
PARAMETERS: dict[str, Parameter] = {parameter.name: parameter for parameter in COMMON} | DECLARED
OWNERS: dict[str, str] = {}  # of each of a user's parameters, the key that switches its potential on


def register(potential: Potential, parameters: tuple[Parameter, ...]) -> None:
    """Adds a user's. One that it replaces stays for the models that have it, and goes in no new one."""
    owner = parameters[0].name
    for name, old in POTENTIALS.items():
        if old.parameters and OWNERS.get(old.parameters[0].name) == owner:
            POTENTIALS[name] = replace(old, elements=lambda part: None)
    POTENTIALS[potential.name] = replace(potential, parameters=parameters, outside=True)
    for each in parameters:
        DECLARED[each.name], PARAMETERS[each.name], OWNERS[each.name] = each, each, owner
