"""The kernel that casts a camera's rays through the engine's trees.

Points are taken from the camera, so float32 is as precise far from the origin as near it. The rays of a
tile of pixels go through the trees together, along links that need no stack.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.engine.collision import planes, tree
from cubicsim.engine.collision.tree import BOX, IS_GONE, LEAF, TREE
from cubicsim.engine.collision.tubes import TUBE, Tube
from cubicsim.engine.dofs import scripts
from cubicsim.engine.dofs.vertices import ALL, NODES, OFFSET
from cubicsim.engine.entering import POSITION, ROUNDING
from cubicsim.engine.events.tears import ITEM, ITEMS, TORN
from cubicsim.engine.scene import BODIES, OPTIONS, WORLD, each_mesh
from cubicsim.engine.vectors import blend, choose, cross, dot, epsilon, largest, norm, ratio, root
from cubicsim.kernel.loops import any_in_tile, count, each, either, repeat
from cubicsim.kernel.tables import TILE, Space, real, real_type, whole

PIXELS = Space("pixels")
_SLACK = 8  # times the rounding of a point: so much wider are boxes and triangles, which so have no cracks


class View(NamedTuple):
    value: Any  # (3,), m: the camera's place, as a double-float
    remainder: Any
    axes: Any  # (3, 3), as rows
    time: Any  # (2,), s: likewise a double-float


class Lens(NamedTuple):
    near: Any  # m
    far: Any


class Counts(NamedTuple):
    pixels: Any
    root: Any  # the node at which rays begin
    host: Any  # the body out of which the camera sees, or -1


class Links(NamedTuple):
    """The node that rays go to next, or -1 after the last."""

    inside: Any  # if any meets this one's box
    past: Any


class Pixel(NamedTuple):
    depth: Any
    body: Any  # its `ROW`, or -1


VIEW = WORLD.table("view", View(real(3), real(3), real(3, 3), real(2)))
LENS = WORLD.table("lens", Lens(real(), real()))
COUNTS = WORLD.table("ray_counts", Counts(whole(), whole(), whole()))
LINKS = TREE.table("links", Links(whole(), whole()))
ROW = BODIES.table("row", whole())  # in the scene's order
# A node is its first vertex, plus these parts of the ways to the others. Only a round's end has others.
VERTICES, WEIGHTS = NODES.table("ray_vertices", whole(4)), NODES.table("ray_weights", real(3))
SLOPE = PIXELS.table("slope", real(2), tiled=True)  # of its ray, along the camera's x and y
PIXEL = PIXELS.table("pixel", Pixel(real(), real()), tiled=True)
_PLANE = BODIES.table("plane_seen", planes.Plane(real(3), real(3)))  # by its point nearest the camera


def cast() -> None:
    each_mesh(_fit)
    each(BODIES, OPTIONS.meshes[0], OPTIONS.bodies[0], _place_plane)
    tree.fit_bodies()
    each(PIXELS, 0, COUNTS.pixels[0], _trace)


def _fit(body: Array) -> None:
    view = VIEW[0]

    def node(i: Array) -> None:
        points = jnp.stack([(POSITION[k] - view.value) + (ROUNDING[k] - view.remainder) for k in VERTICES[i]])
        point = points[0] + blend(WEIGHTS[i], points[1:] - points[0])
        TUBE[i] = Tube(point, OFFSET[i], jnp.zeros(3), OFFSET[i] + _SLACK * epsilon(point) * largest(point))

    def item(k: Array) -> None:
        IS_GONE[ITEM.leaves[k][0]] = TORN.latest[k][0] > 0

    ALL.of_body(body, node)
    ITEMS.of_body(body, item)
    tree.fit(body)
    BOX[tree.BODY_LEAF[body]] = BOX[TILE * tree.TOP[body] + tree.TRIANGLES]


@jax.enable_x64(True)
def _place_plane(plane: Array) -> None:
    view, own = View(*(field.astype(np.float64) for field in VIEW[0])), planes.PLANE[plane]

    def moved() -> planes.Plane:
        pose = scripts.pose_at(planes.SCRIPT[plane], view.time.sum())[0]
        return planes.Plane(own.point + pose.shift(own.point), own.normal + pose.turn(own.normal))

    point, normal = either(planes.SCRIPT[plane] >= 0, moved, lambda: own)
    foot = normal * dot(normal, point - view.value - view.remainder)
    _PLANE[plane] = planes.Plane(foot.astype(real_type()), normal.astype(real_type()))


def _trace(pixel: Array) -> None:
    axes, slope, (near, far), counts = VIEW.axes[0], SLOPE[pixel], LENS[0], COUNTS[0]
    ray = slope[0] * axes[0] + slope[1] * axes[1] - axes[2]  # so that its parameter is the depth
    inverse = 1 / jnp.where(abs(ray) < 1e-12, 1e-12, ray)

    def nearer(best: tuple[Array, Array], depth: Array, body: Array) -> tuple[Array, Array]:
        return choose((depth >= near) & (depth < best[0]), (depth, body), best)

    def plane(body: Array, best: tuple[Array, Array]) -> tuple[Array, Array]:
        foot, normal = _PLANE[body]
        return nearer(best, ratio(-dot(foot, normal), -dot(ray, normal)), body)

    def visit(loop: tuple[Array, tuple[Array, Array]]) -> tuple[Array, tuple[Array, Array]]:
        node, best = loop
        low, high = (side[0] for side in BOX[node])
        enters = (jnp.where(inverse > 0, low, high) * inverse).max()
        leaves = (jnp.where(inverse > 0, high, low) * inverse).min()
        meets = jnp.maximum(enters, near) <= jnp.minimum(leaves, best[0])
        is_met, links, (corners, body) = any_in_tile(meets), LINKS[node], LEAF[node]

        def leaf() -> tuple[Array, Array]:
            a, b, c = (TUBE[corner] for corner in corners)
            depth = either(
                corners[1] == corners[2],
                lambda: _capsule(ray, a, b),
                lambda: _triangle(ray, a.start, b.start, c.start, body == counts.host),
            )
            # A ray that grazes a triangle's plane may find it anywhere.
            return nearer(best, jnp.where(meets & (depth > 0), jnp.clip(depth, enters, leaves), 0), body)

        is_leaf = links.inside == links.past
        return jnp.where(is_met, *links), either(is_met & is_leaf, leaf, lambda: best)

    best = count(OPTIONS.meshes[0], OPTIONS.bodies[0], plane, (far, jnp.int32(-1)))
    depth, body = repeat(lambda loop: loop[0] >= 0, visit, (counts.root, best))[1]
    PIXEL[pixel] = Pixel(depth, jnp.where(body < 0, -1, ROW[jnp.maximum(body, 0)]))


def _triangle(ray: Array, a: Array, b: Array, c: Array, only_front: Array) -> Array:
    """The depth at which the ray meets it, or no positive number. Likewise for the others."""
    normal = cross(b - a, c - a)
    facing, slack = dot(ray, normal), _SLACK * epsilon(ray) * largest(ray)
    side = jnp.where(facing < 0, -1, 1)
    is_hit = ~only_front | (facing < 0)
    for start, end in (a, b), (b, c), (c, a):
        way = end - start
        is_hit &= side * dot(ray, cross(start, way)) >= -slack * largest(start) * largest(way)
    return jnp.where(is_hit, ratio(side * dot(a, normal), side * facing), 0)


def _capsule(ray: Array, a: Tube, b: Tube) -> Array:
    """From outside. Each tube's margin is its radius."""
    length = norm(b.start - a.start)
    axis = (b.start - a.start) / length
    rise, base = dot(ray, axis), dot(a.start, axis)
    across, centre = ray - rise * axis, a.start - base * axis
    passing = ratio(dot(across, centre), dot(across, across)) * rise - base
    depth = _sphere(across, centre, a.margin + jnp.clip(passing / length, 0, 1) * (b.margin - a.margin))
    on_side = jnp.where((depth * rise >= base) & (depth * rise <= base + length), depth, np.inf)
    depth = jnp.minimum(on_side, jnp.minimum(*(_sphere(ray, end.start, end.margin) for end in (a, b))))
    return jnp.where(depth < np.inf, depth, 0)


def _sphere(ray: Array, centre: Array, radius: Array) -> Array:
    """Infinite if it misses. By the ray's nearest point, since the quadratic's own terms would cancel."""
    square = dot(ray, ray)
    nearest = ratio(dot(ray, centre), square)
    room = radius**2 - dot(miss := centre - nearest * ray, miss)
    return jnp.where((room > 0) & (square > 1e-12), nearest - root(ratio(room, square)), np.inf)
