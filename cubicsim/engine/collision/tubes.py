"""Each vertex stays in a tube: a ball that moves in a straight line through a substep, or stands still.

The candidate pairs hold while all do. A tube is convex in space and time, so the straight move between two
poses that are in it stays in it. A vertex that leaves gets a new one, and its pairs are looked for again.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from cubicsim.engine.clocks import CLOCK
from cubicsim.engine.dofs import vertices
from cubicsim.engine.dofs.vertices import ALL, DISPLACEMENT, IS_USED, NODES, OFFSET, REMAINDER, VALUE
from cubicsim.engine.scene import BODIES, BODY, GRAIN, ROLE, SETTINGS, TICKS, each_member
from cubicsim.engine.vectors import choose, dot, epsilon, largest, norm, ratio
from cubicsim.kernel.tables import real, real_type, whole

_LEAST_MARGIN = 0.2
_SLOW = 0.5  # of its margin: a body that moves less in a substep gets tubes that stand still
_LOOKAHEAD = 8  # moves like this one that such a tube is made for, if they are short
_STILL = 0.1  # likewise: a vertex that moves less gets such a tube, whatever its body does
_SAFELY = 0.7  # of a tube's margin: it is kept if the trial is so far within it
STRAYED, OUTDATED = 1, 2


class Tube(NamedTuple):
    start: Array  # (3,), m
    margin: Array  # m: the ball's radius
    path: Array  # (3,), m
    radius: Array  # m: two vertices interact within the sum of theirs


class Cover(NamedTuple):
    """The part of the step that a body's tubes hold for, in ticks."""

    first: Array
    last: Array
    moving: Array  # whether any may be. If not, they go on holding in later steps
    stale: Array  # whether all its pairs must be looked for again, and not only those of new tubes
    lapsed: Array  # STRAYED if a vertex has, or OUTDATED if the tubes that move are for another time


MARGIN = NODES.table("margin", real())  # the widest that each may have
TUBE = NODES.table("tube", Tube(real(3), real(), real(3), real()))
COVER = BODIES.table("cover", Cover(*[whole()] * 5))
IS_NEW = NODES.table("has_new_tube", whole())  # until the search for its pairs is complete
SWEPT = BODIES.table("swept", real(2, 3))  # a box round all the tubes that a body has had in this step


def begin_step(body: Array) -> None:
    cover = COVER[body]
    lapsed = jnp.maximum(cover.lapsed, OUTDATED * cover.moving)
    COVER[body] = cover._replace(first=0, last=TICKS, lapsed=lapsed)  # type: ignore[arg-type]


def place_within(island: Array) -> tuple[Array, Array]:
    """Moves the trial pose. Returns whether it is in the tubes, and the largest displacement."""

    def member(body: Array) -> tuple[Array, Array]:
        cover, clock = COVER[body], CLOCK[body]
        end = TICKS - clock.left + clock.size
        fraction = (end - cover.first) / jnp.maximum(cover.last - cover.first, 1)
        is_late = (cover.stale | cover.lapsed > 0) | (end > cover.last)

        def node(i: Array) -> tuple[Array, Array]:
            tube, displacement = TUBE[i], DISPLACEMENT[i]
            value, remainder = vertices.place(i, displacement)
            strayed = (value - tube.start) + (remainder - fraction.astype(value.dtype) * tube.path)
            outside = is_late | ((IS_USED[i] > 0) & ~(dot(strayed, strayed) <= tube.margin**2))
            return outside, largest(displacement)

        outside, longest = ALL.of_body(body, node, "max", "max")
        COVER.lapsed.lift(body, STRAYED * outside)
        return outside, longest

    each_member(island, vertices.CARRY, grain=GRAIN.nodes)
    outside, longest = each_member(island, member, "max", "max", grain=GRAIN.nodes)
    return outside <= 0, longest


