"""The step's gradient, by the implicit function theorem.

At a converged step the residual R(d, θ) is zero, so the cotangent d̄ of the displacement passes to
the inputs as −(∂R/∂θ)ᵀ y, where (∂R/∂d)ᵀ y = d̄. With κ and friction's limit renewed, ∂R/∂d is not
Newton's symmetric matrix, which only preconditions it here.

Reverse mode can't go through a loop of unknown length, so each chunk of a list is pulled back inside it.
"""

from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from cubicsim.contact import residual
from cubicsim.contact.islands import Islands
from cubicsim.contact.setting import Pose, Setting
from cubicsim.contact.system import Pressed
from cubicsim.energies.elasticity import Duals, Elasticity, by_corner
from cubicsim.linalg import cg, gcr
from cubicsim.linalg.indexing import take
from cubicsim.linalg.ragged import Span
from cubicsim.linalg.vectors import ratio
from cubicsim.model.model import Model, contact_list
from cubicsim.model.state import Contacts, Inputs, Memory, Report, State
from cubicsim.model.values import Values
from cubicsim.solver.controller import Outcome, complete_step
from cubicsim.solver.direction import LinearSystem, Workspace, assemble, by_node, flat
from cubicsim.solver.joints import reported_positions
from cubicsim.solver.problem import Masses, Problem, Substep, advance, energies, pose_problem

T = TypeVar("T")
_RELATIVE = 1e-5  # errors add up over the steps of a rollout
_LIMIT = 150
_INNER_GOAL = cg.Goal(1e-2, decisive=jnp.inf, compliance=30.0)
_INNER_LIMIT = 2000
_NOTHING: Any = None


class Saved(NamedTuple):
    """Of one step."""

    state: State  # before it, without its lists of pairs
    inputs: Inputs
    displacement: Array  # (3, nodes), m
    contacts: Contacts
    length: Array  # (): of `contacts`
    duals: Duals
    trusted: Array  # (), bool: it converged, in one substep

    @staticmethod
    def of(before: State, inputs: Inputs, outcome: Outcome) -> "Saved":
        memory, report = outcome.state._memory, outcome.report
        lean = replace(before, _memory=before._memory._replace(candidates=_NOTHING, contacts=_NOTHING))
        trusted = report.converged & (report.substeps == 1)
        return Saved(
            lean, inputs, outcome.displacement, memory.contacts, memory.length, memory.duals, trusted
        )


class Cotangent(NamedTuple):
    """Of a state."""

    state: State  # without its memory
    traction: Array  # (3, contacts)

    @staticmethod
    def of(bar: State) -> "Cotangent":
        return Cotangent(replace(bar, _memory=_NOTHING), bar._memory.contacts.traction)

    def as_state(self) -> State:
        contacts = Contacts(*[_NOTHING] * len(Contacts._fields))._replace(traction=self.traction)
        return replace(
            self.state, _memory=Memory(*[_NOTHING] * len(Memory._fields))._replace(contacts=contacts)
        )


def reals(tree: T) -> T:
    """The leaves that can have a gradient, with None for the others."""
    return jax.tree.map(lambda a: a if jnp.issubdtype(a.dtype, jnp.floating) else None, tree)


def _over(tree: T, changed: T) -> T:
    return jax.tree.map(lambda a, b: b if a is None else a, changed, tree, is_leaf=lambda a: a is None)


def as_model(model: Model, values_bar: Values) -> Model:
    return replace(jax.tree.map(lambda _: None, model), values=values_bar)


@jax.custom_vjp
def differentiable_step(model: Model, state: State, inputs: Inputs, going: Array) -> tuple[State, Report]:
    """Where `going` is false nothing is computed, and the state stays."""
    return _forward(model, state, inputs, going)[0]


def _forward(model: Model, state: State, inputs: Inputs, going: Array) -> tuple[tuple[State, Report], Any]:
    with jax.enable_x64(True):
        outcome = complete_step(model, state, inputs, going)
        return (outcome.state, outcome.report), (model, Saved.of(state, inputs, outcome))


