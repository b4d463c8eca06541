"""A camera: the depth and the body under each pixel."""

from typing import Any

import numpy as np

from cubicsim.building.levels import Tables
from cubicsim.building.setup import Setup
from cubicsim.description.description import Sensor
from cubicsim.description.masses import affine_weights
from cubicsim.description.readings import CameraImage
from cubicsim.engine import entering, scene
from cubicsim.engine.collision import planes, tree
from cubicsim.engine.dofs import scripts, vertices
from cubicsim.engine.events import tears
from cubicsim.kernel.tables import TILE, Table
from cubicsim.mesh.topology import is_closed
from cubicsim.model.sensors import rays
from cubicsim.model.sensors.casting import Caster
from cubicsim.model.sensors.mounts import Mount
from cubicsim.model.state import State, name_of

_BLOCK = 2, 4  # the rows and columns of pixels in a tile
_SHARED: tuple[Table, ...] = (
    *(scene.OPTIONS, vertices.ALL.ranges, tears.ITEMS.ranges, tears.ITEM),
    *(
        tree.LEVELS.parents,
        tree.LEVELS.depths,
        tree.LEVELS.levels,
        tree.TOP,
        tree.BODY_LEAF,
        tree.LEAF,
        tree.BOX,
    ),
    *(planes.PLANE, planes.SCRIPT, scripts.KEYS_OF, scripts.TIMES, scripts.KEYS),
)


class Camera:
    def __init__(self, setup: Setup, sensor: Sensor) -> None:
        nodes, self._mount = setup.nodes, Mount.of(setup.nodes, sensor)
        slopes, self._places = _pixels(sensor)
        root, links = _links(setup)
        body = nodes.named.get(sensor.body)
        is_solid = body is not None and not body.thickness and is_closed(body.mesh.triangles)
        host = nodes.first_body[nodes.surface.number_of[sensor.body]] if is_solid else -1
        row = {name: number for number, name in enumerate(setup.description.order)}
        tables: Tables = {
            **{table: setup.tables[table] for table in _SHARED if table in setup.tables},
            rays.LENS: rays.Lens(sensor.near, sensor.far),
            rays.COUNTS: rays.Counts(len(slopes), root, host),
            rays.LINKS: links,
            rays.ROW: np.array([row[name] for name in nodes.surface.names])[nodes.source],
            rays.SLOPE: slopes,
            **_blends(setup),
        }
        given = rays.VIEW, entering.POSITION, entering.ROUNDING, vertices.OFFSET, tears.TORN.latest
        self._caster = Caster(tables, given, setup.real)

    def read(self, state: State, values: Tables, xp: Any, device: Any = None) -> CameraImage:
        """On a `device`, plain arrays go through the kernel's XLA form."""
        place = self._mount.place(state, xp)
        view = xp.hstack(
            [place.value, place.remainder, place.axes.ravel(), state.time, state._time_remainder]
        )
        torn = state._tables.get(name_of(tears.TORN.latest), np.zeros((1, 1), view.dtype))
        torn = xp.where(state._edits[3] > 0, 0, torn)  # a reset mends it
        given = view[None], state.positions, state._remainder, values[vertices.OFFSET], torn
        rows = [xp.asarray(own) for own in given]
        pixels = self._caster.on_host(*rows, device=device) if xp is np else self._caster.traced(*rows)
        return CameraImage(pixels[:, 0][self._places], pixels[:, 1][self._places].astype(np.int32))


def _pixels(sensor: Sensor) -> tuple[np.ndarray, np.ndarray]:
    """The slopes of the rays, block by block, and the place among them of each of the image's pixels."""
    (height, width), (high, wide) = sensor.grid, _BLOCK
    rows, columns = np.indices((height + -height % high, width + -width % wide))
    places = (
        (rows // high * (rows.shape[1] // wide) + columns // wide) * high + rows % high
    ) * wide + columns % wide
    slopes = np.empty((places.size, 2))
    slopes[places] = np.stack([2 * columns + 1 - width, height - 1 - 2 * rows], axis=-1)
    return slopes * (np.tan(sensor.fov / 2) / height), places[:height, :width].astype(np.int32)


def _blends(setup: Setup) -> Tables:
    nodes = setup.nodes
    corners, weights = np.maximum(nodes.rides, 0)[:, None].repeat(4, axis=1), np.zeros((nodes.count, 3))
    for body in np.unique(nodes.body[nodes.of_end]):
        ends, spread = nodes.of_end[nodes.body[nodes.of_end] == body], setup.tables[entering.CORNERS][body]
        corners[ends] = spread
        weights[ends] = affine_weights(nodes.surface.points[spread], nodes.points[ends])[1:].T
    return {rays.VERTICES: corners, rays.WEIGHTS: weights}


def _links(setup: Setup) -> tuple[int, rays.Links]:
    """The first node, and the links through the tree of bodies and each body's tree of triangles."""
    tables, meshes = setup.tables, setup.nodes.meshes
    below, tops = tables[tree.CHILDREN].copy(), tables[tree.TOP]
    below[tables[tree.BODY_LEAF]] = below[TILE * tops[:meshes] + tree.TRIANGLES]
    is_used = (below >= 0) | (tables[tree.LEAF].body >= 0)
    # A body's leaf in the top tree is passed over if it has no elements.
    is_used[tables[tree.BODY_LEAF]] = is_used[TILE * below[tables[tree.BODY_LEAF]]]
    inside, past = np.full((2, len(below)), -1)

    def linked(tiles: np.ndarray, after: np.ndarray) -> np.ndarray:
        """Chains the nodes of some tiles, and of all below them. Returns the first of each."""
        for slot in reversed(range(TILE)):
            own = TILE * tiles + slot
            past[own] = inside[own] = after
            after = np.where(is_used[own], own, after)
        own = (TILE * tiles[:, None] + np.arange(TILE)).ravel()
        if len(parents := own[is_used[own] & (below[own] >= 0)]):
            inside[parents] = linked(below[parents], past[parents])
        return after

    return int(linked(tops[-1:], np.array([-1]))[0]), rays.Links(inside, past)
