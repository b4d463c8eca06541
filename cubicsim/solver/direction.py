"""Newton's direction: assemble the linear system at a trial pose, and solve it."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from cubicsim.contact import system as contact
from cubicsim.contact.law import vertex_stiffness
from cubicsim.contact.setting import Pose
from cubicsim.energies.elasticity import Duals
from cubicsim.linalg.cg import Operator
from cubicsim.linalg.indexing import add_whole_rows, take, vector_rows, vector_sums, vectors_in
from cubicsim.linalg.ragged import Span
from cubicsim.linalg.schwarz import Levels
from cubicsim.linalg.sparse import BlockMatrix
from cubicsim.linalg.vectors import identity
from cubicsim.solver.problem import Problem
from cubicsim.solver.rigid import Tangent


class LinearSystem(NamedTuple):
    matrix: Operator
    precondition: Operator
    forces: Array  # minus the gradient, in the directions that the nodes can move
    loads: Array  # the same, with what rigid bodies bear too
    contacts: contact.System
    elastic: Array  # at each vertex, for κ
    revise_duals: Callable[[Array], tuple[Duals, Array]]


def assemble(
    problem: Problem,
    trial: Pose,
    duals: Duals,
    length: Array,
    pressed: Callable[[Span], contact.Pressed],
    rows: contact.Rows,
) -> LinearSystem:
    """`rows` are those of an earlier system, to be written over."""
    model, free = problem.setting.model, problem.free
    inertia = problem.mass / problem.h**2
    levels = Levels(len(free), model.layout.depth)

    with jax.named_scope("assembly"):
        elastic = problem.elasticity.linearise(trial.nodes, duals)
        stiffness = BlockMatrix.from_links(model.pattern, elastic.blocks)
        diagonal = stiffness.diagonal()

    with jax.named_scope("preconditioner"):
        entries = levels.on_diagonal(free * (diagonal + identity(inertia)))
        low_moves, high_moves = take(free, model.pattern.links) > 0
        places = jnp.where(low_moves & high_moves, levels.places(*model.pattern.links), len(entries))
        entries = add_whole_rows(entries, jnp.append(places, len(entries)), elastic.blocks)

    with jax.named_scope("assembly"):
        start = contact.System(rows, length, vector_sums(len(free), free.dtype), entries)
        elastic_at_vertices = vertex_stiffness(model, diagonal)
        contacts = contact.linearise(
            problem.setting, pressed, trial.vertices, elastic_at_vertices, free, levels, start
        )
        forces = loads = free * (
            vectors_in(contacts.forces) - elastic.gradient - problem.inertial_gradient(trial.nodes)
        )
        rigid = None
        if problem.frames:
            rigid = Tangent.at(problem.frames.after(trial.nodes), loads)
            forces = rigid.frames.tangent(loads)

    with jax.named_scope("preconditioner"):
        inverses = levels.invert(contacts.entries, rigid.subspace() if rigid else None)

    def matrix(x: Array) -> Array:
        as_rows = vector_rows(x)
        sums = contact.add_product(model, contacts, as_rows, stiffness.spill_times(as_rows))
        image = free * (inertia * x + stiffness.rows_times(x, as_rows) + vectors_in(sums))
        return rigid.product(image, x) if rigid else image

    return LinearSystem(
        matrix,
        lambda residual: free * levels.apply(inverses, residual),
        forces,
        loads,
        contacts,
        elastic_at_vertices,
        elastic.revise,
    )