def _backward(kept: tuple[Model, Saved], bars: tuple[State, Report]) -> tuple[Model, State, Inputs, None]:
    with jax.enable_x64(True):
        values_bar, before_bar, inputs_bar = pull_back(*kept, Cotangent.of(bars[0]), reals(bars[1]))
    return as_model(kept[0], values_bar), before_bar.as_state(), inputs_bar, None


differentiable_step.defvjp(_forward, _backward)


def pull_back(
    model: Model, saved: Saved, after_bar: Cotangent, report_bar: Report
) -> tuple[Values, Cotangent, Inputs]:
    """All is NaN for a step that was cut or didn't converge, and where the adjoint solve doesn't."""
    whole = Substep.whole(model)
    problem = pose_problem(model, saved.state, saved.inputs, Masses.of(model, saved.inputs), whole)
    pose = problem.pose(saved.displacement)
    system = _newton_system(saved, problem, pose)

    def smooth(
        values: Values, state: State, inputs: Inputs, displacement: Array
    ) -> tuple[Any, Any, Any, Array]:
        """The step's results, what its contacts and elements depend on, and the residual without those."""
        varied, inputs = replace(model, values=_over(model.values, values)), _over(saved.inputs, inputs)
        state = replace(state, _memory=saved.state._memory)
        problem = pose_problem(varied, state, inputs, Masses.of(varied, inputs), whole)
        displacement += jnp.where(problem.free > 0, 0, problem.guess - lax.stop_gradient(problem.guess))
        if problem.frames:
            rigid = problem.frames.rigid(displacement)
            displacement = lax.stop_gradient(displacement) + (rigid - lax.stop_gradient(rigid))
        pose = problem.pose(displacement)
        after = advance(problem, state, pose, _NOTHING, whole)
        results = after, energies(problem, after), reported_positions(varied, after)
        elastic = system.elastic * take(ratio(_modulus(varied), _modulus(model)), model.surface.body)
        gradient = problem.inertial_gradient(displacement)
        if problem.frames:  # a load that the body bears gets a moment as the body turns
            gradient -= problem.frames.after(displacement).tangent(system.all_forces) - system.all_forces
        touched = _loose(problem.setting), pose.vertices, elastic
        return (
            results,
            touched,
            (_loose(problem.elasticity), problem.elasticity.placed(displacement)),
            gradient,
        )

    varied = (
        reals(model.values),
        replace(saved.state, _memory=_NOTHING),
        reals(saved.inputs),
        saved.displacement,
    )
    (_, touched, strained, _), pull = jax.vjp(smooth, *varied)
    results_bar = (
        after_bar.state,
        (report_bar.kinetic_energy, report_bar.gravity_energy),
        report_bar.joint_positions,
    )
    direct_bars = results_bar, report_bar.elastic_energy, report_bar.contact_forces, after_bar.traction

    def pull_all(y: Array, direct: Any) -> tuple[Any, ...]:
        """The cotangents of yᵀ·(forces − gradient), plus those that come `direct` from the results."""
        on_vertices = problem.pose(y).vertices - problem.carried
        contact_bar = residual.Forces(on_vertices.T, *direct[2:])
        touched_bar, anchor_bar = _pull_contacts(saved, problem.setting, touched, contact_bar)
        strained_bar = _pull_elements(saved, problem.elasticity, strained, -y, direct[1])
        return *pull((direct[0], touched_bar, strained_bar, -y)), anchor_bar

    def precondition(rhs: Array) -> Array:
        # Cotangents come in any size, and products of them must stay within float32.
        size = jnp.max(abs(rhs))
        unit = cg.solve(system.equations, flat(ratio(rhs, size)), _INNER_GOAL, _INNER_LIMIT).x
        return size * by_node(unit)

    def movable(vectors: Array) -> Array:
        free = problem.free * vectors
        return problem.frames.after(pose.nodes).tangent(free) if problem.frames else free

    def solve(rhs: Array) -> tuple[Array, Array]:
        size, none = jnp.max(abs(rhs)), jax.tree.map(jnp.zeros_like, direct_bars)
        unit, solved = gcr.solve(
            lambda y: -movable(pull_all(y, none)[3]),
            precondition,
            movable,
            ratio(rhs, size),
            _RELATIVE,
            _LIMIT,
        )
        return size * unit, solved & jnp.isfinite(size)

    def turn(count: Array, carry: tuple[Any, Any]) -> tuple[Any, Any]:
        """The first solves for y. The second, of the same code, gives the result."""
        bars = pull_all(carry[0][0], direct_bars)
        return lax.cond(count == 0, lambda: solve(movable(bars[3])), lambda: carry[0]), bars

    start = (
        (jnp.zeros_like(saved.displacement), saved.trusted),
        jax.tree.map(jnp.zeros_like, (*varied, after_bar.traction)),
    )
    (_, solved), (values_bar, state_bar, inputs_bar, _, anchor_bar) = lax.fori_loop(0, 2, turn, start)
    flag = jnp.where(saved.trusted & solved, 1, jnp.nan)
    return jax.tree.map(
        lambda a: a * flag.astype(a.dtype), (values_bar, Cotangent(state_bar, anchor_bar), inputs_bar)
    )


