"""An MDD point cache, for the vertices of the same bodies' OBJ."""

import struct
from pathlib import Path

from cubicsim.exports.destination import Destination
from cubicsim.exports.pieces import chosen_pieces
from cubicsim.exports.point_cache import write_cache
from cubicsim.store.run import Run


def write(run: Run, destination: Destination) -> Path:
    pieces, timeline = chosen_pieces(run, destination)
    counts = struct.pack(">ii", len(timeline), sum(piece.size for piece in pieces))
    return write_cache(destination.file(), counts + timeline.times.astype(">f4").tobytes(), pieces, ">f4")
