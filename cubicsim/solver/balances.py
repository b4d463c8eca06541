"""The balances of momentum and energy, to which a substep is held whether or not it converged."""

import jax
import jax.numpy as jnp
from jax import Array

from cubicsim.collision.islands import connected
from cubicsim.contact.law import bodies_of
from cubicsim.contact.setting import PlaneStep, Pose
from cubicsim.energies.elasticity import Sums
from cubicsim.linalg.indexing import NOWHERE, add_rows, take
from cubicsim.linalg.ragged import Span
from cubicsim.linalg.vectors import dot, epsilon, largest, ratio
from cubicsim.model.model import Model, contact_list
from cubicsim.model.state import Memory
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
        jnp.concatenate([problem.mass * (pose.nodes - problem.predicted), problem.mass[None]]),
    ).T
    return jnp.where(island > 0, take(ratio(sums[:3], sums[3]), island), 0) / problem.h


def _islands(model: Model, memory: Memory, assembly: Array, pinned: Array) -> Array:
    """For each assembly, the lowest that a chain of contacts ties it to. The fixed world is 0."""

    def ends(span: Span) -> Array:
        contacts = span.read(memory.contacts)
        touching = take(model.assemblies, bodies_of(model, contacts.pairs, contacts.plane))
        return jnp.where(contacts.multiplier > 0, touching, NOWHERE)

    start = jnp.arange(len(model.assemblies) + 1, dtype=jnp.int32).at[jnp.where(pinned, assembly, 0)].set(0)
    return connected(start, contact_list(model, memory.length), ends)


def gained_energy(
    problem: Problem, before: Memory, after: Memory, pose: Pose, elastic: Sums, held_energy: Array
) -> Array:
    """Whether a pose has more energy than the substep began with, and than all that works on it gave.

    `held_energy` is the elastic energy if only the pinned nodes had moved.
    """

    def kinetic(displacement: Array) -> Array:
        return jnp.sum(0.5 * problem.mass * dot(displacement, displacement)) / problem.h**2

    def normal_forces(memory: Memory) -> Array:
        forces = memory.contacts.multiplier
        return jnp.sum(jnp.where(jnp.arange(len(forces)) < memory.length, forces, 0))

    setting, values = problem.setting, problem.setting.model.values
    held = problem.free == 0
    had = kinetic(jnp.where(held, pose.nodes, problem.predicted))
    had += held_energy
    parted = jnp.minimum(values.gap, 2 * jnp.max(largest(pose.vertices)))
    # The barriers give back less than the first. The second is for the forces of an unconverged solve.
    had += jnp.minimum(parted * normal_forces(before), had)
    pushed = jnp.max(jnp.where(problem.setting.mass > 0, 0, largest(pose.vertices)))
    gaps = jax.vmap(lambda plane: plane.gaps(setting.positions, setting.offset), 2)(
        PlaneStep(setting.planes.point[..., None], setting.planes.normal[..., None], None)
    )
    risen = jnp.max(jnp.where(setting.model.planes.touches, abs(gaps[:, 1] - gaps[:, 0]), 0), initial=0)
    had += jnp.maximum(pushed, risen) * normal_forces(after) + elastic.work
    unresolved = 0.5 * jnp.sum(problem.mass) * values.tolerance**2
    slack = _ENERGY_SLACK * problem.setting.dt / values.dt + _ROUNDINGS * epsilon(had)
    return ~(kinetic(pose.nodes) + elastic.energy <= (1 + slack) * had + unresolved)
