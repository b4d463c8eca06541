"""A program that turns `surface.npz` in the working folder into `solid.npz`. `filling` runs it."""

import numpy as np


def main() -> None:
    import tetgen

    with np.load("surface.npz") as surface:
        mesher = tetgen.TetGen(surface["points"], surface["triangles"])
    points, tets, *_ = mesher.tetrahedralize(
        # Leave the surface and its numbering alone.
        nobisect=True,
        nomergefacet=True,
        nomergevertex=True,
        nojettison=True,
        # Tighter bounds than these add many points and remove few slivers.
        minratio=2.0,
        mindihedral=10.0,
        optmaxdihedral=150.0,
        smooth_maxiter=30,
        steinerleft=-1,
    )
    np.savez("solid.npz", points=points, tets=tets)


if __name__ == "__main__":
    main()
