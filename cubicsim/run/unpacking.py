"""From what the compiled loop recorded to the frames, figures and checkpoints that the host keeps."""

from typing import Any

import jax
import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.base.status import Status
from cubicsim.description.description import Description
from cubicsim.linalg.cg import condition_number
from cubicsim.model.model import Capacity, Model, State
from cubicsim.solver.memory import resized
from cubicsim.solver.trail import Trail
from cubicsim.store.chunk import STATS, Chunk, Failure, FrameData, Waypoints

_JOINT_DUALS = "memory.duals['joints']"
_ADDED = "memory.duals['stitches']", "memory.accelerations", "memory.halvings"


def first_frame(description: Description, state: State) -> FrameData:
    positions = np.concatenate([body.mesh.points for body in description.bodies])[None]
    velocities = np.asarray(state.velocities)[None]
    none = np.zeros_like(velocities)
    gaps = np.full_like(none[..., 0], description.settings.gap)
    forces, joints = (
        np.zeros(shape, none.dtype)
        for shape in ((1, len(description.order), 3), (1, len(description.joints)))
    )
    return FrameData(np.zeros(1), positions, velocities, forces, none, none, gaps, joints)


def chunk_of(description: Description, records: Any, first: int, failure: Failure | None) -> Chunk:
    """`records` is a Record of NumPy arrays, of the steps that follow the `first` steps."""
    settings, report = description.settings, records.report
    numbers = first + 1 + np.arange(len(report.status))
    kept = numbers % settings.steps_per_frame == 0
    row_of = {name: row for row, name in enumerate(description.order)}
    rows = [row_of[body.name] for body in description.bodies]
    rows += [row_of[plane.name] for plane in description.planes]
    forces, offsets, gaps = (field[kept] for field in records.contacts)
    frames = FrameData(
        numbers[kept] * settings.dt,
        records.positions[kept].astype(np.float64) + records.remainder[kept],
        records.velocities[kept],
        report.contact_forces[kept][:, rows],
        forces,
        offsets,
        gaps,
        report.joint_positions[kept],
    )
    condition = np.ones(len(numbers))
    for step in np.flatnonzero(records.coefficients[:, 0, 1] > 0):  # one iteration estimates nothing
        condition[step] = condition_number(records.coefficients[step])
    stats = {name: condition if name == "condition" else getattr(report, name) for name in STATS}
    return Chunk(frames, stats, failure)


def waypoints_of(description: Description, trail: Trail, first: int, done: int) -> Waypoints:
    """Of the `done` steps that follow the `first` steps, and not of one that failed after them."""
    times = np.asarray(trail.times)[: int(trail.length)]
    times = times[times < done]
    positions = (
        np.asarray(trail.positions)[: len(times)] if len(times) else np.zeros((0, *trail.positions.shape[1:]))
    )
    return Waypoints((first + times) * description.settings.dt, positions.copy())


def failure_of(description: Description, last: Any, steps_done: int) -> Failure:
    """`last` is the outcome of the step that failed."""
    status, now = Status(int(last.report.status)), steps_done * description.settings.dt
    if status == Status.NOT_FINITE:
        return Failure(status, now, (), None)
    names = dict.fromkeys(description.order[row] for row in last.culprits)
    return Failure(status, now, tuple(names), tuple(last.place.tolist()))


def checkpoint_of(model: Model, state: State, steps_done: int) -> dict[str, np.ndarray]:
    arrays = {name: np.asarray(leaf) for name, leaf in named_leaves(state).items()}
    return arrays | {"steps_done": np.array(steps_done), "capacity": np.array(model.layout.capacity)}


def restored(model: Model, start: State, checkpoint: dict[str, np.ndarray]) -> tuple[Model, State]:
    """The state in a checkpoint. All of it is restored, or the run does not resume."""
    model, start = resized(model, start, Capacity(*checkpoint["capacity"].tolist()))
    fresh, stored = named_leaves(start), dict(checkpoint)
    # The first release kept only a motor's force for each joint, and nothing for a seam or of accelerations.
    if (duals := stored.get(_JOINT_DUALS)) is not None:
        stored[_JOINT_DUALS] = np.pad(duals, ((len(fresh[_JOINT_DUALS]) - len(duals), 0), (0, 0)))
    stored = {name: fresh[name] for name in _ADDED if name in fresh} | stored
    for name, leaf in fresh.items():
        if name not in stored or stored[name].shape != leaf.shape:
            raise SceneError(f"cannot resume: the checkpoint's {name!r} is missing or does not fit the scene")
    return model, jax.tree.unflatten(jax.tree.structure(start), [stored[name] for name in fresh])


def named_leaves(state: State) -> dict[str, Any]:
    return {jax.tree_util.keystr(path).lstrip("._"): leaf for path, leaf in jax.tree.leaves_with_path(state)}
