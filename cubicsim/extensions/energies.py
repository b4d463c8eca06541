"""A user's element energy or force field, as an entry in the registry."""

import keyword
from collections.abc import Callable, Mapping
from itertools import combinations
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.base import values
from cubicsim.base.errors import SceneError
from cubicsim.base.messages import refusal
from cubicsim.engine.potentials import registry
from cubicsim.engine.potentials.automatic import differentiated
from cubicsim.engine.potentials.library import rod_bending, springs
from cubicsim.engine.potentials.parameters import COMMON, ELASTIC, MOVING, Parameter
from cubicsim.engine.potentials.potential import Given, Group, Part, Potential, Response
from cubicsim.extensions.checking import one_number, tried
from cubicsim.scene import schema

_POINTS = np.array([[0, 0, 0], [1, 0.1, 0.2], [0.3, 0.9, 0.1], [0.6, -0.5, 0.8]]) / 10


class _Material(SimpleNamespace):
    """Stands in for an element's numbers while a user's function is tried."""

    def __getattr__(self, name: str) -> Array:
        raise AttributeError(f"no energy declares the parameter {name!r}")


def _edges(part: Part) -> np.ndarray:
    if group := springs.SPRINGS.elements(part):  # type: ignore[misc]
        return group.corners
    ends = list(combinations(range(part.simplices.shape[1]), 2))
    return np.unique(np.sort(part.simplices[:, ends].reshape(-1, 2)), axis=0)


def _hinges(part: Part) -> np.ndarray:
    """An edge's two ends, and the far corner of the triangle on each side."""
    if part.simplices.shape[1] != 3:
        return np.zeros((0, 4), int)
    turned = part.simplices[:, [[0, 1, 2], [1, 2, 0], [2, 0, 1]]].reshape(-1, 3)
    turned = turned[np.lexsort(np.sort(turned[:, :2]).T)]
    first = np.flatnonzero((np.diff(np.sort(turned[:, :2]), axis=0) == 0).all(axis=1))
    return np.column_stack([turned[first], turned[first + 1, 2]])


def _bends(part: Part) -> np.ndarray:
    group = rod_bending.ROD_BENDING.elements(part)  # type: ignore[misc]
    return group.corners if group else np.zeros((0, 3), int)


def _simplices(corners: int) -> Callable[[Part], np.ndarray]:
    return lambda part: part.simplices if part.simplices.shape[1] == corners else np.zeros((0, corners), int)


_ELEMENTS = {
    "edges": (2, _edges),
    "bends": (3, _bends),
    "triangles": (3, _simplices(3)),
    "hinges": (4, _hinges),
    "tetrahedra": (4, _simplices(4)),
}


def register_energy(
    name: str,
    energy: Callable[[Any, Any, Any], Any],
    elements: str,
    *,
    parameters: Mapping[str, float] | None = None,
) -> None:
    """Gives bodies a key `name`, which adds `energy(x, rest, material)`, in J, for each of their `elements`.

    `x` and `rest` are (corners, 3), from the first corner. `material` has the body's numbers as attributes.
    `parameters` are further keys, with their defaults.
    """
    place = f"the energy {name!r}"
    kind = values.choice(*_ELEMENTS)(elements, f"{place}: elements")
    (corners, find), keys = _ELEMENTS[kind], _keys(name, parameters, ELASTIC, place)

    def of_one(offsets: Array, rest: Array, material: Any) -> Array:
        x, rest = (jnp.vstack([jnp.zeros(3, each.dtype), each.reshape(-1, 3)]) for each in (offsets, rest))
        return one_number(energy(x, rest, material))

    def evaluate(given: Given, offsets: Array) -> Response:
        return differentiated(lambda offsets: of_one(offsets, given.rest, given.material), offsets)

    def group(part: Part) -> Group | None:
        if name not in part.values:
            return None
        if not len(found := find(part)):
            raise SceneError(f"{name} acts on {kind}, and this body has none")
        return Group(found)

    def slopes(rest: Array, numbers: dict[str, Array]) -> list[Array]:
        scales = 1, np.array([1.1, 1.2, 0.9])
        return [jax.grad(of_one)(scale * rest, rest, _Material(**numbers)) for scale in scales]

    (at_rest, strained), digest = tried(place, energy, slopes, _POINTS[1:corners], _numbers(keys))
    if not np.isfinite([at_rest, strained]).all():
        raise SceneError(f"{place} has no finite force at or near rest. Is there a norm of zero?")
    # Damping is the energy again about the last pose, which would double a force that acts at rest.
    damped = bool(abs(at_rest).max() <= 1e-9 * abs(strained).max())
    _declare(Potential(f"{name}@{digest}", evaluate, group, damped=damped), keys)


def register_force(
    name: str, energy: Callable[[Any, Any, Any], Any], *, parameters: Mapping[str, float] | None = None
) -> None:
    """Gives bodies a key `name`, which puts them in a field of `energy(x, time, material)`, in J/kg.

    `x` is one point, (3,). The rest is as for `register_energy`.
    """
    place = f"the force {name!r}"
    keys = _keys(name, parameters, MOVING, place)

    def of_one(offsets: Array, mass: Array, time: Array, material: Any) -> Array:
        return mass * one_number(energy(offsets[0], time, material))

    def evaluate(given: Given, offsets: Array) -> Response:
        mass = given.material.density * given.material.section * given.shape
        return differentiated(lambda offsets: of_one(offsets, mass, given.time, given.material), offsets)

    def group(part: Part) -> Group | None:
        massive = np.flatnonzero(part.measures)
        return Group(massive[:, None], part.measures[massive]) if name in part.values else None

    def slope(offsets: Array, mass: Array, time: Array, numbers: dict[str, Array]) -> Array:
        return jax.grad(of_one)(offsets, mass, time, _Material(**numbers))

    digest = tried(place, energy, slope, _POINTS[1:2], 1.0, 0.5, _numbers(keys))[1]
    _declare(Potential(f"{name}@{digest}", evaluate, group, damped=False, anchored=True), keys)


def _keys(name: Any, further: Any, kinds: tuple[str, ...], place: str) -> tuple[Parameter, ...]:
    if not isinstance(further := {} if further is None else further, Mapping):
        raise refusal(f"{place}: parameters", "a dict from names to their defaults", further)
    for key in name, *further:
        if not isinstance(key, str) or not key.isidentifier() or keyword.iskeyword(key) or key[0] == "_":
            raise refusal(f"{place}: a name", "of letters, digits and _, and start with a letter", key)
        taken = key in schema.BODY or key in registry.PARAMETERS or key == "section"
        if (taken and registry.OWNERS.get(key) != name) or (key == name and key in further):
            raise SceneError(f"{place}: bodies have a key {key!r} already. Choose another name.")
    return (
        Parameter(name, "", None, kinds, "any", f"Adds {place}.", switches=True),
        *(
            Parameter(key, "", values.number(default, f"{place}: {key}"), kinds, "any", f"Of {place}.")
            for key, default in further.items()
        ),
    )


def _numbers(keys: tuple[Parameter, ...]) -> dict[str, np.float64]:
    """To try a function with."""
    defaults = {each.name: each.default for each in (*COMMON, *keys)} | {"section": None}
    return {name: np.float64(default or 0.7) for name, default in defaults.items()}


def _declare(potential: Potential, keys: tuple[Parameter, ...]) -> None:
    registry.register(potential, keys)
    schema.declare(keys)
