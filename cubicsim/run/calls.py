"""A call of `step` or `rollout`, as flat lists of arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np

from cubicsim.building.levels import Tables
from cubicsim.engine import report
from cubicsim.engine.clocks import TIME
from cubicsim.host.exchange import GIVEN, INPUTS
from cubicsim.kernel.tables import Table, dtype_of
from cubicsim.model.blueprint import Blueprint
from cubicsim.model.state import Arrays, Inputs, name_of


class Mode(Enum):
    PLAIN = "plain"
    EXACT = "exact"  # as derivatives take the steps
    PUSH = "push"  # tangents forward
    PULL = "pull"  # cotangents back


class Counts(NamedTuple):
    """The whole numbers of a `Report`."""

    status: Any
    converged: Any
    newton_iterations: Any
    cg_iterations: Any
    contacts: Any
    float64_fallbacks: Any
    pair_fallbacks: Any
    substeps: Any
    capacity_needed: Any


class Operands(NamedTuple):
    values: Tables
    state: Arrays
    inputs: Inputs


class Results(NamedTuple):
    state: Arrays
    rows: dict[Table, Any]  # of the report's tables, each (steps, items, numbers)
    counts: Any  # (steps, `Counts`)


@dataclass(frozen=True)
class Call:
    blueprint: Blueprint
    capacity: int
    steps: int
    has_trajectory: bool
    has_inputs: tuple[bool, ...]
    lacks_x64: bool = False  # its results are float64, in a program that has JAX's x64 off

    @cached_property
    def state_tables(self) -> tuple[Table, ...]:
        return *self.blueprint.setup.start, *self.blueprint.setup.of_pairs, TIME

    @cached_property
    def report_tables(self) -> dict[Table, int]:
        """With a step's rows of each."""
        setup = self.blueprint.setup
        joints, vertices = len(setup.description.joints), len(setup.nodes.of_vertex) * self.has_trajectory
        tables = {report.FIGURES: 1, report.BODY_FORCES: len(setup.nodes.surface.names)}
        tables |= dict.fromkeys((report.JOINT_POSITIONS, report.JOINT_FORCES), joints)
        return tables | dict.fromkeys((report.POSITIONS, report.VELOCITIES), vertices)

    @cached_property
    def operand_tables(self) -> tuple[Table, ...]:
        values = (own.values for own, has in zip(INPUTS, self.has_inputs, strict=True) if has)
        return *self.blueprint.derived, *self.state_tables, *GIVEN, *values, *(own.is_given for own in INPUTS)

    @cached_property
    def results(self) -> list[Any]:
        setup = self.blueprint.setup
        lengths = {table: len(rows) for table, rows in setup.start.items()} | {TIME: 1}
        types: list[tuple[tuple[int, ...], Any]] = [
            (
                (lengths.get(table, self.capacity), table.place.size),
                dtype_of(table.place.layout.kind, setup.real),
            )
            for table in self.state_tables
        ]
        types += [
            ((self.steps, rows, table.place.size), setup.real) for table, rows in self.report_tables.items()
        ]
        return [jax.ShapeDtypeStruct(*own) for own in (*types, ((self.steps, len(Counts._fields)), np.int32))]

    @cached_property
    def varying_operands(self) -> tuple[int, ...]:
        return tuple(k for k, table in enumerate(self.operand_tables) if table.place.layout.varies)

    @cached_property
    def varying_results(self) -> tuple[int, ...]:
        return tuple(
            k
            for k, table in enumerate((*self.state_tables, *self.report_tables))
            if table.place.layout.varies
        )

    def flat(self, operands: Operands) -> list[Any]:
        state = (operands.state[name_of(table)] for table in (*self.state_tables, *GIVEN))
        return [*operands.values.values(), *state, *(own for own in operands.inputs if own is not None)]

    def operands(self, flat: Sequence[Any]) -> Operands:
        left = iter(flat)
        values = {table: next(left) for table in self.blueprint.derived}
        state = {name_of(table): next(left) for table in (*self.state_tables, *GIVEN)}
        return Operands(
            values,
            state,
            Inputs(*(next(left) if has else None for has in (*self.has_inputs, True, True, True))),
        )

    def named(self, flat: Sequence[Any]) -> Results:
        left = iter(flat)
        state = {name_of(table): next(left) for table in self.state_tables}
        return Results(state, {table: next(left) for table in self.report_tables}, next(left))
