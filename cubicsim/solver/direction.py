"""Newton's linear system at a trial pose. Its vectors are `vector_rows`, flattened."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.contact import system as contact
from cubicsim.contact.law import vertex_stiffness
from cubicsim.contact.narrow_phase import Touches
from cubicsim.contact.setting import Pose
from cubicsim.energies.elasticity import Buffers
from cubicsim.linalg.cg import Operator
from cubicsim.linalg.indexing import NOWHERE, add_whole_rows, take, vector_rows, vectors_in
from cubicsim.linalg.ragged import Span
from cubicsim.linalg.sparse import WIDTH, BlockMatrix
from cubicsim.model.model import levels_of, link_list, segment_list
from cubicsim.model.state import Contacts
from cubicsim.solver.problem import Problem
from cubicsim.solver.tangent import Tangent
from cubicsim.xla.fusion import stored


class Workspace(NamedTuple):
    """Buffers that each iteration writes over. Kept through a run, their spare capacity costs no time."""

    elastic: Buffers
    touches: Touches
    rows: contact.Rows
    blocks: Array  # of the `BlockMatrix`
    entries: Array  # of the preconditioner
    inverses: Array  # (patches, 24, 32), m/N

    @staticmethod
    def of(problem: Problem, contacts: Contacts) -> "Workspace":
        model, dtype = problem.setting.model, problem.h.dtype
        return Workspace(
            problem.elasticity.buffers(),
            Touches.empty(model),
            contact.empty_rows(model, contacts),
            jnp.zeros((3, 3, WIDTH, model.pattern.columns.shape[1]), dtype),
            *levels_of(model).buffers(dtype),
        )


class LinearSystem(NamedTuple):
    matrix: Operator
    precondition: Operator
    forces: Array  # minus the gradient, in the directions that the nodes can move
    all_forces: Array  # (3, nodes): the same, with what rigid bodies bear too
    contacts: contact.System
    elastic: Array  # (6, vertices): for κ
    workspace: Workspace


def flat(vectors: Array) -> Array:
    """From (3, nodes), or from a number for each node."""
    return vector_rows(
        jnp.broadcast_to(vectors, (3, vectors.shape[-1])), jnp.zeros((), vectors.dtype)
    ).ravel()


def by_node(x: Array) -> Array:
    return vectors_in(x.reshape(-1, 4))


def assemble(
    problem: Problem,
    trial: Pose,
    gradient: Array,
    length: Array,
    pressed: Callable[[Span], contact.Pressed],
    workspace: Workspace,
) -> LinearSystem:
    """`gradient` and the workspace's elastic blocks are what `Elasticity.evaluate` gave at this pose."""
    model, free, by_link = problem.setting.model, problem.free, workspace.elastic.blocks
    levels, inertia = levels_of(model), problem.mass / problem.h**2
    free_rows, inertia_rows = problem.free_rows, problem.inertia_rows

    def on_diagonal(span: Span) -> Array:
        eye = np.eye(3, dtype=free.dtype).ravel()
        return span.view(free)[:, None] * (span.view(diagonal, 0) + span.view(inertia)[:, None] * eye)

    def add_links(span: Span, entries: Array) -> Array:
        low, high = ends = span.read(model.pattern.links)
        low_moves, high_moves = take(free, ends) > 0
        places = jnp.where(span.used & low_moves & high_moves, levels.places(low, high), NOWHERE)
        return add_whole_rows(entries, stored(places), span.view(by_link, 0))

    with jax.named_scope("assembly"):
        stiffness, diagonal = BlockMatrix(model.pattern, segment_list(model), workspace.blocks).filled(
            by_link, len(free)
        )
    with jax.named_scope("preconditioner"):
        entries = link_list(model).fold(add_links, levels.on_diagonal(workspace.entries, on_diagonal))
    with jax.named_scope("assembly"):
        elastic = vertex_stiffness(model, diagonal)
        start = contact.System(workspace.rows, length, -gradient, entries)
        contacts = contact.linearise(problem.setting, pressed, trial.vertices, elastic, free, levels, start)
        all_forces = free * (vectors_in(contacts.forces) - problem.inertial_gradient(trial.nodes))
        forces, rigid = flat(all_forces), None
        if problem.frames:
            frames = problem.frames.after(trial.nodes)
            forces, rigid = flat(frames.tangent(all_forces)), Tangent.at(model, frames, all_forces)
    with jax.named_scope("preconditioner"):
        # Afresh each time: with the last iteration's inverses, CG loses what is saved.
        entries = levels.coarsened(contacts.entries)
        inverses = levels.invert(entries, workspace.inverses, rigid.subspace() if rigid else None)

    def matrix(x: Array) -> Array:
        rows, sums = x.reshape(-1, 4), stored(inertia_rows * x).reshape(-1, 4)
        image = (
            free_rows * contact.add_product(model, contacts, rows, stiffness.add_product(rows, sums)).ravel()
        )
        return rigid.product(image, x) if rigid else image

    def precondition(residual: Array) -> Array:
        return free_rows * levels.apply(inverses, residual.reshape(-1, 4)).ravel()

    written = workspace._replace(
        rows=contacts.rows, blocks=stiffness.blocks, entries=entries, inverses=inverses
    )
    return LinearSystem(matrix, precondition, forces, all_forces, contacts, elastic, written)
