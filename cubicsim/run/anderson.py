"""Anderson mixing, for an unsymmetric system whose preconditioner is itself iterative.

It judges and minimises the preconditioned residual, which is a length. The plain one is mostly the stiffest
contacts' forces, and would hide all else.
"""

from collections.abc import Callable

import numpy as np

Map = Callable[[np.ndarray], np.ndarray]
_PRECISION = 1e-4  # of the solution's largest number
_MOST = 100  # iterations
_MEMORY = 30  # of them


def solved(product: Map, preconditioned: Map, wanted: np.ndarray) -> np.ndarray | None:
    """None if it does not converge."""

    def scaled(function: Map, vector: np.ndarray, to: float) -> np.ndarray:
        size = abs(vector).max()
        return function(vector * (to / size)) * (size / to) if size else vector

    solution, residual = np.zeros_like(wanted), wanted
    error = scaled(preconditioned, residual, 1)
    moves: list[np.ndarray] = []
    changes: list[np.ndarray] = []  # of the error, by each move
    for _ in range(_MOST):
        if not np.isfinite(error).all():
            break
        if abs(error).max() <= _PRECISION * abs(solution).max():
            return solution + error
        move = error
        if changes:
            shares = np.linalg.lstsq(np.transpose(changes[-_MEMORY:]), error.ravel(), rcond=1e-10)[0]
            move = error - (shares @ np.add(moves[-_MEMORY:], changes[-_MEMORY:])).reshape(error.shape)
        solution = solution + move
        # A product may be a difference of two, which a small move would drown in rounding.
        residual = residual - scaled(product, move, abs(solution).max())
        error, before = scaled(preconditioned, residual, 1), error
        size = np.linalg.norm(error - before) or 1
        moves.append(move.ravel() / size)
        changes.append((error - before).ravel() / size)
    return None
