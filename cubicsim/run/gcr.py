"""Generalised conjugate residuals, for an unsymmetric system whose preconditioner is itself iterative."""

from collections.abc import Callable

import numpy as np

Map = Callable[[np.ndarray], np.ndarray]
_PRECISION = 1e-4  # of the solution's largest number
_MOST = 100  # iterations


def solved(product: Map, preconditioned: Map, wanted: np.ndarray) -> np.ndarray | None:
    """None if it fails. The preconditioner judges the error, so that no heavy body hides a light one's."""
    solution, residual = np.zeros_like(wanted), wanted
    found: list[tuple[np.ndarray, np.ndarray]] = []  # directions, and their images, which are orthonormal
    for _ in range(_MOST):
        if not (size := abs(residual).max()):
            return solution
        direction = size * preconditioned(residual / size)
        if abs(direction).max() <= _PRECISION * abs(solution).max():
            return solution + direction
        # A product may be a difference of two, which a small direction would drown in rounding.
        direction *= max(1, abs(solution).max() / (abs(direction).max() or 1))
        image = product(direction)
        for other, its_image in found:
            share = np.vdot(image, its_image)
            direction, image = direction - share * other, image - share * its_image
        if not 0 < (length := np.linalg.norm(image)) < np.inf:
            return None
        found.append((direction / length, image / length))
        share = np.vdot(residual, found[-1][1])
        solution, residual = solution + share * found[-1][0], residual - share * found[-1][1]
    return None
