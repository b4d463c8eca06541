"""The step's gradient, by the implicit function theorem.

At a converged step the residual R(d, θ) is zero, so the cotangent d̄ of the displacement passes to
the inputs as −(∂R/∂θ)ᵀ y, where (∂R/∂d)ᵀ y = d̄. With κ and friction's load renewed, ∂R/∂d is not
Newton's symmetric matrix, which only preconditions it here.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from cubicsim.contact import residual
from cubicsim.contact.setting import Pose, Setting
from cubicsim.contact.system import Pressed, empty_rows
from cubicsim.linalg import cg, gcr
from cubicsim.linalg.indexing import take
from cubicsim.linalg.ragged import Span, over_chunks
from cubicsim.linalg.vectors import ratio
from cubicsim.model.model import Contacts, Model, Report, State
from cubicsim.solver.controller import complete_step
from cubicsim.solver.direction import assemble
from cubicsim.solver.problem import Inputs, Problem, Substep, advance, energies, joint_units, pose_problem

_RELATIVE = 1e-5  # errors add up over the steps of a rollout
_LIMIT = 150
_INNER_GOAL = cg.Goal(1e-2, decisive=jnp.inf, compliance=30.0)
_INNER_LIMIT = 2000


class _Saved(NamedTuple):
    model: Model
    state: State  # without its candidates
    inputs: Inputs
    displacement: Array
    contacts: Contacts
    length: Array
    duals: dict[str, Array]
    trusted: Array


@jax.custom_vjp
def differentiable_step(model: Model, state: State, inputs: Inputs, going: Array) -> tuple[State, Report]:
    """Where `going` is false nothing is computed, and the state stays."""
    return _forward(model, state, inputs, going)[0]


def _forward(model: Model, state: State, inputs: Inputs, going: Array) -> tuple[tuple[State, Report], _Saved]:
    with jax.enable_x64(True):
        outcome = complete_step(model, state, inputs, going)
    memory, nothing = outcome.state._memory, None
    lean = replace(state, _memory=state._memory._replace(candidates=nothing, contacts=nothing))  # type: ignore[arg-type]
    saved = _Saved(
        model,
        lean,
        inputs,
        outcome.displacement,
        memory.contacts,
        memory.length,
        memory.duals,
        outcome.report.converged & (outcome.report.substeps == 1),
    )
    return (outcome.state, outcome.report), saved


def _backward(saved: _Saved, cotangents: tuple[State, Report]) -> tuple[Any, Any, Any, None]:
    with jax.enable_x64(True):
        model_bar, state_bar, inputs_bar, grip_bar, solved = _pull_back(saved, *cotangents)
        flag = jnp.where(saved.trusted & solved, 1, jnp.nan)

        def flagged(tree: Any) -> Any:
            return jax.tree.map(
                lambda a: a * flag.astype(a.dtype) if a.dtype != jax.dtypes.float0 else None, tree
            )

        nothing = jax.tree.map(lambda _: None, cotangents[0]._memory)
        memory_bar = nothing._replace(contacts=nothing.contacts._replace(grip=grip_bar))
        return flagged(model_bar), flagged(replace(state_bar, _memory=memory_bar)), flagged(inputs_bar), None


differentiable_step.defvjp(_forward, _backward)


def _pull_back(
    saved: _Saved, state_bar: State, report_bar: Report
) -> tuple[Model, State, Inputs, Array, Array]:
    whole = Substep.whole(saved.model)
    problem = pose_problem(saved.model, saved.state, saved.inputs, whole)
    pose = problem.pose(saved.displacement)
    system = _newton_system(saved, problem, pose)
    modulus = lax.stop_gradient(_modulus(saved.model))

    def smooth(model: Model, state: State, inputs: Inputs, displacement: Array) -> tuple[Any, Any, Array]:
        """The step's results, what its contacts depend on, and the residual without them."""
        problem = pose_problem(model, state, inputs, whole)
        displacement += jnp.where(problem.free > 0, 0, problem.guess - lax.stop_gradient(problem.guess))
        if problem.frames:
            rigid = problem.frames.rigid(displacement)
            displacement = lax.stop_gradient(displacement) + (rigid - lax.stop_gradient(rigid))
        pose = problem.pose(displacement)
        after = advance(problem, state, pose, None, whole)  # type: ignore[arg-type]
        results = after, energies(problem, after, pose), after._joints / joint_units(model)
        elastic = system.elastic * take(ratio(_modulus(model), modulus), model.surface.body)
        gradient = problem.inertial_gradient(displacement) + problem.elasticity.gradient(
            displacement, saved.duals
        )
        if problem.frames:  # a load that the body bears gets a moment as the body turns
            gradient -= problem.frames.after(displacement).tangent(system.loads) - system.loads
        return results, (_loose(problem.setting), pose.vertices, elastic), gradient

    outputs, pull = jax.vjp(smooth, saved.model, saved.state, saved.inputs, saved.displacement)
    energies_bar = report_bar.kinetic_energy, report_bar.elastic_energy, report_bar.gravity_energy
    results_bar = replace(state_bar, _memory=None), energies_bar, report_bar.joint_positions  # type: ignore[arg-type]
    no_results = jax.tree.map(jnp.zeros_like, results_bar)
    grip_bar = state_bar._memory.contacts.grip

    def pull_all(multiplier: Array, direct: Array) -> tuple[Any, ...]:
        """The cotangents of multiplierᵀ·(forces − gradient), plus `direct` times those of the results."""
        on_vertices = problem.pose(multiplier).vertices - problem.carried
        contact_bar = residual.Forces(on_vertices.T, direct * report_bar.contact_forces, direct * grip_bar)
        touched_bar, anchor_bar = _pull_contacts(saved, problem.setting, outputs[1], contact_bar)
        scaled = jax.tree.map(lambda bar, zero: zero + direct * bar, results_bar, no_results)
        return *pull((scaled, touched_bar, -multiplier)), anchor_bar

    def precondition(rhs: Array) -> Array:
        # Cotangents come in any size, and products of them must stay within float32.
        size = jnp.max(abs(rhs))
        unit = cg.solve(system.matrix, system.precondition, ratio(rhs, size), _INNER_GOAL, _INNER_LIMIT).x
        return size * unit

    def movable(vectors: Array) -> Array:
        free = problem.free * vectors
        return problem.frames.after(pose.nodes).tangent(free) if problem.frames else free

    zero, one = jnp.zeros_like(problem.h), jnp.ones_like(problem.h)
    rhs = movable(pull_all(jnp.zeros_like(saved.displacement), one)[3])
    size = jnp.max(abs(rhs))
    unit, solved = gcr.solve(
        lambda y: -movable(pull_all(y, zero)[3]), precondition, ratio(rhs, size), _RELATIVE, _LIMIT
    )
    model_bar, before_bar, inputs_bar, _, anchor_bar = pull_all(size * unit, one)
    return model_bar, before_bar, inputs_bar, anchor_bar, solved & jnp.isfinite(size)


