"""The one step loop as the host calls it, with compiling, growing its lists and float64 seen to.

Runs, sweeps, `step`, `rollout` and their derivatives all go through it.
"""

import logging
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.base.status import Status
from cubicsim.building.levels import Tables
from cubicsim.building.nodes import split
from cubicsim.building.setup import Setup
from cubicsim.engine import entering, newton, report, scene, stages, step, substeps, trail
from cubicsim.engine.clocks import TIME
from cubicsim.engine.collision import broad_phase, candidates, pairs, tubes
from cubicsim.engine.dofs import vertices
from cubicsim.engine.potentials import barrier
from cubicsim.engine.program import routine
from cubicsim.engine.step import Outcome
from cubicsim.host import exchange
from cubicsim.kernel.loops import Routine
from cubicsim.kernel.machines import Hooks, Machine, NativeMachine, XlaMachine
from cubicsim.kernel.tables import TILE, Space
from cubicsim.kernel.threads import usable_cores
from cubicsim.model.state import Arrays, Inputs, name_of
from cubicsim.xla.activity import compile_count

_BUFFERED_VERTICES = 1 << 14  # in the frames of one call, which so stay in the processor's cache
_MOST_STEPS = 256  # in one call
_FIRST_LENGTHS = 2, 64, 64, 16, 16  # of the broad phase's lists, for each vertex
NODES_A_THREAD = 2048
_LONGEST_LIST = 1 << 27
_log = logging.getLogger("cubicsim")


class BadState(SceneError):
    """Its argument names the part of a state that does not fit the scene."""


