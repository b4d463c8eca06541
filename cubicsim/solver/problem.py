"""One step's incremental potential, as a function of the nodes' displacement d:

    (d − y)ᵀ M (d − y) / 2h² + elasticity(d) + barriers(d) + friction(d)

Backward Euler and BDF2 differ only in h and y.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.contact.setting import Pose, Setting
from cubicsim.energies import joints
from cubicsim.energies.elasticity import Elasticity
from cubicsim.energies.element import Given
from cubicsim.linalg.double_float import Wide
from cubicsim.linalg.indexing import add_rows, take
from cubicsim.linalg.vectors import dot, ratio, total
from cubicsim.model.model import Blend, History, Memory, Model, State
from cubicsim.solver import scripts
from cubicsim.solver.rigid import Frames

# In ranges a second. A pair that starts within the barrier's range has at first only its own gap for a
# range, so that the barrier holds no energy that nothing put there.
_OPENING = 10
_STABLE_GROWTH = 2.4  # of a substep over the last; past 1 + √2 BDF2 must start afresh


class Inputs(NamedTuple):
    forces: Array | None  # (vertices, 3)
    controls: Mapping[str, Array]


class Substep(NamedTuple):
    """As shares of the step."""

    size: Array
    left: Array  # when it begins

    @staticmethod
    def whole(model: Model) -> "Substep":
        return Substep(*[jnp.ones_like(model.values.dt)] * 2)


class Problem(NamedTuple):
    setting: Setting
    elasticity: Elasticity
    mass: Array
    h: Array
    frames: Frames | None  # of the rigid bodies, when the substep began
    momentum: Array | None  # their angular momentum, for a unit mass
    turn: Array  # the most that one of them would turn in free flight, in radians
    flight: Array  # the displacement under inertia alone
    coasting: Array  # y: the same with outside forces
    free: Array  # 1 for each node that the solver moves
    guess: Array  # has the pinned nodes where they must end
    carried: Array  # the displacement of the vertices that have no node
    scripted: Array  # whether anything has a place to be

    def pose(self, displacement: Array) -> Pose:
        vertices = blend(self.setting.model.nodes.to_vertices, displacement) + self.carried
        return Pose(displacement, vertices, jnp.ones_like(self.h))

    def moved(self, displacement: Array, move: Array) -> Array:
        return self.frames.moved(displacement, move) if self.frames else displacement + move

    def inertial_gradient(self, displacement: Array) -> Array:
        return self.mass / self.h**2 * (displacement - self.coasting)


def blend(weights: Blend, values: Array) -> Array:
    """The weights sum to 1 or to 0. Applied to differences, their rounding strains no body that travels."""
    terms = take(values, weights.index)
    first = terms[:, 0]
    others = (weight * (terms[:, k] - first) for k, weight in enumerate(weights.weight) if k)
    return total([jnp.where(total(weights.weight) > 0.5, first, 0), *others])


def positions_of(state: State) -> Wide:
    return Wide(state.positions.T, state._remainder.T)


def node_positions(model: Model, positions: Wide) -> Wide:
    index, weight = model.nodes.from_vertices
    first = positions.take(index[0])
    value, remainder = (
        jnp.where(model.nodes.measure > 0, part, fixed)
        for part, fixed in zip(first, model.nodes.offset, strict=True)
    )
    for others, share in zip(index[1:], weight[1:], strict=True):
        remainder += share * positions.take(others).minus(first)
    return Wide(value, remainder)


def pose_problem(model: Model, state: State, inputs: Inputs, substep: Substep) -> Problem:
    values, nodes, bodies = model.values, model.nodes, model.values.bodies
    dt, share = values.dt * substep.size, substep.size / substep.left
    start = Wide(state.time, state._time_remainder).float64()
    end, positions = start + dt, positions_of(state)

    density = bodies.density * bodies.section
    mass = take(density, nodes.body) * nodes.measure
    body_mass = add_rows(jnp.zeros_like(density)[:, None], nodes.body, mass[None])[:, 0]
    acceleration = values.gravity[:, None] + take(ratio(bodies.force, body_mass), nodes.body)
    if inputs.forces is not None:
        acceleration += ratio(gather_forces(model, inputs.forces.T), mass)
    h, past, drift, velocity = _integrator(state, dt, substep)
    at_nodes, flight = node_positions(model, positions), blend(nodes.from_vertices, drift + h * velocity)
    gain = h**2 * _steady(*state._memory.accelerations)
    frames, momentum, turn, ahead = None, None, jnp.zeros_like(dt), flight + gain
    if model.rigid:
        frames = Frames.of(model.rigid, at_nodes)
        momentum = frames.momentum(blend(nodes.from_vertices, state.velocities.T))
        turning, angles = frames.flight(flight, dt * momentum)
        # BDF2 extrapolates the nodes of a rigid body as it does any others, which keeps its second order.
        flight = jnp.where(past > 0, flight, turning)
        turn, ahead = jnp.max(angles), frames.moved(turning, flight - turning + gain)

    # A pin holds through the step that ends on its time, whichever way that was rounded.
    pinned = end < nodes.pinned_until + 1e-3 * dt
    free = (nodes.measure > 0) & ~pinned
    shifts = scripts.displacements(model, positions, end, inputs.controls, share)
    has_node = take(nodes.measure, nodes.to_vertices.index[0]) * total(abs(nodes.to_vertices.weight)) > 0
    moves = has_node & take(free, nodes.to_vertices.index[0])
    guess = jnp.where(free, ahead, blend(nodes.from_vertices, shifts))

    room = take(bodies.room, model.surface.body)
    vertex_mass = jnp.where(moves, take(density, model.surface.body) * model.surface.measure, 0)
    planes = scripts.plane_step(model, positions, room, start, end)
    scripted = jnp.any(jnp.where(moves, 0, shifts) != 0) | jnp.any(planes.gap != planes.end_gap)
    opened = model.surface.start_gap + _OPENING * values.gap * jnp.maximum(end, 0).astype(dt.dtype)
    return Problem(
        setting=Setting(model, positions, room, vertex_mass, planes, dt, opened),
        elasticity=_elasticity(model, state, inputs, at_nodes, dt, share),
        mass=mass,
        h=h,
        frames=frames,
        momentum=momentum,
        turn=turn,
        flight=flight,
        coasting=flight + h**2 * acceleration,
        free=free.astype(dt.dtype),
        guess=guess,
        carried=jnp.where(has_node, 0, shifts),
        scripted=scripted,
    )


def _steady(last: Array, before: Array) -> Array:
    """As much of the last acceleration as the one before it bears out, so that no impact is repeated."""
    return last * jnp.clip(ratio(dot(last, before), dot(last, last)), 0, 1)


def gather_forces(model: Model, on_vertices: Array) -> Array:
    index, weight = model.nodes.to_vertices
    return add_rows(
        jnp.zeros((len(model.nodes.body), 3), weight.dtype), index, weight * on_vertices[:, None]
    ).T


def advance(
    problem: Problem, state: State, pose: Pose, memory: Memory, substep: Substep, error: Array | None = None
) -> State:
    """The state after a displacement. `error` is taken from the nodes' velocities."""
    model, dt, displacement = problem.setting.model, problem.setting.dt, pose.vertices
    h, past, drift, _ = _integrator(state, dt, substep)
    # What follows a script has the script's speed, whatever the integrator.
    velocities = jnp.where(problem.setting.mass > 0, (displacement - drift) / h, displacement / dt)
    amends = [] if error is None else [-error]
    if frames := problem.frames:
        assert problem.momentum is not None
        chords = (pose.nodes - blend(model.nodes.from_vertices, drift)) / h
        momentum = frames.landing(problem.momentum, problem.flight, pose.nodes, h)
        amends.append(jnp.where(past > 0, 0, frames.after(pose.nodes).spinning(chords, momentum) - chords))
    if amends:
        velocities += blend(model.nodes.to_vertices, total(amends))
    positions = problem.setting.positions.shifted(displacement).normalised()
    time = Wide(state.time, state._time_remainder + dt).normalised()
    turned, history = state._joints, state._history
    if memory is not None:
        latest = (pose.nodes - problem.flight) / h**2
        memory = memory._replace(accelerations=jnp.stack([latest, memory.accelerations[0]]))
    if "joints" in problem.elasticity.givens:
        drive = problem.elasticity.givens["joints"].shape
        turned = joints.position(
            drive.shape, problem.elasticity.offsets("joints", pose.nodes), drive.position
        )
    if history is not None:
        history = History(displacement, state.velocities.T, substep.size)
    return replace(
        state,
        positions=positions.value.T,
        velocities=velocities.T,
        time=time.value,
        _remainder=positions.remainder.T,
        _time_remainder=time.remainder,
        _joints=turned,
        _history=history,
        _memory=memory,
    )