def _modulus(model: Model) -> Array:
    """What each body's elastic Hessian, and so that part of κ, is proportional to."""
    bodies = model.values.bodies
    return jnp.where(bodies.stiffness > 0, bodies.stiffness, bodies.young * bodies.section) * (
        1 + bodies.damping / model.values.dt
    )


def _loose(part: Setting | Elasticity) -> Any:
    """Its numbers that have a gradient."""
    return reals((part.model.values, part._replace(model=_NOTHING)))


def _with_loose(part: Any, loose: Any) -> Any:
    values, changed = _over((part.model.values, part._replace(model=None)), loose)
    return changed._replace(model=replace(part.model, values=values))


def _pull_contacts(saved: Saved, setting: Setting, touched: Any, bar: residual.Forces) -> tuple[Any, Array]:
    def add(span: Span, sums: tuple[Any, Array]) -> tuple[Any, Array]:
        contacts = span.read(saved.contacts)

        def forces(touched: Any, anchor: Array) -> residual.Forces:
            return residual.forces(
                _with_loose(setting, touched[0]), contacts._replace(anchor=anchor), span.used, *touched[1:]
            )

        touched_bar, anchor_bar = jax.vjp(forces, touched, contacts.anchor)[1](
            bar._replace(traction=span.read(bar.traction))
        )
        origin = jnp.where(span.used & (contacts.origin >= 0), contacts.origin, bar.traction.shape[1])
        return jax.tree.map(jnp.add, sums[0], touched_bar), sums[1].at[:, origin].add(anchor_bar, mode="drop")

    zeros = jax.tree.map(jnp.zeros_like, (touched, saved.contacts.traction))
    return contact_list(setting.model, saved.length).fold(add, zeros)


def _pull_elements(
    saved: Saved, elasticity: Elasticity, strained: Any, gradient_bar: Array, energy_bar: Array
) -> Any:
    def add(name: str, damping: Array | None, span: Span, sums: Any) -> Any:
        bar = take(gradient_bar, span.view(elasticity.model.elements[name].nodes))

        def paired(strained: Any) -> Array:
            varied = _with_loose(elasticity, strained[0])
            response, scale = varied.respond(name, span, strained[1], saved.duals, damping, converged=True)
            terms = jnp.sum(bar * by_corner(response, scale), axis=(0, 1))
            if damping is not None:
                terms += jnp.where(damping, 0, energy_bar) * response.energy
            return jnp.sum(jnp.where(span.used, terms, 0))

        return jax.tree.map(jnp.add, sums, jax.grad(paired)(strained))

    return elasticity.fold(add, jax.tree.map(jnp.zeros_like, strained))


def _newton_system(saved: Saved, problem: Problem, pose: Pose) -> LinearSystem:
    def pressed(span: Span) -> Pressed:
        contacts = span.read(saved.contacts)
        return Pressed(span.index, contacts, residual.touch_of(problem.setting, contacts, pose.vertices))

    workspace = Workspace.of(problem, saved.contacts)
    sums, buffers = problem.elasticity.evaluate(pose.nodes, saved.duals, workspace.elastic)
    workspace, islands = workspace._replace(elastic=buffers), Islands.one(problem.setting.model)
    return assemble(problem, pose, sums.gradient, saved.length, pressed, workspace, islands)
