"""What stays the same through a run."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.base.errors import SceneError
from cubicsim.base.messages import nearest
from cubicsim.building.setup import Setup
from cubicsim.building.values import Values
from cubicsim.description.description import Description
from cubicsim.engine.dofs.vertices import MOTION, REMAINDER, VALUE
from cubicsim.engine.events.tears import TORN
from cubicsim.model.blueprint import Blueprint
from cubicsim.model.changes import changed
from cubicsim.model.contacts import ContactPoints, contact_points
from cubicsim.model.placing import Wanted, placed
from cubicsim.model.state import State, name_of
from cubicsim.model.views import BodyView, JointView
from cubicsim.xla.calling import is_traced, namespace

if TYPE_CHECKING:
    from cubicsim.model.kinematics import JointPositions

PAIRS_A_CONTACT = 6  # candidate pairs that a state has room for


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Model:
    """All that stays the same through a run. Only its methods are public."""

    values: Values
    tables: tuple[Array, ...]  # those of the engine that follow from the values
    blueprint: Blueprint = field(metadata={"static": True})
    capacity: int = field(metadata={"static": True})  # its states' rows of pairs

    def body(self, name: str) -> BodyView:
        """Where a body is in the state's and the report's arrays. A rigid one has a pose and a twist too."""
        own = self.blueprint
        rows = dict(own.rig.landmarks) | {each: row for row, each in enumerate(own.setup.description.order)}
        if name not in rows:
            raise SceneError(f"there is no body {name!r}{nearest(name, [*rows])}")
        view = BodyView(np.arange(*self._span(rows[name])), rows[name])
        view._name, view._skeleton, view._rig = name, own.skeleton, own.rig
        return view

    def joint(self, name: str | int) -> JointView:
        """A joint's position, speed and forces. One without a name goes by its number."""
        column = self.blueprint.rig.column(name)
        assert self.blueprint.skeleton is not None
        return JointView(self.blueprint.skeleton, self.blueprint.rig, column)

    def place(
        self,
        state: State,
        *,
        joints: Mapping[str, Any] | None = None,
        speeds: Mapping[str, Any] | None = None,
        poses: Mapping[str, Any] | None = None,
        twists: Mapping[str, Any] | None = None,
    ) -> State:
        """A state with other joint positions and speeds, and rigid bodies' poses and twists, by name.

        What is jointed or attached moves along. The numbers may be traced, and nothing is checked for
        intersections.
        """
        spans = [self._span(row) for row in range(len(self.blueprint.sources))]
        wanted = Wanted(joints or {}, speeds or {}, poses or {}, twists or {})
        return placed(self.blueprint.skeleton, self.blueprint.rig, spans, state, wanted)

    def contacts(self, state: State, body: str | None = None, other: str | None = None) -> ContactPoints:
        """The contacts that the last step ended with: all, or those on `body`, or only those with `other`."""
        rows = [None if name is None else self.body(name).row for name in (body, other)]
        self.blueprint.check(state)
        return contact_points(
            state, np.argsort(self.blueprint.sources)[self.blueprint.setup.nodes.source], *rows
        )

    def force_between(self, state: State, body: str, other: str) -> Array:
        """The contact force on `body` from `other` as the last step ended, normal and friction, in N."""
        return self.contacts(state, body, other).forces.sum(axis=-2)

    def sense(self, state: State, name: str) -> Any:
        """What a sensor reads: a `CameraImage`, a `PadForces`, a `Wrench` or an `Inertial`."""
        self.blueprint.check(state)
        return self.blueprint.sensors.read(
            name, state, dict(zip(self.blueprint.derived, self.tables, strict=True))
        )

    def inverse_kinematics(
        self, state: State, link: str, position: Any, rotation: Any = None
    ) -> "JointPositions":
        """The joint positions, by name and within their limits, that bring a link's frame to a pose.

        The search begins at the state's own. A result that has not `reached` it is the nearest found.
        """
        from cubicsim.model.kinematics import solved

        (own := self.blueprint).check(state)
        return solved(own.skeleton, own.rig, own.setup.description.joints, state, link, position, rotation)

    @jax.enable_x64(True)
    def spins(self, state: State, body: str) -> Array:
        """The angular velocity of each grain of a body, (grains, 3), in degrees a second."""
        vertices, nodes, xp = self.body(body).vertices, self.blueprint.setup.nodes, namespace(state)
        if body not in nodes.named or nodes.named[body].kind != "grains":
            raise SceneError(f"{body!r} is not of kind 'grains'")
        frames = nodes.of_frame[nodes.body_of_vertex[vertices]]
        value, remainder, velocity = (
            xp.asarray(state._tables[name_of(table)])[..., frames, :3] for table in (VALUE, REMAINDER, MOTION)
        )
        arms = (value - value[..., :1, :]) + (remainder - remainder[..., :1, :])
        arms = arms - arms.mean(axis=-2, keepdims=True)
        return (
            xp.cross(arms, velocity).sum(axis=-2)
            * (1.5 * 180 / np.pi)
            / (arms**2).sum(axis=(-2, -1))[..., None]
        )

    def with_values(self, values: Mapping[str, Any]) -> "Model":
        """A copy with other numbers, which may be traced, under dotted keys such as "contact.friction"."""
        return self._with(changed(self.blueprint.setup, self.blueprint.places, self._plain_values(), values))

    def _plain_values(self) -> Values:
        return {name: own if is_traced(own) else np.asarray(own) for name, own in self.values.items()}

    @jax.enable_x64(True)
    def _with(self, values: Values) -> "Model":
        if is_traced(values):
            return replace(self, values=values, tables=_traced_tables(self.blueprint, values))
        tables = tuple(self.blueprint.setup.derivation.tables(values).values())
        with jax.ensure_compile_time_eval():
            return jax.device_put(replace(self, values=values, tables=tables))

    def _span(self, row: int) -> tuple[int, int]:
        """A plane has no vertices."""
        starts, source = self.blueprint.setup.nodes.surface.starts, self.blueprint.sources[row]
        return (starts[source], starts[source + 1]) if source + 1 < len(starts) else (0, 0)


@partial(jax.jit, static_argnums=0)
def _traced_tables(blueprint: Blueprint, values: Values) -> tuple[Array, ...]:
    return tuple(blueprint.setup.derivation.tables(values, jnp).values())


def torn_items(description: Description, state: State) -> np.ndarray:
    """As a row of `FrameData.torn`."""
    return np.asarray(state._tables[name_of(TORN.latest)])[Setup(description).tears.places, 0] > 0


def build(description: Description, capacity: int | None = None) -> tuple[Model, State]:
    """`capacity` is the least number of contacts that the state will hold."""
    blueprint = Blueprint(setup := Setup(description))
    vertices, moving = (
        len(setup.nodes.of_vertex),
        description.moving_vertices + len(setup.nodes.surface.grains),
    )
    plenty = (
        int(np.clip(vertices, 256, 4096)) if vertices > 8 else 0
    )  # spare rows cost little, and growing a compile
    rows = PAIRS_A_CONTACT * max(2 * moving + 3 * plenty, capacity or 0)
    with jax.enable_x64(True):
        return Model({}, (), blueprint, rows)._with(setup.values), jax.device_put(blueprint.first_state(rows))
