"""A checkpoint is the engine's state between two steps, as named arrays. A run goes on from it exactly."""

import numpy as np

from cubicsim.building.setup import Setup
from cubicsim.engine.clocks import TIME
from cubicsim.engine.collision.pairs import LOADED
from cubicsim.model.state import Arrays, name_of
from cubicsim.store.layout import Damaged
from cubicsim.store.migrations import migrated


def state_in(setup: Setup, checkpoint: Arrays) -> Arrays:
    checkpoint = migrated(setup, checkpoint)
    pairs = len(np.atleast_1d(checkpoint.get(name_of(LOADED), ())))
    lengths = (
        {table: len(rows) for table, rows in setup.start.items()}
        | dict.fromkeys(setup.of_pairs, pairs)
        | {TIME: 1}
    )
    for table, length in lengths.items():
        own, kind = checkpoint.get(name_of(table)), "i" if table.place.layout.kind == "whole" else "f"
        if own is None or (own.shape, own.dtype.kind) != ((length, table.place.size), kind):
            raise Damaged(f"the checkpoint's {name_of(table)!r} is missing or does not fit the scene")
    return {name_of(table): checkpoint[name_of(table)] for table in lengths}
