"""A solved stage as a function that can be differentiated, in three routines: `begin`, `balance` and `end`.

`balance` takes a change of the solution, and leaves the forces, which a solution makes zero. `linearise` puts
the tables as those routines must find them, and `precondition` then applies the inverse of Newton's matrix.
Each takes the stage that POSED names, in all the islands that have one.
"""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from cubicsim.engine import clocks, report, substeps
from cubicsim.engine.clocks import CLOCK
from cubicsim.engine.collision import candidates, narrow_phase, pairs
from cubicsim.engine.collision.narrow_phase import CONTACT, TOUCH, each_contact, measured
from cubicsim.engine.dofs import rigid, vertices
from cubicsim.engine.dofs.vertices import ALL, DISPLACEMENT, INERTIA, NODES, SOLVED
from cubicsim.engine.events import rebounds
from cubicsim.engine.linear import matrix, subspace, system
from cubicsim.engine.memory import SETTLE, Settling
from cubicsim.engine.potentials import contact, elements
from cubicsim.engine.potentials.contact import Contact
from cubicsim.engine.scene import each_island, each_member, each_mesh
from cubicsim.engine.substeps import POSED
from cubicsim.kernel.loops import either, when
from cubicsim.kernel.tables import real

# Both are zero. It is their derivatives that count.
CHANGE, RESIDUAL = (NODES.table(name, real(3), varies=True) for name in ("change", "imbalance"))


def on_island(routine: Callable[..., None], *first: Contact) -> None:
    each_island(lambda island: when(POSED.kind[island] > 0, lambda: routine(*first, island)))


def at_rest() -> None:
    each_mesh(elements.AT_REST)


def _pose(island: Array) -> None:
    def member(body: Array) -> None:
        CLOCK.left[body], CLOCK.size[body] = stage.left, stage.size

    stage = POSED[island]
    each_member(island, member)
    pairs.each_loaded(island, lambda p: pairs.LAW.__setitem__(p, candidates.law_of(pairs.PAIR[p])))
    substeps.pose(island, stage.left, stage.size, stage.before)


def _place(island: Array) -> None:
    each_member(island, vertices.CARRY)
    ALL.of_island(island, lambda i: (vertices.place(i, DISPLACEMENT[i]), None)[1])


def _project(kind: Contact, island: Array) -> None:
    """The forces, as far as the unknowns can answer them."""

    def member(body: Array) -> None:
        if kind.has_rigid_bodies:
            rigid.only_if_rigid(rigid.resultant, body)
        SOLVED.of_body(body, lambda i: RESIDUAL.__setitem__(i, _within(body, i, matrix.FORCE[i])))

    each_member(island, member)


def _within(body: Array, i: Array, vector: Array) -> Array:
    vector = jnp.where(INERTIA.mass[i] > 0, vector, 0)
    return either(subspace.IS_CONFINED[body] > 0, lambda: subspace.projected(i, vector), lambda: vector)


def _measure(island: Array) -> None:
    each_contact(island, lambda c: TOUCH.__setitem__(c, measured(CONTACT[c], at_end=True)))


def precondition(island: Array) -> None:
    """From FORCE to `cg.X`."""
    system.solve_again(island, 0.0)


def linearise(island: Array) -> None:
    _pose(island)
    _place(island)
    narrow_phase.relist(island, lambda p: pairs.DUAL.multiplier[p] > 0)
    _measure(island)
    system.ASSEMBLE(island)
    contact.LINEARISE(island)
    system.PRECONDITION(island)


def begin(island: Array) -> None:
    each_member(island, lambda body: SETTLE(body, Settling.KEEP.value))
    _pose(island)


def balance(kind: Contact, island: Array) -> None:
    def member(body: Array) -> None:
        def node(i: Array) -> None:
            own = DISPLACEMENT[i]
            DISPLACEMENT[i] = jnp.where(
                INERTIA.mass[i] > 0, lax.stop_gradient(own) + _within(body, i, CHANGE[i]), own
            )

        SOLVED.of_body(body, node)
        if kind.has_rigid_bodies:
            rigid.only_if_rigid(rigid.turn_with_start, body)

    each_member(island, member)
    _place(island)
    _measure(island)
    system.ASSEMBLE(island)
    contact.LINEARISE(island)
    _project(kind, island)


def end(island: Array) -> None:
    substeps.land(island)


def end_step() -> None:
    report.record()
    clocks.end_step()


def linearise_jump(kind: Contact, island: Array) -> None:
    _pose(island)
    rebounds.solve(kind, island)
    rebounds.linearise(kind, island)
    rebounds.weigh(island)
    system.PRECONDITION(island)


def begin_jump(kind: Contact, island: Array) -> None:
    begin(island)
    rebounds.time_the_impact(island)
    _pose(island)
    rebounds.pose(kind, island)


def balance_jump(kind: Contact, island: Array) -> None:
    def member(body: Array) -> None:
        SOLVED.of_body(body, lambda i: rebounds.JUMP.__setitem__(i, _within(body, i, CHANGE[i])))
        if kind.has_rigid_bodies:
            rigid.only_if_rigid(lambda body: rigid.spin_with_frame(body, rebounds.JUMP), body)

    each_member(island, member)
    rebounds.linearise(kind, island)
    _project(kind, island)


def end_jump(kind: Contact, island: Array) -> None:
    rebounds.land(kind, island)
    rebounds.shift(island, -1)
