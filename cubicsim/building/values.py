"""The numbers of a scene that can change without building it again, and the tables that follow from them."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from cubicsim.building.elements import Placed
from cubicsim.building.levels import Tables
from cubicsim.building.nodes import Nodes, split
from cubicsim.building.parts import numbers_of
from cubicsim.description.description import ALPHA, Body, Description, Gusts, Joint, Motor, Plane
from cubicsim.engine import air, clocks, scene
from cubicsim.engine.collision import candidates
from cubicsim.engine.dofs import vertices
from cubicsim.engine.linear import cg, matrix
from cubicsim.engine.potentials import contact, motors
from cubicsim.engine.potentials.elements import Elements
from cubicsim.engine.potentials.parameters import UNSET
from cubicsim.engine.potentials.registry import PARAMETERS
from cubicsim.kernel.machines import rows_of

# A parameter's has a number for each source. Those of pairs begin with one for bodies that make no exception.
Values = dict[str, Any]
VARIATION = "variation."  # before a parameter's name: (vertices,), the factor on its source's number

_NO_LIMIT = 1e30  # a motor's force or speed, where none is given
_SETTLING = 0.1  # s: for which a jointed body's error in acceleration stays within the tolerance


def values_of(description: Description, dtype: Any) -> Values:
    settings, bodies = description.settings, description.bodies
    everything: list[Body | Plane] = [*bodies, *description.planes]
    numbers = [numbers_of(own) for own in everything]
    wind = (
        settings.wind if isinstance(settings.wind, Gusts) else Gusts(np.zeros(1), np.array([settings.wind]))
    )
    joints = np.reshape([_joint_values(joint) for joint in description.joints], (-1, len(motors.ENTRIES)))
    values: Values = {
        **{name: [own.get(name, UNSET) for own in numbers] for name in PARAMETERS},
        "force": [getattr(own, "force", (0, 0, 0)) for own in everything],
        # About each body's centre, so that float32 tells its shape wherever it is.
        "rest": split(
            np.concatenate([body.rest_points - body.rest_points.mean(axis=0) for body in bodies]), dtype
        ),
        "simulation.dt": split(settings.dt, dtype),
        **{
            f"simulation.{key}": getattr(settings, key)
            for key in ("gravity", "tolerance", "air_density", "air_pressure")
        },
        "simulation.wind": wind.velocities,
        "contact.gap": settings.gap,
        "contact.friction": settings.friction,
        "contact.restitution": _given(settings.restitution, settings.integrator == ALPHA),
        **{
            f"pair.{key}": [unset, *(_given(getattr(pair, key), unset) for pair in description.pairs)]
            for key, unset in (("friction", UNSET), ("restitution", UNSET), ("adhesion", 0))
        },
        **{
            f"seam.{key}": [_given(getattr(seam, key), UNSET) for seam in description.stitches]
            for key in ("strength", "tear_stress")
        },
        "tether.stiffness": [each.stiffness for each in description.tethers],
        **dict(zip(motors.ENTRIES, joints.T, strict=True)),
        **{
            VARIATION + name: np.concatenate([body.factors(name) for body in bodies])
            for name in {each.name for body in bodies for each in body.variation}
        },
    }
    found = {
        name: np.asarray(own, dtype) for name, own in values.items() if len(np.shape(own)) == 0 or len(own)
    }
    return found | {"simulation.max_iterations": np.asarray(settings.max_iterations, np.int32)}


def _given(number: float | None, otherwise: float) -> float:
    return otherwise if number is None else number


def _joint_values(joint: Joint) -> list[float]:
    """As `motors.NUMBERS`."""
    motor = joint.motor or Motor(force=0, max_force=0)
    return [
        getattr(motor, motor.goal) / (1 if motor.goal == "force" else joint.unit),
        min(motor.max_force, _NO_LIMIT),
        motor.stiffness,
        motor.damping,
        min(motor.max_speed / joint.unit, _NO_LIMIT),
        *(joint.damping, joint.friction, joint.armature, joint.stiffness),
        joint.rest / joint.unit,
    ]


class Derivation:
    """From values to tables, by NumPy, or by JAX where the values are traced."""

    def __init__(
        self, nodes: Nodes, placed: Mapping[Elements, Placed], entries: np.ndarray, bonded: np.ndarray
    ) -> None:
        """`entries` are the exceptions', and `bonded` is each pair's `Agreement.bonded`."""
        self._nodes, self._placed, self._entries, self._bonded = nodes, placed, entries.ravel(), bonded
        jointed = [
            nodes.surface.number_of.get(name) for joint in nodes.description.joints for name in joint.bodies
        ]
        lifts = [body.lift for body in nodes.description.bodies] + [0] * len(nodes.description.planes)
        self._weighed = 1 - np.array(lifts, float)[:, None]
        self._source = nodes.source[nodes.body]  # of each node. Padding has no measure.
        self._is_jointed = np.isin(self._source, [row for row in jointed if row is not None])
        # A node with only a trace of mass bounds its error by that of the vertex that it rides on.
        self._bounding = np.arange(nodes.count)
        self._bounding[nodes.of_spin] = nodes.of_vertex[nodes.segments[:, 0]]
        self._bounding[nodes.of_handle] = nodes.of_frame[nodes.body_of_vertex[nodes.handled], 0]

    def masses(self, values: Values, xp: Any) -> Any:
        """Of the nodes."""
        own = self._numbers(values, ("density", "section"), self._source, self._nodes.sampled[:, None], xp)
        return own[0] * own[1] * self._nodes.measures.astype(own[0].dtype)

    def source_masses(self, values: Values, xp: Any) -> Any:
        return _summed(self.masses(values, xp), self._source, len(values["density"]), xp)

    def tables(self, values: Values, xp: Any = np) -> Tables:
        """With their fields side by side."""
        nodes, dtype = self._nodes, values["contact.gap"].dtype
        masses, dt, gravity = self.masses(values, xp), values["simulation.dt"], values["simulation.gravity"]
        is_carried = np.append(nodes.is_rigid, False)[nodes.body] & (nodes.measures == 0)
        carried = xp.where(
            is_carried, _summed(masses, np.maximum(nodes.body, 0), nodes.meshes, xp)[nodes.body], 0
        )
        total = _summed(masses, self._source, len(values["density"]), xp)[:, None]
        pushed = xp.where(total > 0, values["force"], 0) / xp.where(total > 0, total, 1)
        thickness, radius = self._numbers(
            values, ("thickness", "radius"), self._source, nodes.sampled[:, None], xp
        )
        offset = xp.where(nodes.radius > 0, nodes.radius.astype(dtype), 0.5 * thickness + radius)
        is_vertex, entries = (
            nodes.by_node(np.ones((len(nodes.of_vertex), 1), bool)),
            np.maximum(self._entries, 0),
        )
        tables: Tables = {
            clocks.DT: dt[None],
            scene.SETTINGS: scene.Settings(
                gravity,
                values["simulation.tolerance"],
                *(values[f"contact.{key}"] for key in scene.Settings._fields[2:]),
            ),
            scene.OPTIONS.max_iterations: values["simulation.max_iterations"],
            scene.MATERIAL: scene.Material(
                *self._numbers(values, scene.Material._fields, nodes.source, None, xp)
            ),
            scene.BODY.acceleration: (self._weighed.astype(dtype) * gravity + pushed)[nodes.source],
            vertices.MASS: masses,
            # Rounded up, or a pair that is crushed to a gap of nothing would lie within its true thickness.
            vertices.OFFSET: offset * (1 + 4 * float(np.finfo(np.float32).eps)),
            vertices.REST: xp.where(is_vertex, values["rest"][0][nodes.rides], 0),
            vertices.REST_REMAINDER: xp.where(is_vertex, values["rest"][1][nodes.rides], 0),
            matrix.OWN.mass: carried,
            cg.BOUNDING_MASS: masses[self._bounding]
            / xp.where(self._is_jointed, xp.maximum(_SETTLING / dt[0], 1), 1),
            candidates.EXCEPTIONS: candidates.Agreement(
                self._entries >= 0,  # type: ignore[arg-type]
                values["pair.friction"][entries],
                values["pair.restitution"][entries],
                values["pair.adhesion"][entries],
                self._bonded[entries],
            ),
            air.AIR: air.Air(values["simulation.air_density"], values["simulation.air_pressure"]),
            air.WIND: values["simulation.wind"],
        }
        if VARIATION + "friction" in values:
            tables[contact.FRICTION_FACTOR] = xp.append(values[VARIATION + "friction"], 1)[nodes.sampled]
        for elements, placed in self._placed.items():
            if elements.columns:
                entry = len(elements.columns) - len(elements.potential.entries)
                own = self._numbers(values, elements.columns[:entry], placed.source, placed.sampled, xp)
                tables[elements.material] = xp.stack(
                    own + [values[name][placed.entry] for name in elements.columns[entry:]], 1
                )
        return {
            table: rows_of(table, rows, xp).astype(np.int32 if table.place.layout.kind == "whole" else dtype)
            for table, rows in tables.items()
        }

    def _numbers(
        self, values: Values, names: Any, source: np.ndarray, sampled: np.ndarray | None, xp: Any
    ) -> list[Any]:
        """Of some items of these sources. Each has the mean over its `sampled` vertices, of what varies."""

        def number(name: str) -> Any:
            if name == "section":  # what turns an area or a length into a volume
                thickness, radius = number("thickness"), number("radius")
                return xp.where(thickness > 0, thickness, xp.where(radius > 0, np.pi * radius**2, 1))
            if sampled is None or VARIATION + name not in values:
                return values[name][source]
            factors = values[VARIATION + name]
            return values[name][source] * xp.append(factors, xp.ones(1, factors.dtype))[sampled].mean(axis=1)

        return [number(name) for name in names]


def _summed(numbers: Any, labels: np.ndarray, count: int, xp: Any) -> Any:
    if xp is np:
        return np.bincount(labels, numbers, count).astype(numbers.dtype)
    return jax.ops.segment_sum(numbers, labels, count)
