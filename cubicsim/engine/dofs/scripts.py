"""Where pins, colliders and planes are to go. Poses are taken in float64, and only displacements rounded."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.engine.clocks import CLOCK, SUBSTEP, time_with
from cubicsim.engine.collision import planes
from cubicsim.engine.dofs.vertices import DISPLACEMENT, INERTIA, NODES, REMAINDER, VALUE, Inertia
from cubicsim.engine.inputs import TARGETS
from cubicsim.engine.scene import ISLAND, Parts, Range
from cubicsim.engine.vectors import cross, norm
from cubicsim.kernel.loops import either, repeat, when
from cubicsim.kernel.tables import Space, real, whole, wide

HELD = Parts(Space("held"), "held")
PIN_SLACK = 1e-3  # of a substep: a pin holds through the one that ends on its time, however that is rounded


class Key(NamedTuple):
    """It takes x to x + translation + (R − 1)(x − pivot)."""

    translation: Array  # (3,), m
    rotation: Array  # (3,): R's axis, times its angle in radians
    pivot: Array  # (3,), m

    def turn(self, arm: Array) -> Array:
        """(R − 1)·arm, by Rodrigues's formula."""

        def turning() -> Array:
            angle = norm(self.rotation)
            side = cross(axis := self.rotation / angle, arm)
            return jnp.sin(angle) * side + (1 - jnp.cos(angle)) * cross(axis, side)

        return either((self.rotation != 0).any(), turning, lambda: 0.0)

    def shift(self, point: Array) -> Array:
        return self.translation + self.turn(point - self.pivot)


class Held(NamedTuple):
    node: Array
    vertex: Array  # by which a caller controls it
    script: Array  # or -1, to stay where it is
    first_frame: Array  # its row of FRAMES for the script's first key, or -1


class Anchor(NamedTuple):
    start: Array  # (3,), m
    until: Array  # s; long ago for a soft pin


KEYS_OF = Space("scripts").table("keys", Range(whole(), whole()))  # each has at least two
TIMES = Space("keys").table("times", wide())
KEYS = Space("keys").table("poses", Key(*[wide(3)] * 3))
FRAMES = Space("frames").table("shifts", wide(3))
TARGET = NODES.table("target", wide(3), varies=True)  # m: where its script has a node when the substep ends
LOOSE_MASS = NODES.table("loose_mass", real())  # kg: of a collider's node that gives way at a pinch, or 0
WHO = HELD.space.table("who", Held(*[whole()] * 4), tiled=True)
WHERE = HELD.space.table("where", Anchor(wide(3), wide()), tiled=True)


def pose_at(script: Array, time: Array) -> tuple[Key, Array, Array]:
    """The pose, the number of keys before the last one passed, and the fraction of the way to the next."""
    first, last = KEYS_OF[script]

    def bisect(ends: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (ends[0] + ends[1]) >> 1
        passed = TIMES[middle] <= time
        return jnp.where(passed, middle, ends[0]), jnp.where(passed, ends[1], middle)

    key, following = repeat(lambda ends: ends[1] - ends[0] > 1, bisect, (first, last - 1))
    fraction = jnp.clip((time - TIMES[key]) / (TIMES[following] - TIMES[key]), 0, 1)
    return Key(*map(lambda a, b: a + fraction * (b - a), KEYS[key], KEYS[following])), key - first, fraction


@jax.enable_x64(True)
def hold(body: Array, afresh: Array) -> None:
    """Takes the nodes that follow a script or a control from the solver, and gives them their moves."""
    clock = CLOCK[body]
    start, end = time_with(clock.left), time_with(clock.left - clock.size)

    def held(k: Array) -> None:
        (node, vertex, script, first_frame), anchor = WHO[k], WHERE[k]

        def scripted() -> Array:
            pose, key, fraction = pose_at(script, end)

            def between_frames() -> Array:
                before, after = FRAMES[first_frame + key], FRAMES[first_frame + key + 1]
                return before + fraction * (after - before)

            return either(first_frame >= 0, between_frames, lambda: pose.shift(anchor.start))

        def by_script() -> tuple[Array, Array]:
            shift = either(script >= 0, scripted, lambda: 0.0)
            towards = ((anchor.start - VALUE[node]) - REMAINDER[node]) + shift
            return anchor.start + shift, jnp.where(script >= 0, towards, 0)

        def by_control(target: Array) -> tuple[Array, Array]:
            return target, SUBSTEP.fraction[ISLAND[body]] * ((target - VALUE[node]) - REMAINDER[node])

        def take() -> None:
            mass, heading = LOOSE_MASS[node], SUBSTEP.share[ISLAND[body]] * move
            INERTIA[node] = Inertia(mass, jnp.where(mass > 0, heading, INERTIA.predicted[node]))
            DISPLACEMENT[node] = jnp.where(mass > 0, jnp.where(afresh > 0, 0, DISPLACEMENT[node]), move)

        TARGET[node], move = TARGETS.of(vertex, by_control, by_script)
        when(end < anchor.until + PIN_SLACK * (end - start), take)

    HELD.of_body(body, held)


@jax.enable_x64(True)
def move_planes(island: Array) -> None:
    clock = CLOCK[island]

    def measure(p: Array, node: Array, plane: Array) -> None:
        def moving() -> None:
            own, position = planes.PLANE[plane], VALUE[node].astype(np.float64) + REMAINDER[node]
            before, after = (pose_at(script, time_with(clock.left - part))[0] for part in (0, clock.size))
            arm = position - before.translation - before.pivot
            under = before.pivot + arm + before._replace(rotation=-before.rotation).turn(arm)
            ends = [
                planes.Plane(own.point + pose.shift(own.point), own.normal + pose.turn(own.normal))
                for pose in (before, after)
            ]
            planes.measure(
                p,
                node,
                ends[0],
                ends[1],
                after.shift(under) - before.shift(under),
                after.rotation - before.rotation,
            )

        script = planes.SCRIPT[plane]
        when(script >= 0, moving)

    planes.each_pair(island, measure)
