"""A program that turns `surface.npz` in the working folder into `solid.npz`, once it is sent a line."""

import os
import sys
from types import ModuleType

import numpy as np


def _surface() -> tuple[np.ndarray, np.ndarray]:
    if not sys.stdin.readline():
        sys.exit()
    with np.load("surface.npz") as surface:
        return surface["points"], surface["triangles"]


def _tetgen() -> tuple[np.ndarray, ...]:
    import tetgen

    points, triangles = _surface()
    return tetgen.TetGen(points, triangles).tetrahedralize(
        # Leave the surface and its numbering alone.
        nobisect=True,
        nomergefacet=True,
        nomergevertex=True,
        nojettison=True,
        # Tighter bounds than these add many points and remove few slivers.
        minratio=2.0,
        mindihedral=10.0,
        optmaxdihedral=150.0,
        smooth_maxiter=30 if len(triangles) <= 3000 else 0,  # It doubles the time, for a degree or two.
        steinerleft=-1,
    )


def _pytetwild() -> tuple[np.ndarray, ...]:
    # That module only extends PyVista, and fails where PyVista, which is optional, is absent.
    sys.modules["pytetwild._accessor"] = ModuleType("_accessor")
    import pytetwild

    return pytetwild.tetrahedralize(*_surface(), epsilon=2e-3, stop_energy=20.0, num_opt_iter=20)


if __name__ == "__main__":
    points, tets, *_ = {"tetgen": _tetgen, "pytetwild": _pytetwild}[sys.argv[1]]()
    np.savez("solid.npz", points=points, tets=tets)
    os._exit(0)  # Tidying up would keep the caller waiting.
