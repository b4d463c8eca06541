"""The numbers of each body, and of each element where they vary over a body."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cubicsim.building.values import numbers_of
from cubicsim.description.description import Description
from cubicsim.engine.potentials.potential import Energy
from cubicsim.engine.potentials.registry import PARAMETERS
from cubicsim.engine.setup.nodes import Nodes
from cubicsim.engine.potentials.parameters import UNSET

Numbers = dict[str, np.ndarray]


def of_bodies(description: Description) -> Numbers:
    everything: list[Any] = [*description.bodies, *description.planes]
    numbers = [numbers_of(own) for own in everything]
    return {name: np.array([own.get(name, UNSET) for own in numbers], float) for name in PARAMETERS}


def of_elements(
    nodes: Nodes, numbers: Numbers, energy: Energy, bodies: np.ndarray, corners: np.ndarray
) -> Numbers:
    sampled = corners[:, int(energy.anchored) :][:, : energy.sampled or (None if energy.elements else 1)]
    return {name: own[bodies] * nodes.factors(name)[sampled].mean(axis=1) for name, own in numbers.items()}


def columns(numbers: Numbers, names: Sequence[str]) -> list[Any]:
    thickness, radius = numbers["thickness"], numbers["radius"]
    section = np.where(thickness > 0, thickness, np.where(radius > 0, np.pi * radius**2, 1))
    return [section if name == "section" else numbers[name] for name in names]
