"""Runs an energy of `energies/library/` as a potential. Those have a last axis, over their elements."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.energies import element
from cubicsim.energies.library.attachments import Pull
from cubicsim.energies.registry import ENERGIES
from cubicsim.engine import readout
from cubicsim.engine.dofs import scripts, spins
from cubicsim.engine.dofs.vertices import INERTIA, gathered
from cubicsim.engine.potentials.potential import Given, Potential, Response, corner_pairs
from cubicsim.engine.scene import DT, SETTINGS, WORLD
from cubicsim.kernel.tables import real, real_type, whole
from cubicsim.model.values import Material

AIR_DENSITY, WIND = WORLD.table("air_density", real()), WORLD.table("wind", whole())  # the wind's script
_BEARING = 1e-3  # the least weight with which a node counts as carrying a place


class Form(NamedTuple):
    """Of a tree of arrays over the elements, which a table holds as one row of numbers for each."""

    structure: Any
    leaves: tuple[tuple[tuple[int, ...], str], ...]  # each one's shape and kind of type

    @staticmethod
    def of(tree: Any) -> tuple["Form", np.ndarray]:
        """Also returns the rows."""
        leaves, structure = jax.tree.flatten(tree)
        form = Form(structure, tuple((leaf.shape[:-1], leaf.dtype.kind) for leaf in leaves))
        return form, np.concatenate([leaf.reshape(-1, leaf.shape[-1]) for leaf in leaves], dtype=float).T

    @property
    def size(self) -> int:
        return sum(int(np.prod(shape)) for shape, _ in self.leaves)

    def tree(self, row: Array) -> Any:
        """Of one element."""
        parts = jnp.split(row, np.cumsum([int(np.prod(shape)) for shape, _ in self.leaves])[:-1])
        types: dict[str, Any] = {"b": bool, "i": np.int32, "f": row.dtype}
        leaves = (
            part.reshape(*shape, 1).astype(types[kind])
            for part, (shape, kind) in zip(parts, self.leaves, strict=True)
        )
        return jax.tree.unflatten(self.structure, leaves)


class _Air(NamedTuple):
    density: Array

    def wind_at(self, time: Array) -> Array:
        with jax.enable_x64(True):
            return scripts.pose_at(WIND[0], time.astype(np.float64))[0].translation.astype(time.dtype)


def _pull(given: Given, shape: Any) -> tuple[Any, Any]:
    place, stiffness = shape
    holds = given.substep.end < place.until + scripts.PIN_SLACK * given.substep.dt
    target = jnp.where(place.pinned, scripts.TARGET[given.nodes[0]][:, None], 0)
    return place, Pull(jnp.where(holds, stiffness, 0), target)


def _can_yield(given: Given, place: Any) -> tuple[Any, Any]:
    """Whether the solver moves an attachment's vertex or its place."""
    moves = gathered(INERTIA.mass, given.nodes)[:, None] > 0
    return place, moves[0] | (moves[1:] & (abs(place.weights) > _BEARING)).any(0)


def _clamped(given: Given, shape: Any) -> tuple[Any, Any]:
    return shape, jnp.sign(shape.levers) * gathered(spins.CLAMPED, given.nodes[3:])[:, None]


# From what the host has told of an element to its `shape` and its `drive`.
_DRIVES: dict[str, Callable[[Given, Any], tuple[Any, Any]]] = {
    "tethers": _pull,
    "attachments": _can_yield,
    "rod_twist": _clamped,
}


def widened(numbers: Any) -> Any:
    return None if numbers is None else numbers[..., None]


def narrowed(numbers: Any) -> Any:
    return None if numbers is None else jnp.asarray(numbers)[..., 0].astype(real_type())


def respond(energy: element.Energy, given: Given, offsets: Array, shape: Any, drive: Any) -> Response:
    def blocks(block: Any) -> Callable[[int, int], Array] | None:
        if callable(block):
            return lambda a, b: narrowed(block(a, b))
        pairs = corner_pairs(len(offsets) + 1)
        return None if block is None else lambda a, b: narrowed(block[:, :, pairs.index((a, b))])

    latest, carried = (
        widened(own if own is None else own[: energy.duals or None]) for own in (given.latest, given.carried)
    )
    start = given.start() if energy.anchored else given.start().astype(real_type())
    with jax.enable_x64(True):
        step = DT[0].astype(real_type())
    own = element.Given(
        widened(given.rest),
        widened(start),
        shape,
        Material({name: widened(number) for name, number in vars(given.material).items()}),
        given.substep.dt,
        step,
        SETTINGS.gap[0],
        drive=drive,
        time=given.substep.end,
        viscous=given.viscous,
        air=_Air(AIR_DENSITY[0]),
    )
    own = (
        own._replace(dual=latest, carried=carried)
        if energy.duals
        else own._replace(state=carried, latest=latest)
    )
    found = energy.evaluate(own, widened(offsets))
    return Response(
        narrowed(found.energy),
        narrowed(jnp.stack(found.gradient)),
        blocks(found.block),
        narrowed(found.stand_in),
        blocks(found.tangent),
        found.revise and (lambda step: tuple(map(narrowed, found.revise(widened(step))))),  # type: ignore[arg-type, misc]
        narrowed(found.state),
        0.0 if found.work is None else narrowed(found.work),
        found.readout,
    )


def _evaluate(energy: element.Energy, form: Form, given: Given, offsets: Array) -> Response:
    shape = form.tree(given.shape)
    shape, drive = _DRIVES[energy.name](given, shape) if energy.name in _DRIVES else (shape, None)
    return respond(energy, given, offsets, shape, drive)


def _show(energy: element.Energy, form: Form, given: Given) -> None:
    response = _evaluate(energy, form, given, offsets := given.start())
    plastic_strain, volume, twist = map(narrowed, response.readout[1:])
    sums = readout.Sums(0, 0, 0, 0) if twist is None else readout.Sums(0, 0, twist, 1)
    if volume is not None:
        sums = sums._replace(moment=(response.gradient[:, :, None] * offsets[:, None]).sum(0), volume=volume)
    for node in given.nodes[: response.readout.corners]:
        readout.SUMS.add(node, sums)
        readout.PLASTIC_STRAIN.lift(node, plastic_strain)


@cache
def potential_of(name: str, corners: int, form: Form, parameters: tuple[str, ...]) -> Potential:
    energy = ENERGIES[name]
    with np.errstate(all="ignore"):
        rest_size = len(energy.rest(np.ones((corners - 1, 3, 1))))  # type: ignore[arg-type]
    return Potential(
        name,
        corners,
        partial(_evaluate, energy, form),
        lambda offsets: energy.rest(offsets[..., None])[:, 0].astype(real_type()),
        rest_size,
        (form.size,),
        multipliers=energy.duals,
        state=energy.state,
        damped=energy.damped,
        show=partial(_show, energy, form) if energy.shown else None,
        parameters=parameters,
        exact=energy.exact,
        bases=energy.bases,
    )
