"""A PC2 point cache, for the vertices of the same bodies' OBJ."""

import struct
from pathlib import Path

from cubicsim.exports.destination import Destination
from cubicsim.exports.pieces import chosen_pieces
from cubicsim.exports.point_cache import write_cache
from cubicsim.store.run import Run


def write(run: Run, destination: Destination) -> Path:
    pieces, timeline = chosen_pieces(run, destination)
    version, points, first_frame, frames_a_sample = 1, sum(piece.size for piece in pieces), 0.0, 1.0
    header = struct.pack(
        "<12siiffi", b"POINTCACHE2", version, points, first_frame, frames_a_sample, len(timeline)
    )
    return write_cache(destination.file(), header, pieces, "<f4")