def energies(problem: Problem, state: State, pose: Pose) -> tuple[Array, Array, Array]:
    """Kinetic, elastic and gravitational, of the state that `pose` led to."""
    model = problem.setting.model
    velocity = blend(model.nodes.from_vertices, state.velocities.T)
    height = -dot(model.values.gravity[:, None], blend(model.nodes.from_vertices, state.positions.T))
    return (
        jnp.sum(0.5 * problem.mass * dot(velocity, velocity)),
        problem.elasticity.energy(pose.nodes),
        jnp.sum(problem.mass * height),
    )


def joint_units(model: Model) -> Array:
    """Radians or metres for each of the degrees or metres that users give."""
    if "joints" not in model.elements:
        return jnp.ones_like(model.values.motor_goal)
    return jnp.where(
        model.elements["joints"].shape.turns, np.pi / 180, jnp.ones_like(model.values.motor_goal)
    )


def _integrator(state: State, dt: Array, substep: Substep) -> tuple[Array, Array, Array, Array]:
    """h, the weight of the substep before, and the displacement and velocity that the past gives this one."""
    velocity, history = state.velocities.T, state._history
    if history is None:
        return dt, jnp.zeros_like(dt), jnp.zeros_like(velocity), velocity
    growth = ratio(substep.size, history.weight)
    growth = jnp.where(growth < _STABLE_GROWTH, growth, 0)
    past = growth**2 / (1 + 2 * growth)
    h = dt * (1 + growth) / (1 + 2 * growth)
    return h, past, past * history.displacement, velocity + past * (velocity - history.velocities)


