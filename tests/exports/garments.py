"""OBJ files as a modeller would save them."""

from dataclasses import dataclass

import numpy as np
from PIL import Image


@dataclass
class Tube:
    points: np.ndarray
    quads: np.ndarray
    uvs: np.ndarray  # (quads, 4, 2)
    normals: np.ndarray  # of the vertices
    colors: np.ndarray


def write_tube(path, radii=(0.2, 0.2), heights=(0.0, 0.5), around=12, rings=4):
    """Quads about z with a seam in their UVs, on shuffled vertices. Its lower half is a group of its own."""
    place = np.random.default_rng(1).permutation(around * (rings + 1))
    ring, step = np.divmod(np.argsort(place), around)
    outward = np.column_stack(
        [np.cos(2 * np.pi * step / around), np.sin(2 * np.pi * step / around), 0 * step]
    )
    points = outward * np.interp(ring, [0, rings], radii)[:, None]
    points[:, 2] = np.interp(ring, [0, rings], heights)
    grid = np.array(list(np.ndindex(rings, around)))[:, None] + [[0, 0], [0, 1], [1, 1], [1, 0]]
    quads = place[grid[..., 0] * around + grid[..., 1] % around]
    colors = np.column_stack([ring / rings, 0.5 + 0 * ring, step / around]).round(3)

    lines = ["mtllib tube.mtl", "o tube"]
    lines += ["v " + " ".join(map(str, row)) for row in np.hstack([points, colors])]
    lines += [f"vt {u / around} {v / rings}" for v, u in np.ndindex(rings + 1, around + 1)]
    lines += ["vn " + " ".join(map(str, row)) for row in outward]
    for number, (quad, uvs) in enumerate(zip(quads + 1, grid @ [around + 1, 1] + 1, strict=True)):
        lines += {0: ["g hem", "usemtl trim"], len(quads) // 2: ["g waist", "usemtl tartan"]}.get(number, [])
        lines.append("f " + " ".join(f"{v}/{uv}/{v}" for v, uv in zip(quad, uvs, strict=True)))
    path.write_text("\n".join(lines) + "\n")
    path.with_name("tube.mtl").write_text(
        "newmtl trim\nKd 1 0.5 0\nd 0.5\nnewmtl tartan\nKd 1 1 1\nmap_Kd weave.bmp\n"
    )
    weave = np.random.default_rng(2).integers(0, 256, (4, 6, 3), np.uint8).repeat(16, 0).repeat(16, 1)
    Image.fromarray(weave).save(path.with_name("weave.bmp"))
    return Tube(points, quads, grid[..., ::-1] / [around, rings], outward, colors)


def write_house(path):
    """A closed prism of quads and two pentagons, with sharp edges, and a `trim` unlike the tube's."""
    outline = np.array([[0, 0], [2, 0], [2, 1], [1, 2], [0, 1]]) / 10
    points = np.array([[x, y, z] for z in (0, 0.2) for x, y in outline])
    faces = [[4, 3, 2, 1, 0], *([k, (k + 1) % 5, (k + 1) % 5 + 5, k + 5] for k in range(5)), [5, 6, 7, 8, 9]]
    lines = ["mtllib house.mtl", *("v " + " ".join(map(str, row)) for row in points), "usemtl trim"]
    for number, face in enumerate(faces, 1):
        normal = np.cross(*np.diff(points[face[:3]], axis=0))
        lines.append("vn " + " ".join(map(str, normal / np.linalg.norm(normal))))
        lines.append("f " + " ".join(f"{vertex + 1}//{number}" for vertex in face))
    path.write_text("\n".join(lines) + "\n")
    path.with_name("house.mtl").write_text("newmtl trim\nKd 0 0 1\n")
    return faces
