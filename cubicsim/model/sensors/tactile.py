"""A tactile pad: the contact forces on a rectangle of its body, taxel by taxel.

Contacts act at points. That of a soft body stands for the surface round its vertices, and is spread over
it, so that a pad which is finer than the mesh feels a pressure and not a row of pins.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cubicsim.building.levels import Tables
from cubicsim.building.setup import Setup
from cubicsim.description.description import Sensor
from cubicsim.description.readings import PadForces
from cubicsim.engine.collision import pairs, planes
from cubicsim.engine.dofs.vertices import REMAINDER, VALUE
from cubicsim.engine.potentials.parameters import ELASTIC
from cubicsim.engine.scene import SETTINGS
from cubicsim.kernel.machines import fields_of
from cubicsim.mesh.topology import unique_edges
from cubicsim.model.contacts import PairRows, pair_rows
from cubicsim.model.sensors.mounts import Mount, Place
from cubicsim.model.state import State, name_of

_FACING = 0.1  # the least cosine between a contact's normal and the pad's
_POINT = 1e-3  # of a taxel: the half width of a contact that is not spread
_CHUNK = 64  # contacts


class _Around(NamedTuple):
    """What all the contacts share."""

    place: Place
    gap: Any  # m
    nodes: Any  # (nodes, 3), in the pad's frame
    patches: list[Any]


class Pad:
    def __init__(self, setup: Setup, sensor: Sensor) -> None:
        nodes, surface, self._sensor = setup.nodes, setup.nodes.surface, sensor
        self._mount = Mount.of(nodes, sensor)
        kinds = np.array(
            [body.kind for body in surface.bodies] + ["collider"] * len(setup.description.planes)
        )
        names = np.array(surface.names)
        self._is_own = (kinds == "collider" if sensor.body == "world" else names == sensor.body)[nodes.source]
        self._normals = setup.tables[planes.PLANE].normal.astype(setup.real)
        edges = np.concatenate([unique_edges(surface.triangles), surface.lines])
        edges = nodes.of_vertex[edges[np.isin(kinds, ELASTIC)[surface.body_of[edges[:, 0]]]]]
        self._edges = np.concatenate([edges, edges[:, ::-1]]).T

    def read(self, state: State, values: Tables, xp: Any) -> PadForces:
        place, rows = self._mount.place(state, xp), pair_rows(state, xp)
        gap = fields_of(SETTINGS, xp.asarray(values[SETTINGS])).gap[0]
        nodes = place.towards(*(xp.asarray(state._tables[name_of(own)]) for own in (VALUE, REMAINDER)))
        is_first, is_second = (xp.asarray(self._is_own)[own] for own in (rows.pair.first, rows.pair.second))
        rows = rows._replace(is_loaded=rows.is_loaded & (is_first != is_second))
        around = _Around(place, gap, nodes, self._patches(nodes, gap, xp))
        if xp is np:
            return PadForces(self._felt(jax.tree.map(lambda own: own[rows.is_loaded], rows), around, np))
        is_short = len(rows.is_loaded) <= _CHUNK
        return PadForces(self._felt(rows, around, xp) if is_short else _in_chunks(self, rows, around))

    def _felt(self, contacts: PairRows, around: _Around, xp: Any) -> Any:
        (pair, dual, lever, is_felt), (place, gap, nodes, patches) = contacts, around
        size, grid = self._sensor.size, self._sensor.grid
        corners, shares = nodes[pair.nodes], abs(dual.weights)[..., None]
        points = (shares * corners).sum(axis=1) / xp.maximum(shares.sum(axis=1), 1) + place.own(lever)
        sign = xp.where(xp.asarray(self._is_own)[pair.first], 1, -1).astype(nodes.dtype)[:, None]

        halves = np.array([*size, max(size)][:3], nodes.dtype) / 2
        is_felt &= (abs(points) <= halves + gap).all(axis=1)  # one on the rim lies half a gap outside it
        if len(size) == 2:
            apart = (dual.weights[..., None] * corners).sum(axis=1)
            flat = place.own(xp.asarray(self._normals)[pair.second])
            normal = sign * xp.where((pair.kind == pairs.ON_PLANE)[:, None], flat, apart)
            is_felt &= (normal[:, 2] < 0) & (normal[:, 2] ** 2 > _FACING**2 * (normal**2).sum(axis=1))
        forces = xp.where(is_felt[:, None], sign * place.own(dual.force), 0)

        below, above = ((shares * own[pair.nodes]).sum(axis=1) for own in patches)
        columns, rows = (
            _shares(points[:, k] - below[:, k], points[:, k] + above[:, k], size[k], grid[1 - k], xp)
            for k in range(2)
        )
        by_row = (rows[:, None] * forces[..., None]).reshape(-1, 3 * grid[0])
        with jax.default_matmul_precision("highest"):
            return (by_row.T @ columns).reshape(3, *grid).transpose(1, 2, 0)

    def _patches(self, nodes: Any, gap: Any, xp: Any) -> list[Any]:
        """How far each node's part of its surface reaches back and forth along the pad, (nodes, 2) each.

        That is half way along its edges, or as far as those rise by less than a gap.
        """
        start, end = self._edges
        sides = nodes[end] - nodes[start]
        reach = sides[:, :2] * (gap / xp.maximum(abs(sides[:, 2:]), 2 * gap))
        found = [xp.zeros_like(nodes[:, :2]) for _ in range(2)]
        if xp is not np:
            return [own.at[start].max(way * reach) for own, way in zip(found, (-1, 1), strict=True)]
        for own, way in zip(found, (-1, 1), strict=True):
            np.maximum.at(own, start, way * reach)
        return found


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _in_chunks(pad: Pad, rows: PairRows, around: _Around) -> Any:
    """A traced state has thousands of spare rows, so only the loaded ones are gone through."""
    ranks = jnp.cumsum(rows.is_loaded, dtype=np.int32)

    def add(chunk: Any, total: Any) -> Any:
        wanted = chunk * _CHUNK + np.arange(1, _CHUNK + 1, dtype=np.int32)
        places = jnp.minimum(jnp.searchsorted(ranks, wanted), len(ranks) - 1)
        some = jax.tree.map(lambda own: own[places], rows)._replace(is_loaded=wanted <= ranks[-1])
        return total + pad._felt(some, around, jnp)

    nothing = jnp.zeros((*pad._sensor.grid, 3), around.nodes.dtype)
    return jax.lax.fori_loop(0, (ranks[-1] + _CHUNK - 1) // _CHUNK, add, nothing)


@_in_chunks.defjvp
def _with_tangents(pad: Pad, primals: Any, tangents: Any) -> Any:
    """Over all the rows, since a loop of unknown length cannot be run backwards."""
    return jax.jvp(partial(pad._felt, xp=jnp), primals, tangents)


def _shares(low: Any, high: Any, length: float, count: int, xp: Any) -> Any:
    """(contacts, count): the part of each span in each taxel, of all that lies on the pad."""
    low, high = (xp.clip((end / length + 0.5) * count, 0, count)[:, None] for end in (low, high))
    low, high = xp.maximum(low - _POINT, 0), xp.minimum(high + _POINT, count)
    passed = xp.clip((np.arange(count + 1, dtype=low.dtype) - low) / (high - low), 0, 1)
    return passed[:, 1:] - passed[:, :-1]
