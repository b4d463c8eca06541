"""A scene as the engine takes it: its routines, its tables, and the state that it starts in."""

from functools import cached_property
from typing import Any

import numpy as np

from cubicsim.building import adhesion, clearances, elements, mechanisms, parts, trees
from cubicsim.building.levels import Tables
from cubicsim.building.nodes import Nodes, split
from cubicsim.building.scripts import Handles
from cubicsim.building.surface import Touching, exception_table
from cubicsim.building.tears import Tears
from cubicsim.building.values import VARIATION, Derivation, values_of
from cubicsim.description.description import (
    ALPHA,
    BACKWARD_EULER,
    Body,
    Description,
    Frames,
    Gusts,
    Plane,
    Settings,
)
from cubicsim.engine import air, entering, inputs, ledger, newton, readout, report, scene, step, substeps
from cubicsim.engine.clocks import CLOCK, Clock
from cubicsim.engine.collision import broad_phase, candidates, pairs, planes, tree, tubes
from cubicsim.engine.dofs import rigid, rounds, spins, turns, vertices
from cubicsim.engine.dofs.scripts import LOOSE_MASS, hold, move_planes
from cubicsim.engine.events import impacts, pinches, rebounds, seams, stops, tearing
from cubicsim.engine.events.tears import TORN
from cubicsim.engine.integrators import Integrator
from cubicsim.engine.linear import matrix, system, tautness, turning
from cubicsim.engine.memory import SETTLE
from cubicsim.engine.potentials import adhesion as bonds
from cubicsim.engine.potentials import barrier, contact, motors, rolling, tilting
from cubicsim.engine.potentials.elements import SHOW
from cubicsim.engine.potentials.parameters import ELASTIC
from cubicsim.engine.program import Binding, hooks_of
from cubicsim.engine.scene import TICKS
from cubicsim.kernel.machines import Hooks, rows_of
from cubicsim.kernel.tables import TILE, Table, dtype_of

LONGEST_SUBSTEP = TICKS
_INTEGRATORS = {
    Settings.integrator: Integrator.GENERALIZED_ALPHA,
    BACKWARD_EULER: Integrator.BACKWARD_EULER,
    "bdf2": Integrator.BDF2,
    ALPHA: Integrator.GENERALIZED_ALPHA,
}


