"""The engine as a run sees it: steps in, NumPy frames out, with compiling, growing and float64 seen to."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from cubicsim.base.status import Status
from cubicsim.description.description import Description
from cubicsim.engine import newton, report, step, substeps, trail
from cubicsim.engine.collision import broad_phase, candidates, pairs, tubes
from cubicsim.engine.dofs import vertices
from cubicsim.engine.linear import cg
from cubicsim.engine.potentials.elements import elements_of
from cubicsim.engine.setup import checkpoints
from cubicsim.engine.setup.levels import Tables
from cubicsim.engine.setup.nodes import positions
from cubicsim.engine.setup.tables import set_up
from cubicsim.engine.step import Outcome
from cubicsim.kernel.machines import Machine, NativeMachine, XlaMachine
from cubicsim.kernel.tables import TILE, Space
from cubicsim.linalg.cg import condition_numbers
from cubicsim.run.waypoints import merged
from cubicsim.store.chunk import STATS, Chunk, Failure, FrameData, Waypoints
from cubicsim.store.records import starting_frame
from cubicsim.xla.activity import compile_count
from cubicsim.xla.cache_folder import size_limit

_BUFFERED_VERTICES = 1 << 14  # in the frames of one call, which so stay in the processor's cache
_MOST_STEPS = 256  # in one call
_FIRST_LENGTHS = 2, 64, 64, 16, 16  # of the broad phase's lists, for each vertex
_LONGEST_LIST = 1 << 27
_REPORT = report.STEPS, report.BODY_ROWS, report.VERTEX_ROWS, report.JOINT_ROWS


class KernelStepper:
    waypoint_vertices = 1 << 17  # how many of a step's waypoints are kept, times the scene's vertices

    def __init__(self, description: Description, device: Any, backend: str, checkpoint: Any = None) -> None:
        size_limit()  # a bad one is refused before a run is replaced
        self.compile_seconds, self.compiles = 0.0, 0
        self.steps_done = 0 if checkpoint is None else int(checkpoint["steps_done"])
        self._description, self._device, self._backend = description, device, backend
        dtype = np.float64 if description.settings.precision == "float64" else np.float32
        self._setup = setup = set_up(description, dtype)
        self._machine = self._running = machine = self._new_machine(dtype)
        self._in_float64: Machine | None = None
        self._halted = False
        self._first = starting_frame(description)
        self._vertices, self._bodies = len(setup.nodes.of_vertex), len(setup.nodes.surface.names)
        self._frames_a_call = int(np.clip(_BUFFERED_VERTICES // self._vertices, 1, _MOST_STEPS))
        self._most_waypoints = max(self.waypoint_vertices // self._vertices, 8)
        _write(machine, setup.tables)
        if checkpoint is not None:
            _write(machine, checkpoints.restored(setup, checkpoint))
        # Spare room costs native code nothing until it is used.
        for space, length in zip(broad_phase.LISTS, _FIRST_LENGTHS, strict=True):
            machine.reserve(space, int(length * (self._vertices + 64)))
        machine.reserve(report.STEPS, _MOST_STEPS)
        rows = self._bodies, self._vertices, len(description.joints)
        for space, length in zip(_REPORT[1:], rows, strict=True):
            machine.reserve(space, length * self._frames_a_call)
        machine.reserve(trail.TRAIL, 2 * self._most_waypoints * self._vertices)
        self._latest = self.motion()[0]

    def start(self) -> FrameData:
        return self._first

    def motion(self) -> tuple[np.ndarray, np.ndarray]:
        """The vertices' positions and velocities."""
        nodes = self._setup.nodes.of_vertex
        return self._exact(self._machine)[nodes], self._machine.read(vertices.MOTION.velocity)[nodes]

    def remembered(self) -> dict[str, np.ndarray]:
        """For each potential that has one, its elements' state: (numbers, elements)."""
        return {
            potential.name: self._machine.read(elements_of(potential).memory[0])[
                rows, potential.multipliers :
            ].T
            for potential, rows in self._setup.potentials.items()
            if potential.state
        }

    def halt(self) -> None:
        """From another thread: makes `advance` give up its step."""
        self._halted = True
        self._running.signal(newton.HALT)

    def checkpoint(self) -> dict[str, np.ndarray]:
        return checkpoints.checkpoint_of(self._setup, self._machine)

    def advance(self, steps: int) -> Chunk:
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
        while self.steps_done < first + steps and failure is None:
            wanted = min(first + steps - self.steps_done, self._frames_a_call * period, _MOST_STEPS)
            done = self.steps_done // period - first // period
            outcome, fallbacks = self._take(wanted)
            rows = int(self._machine.read(report.ROWS)[0])
            parts.append(self._figures(rows, fallbacks))
            waypoints += self._waypoints(self._copy_frames(frames, done))
            self.steps_done += rows
            failure = self._failure() if outcome == Outcome.FAILED else None
        kept = self.steps_done // period - first // period
        frames = FrameData(**{name: rows[:kept] for name, rows in vars(frames).items()})
        times, poses = map(np.concatenate, zip((np.zeros(0), frames.positions[:0]), *waypoints, strict=True))
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        lengths = np.minimum(columns["longest_solve"], cg.RECORDED)
        columns["condition"] = condition_numbers(columns["coefficients"], lengths)
        return Chunk(frames, {name: columns[name] for name in STATS}, failure, Waypoints(times, poses))

    def _new_machine(self, dtype: Any) -> Machine:
        program = self._setup.program
        return (
            NativeMachine(program, dtype)
            if self._backend == "native"
            else XlaMachine(program, dtype, self._device)
        )

    def _take(self, steps: int) -> tuple[Outcome, list[int]]:
        """Also returns the steps among them that needed float64."""
        machine, fallbacks = self._machine, []
        _write(machine, {step.WANTED: steps, report.ROWS: 0, report.FRAMES: 0, trail.LENGTH: 0})
        while (outcome := self._run(machine)) == Outcome.STALLED:
            fallbacks.append(int(machine.read(report.ROWS)[0]))
            if self._finish_in_float64() == Outcome.FAILED:
                return Outcome.FAILED, fallbacks[:-1]
            machine.write(step.WANTED, steps)
        return outcome, fallbacks

    def _run(self, machine: Machine) -> Outcome:
        """Until something other than a full list stops it."""
        self._running = machine
        while True:
            began, before = time.perf_counter(), compile_count()
            machine.prepare()
            self.compile_seconds += time.perf_counter() - began
            self.compiles += compile_count() > before
            if not self._halted:
                machine.run()
            if self._halted:
                raise KeyboardInterrupt
            if (outcome := Outcome(machine.read(step.OUTCOME)[0])) != Outcome.FULL:
                return outcome
            needed = machine.read(broad_phase.NEEDED)[0].tolist()
            if max(needed) > _LONGEST_LIST:  # the program then takes the step back
                machine.write(substeps.TALLY.status, Status.PAIRS_FULL.value)
                continue
            for space, length in zip(broad_phase.LISTS, needed, strict=True):
                if 2 * length > machine.lengths[space.name]:
                    machine.reserve(space, min(4 * length, _LONGEST_LIST))

    def _finish_in_float64(self) -> Outcome:
        """The islands that stalled take the step again. The others keep what they have."""
        narrow, meshes = self._machine, len(self._description.bodies)
        self._in_float64 = wide = self._in_float64 or self._new_machine(np.float64)
        wide.take_over(narrow, self._in_use(narrow))
        _write(wide, {substeps.TALLY.status: np.zeros(meshes), step.WANTED: 0})
        outcome = self._run(wide)
        redone = narrow.read(substeps.TALLY.status, meshes) > 0
        redone |= narrow.read(trail.STARTS, meshes) != wide.read(trail.STARTS, meshes)  # those that they met
        narrow.take_over(wide, self._in_use(wide))
        moved = np.append(redone, False)[self._setup.nodes.body, None]
        for table, rows in positions(self._exact(wide), np.float32).items():
            narrow.write(table, np.where(moved, rows, narrow.read(table, len(rows))))
        # Tubes that were made in float64 allow nothing for float32's rounding.
        narrow.write(tubes.COVER.stale, narrow.read(tubes.COVER.stale, meshes) | redone)
        return outcome

    def _in_use(self, machine: Machine) -> dict[Space, int]:
        """The rows of the long lists that one round leaves to the next."""
        rows = machine.read(candidates.ROWS_USED)[0] + TILE * self._bodies
        used = dict.fromkeys((*_REPORT, *broad_phase.LISTS), 0)
        return used | {pairs.PAIRS: int(rows), trail.TRAIL: int(machine.read(trail.LENGTH)[0])}

    def _exact(self, machine: Machine) -> np.ndarray:
        count = self._setup.nodes.count
        return machine.read(vertices.VALUE, count).astype(np.float64) + machine.read(
            vertices.REMAINDER, count
        )

    def _figures(self, rows: int, fallbacks: list[int]) -> dict[str, np.ndarray]:
        counts, figures = self._machine.read(report.COUNTS, rows), self._machine.read(report.FIGURES, rows)
        columns = counts._asdict() | figures._asdict()
        coefficients = self._machine.read(report.COEFFICIENTS, rows * cg.RECORDED)
        return {name: column.copy() for name, column in columns.items()} | {
            "coefficients": coefficients.reshape(rows, cg.RECORDED, 2).copy(),
            "converged": columns["unconverged"] == 0,
            "float64_fallbacks": np.bincount(np.array(fallbacks, int), minlength=rows)[:rows],
        }

    def _copy_frames(self, frames: FrameData, first: int) -> np.ndarray:
        """Returns their positions."""
        count = int(self._machine.read(report.FRAMES)[0])
        tables = {
            "positions": report.POSITIONS,
            "velocities": report.VELOCITIES,
            "body_forces": report.BODY_FORCES,
            "vertex_forces": report.FORCES,
            "contact_offsets": report.OFFSETS,
            "gaps": report.GAPS,
            "joint_positions": report.JOINT_POSITIONS,
            "material": report.MATERIAL,
        }
        for name, table in tables.items():
            own = getattr(frames, name)[first : first + count]
            if own.size:
                own[...] = self._machine.read(table, count * own.shape[1]).reshape(own.shape)
        for column, joint in enumerate(self._description.joints):
            own = frames.joint_positions[first : first + count, column]
            own[...] = (own + joint.start) / joint.unit
        return frames.positions[first : first + count]

    def _waypoints(self, poses: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Of the steps just taken, if each has a frame. One whose trail didn't fit has none."""
        machine, settings, found = self._machine, self._description.settings, []
        starts, self._latest = [self._latest, *poses], poses[-1].copy() if len(poses) else self._latest
        if settings.steps_per_frame > 1 or not machine.read(trail.LENGTH)[0]:
            return []
        ends = machine.read(report.COUNTS.trail, len(poses))
        latest = machine.read(report.STARTS, len(poses) * self._bodies).reshape(len(poses), self._bodies)
        marks, places, body_of = (
            machine.read(trail.MARK),
            machine.read(trail.POSITION),
            self._setup.nodes.surface.body_of,
        )
        for row, (first, last) in enumerate(zip([0, *ends], ends, strict=False)):
            if first < last <= len(places):
                own = first + np.flatnonzero(
                    marks.start[first:last] == latest[row, body_of[marks.vertex[first:last]]]
                )
                kept = trail.Mark(*(field[own] for field in marks))
                fractions, between = merged(
                    kept, places[own], body_of, starts[row], poses[row], self._most_waypoints
                )
                found.append(((self.steps_done + row + fractions) * settings.dt, between))
        return found

    def _failure(self) -> Failure:
        machine, nodes = self._machine, self._setup.nodes
        statuses = machine.read(substeps.TALLY.status, len(self._description.bodies))
        island = np.flatnonzero(statuses % substeps.STALLED)[0]
        failure = Failure(Status(statuses[island]), self.steps_done * self._description.settings.dt, (), None)
        if failure.status in (Status.NOT_FINITE, Status.PAIRS_FULL):
            return failure
        pair, node = (field[island] for field in machine.read(substeps.BLAME))
        bodies = [field[pair] for field in machine.read(pairs.PAIR)[1:3]] if pair >= 0 else [nodes.body[node]]
        names = dict.fromkeys(nodes.surface.names[body] for body in bodies)
        return replace(
            failure, bodies=tuple(names), place=tuple(machine.read(substeps.BLAMED_PLACE)[island].tolist())
        )


def _write(machine: Machine, tables: Tables) -> None:
    for table, rows in tables.items():
        machine.write(table, rows)
