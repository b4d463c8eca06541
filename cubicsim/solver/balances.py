"""The balances of momentum and energy, to which a substep is held whether or not it converged."""

import jax.numpy as jnp
from jax import Array, lax

from cubicsim.contact.law import bodies_of
from cubicsim.contact.setting import Pose
from cubicsim.energies.springs import seam_speed
from cubicsim.linalg.indexing import add_rows, take
from cubicsim.linalg.ragged import Span, over_chunks
from cubicsim.linalg.vectors import dot, epsilon, largest, ratio
from cubicsim.model.model import Memory, Model, State
from cubicsim.solver.problem import Problem

_ENERGY_SLACK = 0.01  # over a whole step, so that it cannot compound over many substeps
_ROUNDINGS = 16


def momentum_error(problem: Problem, pose: Pose, memory: Memory) -> Array:
    """(3, nodes): the velocity that the solve's error gave each island that nothing holds.

    Such an island's forces are all its own, so its centre of mass must coast. A heavy body's error,
    though within the tolerance, may well be more momentum than a light one has.
    """
    model = problem.setting.model
    assembly = take(model.assemblies, model.nodes.body)
    island = take(_islands(model, memory, assembly, (problem.mass > 0) & (problem.free == 0)), assembly)
    sums = add_rows(
        jnp.zeros((len(model.assemblies) + 1, 4), problem.mass.dtype),
        island,
        jnp.concatenate([problem.mass * (pose.nodes - problem.coasting), problem.mass[None]]),
    ).T
    return jnp.where(island > 0, take(ratio(sums[:3], sums[3]), island), 0) / problem.h


def _islands(model: Model, memory: Memory, assembly: Array, pinned: Array) -> Array:
    """For each assembly, the lowest that a chain of contacts ties it to. The fixed world is 0."""
    capacity = model.layout.capacity.contacts

    def lower(span: Span, labels: Array) -> Array:
        contacts = span.read(memory.contacts)
        ends = take(model.assemblies, bodies_of(model, contacts.pairs, contacts.plane))
        least = jnp.where(span.used & (contacts.load > 0), jnp.minimum(*take(labels, ends)), len(labels))
        return labels.at[ends].min(jnp.broadcast_to(least, ends.shape))

    def spread(loop: tuple[Array, Array]) -> tuple[Array, Array]:
        labels = over_chunks(memory.length, capacity, model.layout.chunk(capacity), lower, loop[0])
        labels = take(labels, labels)
        return labels, jnp.any(labels != loop[0])

    start = jnp.arange(len(model.assemblies) + 1, dtype=jnp.int32).at[jnp.where(pinned, assembly, 0)].set(0)
    return lax.while_loop(lambda loop: loop[1], spread, (start, jnp.bool_(True)))[0]


def gained_energy(problem: Problem, before: State, after: State, pose: Pose, elastic: Array) -> Array:
    """Whether a pose has more energy than the substep began with, and than all that works on it gave."""

    def kinetic(displacement: Array) -> Array:
        return jnp.sum(0.5 * problem.mass * dot(displacement, displacement)) / problem.h**2

    def total_load(memory: Memory) -> Array:
        load = memory.contacts.load
        return jnp.sum(jnp.where(jnp.arange(len(load)) < memory.length, load, 0))

    values, planes, duals = problem.setting.model.values, problem.setting.planes, after._memory.duals
    held = problem.free == 0
    had = kinetic(jnp.where(held, pose.nodes, problem.coasting))
    had += problem.elasticity.energy(jnp.where(held, pose.nodes, 0))
    parted = jnp.minimum(values.gap, 2 * jnp.max(largest(pose.vertices)))
    # The barriers give back less than the first. The second is for the loads of an unconverged solve.
    had += jnp.minimum(parted * total_load(before._memory), had)
    pushed = jnp.max(jnp.where(problem.setting.mass > 0, 0, largest(pose.vertices)))
    pushed = jnp.maximum(pushed, jnp.max(abs(planes.end_gap - planes.gap), initial=0))
    had += pushed * total_load(after._memory)
    if "joints" in duals:
        had += jnp.sum(abs(duals["joints"][-1] * (after._joints - before._joints)))
    if "stitches" in duals:
        had += jnp.sum(abs(duals["stitches"][-1])) * seam_speed(values.gap) * problem.setting.dt
    unresolved = 0.5 * jnp.sum(problem.mass) * values.tolerance**2
    slack = _ENERGY_SLACK * problem.setting.dt / values.dt + _ROUNDINGS * epsilon(had)
    return ~(kinetic(pose.nodes) + elastic <= (1 + slack) * had + unresolved)