class Setup:
    """`tables` never change. Those that follow from `values` are the `derivation`'s."""

    def __init__(self, description: Description) -> None:
        self.description, settings = description, description.settings
        self.real: Any = np.float64 if settings.precision == "float64" else np.float32
        self.nodes = nodes = Nodes(description)
        self.tables, touching, found = nodes.tables(), Touching(nodes), parts.rows_of(nodes)
        ties = elements.Ties.of(nodes, found)
        self.tears, self.handles = Tears(nodes, found, ties.assembly), Handles(nodes)
        self.elements, own = elements.assemble(nodes, found, ties, self.tears.supports())
        self.tables |= own | touching.tables() | trees.assemble(nodes, touching) | self.handles.tables()
        self.tables |= self.tears.tables(touching, self.tables[tree.LEAF].corners) | mechanisms.tables(nodes)

        self.tables |= clearances.tables(nodes)
        self.values = values_of(description, self.real)
        group, entries = exception_table(description, nodes.surface)
        sides = [
            adhesion.sides(nodes.surface, pair) if pair.adhesion is not None else (-1, -1)
            for pair in description.pairs
        ]
        self.derivation = Derivation(
            nodes, self.elements, entries, np.array([-1, *(first for first, _ in sides)])
        )
        # Either of two spheres may be the first of their pair.
        self._adhering = [row for own in sides for row in own if row == own[0] >= 0 or self._is_round(row)]
        self.tables |= adhesion.assemble(nodes, touching) if self._adhering else {}
        self.tables[candidates.GROUP] = candidates.Group(
            group[nodes.source] * len(entries), group[nodes.source]
        )
        self.tables |= self._bodies(touching, ties, elements.sizes_of(nodes, found)) | self._options(touching)
        self.contacts = contact.Contact(
            barrier.energy_of(settings.barrier),
            bool(nodes.is_rigid.any()),
            bool(nodes.radius.any()),
            VARIATION + "friction" in self.values,
        )

    @cached_property
    def rebounds(self) -> bool:
        """Whether the scene has any restitution, if only one of 0."""
        given = (
            self.description.settings.restitution is not None or self.description.settings.integrator == ALPHA
        )
        return bool(
            given or (self.values["restitution"] >= 0).any() or (self.values["pair.restitution"] >= 0).any()
        )

    @property
    def _can_pinch(self) -> bool:
        return {pinches.CLOTH, pinches.ANIMATED} <= {*self.tables[pinches.PART]}

    def hooks(self, is_driven: bool) -> Hooks:
        """A driven scene takes a caller's inputs."""
        description, nodes, kind = self.description, self.nodes, self.contacts
        movers: list[Any] = [*description.bodies, *description.planes]
        is_scripted = is_driven or bool(description.pins) or any(each.script is not None for each in movers)
        twists = bool(len(nodes.of_spin))
        optional: list[tuple[Any, list[Binding]]] = [
            (
                True,
                [
                    (broad_phase.SEARCH, broad_phase.search),
                    (substeps.REWIND, substeps.rewind),
                    *system.ROUTINES.items(),
                ],
            ),
            (
                True,
                [(contact.LINEARISE, contact.linearise, kind), (contact.REVISE, contact.revise, kind.quads)],
            ),
            (True, [(matrix.MULTIPLY, matrix.multiply_springs, kind.quads)]),
            (True, [binding for own in self.elements for binding in own.routines.items()]),
            (is_scripted, [(vertices.POSE, hold)]),
            (self._can_pinch, [*pinches.ROUTINES.items()]),
            (any(plane.script for plane in description.planes), [(planes.MOVE_PLANES, move_planes)]),
            (
                kind.has_rigid_bodies,
                [(hook, rigid.only_if_rigid, own) for hook, own in rigid.ROUTINES.items()],
            ),
            (
                kind.has_rounds,
                [
                    (vertices.CARRY, rigid.only_if_rigid, rounds.measure_turn),
                    (substeps.CONCLUDE, rounds.place_contacts),
                ],
            ),
            (
                kind.has_rounds and any(body.kind in ELASTIC for body in description.bodies),
                [*tilting.ROUTINES.items()],
            ),
            (len(nodes.surface.grains), [*rolling.ROUTINES.items()]),
            (twists, [(vertices.LAND, spins.land)]),
            (twists and is_scripted, [(vertices.POSE, spins.clamp)]),
            (
                self.tables[turning.MAY_TURN].any(),
                [(matrix.FILLED, turning.prepare), (matrix.MULTIPLY_ELASTIC, turning.multiply)],
            ),
            (any(body.remembers for body in description.bodies), [(SHOW, readout.write)]),
            (
                True,
                [
                    (substeps.JUDGE, ledger.draw_up),
                    (substeps.CONCLUDE, ledger.enter),
                    (SETTLE, ledger.settle),
                ],
            ),
            (self._adhering, [*bonds.ROUTINES.items()]),
            (self.tears.count, [*tearing.ROUTINES.items()]),
            (len(self.tears.mates), [*seams.ROUTINES.items()]),
            (
                self.rebounds,
                [
                    (substeps.JUDGE, impacts.judge),
                    (SETTLE, impacts.settle),
                    (impacts.REBOUND, rebounds.rebound, kind),
                ],
            ),
            (
                description.settings.integrator != BACKWARD_EULER,
                [(substeps.JUDGE, stops.judge), *turns.ROUTINES.items()],
            ),
            (is_driven, [(vertices.POSE, inputs.push), (step.BEGIN, entering.keep_awake)]),
        ]
        if self._senses_loads:
            from cubicsim.engine import loads

            optional.append((True, loads.bindings(self.elements)))
        return hooks_of([binding for has, bindings in optional if has for binding in bindings])

    @cached_property
    def start(self) -> Tables:
        """The state at time 0, but for the pairs, of which there are none. Its fields are side by side."""
        nodes, description, meshes = self.nodes, self.description, np.ones(self.nodes.meshes, int)
        until = np.array([_moves_until(own) for own in (*description.bodies, *description.planes)])
        state: Tables = {
            **dict(zip((vertices.VALUE, vertices.REMAINDER), split(nodes.points, self.real), strict=True)),
            vertices.MOTION: (nodes.velocities(), 0, 0, 0, 0),
            scene.ISLAND: np.arange(nodes.meshes),
            scene.MOVES_UNTIL: until[nodes.source],
            CLOCK: Clock(TICKS * meshes, 0, TICKS, 0, 0, 0),  # type: ignore[arg-type]
            tubes.COVER: tubes.Cover(0, 0, 0, meshes, 0),  # type: ignore[arg-type]
        }
        blank: dict[Table, int] = {
            tubes.TUBE: nodes.count,
            tubes.IS_NEW: nodes.count,
            tubes.SWEPT: nodes.meshes,
            pairs.LENGTH: 1,
            candidates.FREES: 1,
            candidates.ROWS_USED: 1,
        }
        blank |= {LOOSE_MASS: nodes.count} if self._can_pinch else {}
        blank |= {memory.latest: rows for memory, rows in self.memories.items()}
        if self._senses_loads:
            from cubicsim.engine.loads import LOADS

            blank[LOADS] = len(description.joints)
        state = {table: rows_of(table, own) for table, own in state.items()}
        state |= {table: np.zeros((rows, table.place.size)) for table, rows in blank.items()}
        return {
            table: rows.astype(dtype_of(table.place.layout.kind, self.real)) for table, rows in state.items()
        }

    @cached_property
    def memories(self) -> dict[Any, int]:
        """Each `Memory` that the scene has, with its length."""
        nodes, sizes = (
            self.nodes,
            {own: own.potential.multipliers + own.potential.state for own in self.elements},
        )
        found = {own.memory: len(self.elements[own].source) for own, size in sizes.items() if size} | {
            motors.MOTION_OF: len(self.description.joints),
            ledger.ACCOUNT: nodes.meshes,
            rigid.SPINNING: nodes.meshes * self.contacts.has_rigid_bodies,
            bonds.BONDED: nodes.count * bool(self._adhering),
            TORN: self.tears.places.max(initial=-1) + 1,
            seams.APART: self.tears.mate_places.max(initial=-1) + 1,
        }
        return {memory: int(rows) for memory, rows in found.items() if rows}

    @cached_property
    def of_pairs(self) -> tuple[Table, ...]:
        """The rest of the state."""
        own = (
            pairs.PAIR,
            pairs.SEPARATION,
            pairs.LOADED,
            pairs.DUAL,
            pairs.ANCHOR,
            pairs.LISTED,
            candidates.FREE,
        )
        return own + (pairs.ROLL_ANCHOR, pairs.LEVER) * self.contacts.has_rounds

    @property
    def _senses_loads(self) -> bool:
        return any(sensor.kind == "force" for sensor in self.description.sensors)

    def _is_round(self, row: int) -> bool:
        return 0 <= row < len(self.description.bodies) and adhesion.is_round(self.description.bodies[row])

    def _bodies(self, touching: Touching, ties: elements.Ties, sizes: np.ndarray) -> Tables:
        nodes, bodies, flat = self.nodes, self.description.bodies, self.description.planes
        margins, source = np.zeros(nodes.meshes + 1), nodes.source
        np.maximum.at(margins, nodes.body, touching.margins)
        roles = np.array([_role(own) for own in (*bodies, *flat)])[source].T
        # A rod is left with no residual stress.
        may_turn = np.array([body.kind in ("solid", "shell") for body in bodies] + [False] * len(flat))
        may_turn = (may_turn & (self.values["yield_stress"] > 0))[source]
        frames = np.concatenate(
            [
                np.zeros((nodes.meshes, 2, 3)),
                np.reshape([(own.point, own.normal) for own in flat], (-1, 2, 3)),
            ]
        )
        lengths = [np.ptp(body.rest_points, axis=0).max() * (body.kind in ELASTIC) for body in bodies]
        potentials = [own.potential for own in self.elements]
        has_drives = any(each.anchored or (each.drive and not each.multipliers) for each in potentials)
        is_alone = np.bincount(ties.assembly)[ties.assembly] == 1
        is_pinned = np.isin(source, [nodes.surface.number_of[pin.body] for pin in nodes.description.pins])
        is_tied, layouts = ties.is_held | is_pinned | ~is_alone, np.full(nodes.count // TILE, matrix.FULL)
        is_ball = np.logical_and(self.tables[rigid.IS_SPHERE][: nodes.meshes], ~is_tied[: nodes.meshes])
        layouts[nodes.spans[:, 0]] = nodes.is_rigid * np.where(is_ball, matrix.BALL, matrix.FRAME)
        return {
            tautness.LENGTH: np.array(lengths + [0] * len(flat))[source],
            pinches.PART: np.array([*map(_part_in_pinch, bodies), *[0] * len(flat)])[source],
            ledger.MAY_CHANGE: (ties.is_held & has_drives | (self.values["tear_stress"] > 0)[source])
            & (roles[0] == 0),
            rigid.IS_TIED: is_tied,
            matrix.LAYOUT: layouts,
            scene.BODY.margin: margins[:-1],
            scene.BODY.element_size: sizes,
            scene.ROLE: scene.Role(*roles, *ties, source, np.isin(source, self._adhering)),  # type: ignore[arg-type, call-arg]
            scene.ISLAND: np.arange(len(source)),
            planes.PLANE: planes.Plane(*frames.swapaxes(0, 1)),
            turning.MAY_TURN: may_turn,
        }

    def _options(self, touching: Touching) -> Tables:
        nodes, settings, potentials = (
            self.nodes,
            self.description.settings,
            [own.potential for own in self.elements],
        )
        gusts = settings.wind.times if isinstance(settings.wind, Gusts) else np.zeros(1)
        options: dict[str, Any] = {
            "meshes": nodes.meshes,
            "bodies": len(nodes.source),
            "sources": len(nodes.surface.names),
            "max_iterations": 0,  # is a value
            "retry": settings.retry,
            "integrator": _INTEGRATORS[settings.integrator].value,
            "longest_substep": LONGEST_SUBSTEP,
            "steps_per_frame": settings.steps_per_frame,
            "vertices": len(nodes.of_vertex),
            "joints": len(self.description.joints),
            "tears": self.tears.count,
            "relieved": any(each.relieved for each in potentials),
            "indefinite": any(not each.evaluate for each in potentials),
            "excuses": touching.excused().shape[1],
            "weak_seams": len(self.tears.mates) > 0,
            "pauses": False,
        }
        return {
            scene.OPTIONS: scene.Options(**options),
            newton.POLISH: 1,
            scene.PRE_ROLL: settings.pre_roll,
            air.GUSTS: len(gusts),
            air.GUST_TIMES: gusts,
            report.GAP: np.full(nodes.count, settings.gap),
            **{each.is_given: np.zeros(len(nodes.of_vertex)) for each in (inputs.FORCES, inputs.TARGETS)},
            inputs.GOALS.is_given: np.zeros(len(self.description.joints)),
        }


def _role(own: Body | Plane) -> tuple[int, ...]:
    if isinstance(own, Body) and own.kind != "collider":
        is_deformed = np.ptp(own.mesh.points - own.rest_points, axis=0).max() > 1e-12
        return False, False, own.self_contact and own.kind not in ("rigid", "grains"), 1 + is_deformed
    return True, _moves_until(own) < 0, False, 0


def _part_in_pinch(body: Body) -> int:
    if body.kind == "collider":
        return pinches.ANIMATED * isinstance(body.script, Frames)
    return pinches.CLOTH * (body.kind in ELASTIC and not len(body.mesh.tets))


def _moves_until(own: Body | Plane) -> float:
    if isinstance(own, Body) and own.kind != "collider":
        return np.inf
    return -np.inf if isinstance(own, Plane) or own.script is None else own.script.times[-1]
