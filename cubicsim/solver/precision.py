"""Handing a step from float32 to float64 and back, on the host or inside a program."""

from dataclasses import replace
from typing import Any, TypeVar

import jax
import numpy as np

from cubicsim.linalg.double_float import DoubleFloat
from cubicsim.model.state import Report, State

T = TypeVar("T")


def cast(tree: T, dtype: Any) -> T:
    return jax.tree.map(lambda a: a.astype(dtype) if np.issubdtype(a.dtype, np.floating) else a, tree)


def cast_state(state: State, dtype: Any) -> State:
    positions = DoubleFloat(state.positions, state._remainder).astype(dtype)
    time = DoubleFloat(state.time, state._time_remainder).astype(dtype)
    state = cast(state, dtype)
    # Rounding moves the path that the pairs were found along, so they are looked for afresh.
    candidates = state._memory.candidates._replace(radius=0 * state._memory.candidates.radius)
    return replace(
        state,
        positions=positions.value,
        _remainder=positions.remainder,
        time=time.value,
        _time_remainder=time.remainder,
        _memory=state._memory._replace(candidates=candidates),
    )


def with_fallback(stalled: Report, redone: Report) -> Report:
    """The report of a step that was done again in float64, with the work of both tries."""
    return redone._replace(
        newton_iterations=redone.newton_iterations + stalled.newton_iterations,
        cg_iterations=redone.cg_iterations + stalled.cg_iterations,
        pair_fallbacks=redone.pair_fallbacks + stalled.pair_fallbacks,
        float64_fallbacks=redone.float64_fallbacks + 1,
    )
