"""The engine as a run sees it: steps in, and NumPy frames out."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from cubicsim.building.setup import Setup
from cubicsim.description.description import Description
from cubicsim.engine import entering, ledger, readout, report, scene, trail
from cubicsim.engine.linear import cg
from cubicsim.engine.program import routine
from cubicsim.engine.step import Outcome
from cubicsim.host.engine import BadState, Engine, exact_positions
from cubicsim.kernel.machines import Machine
from cubicsim.model.blueprint import Blueprint
from cubicsim.model.state import Arrays, State
from cubicsim.run import checkpoints
from cubicsim.run.waypoints import merged
from cubicsim.store.chunk import STATS, Audit, Chunk, Failure, FrameData, Waypoints
from cubicsim.store.layout import Damaged
from cubicsim.store.records import starting_frame
from cubicsim.xla.cache_folder import size_limit

Steering = Callable[[int, State], Any]  # the controls of a step, from its number and the state before it


class Stepper:
    waypoint_vertices = 1 << 17  # how many of a step's waypoints are kept, times the scene's vertices

    def __init__(
        self,
        description: Description,
        device: Any,
        backend: str | None = None,
        checkpoint: Arrays | None = None,
        steering: Steering | None = None,
    ) -> None:
        size_limit()  # a bad one is refused before a run is replaced
        self._description, self._steering, self._setup = description, steering, Setup(description)
        self._engine = engine = Engine(self._setup, self._setup.hooks(steering is not None), device, backend)
        self.backend, self._machine, self._first = engine.backend, engine.machine, starting_frame(description)
        self.steps_done = 0 if checkpoint is None else int(checkpoint["steps_done"])
        self._fault: Exception | None = None
        nodes = self._setup.nodes
        self._most_waypoints = max(self.waypoint_vertices // len(nodes.of_vertex), 8)
        engine.machine.reserve(trail.TRAIL, 2 * self._most_waypoints * len(nodes.of_vertex))
        self._values, self._device = self._setup.derivation.tables(self._setup.values), device
        engine.set_values(self._values)
        engine.machine.write(scene.STEP, self.steps_done)
        try:
            engine.start() if checkpoint is None else engine.load(
                checkpoints.state_in(self._setup, checkpoint)
            )
        except BadState as error:
            raise Damaged(f"the checkpoint's {error} do not fit the scene") from None
        self._latest = exact_positions(engine.machine, nodes.count)[nodes.of_vertex]

    @cached_property
    def _blueprint(self) -> Blueprint:
        return Blueprint(self._setup)

    @property
    def compile_seconds(self) -> float:
        return self._engine.compile_seconds

    @property
    def compiles(self) -> int:
        return self._engine.compiles

    def start(self) -> FrameData | Failure:
        """Frame 0 of a run that has not stepped, which is where its pre-roll ends."""
        if not self._description.settings.pre_roll:
            return self._sensed(self._first)
        if time := self._engine.pre_roll():
            return replace(self._failure(), time=time)
        count = int(self._machine.read(scene.FRAMES)[0])
        frames = {name: row.repeat(count, axis=0) for name, row in vars(self._first).items()}
        self._latest = copy_frames(self._machine, FrameData(**frames), 0)[-1].copy()
        return self._sensed(FrameData(**{name: rows[-1:] for name, rows in frames.items()}))

    def halt(self) -> None:
        """From another thread: makes `advance` give up its step."""
        self._engine.halt()

    def checkpoint(self) -> Arrays:
        return self._engine.state() | {"steps_done": np.array(self.steps_done, np.int64)}

    def advance(self, steps: int) -> Chunk:
        if self._fault:
            raise self._fault
        first, period = self.steps_done, self._description.settings.steps_per_frame
        numbers = np.arange(first // period + 1, (first + steps) // period + 1) * period
        frames = FrameData(
            **{
                name: np.empty((len(numbers), *row.shape[1:]), row.dtype)
                for name, row in vars(self._first).items()
            }
        )
        frames.times[:] = numbers * self._description.settings.dt
        parts, waypoints, failure = [self._figures(0, [])], [], None
        while self.steps_done < first + steps and failure is None and self._steer(self.steps_done > first):
            wanted = 1 if self._steering else min(first + steps - self.steps_done, self._engine.steps_a_call)
            if self._description.sensors:  # they read the state, so each frame ends a call
                wanted = min(wanted, period - self.steps_done % period)
            outcome, fallbacks = self._engine.take(wanted)
            rows, done = int(self._machine.read(scene.ROWS)[0]), self.steps_done // period - first // period
            parts.append(self._figures(rows, fallbacks))
            waypoints += self._waypoints(copy_frames(self._machine, frames, done))
            self.steps_done += rows
            if self._description.sensors and rows and self.steps_done % period == 0:
                frames.sensors[done] = self._readings()
            failure = self._failure() if outcome == Outcome.FAILED else None
        kept = self.steps_done // period - first // period
        frames = FrameData(**{name: rows[:kept] for name, rows in vars(frames).items()})
        times, poses = map(np.concatenate, zip((np.zeros(0), frames.positions[:0]), *waypoints, strict=True))
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        lengths = np.minimum(columns["longest_solve"], cg.RECORDED)
        columns["condition"] = cg.condition_numbers(columns["coefficients"], lengths)
        gained, peak, lost, momentum = (columns[name].astype(float) for name in ledger.Entry._fields)
        audit = Audit(
            gained.max(initial=0),
            (gained / np.where(peak > 0, peak, np.inf)).max(initial=0),
            lost.sum(),
            np.linalg.norm(momentum, axis=1).sum(),
        )
        stats, gave_way = {name: columns[name] for name in STATS}, self._gave_way(columns, first)
        return Chunk(frames, stats, failure, Waypoints(times, poses), gave_way, audit)

    def _gave_way(self, columns: dict[str, np.ndarray], first: int) -> dict[str, Any] | None:
        if not columns["given_way"].any():
            return None
        row, surface = int(columns["given_way"].argmax()), self._setup.nodes.surface
        body = surface.body_of[vertex := columns["given_at"][row]]
        time, own = (first + row + 1) * self._description.settings.dt, int(vertex - surface.starts[body])
        script: Any = surface.bodies[body].script
        return {
            "distance": float(columns["given_way"][row]),
            "time": time,
            "body": surface.names[body],
            "vertex": own,
            "place": [float(np.interp(time, script.times, axis)) for axis in script.positions[:, own].T],
        }

    def _sensed(self, frame: FrameData) -> FrameData:
        if self._description.sensors:
            frame.sensors[0] = self._readings()
        return frame

    def _readings(self) -> np.ndarray:
        state = self._blueprint.state_of(self._engine.state())
        return self._blueprint.sensors.row(
            state, self._values, self._device if self.backend == "xla" else None
        )

    def _steer(self, has_stepped: bool) -> bool:
        """A controller's fault is raised once the steps before it are stored."""
        if self._steering:
            try:
                controls = self._steering(self.steps_done, self._blueprint.state_of(self._engine.state()))
                self._engine.give(self._blueprint.inputs(None, controls, None))
            except Exception as error:
                if not has_stepped:
                    raise
                self._fault = error
                return False
            self._engine.run(routine(entering.wake))
        return True

    def _figures(self, rows: int, fallbacks: list[int]) -> dict[str, np.ndarray]:
        counts, figures = self._machine.read(report.COUNTS, rows), self._machine.read(report.FIGURES, rows)
        columns = counts._asdict() | figures._asdict() | self._machine.read(report.ENTRIES, rows)._asdict()
        coefficients = self._machine.read(report.COEFFICIENTS, rows * cg.RECORDED)
        return {name: column.copy() for name, column in columns.items()} | {
            "coefficients": coefficients.reshape(rows, cg.RECORDED, 2).copy(),
            "given_way": self._machine.read(report.MOST_GIVEN, rows).copy(),
            "converged": columns["unconverged"] == 0,
            "float64_fallbacks": np.bincount(np.array(fallbacks, int), minlength=rows)[:rows],
        }

    def _waypoints(self, poses: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Of the steps just taken, if each has a frame. One whose trail didn't fit has none."""
        machine, nodes, settings, found = self._machine, self._setup.nodes, self._description.settings, []
        starts, self._latest = [self._latest, *poses], poses[-1].copy() if len(poses) else self._latest
        if settings.steps_per_frame > 1 or not machine.read(trail.LENGTH)[0]:
            return []
        ends = machine.read(report.COUNTS.trail, len(poses))
        latest = machine.read(report.STARTS, len(poses) * nodes.meshes).reshape(len(poses), nodes.meshes)
        marks, places = machine.read(trail.MARK), machine.read(trail.POSITION)
        for row, (first, last) in enumerate(zip([0, *ends], ends, strict=False)):
            if first < last <= len(places):
                bodies = nodes.body_of_vertex[marks.vertex[first:last]]
                own = first + np.flatnonzero(marks.start[first:last] == latest[row, bodies])
                kept = trail.Mark(*(field[own] for field in marks))
                fractions, between = merged(kept, places[own], starts[row], poses[row], self._most_waypoints)
                found.append(((self.steps_done + row + fractions) * settings.dt, between))
        return found

    def _failure(self) -> Failure:
        status, bodies, place = self._engine.blame()
        return Failure(status, self.steps_done * self._description.settings.dt, bodies, place)


def copy_frames(machine: Machine, frames: FrameData, first: int, count: int | None = None) -> np.ndarray:
    """From the report: by default, all that it holds. Returns their positions."""
    count = int(machine.read(scene.FRAMES)[0]) if count is None else count
    tables = {
        "positions": report.POSITIONS,
        "velocities": report.VELOCITIES,
        "body_forces": report.BODY_FORCES,
        "vertex_forces": report.FORCES,
        "contact_offsets": report.OFFSETS,
        "gaps": report.GAPS,
        "joint_positions": report.JOINT_POSITIONS,
        "torn": report.TORN,
        "material": readout.FIELDS,
    }
    for name, table in tables.items():
        own = getattr(frames, name)[first : first + count]
        if own.size:
            own[...] = machine.get(table, count * own.shape[1]).reshape(own.shape)
    return frames.positions[first : first + count]