def _modulus(model: Model) -> Array:
    """What each body's elastic Hessian, and so that part of κ, is proportional to."""
    bodies = model.values.bodies
    return jnp.where(bodies.stiffness > 0, bodies.stiffness, bodies.young * bodies.section) * (
        1 + bodies.damping / model.values.dt
    )


def _loose(setting: Setting) -> tuple[Any, ...]:
    """The parts of a setting that have a gradient."""
    values = setting.model.values
    return (values.gap, values.friction, values.bodies.friction, values.pair_friction), *setting[1:]


def _with_loose(setting: Setting, loose: tuple[Any, ...]) -> Setting:
    (gap, friction, own, special), values = loose[0], setting.model.values
    values = values._replace(
        gap=gap, friction=friction, bodies=values.bodies._replace(friction=own), pair_friction=special
    )
    return Setting(replace(setting.model, values=values), *loose[1:])


def _pull_contacts(saved: _Saved, setting: Setting, touched: Any, bar: residual.Forces) -> tuple[Any, Array]:
    """Reverse mode can't go through a loop of unknown length, so each chunk is pulled back inside it."""
    capacity = saved.model.layout.capacity.contacts

    def add(span: Span, sums: tuple[Any, Array]) -> tuple[Any, Array]:
        contacts = span.read(saved.contacts)

        def forces(touched: Any, anchor: Array) -> residual.Forces:
            return residual.forces(
                _with_loose(setting, touched[0]), contacts._replace(anchor=anchor), span.used, *touched[1:]
            )

        touched_bar, anchor_bar = jax.vjp(forces, touched, contacts.anchor)[1](
            bar._replace(grip=span.read(bar.grip))
        )
        origin = jnp.where(span.used & (contacts.origin >= 0), contacts.origin, capacity)
        return jax.tree.map(jnp.add, sums[0], touched_bar), sums[1].at[:, origin].add(anchor_bar, mode="drop")

    zeros = jax.tree.map(jnp.zeros_like, (touched, saved.contacts.grip))
    return over_chunks(saved.length, capacity, saved.model.layout.chunk(capacity), add, zeros)


def _newton_system(saved: _Saved, problem: Problem, pose: Pose) -> Any:
    def pressed(span: Span) -> Pressed:
        contacts = span.read(saved.contacts)
        return Pressed(span.index, contacts, residual.touch_of(problem.setting, contacts, pose.vertices))

    return assemble(
        problem, pose, saved.duals, saved.length, pressed, empty_rows(saved.model, saved.contacts)
    )