class Engine:
    """Without a `backend`, it is native on a CPU, unless a user's function has no such form."""

    def __init__(
        self, setup: Setup, hooks: Hooks, device: Any, backend: str | None = None, real: Any = None
    ) -> None:
        self.setup, self._hooks, self._device, self.real = setup, hooks, device, real or setup.real
        self.compile_seconds, self._halted = 0.0, False
        self._compiled: set[Any] = set()
        self.backend = backend or ("native" if device.platform == "cpu" else "xla")
        self.machine = self._running = self._new_machine(self.real)
        self._in_float64: Machine | None = None
        self._values: Any = None
        count = len(setup.nodes.of_vertex)
        self.frames_a_call = int(np.clip(_BUFFERED_VERTICES // count, 1, _MOST_STEPS))
        self.steps_a_call = min(self.frames_a_call * setup.description.settings.steps_per_frame, _MOST_STEPS)
        if self.backend == "native" and _has_users_code(setup):
            self._try_native(is_asked=backend is not None)
        # Spare room costs native code nothing until it is used.
        lengths = [length * (count + 64) for length in _FIRST_LENGTHS]
        exchange.set_up(self.machine, setup, lengths, _MOST_STEPS, self.frames_a_call)

    @property
    def compiles(self) -> int:
        """All the native routines of one precision count as one."""
        return len(self._compiled)

    def set_values(self, tables: Tables) -> None:
        if tables is not self._values:
            for table, rows in tables.items():
                self.machine.put(table, rows)
            self._values = tables

    def start(self) -> None:
        """From the scene's own first state."""
        for table, rows in self.setup.start.items():
            self.machine.put(table, rows)

    def load(self, state: Arrays) -> None:
        exchange.put_state(self.machine, self.setup, state, int(state[name_of(candidates.ROWS_USED)][0, 0]))
        self.run(routine(entering.enter))
        if fault := self.machine.get(entering.FAULT)[0, 0]:
            raise BadState(entering.FAULTS[fault - 1])

    def state(self) -> Arrays:
        """A copy, with the rows of pairs that are in use."""
        return exchange.get_state(self.machine, self.setup, int(self.machine.get(candidates.ROWS_USED)[0, 0]))

    def give(self, inputs: Inputs, first: int = 0, steps: int = 1) -> None:
        exchange.put_inputs(self.machine, inputs, first, steps)

    def halt(self) -> None:
        """From another thread: makes `take` give up its step."""
        self._halted = True
        self._running.signal(newton.HALT)

    def take(self, steps: int) -> tuple[Outcome, list[int]]:
        """At most so many, into an empty report. Also returns those among them that needed float64."""
        machine, fallbacks = self.machine, []
        exchange.begin_report(machine, steps)
        while (outcome := self.go_on(machine)) == Outcome.STALLED:
            fallbacks.append(int(machine.get(scene.ROWS)[0, 0]))
            if self._finish_in_float64() == Outcome.FAILED:
                return Outcome.FAILED, fallbacks[:-1]
            machine.write(step.WANTED, steps)
        return outcome, fallbacks

    def pre_roll(self) -> float:
        """From the scene's first state. Returns the time reached, which is 0 unless a step has failed.

        The last frame in the report is then frame 0.
        """
        machine, settings = self.machine, self.setup.description.settings
        left = round(settings.pre_roll / settings.dt)
        machine.put(TIME, np.hstack(split(np.array([[-settings.pre_roll]]), self.real)))
        machine.write(scene.STEP, -left % settings.steps_per_frame)
        while left:
            outcome, _ = self.take(min(left, self.steps_a_call))
            left -= int(machine.read(scene.ROWS)[0])
            if outcome == Outcome.FAILED:
                return -left * settings.dt
        machine.write(scene.STEP, 0)
        self.load(self.state() | {name_of(TIME): np.zeros((1, 2), self.real)})
        return 0.0

    def blame(self) -> tuple[Status, tuple[str, ...], Any]:
        """Of the step that has failed: its status, and the bodies and the place if they are known."""
        machine, nodes, (status, island) = self.machine, self.setup.nodes, self.status()
        if status in (Status.NOT_FINITE, Status.PAIRS_FULL):
            return status, (), None
        pair, node = (field[island] for field in machine.read(substeps.BLAME))
        bodies = [field[pair] for field in machine.read(pairs.PAIR)[1:3]] if pair >= 0 else [nodes.body[node]]
        names = dict.fromkeys(nodes.surface.names[nodes.source[body]] for body in bodies)
        return status, tuple(names), tuple(machine.read(substeps.BLAMED_PLACE)[island].tolist())

    def status(self) -> tuple[Status, int]:
        """Of the step that has failed, and the island in which it did."""
        statuses = self.machine.read(substeps.TALLY.status, self.setup.nodes.meshes)
        island = int(np.flatnonzero(statuses % substeps.STALLED)[0])
        return Status(statuses[island]), island

    def run(self, entry: Routine, machine: Machine | None = None) -> None:
        began, before = time.perf_counter(), compile_count()
        ready = (machine or self.machine).prepare(entry)
        self.compile_seconds += time.perf_counter() - began
        if compile_count() > before:
            self._compiled.add((machine or self.machine).real if self.backend == "native" else ready)
        if not self._halted:
            ready()
        if self._halted:
            raise KeyboardInterrupt

    def go_on(self, machine: Machine) -> Outcome:
        """Until something other than a full list stops it."""
        self._running = machine
        while True:
            self.run(routine(step.take_steps), machine)
            if (outcome := Outcome(machine.get(step.OUTCOME)[0, 0])) != Outcome.FULL:
                return outcome
            needed = machine.read(broad_phase.NEEDED)[0].tolist()
            if max(needed) > _LONGEST_LIST:  # the program then takes the step back
                machine.write(substeps.TALLY.status, Status.PAIRS_FULL.value)
                continue
            for space, length in zip(broad_phase.LISTS, needed, strict=True):
                if 2 * length > machine.lengths[space.name]:
                    machine.reserve(space, min(4 * length, _LONGEST_LIST))

    def _new_machine(self, real: Any) -> Machine:
        if self.backend != "native":
            return XlaMachine(self._hooks, real, self._device)
        threads = min(usable_cores(), 1 + self.setup.nodes.count // NODES_A_THREAD)
        return NativeMachine(self._hooks, real, threads=threads)

    def _try_native(self, is_asked: bool) -> None:
        began, before = time.perf_counter(), compile_count()
        try:
            self.machine.prepare(routine(step.take_steps))
        except NotImplementedError as lacking:
            if is_asked:
                raise SceneError(
                    f"the native back end cannot run this scene, since a function of yours needs {lacking}. "
                    "Leave out --backend."
                ) from None
            _log.warning(
                f"a function of yours needs {lacking}, which only XLA has. That takes minutes to compile."
            )
            self.backend = "xla"
        self.machine = self._running = self._new_machine(self.real)
        self.compile_seconds = time.perf_counter() - began
        self._compiled |= {self.real} if compile_count() > before else set()

    def _finish_in_float64(self) -> Outcome:
        """The islands that stalled take the step again. The others keep what they have."""
        narrow, nodes = self.machine, self.setup.nodes
        self._in_float64 = wide = self._in_float64 or self._new_machine(np.float64)
        wide.take_over(narrow, self._in_use(narrow))
        wide.write(substeps.TALLY.status, np.zeros(nodes.meshes))
        wide.write(step.WANTED, 0)
        # The rounding of a rest shape is a stress, which in a stiff body may be what stalled float32.
        self.run(routine(stages.at_rest), wide)
        outcome = self.go_on(wide)
        redone = narrow.read(substeps.TALLY.status, nodes.meshes) > 0
        redone |= narrow.read(trail.STARTS, nodes.meshes) != wide.read(
            trail.STARTS, nodes.meshes
        )  # those that they met
        narrow.take_over(wide, self._in_use(wide))
        self.run(routine(stages.at_rest))
        value, remainder = split(exact_positions(wide, nodes.count), np.float32)
        moved = np.append(redone, False)[nodes.body, None]
        rounded = {vertices.VALUE: value} | dict.fromkeys(
            (vertices.REMAINDER, vertices.TRIAL, vertices.SAFE), remainder
        )
        for table, rows in rounded.items():
            narrow.write(table, np.where(moved, rows, narrow.read(table, len(rows))))
        # Tubes that were made in float64 allow nothing for float32's rounding.
        narrow.write(tubes.COVER.stale, narrow.read(tubes.COVER.stale, nodes.meshes) | redone)
        return outcome

    def _in_use(self, machine: Machine) -> Mapping[Space, int]:
        """The rows of the long lists that one round leaves to the next."""
        rows = machine.read(candidates.ROWS_USED)[0] + TILE * len(self.setup.nodes.source)
        used = dict.fromkeys((report.STEPS, *exchange.frame_rows(self.setup), *broad_phase.LISTS), 0)
        return used | {pairs.PAIRS: int(rows), trail.TRAIL: int(machine.read(trail.LENGTH)[0])}


def exact_positions(machine: Machine, count: int) -> np.ndarray:
    return machine.read(vertices.VALUE, count).astype(np.float64) + machine.read(vertices.REMAINDER, count)


def _has_users_code(setup: Setup) -> bool:
    return setup.description.settings.barrier in barrier.REGISTERED or any(
        own.potential.outside for own in setup.elements
    )