def _elasticity(
    model: Model, state: State, inputs: Inputs, nodes: Wide, dt: Array, share: Array
) -> Elasticity:
    values, givens = model.values, {}
    for name, elements in model.elements.items():
        start = nodes.take(elements.nodes[1:]).minus(nodes.take(elements.nodes[:1])).swapaxes(0, 1)
        material = jax.tree.map(lambda by_body, body=elements.body: take(by_body, body), values.bodies)
        shape = _drive(model, state, inputs, start, share) if name == "joints" else elements.shape
        carried = jax.lax.stop_gradient(state._memory.duals.get(name))
        givens[name] = Given(
            elements.rest, start, shape, material, dt, values.dt, values.gap, carried=carried
        )
    return Elasticity(model, givens)


def _drive(model: Model, state: State, inputs: Inputs, start: Array, share: Array) -> joints.Drive:
    shape, goal = model.elements["joints"].shape, model.values.motor_goal
    for row, (name, _) in enumerate(model.layout.joints):
        if name is not None and name in inputs.controls:
            goal = goal.at[row].set(inputs.controls[name].astype(goal.dtype))
    mass = jnp.max(take(model.values.bodies.density, shape.bodies) * shape.volumes, axis=0)
    position = joints.starting_position(shape, start, state._joints)
    return joints.Drive(shape, mass, position, goal * joint_units(model), share, model.values.motor_force)
