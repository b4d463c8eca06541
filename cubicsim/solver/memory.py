"""The lists that a state carries: making them, and making them larger."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from cubicsim.base.errors import SimulationError
from cubicsim.contact.setting import plane_slots
from cubicsim.energies.elasticity import DUALS
from cubicsim.model.model import Candidates, Capacity, Contacts, Memory, Model, Pairs, State

_LARGEST = 1 << 27  # keeps the numbering of bits within 32-bit integers


def rounded_capacity(*wanted: int) -> Capacity:
    """Few sizes, so few are compiled: nine times a power of two, whose rows don't share cache sets."""
    if max(wanted) > _LARGEST:
        raise SimulationError(
            f"the scene needs room for {max(wanted):,} pairs of elements, and {_LARGEST:,} is the most; "
            "use a smaller dt, a smaller contact.gap or a coarser mesh"
        )
    return Capacity(
        *(32 if size <= 32 else max(9 << (-(-int(size) // 9) - 1).bit_length(), 288) for size in wanted)
    )


def empty_memory(model: Model) -> Memory:
    """As NumPy arrays. No list fits a reach of zero, so the first step searches."""
    capacity, vertices = model.layout.capacity, model.surface.body.shape[-1]

    def numbers(*shape: int) -> Any:
        return np.zeros(shape, model.values.dt.dtype)

    def whole(*shape: int, fill: int = 0) -> Any:
        return np.full(shape, fill, np.int32)

    def pairs(count: int) -> Pairs:
        return Pairs(whole(4, count), whole(count).astype(bool), numbers(count) + 1)

    link = whole(plane_slots(model) + capacity.candidates, fill=-1)
    points, count = numbers(3, vertices), capacity.contacts
    return Memory(
        Candidates(pairs(capacity.candidates), whole(), points, points, points[0], points[0], link),
        Contacts(
            pairs(count),
            whole(count),
            numbers(4, count),
            force=numbers(3, count),
            gap=numbers(count),
            load=numbers(count),
            grip=numbers(3, count),
            anchor=numbers(3, count),
            origin=whole(count),
        ),
        whole(),
        {
            name: numbers(rows, model.elements[name].body.shape[-1])
            for name, rows in DUALS.items()
            if name in model.elements
        },
        numbers(2, 3, model.nodes.body.shape[-1]),
        numbers(),
    )


def resized(model: Model, state: State, capacity: Capacity) -> tuple[Model, State]:
    """Larger lists that hold the same contacts. A batch of states stays one."""
    larger = replace(model, layout=replace(model.layout, capacity=capacity))
    batch = np.shape(state.time)

    def padded(old: Any, empty: np.ndarray) -> np.ndarray:
        new = np.array(np.broadcast_to(empty, batch + empty.shape))
        shared = tuple(slice(min(sizes)) for sizes in zip(new.shape, np.shape(old), strict=True))
        new[shared] = np.asarray(old)[shared]
        return new

    memory = jax.tree.map(padded, state._memory, empty_memory(larger))
    # Pairs are looked for afresh, and find their contacts again; the planes' slots keep theirs.
    memory.candidates.reach[...] = 0
    memory.candidates.link[..., model.planes.body.shape[-1] * model.surface.body.shape[-1] :] = -1
    with jax.enable_x64(True):
        return larger, replace(state, _memory=jax.device_put(memory))
