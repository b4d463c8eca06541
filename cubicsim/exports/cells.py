"""Elements in the form that meshio writes."""

import numpy as np


def meshio_cells(**blocks: np.ndarray) -> list[tuple[str, np.ndarray]]:
    return [(kind, rows.astype(np.int32)) for kind, rows in blocks.items() if len(rows)]
