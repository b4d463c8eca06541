"""What is told of a step once it is complete: its figures, and its frame if it has one."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.engine import ledger, trail
from cubicsim.engine.collision import pairs
from cubicsim.engine.collision.candidates import ROWS_USED
from cubicsim.engine.collision.pairs import DUAL, LOADED, MEAN_FORCE, PAIR
from cubicsim.engine.dofs.vertices import ALL, MASS, MOTION, NODE, NODES, REMAINDER, SOLVED, VALUE, VERTEX
from cubicsim.engine.linear import cg
from cubicsim.engine.potentials import elements
from cubicsim.engine.scene import BODIES, FRAMES, OPTIONS, ROLE, ROWS, SETTINGS, STEP, Range, each_mesh
from cubicsim.engine.substeps import MIN_GAP, TALLY
from cubicsim.engine.vectors import blend, choose, dot, norm, ratio
from cubicsim.kernel.derivatives import is_differentiating
from cubicsim.kernel.loops import count, each, either, when
from cubicsim.kernel.tables import Space, real, whole, wide

STEPS, BODY_ROWS, VERTEX_ROWS = Space("steps"), Space("body_rows"), Space("vertex_rows")


class Counts(NamedTuple):
    """The first four are those of the island that took the most."""

    newton_iterations: Any
    cg_iterations: Any
    substeps: Any
    longest_solve: Any
    unconverged: Any
    pair_fallbacks: Any
    contacts: Any
    trail: Any  # its length after the step
    pair_rows: Any  # that have been in use
    given_at: Any  # the vertex of a collider that has given way the most


class Figures(NamedTuple):
    min_gap: Any
    kinetic_energy: Any
    elastic_energy: Any
    gravity_energy: Any


class _Load(NamedTuple):
    force: Array
    size: Array
    moment: Array  # the sizes, times the offsets to where they act


COUNTS, FIGURES = (
    STEPS.table("counts", Counts(*[whole()] * len(Counts._fields))),
    STEPS.table("figures", Figures(*[real()] * 4), varies=True),
)
ENTRIES = STEPS.table("entries", ledger.ENTRY)  # the gain is that of the island for which it is the worst
MOST_GIVEN = STEPS.table("given_way", real())  # m
GIVEN_WAY, GIVEN_AT = BODIES.table("given_way", real()), BODIES.table("given_at", whole())
COEFFICIENTS = STEPS.times(cg.RECORDED).table("coefficients", real(2))
BODY_FORCES = BODY_ROWS.table("forces", real(3), padded=False, varies=True)  # on the scene's bodies
STARTS = Space("start_rows").table("starts", whole())  # as the trail's
POSITIONS = VERTEX_ROWS.table("positions", wide(3), padded=False, varies=True)
VELOCITIES = VERTEX_ROWS.table("velocities", real(3), padded=False, varies=True)
FORCES, OFFSETS = (VERTEX_ROWS.table(name, real(3), padded=False) for name in ("forces", "offsets"))
GAPS = VERTEX_ROWS.table("gaps", real())
JOINT_POSITIONS = Space("joint_rows").table("positions", real(), varies=True)  # degrees or m
JOINT_FORCES = Space("joint_rows").table("forces", real(7), varies=True)  # as `motors.BORNE`
TORN = Space("torn_rows").table("torn", whole())

DRAWN = NODES.table("drawn", Range(whole(), whole()))  # the vertices that show a round's contacts
_LOAD = NODES.table("load", _Load(real(3), real(), real(3)))
GAP = NODES.table("gap", real())  # its smallest in this frame, which starts at d̂


def record() -> None:
    row, options = ROWS[0], OPTIONS[0]
    is_frame = (STEP[0] + 1) % options.steps_per_frame == 0
    first = FRAMES[0] * options.sources

    def clear() -> None:
        each(BODY_ROWS, first, first + options.sources, lambda k: BODY_FORCES.__setitem__(k, 0))
        each_mesh(lambda body: STARTS.__setitem__(FRAMES[0] * options.meshes + body, trail.STARTS[body]))

    def loaded(p: Array) -> Array:
        when(is_frame, lambda: _add_forces(p, first))
        carries = DUAL.multiplier[p] > 0
        pairs.end_step(p)
        return carries

    when(is_frame, clear)
    contacts = pairs.each_listed(lambda p: either(LOADED[p] > 0, lambda: loaded(p), lambda: False), "add")
    *most, stuck = each_mesh(_counts, *["max"] * 5, "add")
    MOST_GIVEN[row] = furthest = each_mesh(lambda body: GIVEN_WAY[body], "max")
    vertex = each_mesh(lambda body: jnp.where(GIVEN_WAY[body] < furthest, 0, GIVEN_AT[body]), "max")
    COUNTS[row] = Counts._make([*most, stuck, contacts, trail.LENGTH[0], ROWS_USED[0], vertex])
    FIGURES[row] = Figures(*each_mesh(_figures, "min", "add", "add", "add"))
    if not is_differentiating():
        ENTRIES[row] = ledger.summed()
    island = each_mesh(lambda body: jnp.where(cg.LONGEST[body] == most[3], body, 0), "max")

    def copy(k: Array) -> None:
        COEFFICIENTS[k] = cg.COEFFICIENTS[cg.RECORDED * (island - row) + k]

    each(
        STEPS.times(cg.RECORDED),
        cg.RECORDED * row,
        cg.RECORDED * row + jnp.minimum(most[3], cg.RECORDED),
        copy,
    )
    when(is_frame, lambda: each_mesh(_add_body))
    ROWS[0], FRAMES[0] = row + 1, FRAMES[0] + is_frame


def _counts(body: Array) -> tuple[Array, ...]:
    own = TALLY[body]
    return (
        own.newton_iterations,
        own.cg_iterations,
        jnp.maximum(own.substeps, 1),
        cg.LONGEST[body],
        own.unconverged,
        own.stuck,
    )


def _figures(body: Array) -> Figures:
    def node(i: Array) -> tuple[Array, Array]:
        velocity = MOTION.velocity[i]
        return 0.5 * MASS[i] * dot(velocity, velocity), -MASS[i] * dot(SETTINGS.gravity[0], VALUE[i])

    kinetic, gravity = SOLVED.of_body(body, node, "add", "add")
    min_gap = jnp.where(ROLE.is_fixed[body] > 0, SETTINGS.gap[0], MIN_GAP[body])
    return Figures(min_gap, kinetic, elements.ENERGY[body], gravity)


def show() -> None:
    """A frame of the state as it stands, without the forces on its bodies."""
    pairs.each_listed(lambda p: when(LOADED[p] > 0, lambda: _add_forces(p, jnp.int32(0))))
    each_mesh(_add_body)


def _add_forces(p: Array, first: Array) -> None:
    pair, dual = PAIR[p], DUAL[p]
    one, other = ROLE.source[pair.first], ROLE.source[pair.second]
    mean = jnp.where(one != other, MEAN_FORCE[p], 0)
    BODY_FORCES.add(first + one, mean)
    BODY_FORCES.add(first + other, -mean)
    if is_differentiating():
        return
    origin = VALUE[pair.nodes[0]], REMAINDER[pair.nodes[0]]

    def corner(i: Array) -> Array:
        return (VALUE[i] - origin[0]) + (REMAINDER[i] - origin[1])

    def on_corner(k: Array) -> None:
        def nearer(vertex: Array, best: tuple[Array, Array]) -> tuple[Array, Array]:
            away = corner(NODE[vertex]) - middle
            return choose(dot(away, away) < best[1], (NODE[vertex], dot(away, away)), best)

        node, weight = pair.nodes[k], dual.weights[k]
        node = count(*DRAWN[node], nearer, (node, jnp.full_like(size, np.inf)))[0]
        _LOAD.add(node, _Load(weight * dual.force, own := abs(weight) * size, own * (middle - corner(node))))
        GAP.lower(node, jnp.where((weight != 0) & (dual.multiplier > 0), dual.gap, np.inf))

    middle = 0.5 * blend(abs(dual.weights), jnp.stack([corner(i) for i in pair.nodes])) + pairs.LEVER[p]
    size = norm(dual.force)
    count(0, jnp.where(pair.kind == pairs.ON_PLANE, 1, 4), on_corner)


def _add_body(body: Array) -> None:
    ALL.of_body(body, _add_vertex)
    elements.SHOW(body)


def _add_vertex(i: Array) -> None:
    def write() -> None:
        row = FRAMES[0] * OPTIONS.vertices[0] + VERTEX[i]
        with jax.enable_x64(True):
            POSITIONS[row] = VALUE[i].astype(np.float64) + REMAINDER[i]
        VELOCITIES[row], FORCES[row], GAPS[row] = MOTION.velocity[i], load.force, GAP[i]
        OFFSETS[row] = load.moment * ratio(1, load.size)

    load = _LOAD[i]
    when(VERTEX[i] >= 0, write)
    _LOAD[i], GAP[i] = 0, SETTINGS.gap[0]