def align(island: Array) -> None:
    """Before a search. Moving tubes can be compared only if they are for the same substep."""

    def member(body: Array) -> None:
        cover, clock = COVER[body], CLOCK[body]
        now = TICKS - clock.left
        differs = (cover.first != now) | (cover.last != now + clock.size)
        COVER.lapsed.lift(body, OUTDATED * (cover.moving & differs))

    each_member(island, member)


def refit(body: Array) -> None:
    """Makes new tubes where they are needed, round the pose in which the substep began and the trial."""
    clock, own, cover = CLOCK[body], BODY[body], COVER[body]
    longest = ALL.of_body(body, lambda i: largest(DISPLACEMENT[i]), "max")
    moving, now = longest > _SLOW * own.margin, TICKS - clock.left
    paths_hold = moving & (cover.lapsed < OUTDATED) & (cover.first == now) & (cover.last == now + clock.size)

    def will_do(i: Array, new: Tube) -> Array:
        old = TUBE[i]
        before = (VALUE[i] - old.start) + REMAINDER[i]
        after = before + (DISPLACEMENT[i] - old.path)
        holds = (dot(before, before) <= old.margin**2) & (dot(after, after) <= (_SAFELY * old.margin) ** 2)
        return (
            holds & (cover.stale == 0) & (paths_hold | (old.path == 0).all()) & (old.margin < 2 * new.margin)
        )

    def node(i: Array) -> tuple[Array, Array]:
        move, widest = DISPLACEMENT[i], MARGIN[i]
        length = norm(move)
        moves = moving & (length > _STILL * widest)
        # What is slow needs little margin, and it is at slow contacts that a wide one would cost most pairs.
        margin = _LEAST_MARGIN * (widest + longest) + jnp.where(moves, 1, 0.5 * _LOOKAHEAD) * length
        margin = jnp.minimum(widest, margin)
        ahead = jnp.where(moves, 0, jnp.clip(ratio(0.7 * margin, length), 0.5, 0.5 * _LOOKAHEAD))
        margin = jnp.maximum(margin, 1.2 * ahead * length)
        start, path = VALUE[i] + (REMAINDER[i] + ahead * move), jnp.where(moves, move, 0)
        rounding = 4 * epsilon(start) * (largest(start) + length)
        new = Tube(start, margin + rounding, path, _reach(body, i) + margin + 2 * rounding)
        is_kept = will_do(i, new)
        TUBE[i] = start, _, path, radius = choose(is_kept, TUBE[i], new)
        IS_NEW.lift(i, ~is_kept)
        outward = jnp.where(IS_USED[i] > 0, radius, -jnp.inf)
        return start + jnp.minimum(path, 0) - outward, start + jnp.maximum(path, 0) + outward

    low, high = ALL.of_body(body, node, "min", "max")
    before = jnp.where(now > 0, SWEPT[body], jnp.stack([low, high]))
    SWEPT[body] = jnp.stack([jnp.minimum(low, before[0]), jnp.maximum(high, before[1])])
    COVER[body] = Cover(now, jnp.where(moving, now + clock.size, TICKS), moving, cover.stale, STRAYED)  # type: ignore[arg-type]


def _reach(body: Array, i: Array) -> Array:
    """A bond pulls across twice the barrier's range."""
    return OFFSET[i] + jnp.where(ROLE.adheres[body] > 0, 1.5, 0.5).astype(real_type()) * SETTINGS.gap[0]


def are_too_thin(body: Array) -> Array:
    """Whether they were made for a smaller gap or thickness."""

    def node(i: Array) -> Array:
        tube = TUBE[i]
        return tube.radius * (1 + 1e-6) < _reach(body, i) + tube.margin

    return ALL.of_body(body, node, "max") > 0


def comparable(a: Array, b: Array) -> Array:
    """Whether the tubes of a body that has just got them, and another's, tell all that the two can meet."""
    new, other = COVER[a], COVER[b]
    alike = (new.first == other.first) & (new.last == other.last)
    return (other.first <= new.first) & (alike | (new.moving & other.moving == 0))
