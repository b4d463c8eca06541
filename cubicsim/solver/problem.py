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
from cubicsim.energy import joints
from cubicsim.energy.elasticity import Elasticity
from cubicsim.energy.element import Given
from cubicsim.linalg.indexing import add_rows, take, weighted_sum
from cubicsim.linalg.vectors import dot, ratio, total
from cubicsim.linalg.wide import Wide
from cubicsim.model import Blend, History, Memory, Model, State
from cubicsim.solver import scripts


class Inputs(NamedTuple):
    forces: Array | None  # (vertices, 3)
    controls: Mapping[str, Array]


class Problem(NamedTuple):
    setting: Setting
    elasticity: Elasticity
    mass: Array
    h: Array
    coasting: Array  # y: the displacement under inertia and outside forces alone
    free: Array  # 1 for each node that the solver moves
    guess: Array  # has the pinned nodes where they must end
    carried: Array  # the displacement of the vertices that have no node
    scripted: Array  # whether anything has a place to be

    def pose(self, displacement: Array) -> Pose:
        vertices = blend(self.setting.model.nodes.to_vertices, displacement) + self.carried
        return Pose(displacement, vertices, jnp.ones_like(self.h))

    def inertial_gradient(self, displacement: Array) -> Array:
        return self.mass / self.h**2 * (displacement - self.coasting)


def blend(weights: Blend, values: Array) -> Array:
    return weighted_sum(values, *weights)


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


def pose_problem(model: Model, state: State, inputs: Inputs, pieces: Array, piece: Array) -> Problem:
    """The problem of one of the equal `pieces` that a step is cut into."""
    values, nodes, bodies = model.values, model.nodes, model.values.bodies
    dt = values.dt / pieces.astype(values.dt.dtype)
    start = Wide(state.time, state._time_remainder).float64()
    end, positions = start + dt, positions_of(state)

    density = bodies.density * bodies.section
    mass = take(density, nodes.body) * nodes.measure
    body_mass = add_rows(jnp.zeros_like(density)[:, None], nodes.body, mass[None])[:, 0]
    acceleration = values.gravity[:, None] + take(ratio(bodies.force, body_mass), nodes.body)
    if inputs.forces is not None:
        acceleration += ratio(gather_forces(model, inputs.forces.T), mass)
    h, drift, velocity = _integrator(state, dt, pieces)
    coasting = blend(nodes.from_vertices, drift + h * velocity) + h**2 * acceleration

    # A pin holds through the step that ends on its time, whichever way that was rounded.
    pinned = end < nodes.pinned_until + 1e-3 * dt
    free = (nodes.measure > 0) & ~pinned
    shifts = scripts.displacements(
        model, positions, end, inputs.controls, 1 / (pieces - piece).astype(jnp.float64)
    )
    has_node = take(nodes.measure, nodes.to_vertices.index[0]) * total(abs(nodes.to_vertices.weight)) > 0
    moves = has_node & take(free, nodes.to_vertices.index[0])
    gain = jnp.where(pieces == 1, _steady(*state._memory.gains), 0)  # a step that was cut has nothing steady
    ahead = blend(nodes.from_vertices, state.velocities.T) + gain
    guess = jnp.where(free, dt * ahead, blend(nodes.from_vertices, shifts))

    room = take(bodies.room, model.surface.body)
    vertex_mass = jnp.where(moves, take(density, model.surface.body) * model.surface.measure, 0)
    planes = scripts.plane_step(model, positions, room, start, end)
    scripted = jnp.any(jnp.where(moves, 0, shifts) != 0) | jnp.any(planes.gap != planes.end_gap)
    return Problem(
        setting=Setting(model, positions, room, vertex_mass, planes, dt),
        elasticity=_elasticity(model, state, inputs, positions, dt),
        mass=mass,
        h=h,
        coasting=coasting,
        free=free.astype(dt.dtype),
        guess=guess,
        carried=jnp.where(has_node, 0, shifts),
        scripted=scripted,
    )


def _steady(last: Array, before: Array) -> Array:
    """As much of the last gain in velocity as the one before it bears out, so that no impact is repeated."""
    return last * jnp.clip(ratio(dot(last, before), dot(last, last)), 0, 1)


def gather_forces(model: Model, on_vertices: Array) -> Array:
    index, weight = model.nodes.to_vertices
    return add_rows(
        jnp.zeros((len(model.nodes.body), 3), weight.dtype), index, weight * on_vertices[:, None]
    ).T


def advance(problem: Problem, state: State, pose: Pose, memory: Memory, pieces: Array) -> State:
    """The state after a displacement."""
    dt, displacement = problem.setting.dt, pose.vertices
    h, drift, _ = _integrator(state, dt, pieces)
    # What follows a script has the script's speed, whatever the integrator.
    velocities = jnp.where(problem.setting.mass > 0, (displacement - drift) / h, displacement / dt)
    positions = problem.setting.positions.shifted(displacement).normalised()
    time = Wide(state.time, state._time_remainder + dt).normalised()
    turned, history = state._joints, state._history
    if memory is not None:
        latest = blend(problem.setting.model.nodes.from_vertices, velocities - state.velocities.T)
        memory = memory._replace(gains=jnp.stack([latest, memory.gains[0]]))
    if "joints" in problem.elasticity.givens:
        turned = joints.position(
            problem.setting.model.elements["joints"].shape,
            problem.elasticity.offsets("joints", pose.nodes),
            turned,
        )
    if history is not None:
        history = History(displacement, state.velocities.T, (pieces == 1).astype(dt.dtype))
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


def _integrator(state: State, dt: Array, pieces: Array) -> tuple[Array, Array, Array]:
    """h, and the displacement and velocity that the past gives the step."""
    velocity, history = state.velocities.T, state._history
    if history is None:
        return dt, jnp.zeros_like(velocity), velocity
    third = jnp.where(pieces == 1, history.weight, 0) / 3
    return dt * (1 - third), third * history.displacement, velocity + third * (velocity - history.velocities)


def _elasticity(model: Model, state: State, inputs: Inputs, positions: Wide, dt: Array) -> Elasticity:
    nodes, values, givens = node_positions(model, positions), model.values, {}
    for name, elements in model.elements.items():
        start = nodes.take(elements.nodes[1:]).minus(nodes.take(elements.nodes[:1])).swapaxes(0, 1)
        material = jax.tree.map(lambda by_body, body=elements.body: take(by_body, body), values.bodies)
        shape = _drive(model, state, inputs, dt) if name == "joints" else elements.shape
        givens[name] = Given(elements.rest, start, shape, material, dt, values.gap)
    return Elasticity(model, givens)


def _drive(model: Model, state: State, inputs: Inputs, dt: Array) -> joints.Drive:
    shape, goal = model.elements["joints"].shape, model.values.motor_goal
    for row, (name, _) in enumerate(model.layout.joints):
        if name is not None and name in inputs.controls:
            goal = goal.at[row].set(inputs.controls[name].astype(goal.dtype))
    goal *= joint_units(model)
    mass = jnp.max(take(model.values.bodies.density, shape.bodies) * shape.volumes, axis=0)
    drive = joints.Drive(shape, mass, state._joints, goal, model.values.motor_force)
    # A motor that holds a load starts as far behind as it ended, or it would creep.
    behind = jax.lax.stop_gradient(state._memory.duals["joints"][0]) / joints.firmness(drive, dt)[1]
    return drive._replace(goal=jnp.where(shape.by_speed, state._joints + goal * dt - behind, goal))
