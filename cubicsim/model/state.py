"""What changes from step to step, what a step is given, and what it reports: plain pytrees."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.base.errors import SceneError
from cubicsim.engine.potentials.motors import MOTION_OF, JointMotion
from cubicsim.kernel.tables import Table
from cubicsim.xla.calling import namespace

Arrays = dict[str, Any]  # the rows of some of the engine's tables, by their names


def name_of(table: Table) -> str:
    return table.place.layout.name


_JOINTS = name_of(MOTION_OF.latest)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class State:
    """All that changes: `positions` and `velocities`, both (vertices, 3), and `time`."""

    positions: Array  # (vertices, 3), m
    velocities: Array  # (vertices, 3), m/s
    time: Array  # (), s
    _remainder: Array  # (vertices, 3), m: what rounding took from the positions
    _time_remainder: Array  # (), s
    _edits: Array  # (4,): as `entering.Edits`, which the next step acts on
    _tables: Arrays

    def replace(self, *, positions: Any = None, velocities: Any = None, time: Any = None) -> "State":
        """A copy with other positions, velocities or time, which may be traced.

        New positions release friction, adhesion and the motors' forces. With a time too, hinges forget
        their turns, and materials what has happened to them.
        """
        changes: dict[str, Any] = {}
        if positions is not None:
            changes["positions"], changes["_remainder"] = _like(self.positions, positions, "positions")
        if velocities is not None:
            changes["velocities"] = _like(self.velocities, velocities, "velocities")[0]
        if changes and _JOINTS in self._tables:
            kept = np.arange(len(JointMotion._fields)) < (positions is None or time is None)
            with jax.enable_x64(True):
                changes["_tables"] = self._tables | {_JOINTS: self._tables[_JOINTS] * kept}
        if time is not None:
            changes["time"], changes["_time_remainder"] = _like(self.time, time, "time")
        given = (
            positions is not None,
            velocities is not None,
            time is not None,
            positions is not None and time is not None,
        )
        return replace(self, _edits=self._edits | np.array(given, np.int32), **changes)

    @property
    def _joints(self) -> JointMotion:
        """Each field is (..., joints)."""
        rows = self._tables.get(_JOINTS, np.zeros((0, len(JointMotion._fields))))
        return JointMotion._make(rows[..., k] for k in range(rows.shape[-1]))

    def _with_turns(self, positions: Any) -> "State":
        """With these joint positions, from which hinges count their turns."""
        if _JOINTS not in self._tables:
            return self
        with jax.enable_x64(True):
            rows = self._tables[_JOINTS]
            rows = namespace(rows, positions).concatenate(
                [positions[:, None].astype(rows.dtype), rows[:, 1:]], 1
            )
        return replace(self, _tables=self._tables | {_JOINTS: rows})


def _like(old: Array, new: Any, name: str) -> tuple[Array, Array]:
    """`new` in the type and shape of `old`, and what rounding took from it."""
    with jax.enable_x64(True):
        whole = jnp.asarray(new)
        try:
            whole = jnp.broadcast_to(whole, old.shape)
        except ValueError:
            raise SceneError(f"{name} must have the shape {old.shape}, not {whole.shape}") from None
        rounded = whole.astype(old.dtype)
        if whole.dtype != jnp.float64:
            return rounded, jnp.zeros_like(rounded)
        return rounded, jax.lax.stop_gradient(whole - jax.lax.optimization_barrier(rounded)).astype(old.dtype)


class Inputs(NamedTuple):
    """What a caller gives the steps. Values are None, or have one row for all steps or a row for each."""

    forces: Any  # (rows, vertices, 3), N
    targets: Any  # (rows, vertices, 3), float64, m: where a vertex ends the step
    goals: Any  # (rows, joints, 1)
    is_pushed: Any  # (vertices,), 1 or 0: whether each has a force
    is_controlled: Any  # likewise, a target
    is_steered: Any  # (joints,): a goal

    @property
    def pairs(self) -> list[tuple[Any, Any]]:
        return list(zip(self[:3], self[3:], strict=True))


class Report(NamedTuple):
    """What a step did. `status` is a `Status`; store/chunk.py explains the counts."""

    status: Array  # ()
    converged: Array  # (), bool
    newton_iterations: Array  # ()
    cg_iterations: Array  # ()
    contacts: Array  # ()
    min_gap: Array  # m
    float64_fallbacks: Array  # ()
    pair_fallbacks: Array  # ()
    substeps: Array  # ()
    kinetic_energy: Array  # J
    elastic_energy: Array  # J
    gravity_energy: Array  # J
    contact_forces: Array  # (bodies, 3), N, in the scene's order
    joint_positions: Array  # (joints,), degrees or m
    capacity_needed: Array  # (), private: what `grow` reads
    joint_forces: Array  # (joints, 6), N and N·m: on each joint's first body, about the joint's point
    motor_forces: Array  # (joints,), N or N·m


class Trajectory(NamedTuple):
    """A row for each step."""

    times: Array  # (steps,), s
    positions: Array  # (steps, vertices, 3), m
    velocities: Array  # (steps, vertices, 3), m/s
    reports: Report
