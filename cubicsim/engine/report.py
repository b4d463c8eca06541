"""What is told of a step once it is complete: its figures, and its frame if it has one."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.engine import trail
from cubicsim.engine.collision import pairs
from cubicsim.engine.collision.pairs import DUAL, LOADED, MEAN_FORCE, PAIR
from cubicsim.engine.dofs.vertices import ALL, MASS, MOTION, NODES, REMAINDER, SOLVED, VALUE, VERTEX, gathered
from cubicsim.engine.linear import cg
from cubicsim.engine.potentials import elements
from cubicsim.engine.scene import BODIES, OPTIONS, ROLE, SETTINGS, STEP, WORLD, each_mesh
from cubicsim.engine.substeps import MIN_GAP, TALLY
from cubicsim.engine.vectors import blend, dot, norm, ratio
from cubicsim.kernel.loops import each, either, when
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
    STEPS.table("counts", Counts(*[whole()] * 8)),
    STEPS.table("figures", Figures(*[real()] * 4)),
)
COEFFICIENTS = STEPS.times(cg.RECORDED).table("coefficients", real(2))
BODY_FORCES = BODY_ROWS.table("forces", real(3), padded=False)
STARTS = BODY_ROWS.table("starts", whole())  # as the trail's
POSITIONS = VERTEX_ROWS.table("positions", wide(3), padded=False)
VELOCITIES, FORCES, OFFSETS, MATERIAL = (
    VERTEX_ROWS.table(name, real(3), padded=False) for name in ("velocities", "forces", "offsets", "material")
)
GAPS = VERTEX_ROWS.table("gaps", real())
JOINT_ROWS = Space("joint_rows")
JOINT_POSITIONS = JOINT_ROWS.table("positions", real())  # radians or m, from the starting pose
ROWS, FRAMES = WORLD.table("rows", whole()), WORLD.table("frames", whole())  # how many are written

_LOAD = NODES.table("load", _Load(real(3), real(), real(3)))
GAP = NODES.table("gap", real())  # its smallest in this frame, which starts at d̂


def record() -> None:
    row, options = ROWS[0], OPTIONS[0]
    is_frame = (STEP[0] + 1) % options.steps_per_frame == 0
    first = FRAMES[0] * options.bodies

    def clear(body: Array) -> None:
        BODY_FORCES[first + body], STARTS[first + body] = 0, trail.STARTS[body]

    def loaded(p: Array) -> Array:
        when(is_frame, lambda: _add_forces(p, first))
        carries = DUAL.multiplier[p] > 0
        pairs.end_step(p)
        return carries

    when(is_frame, lambda: each(BODIES, 0, options.bodies, clear))
    contacts = pairs.each_listed(lambda p: either(LOADED[p] > 0, lambda: loaded(p), lambda: False), "add")
    *most, stuck = each_mesh(_counts, *["max"] * 5, "add")
    COUNTS[row] = Counts._make([*most, stuck, contacts, trail.LENGTH[0]])
    FIGURES[row] = Figures(*each_mesh(_figures, "min", "add", "add", "add"))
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


def _add_forces(p: Array, first: Array) -> None:
    pair, dual = PAIR[p], DUAL[p]
    mean = jnp.where(pair.first != pair.second, MEAN_FORCE[p], 0)
    BODY_FORCES.add(first + pair.first, mean)
    BODY_FORCES.add(first + pair.second, -mean)
    values, remainders = gathered(VALUE, pair.nodes), gathered(REMAINDER, pair.nodes)
    corners = (values - values[0]) + (remainders - remainders[0])
    middle, size = 0.5 * blend(abs(dual.weights), corners), norm(dual.force)
    for node, weight, corner in zip(pair.nodes, dual.weights, corners, strict=True):
        _LOAD.add(node, _Load(weight * dual.force, own := abs(weight) * size, own * (middle - corner)))
        GAP.lower(node, jnp.where((weight != 0) & (dual.multiplier > 0), dual.gap, np.inf))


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
