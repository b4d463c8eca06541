"""How long this checkout and another take to fill closed surfaces of about 10,000 triangles, and how well."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

import cubicsim as cs
from benchmarks.tables import figure, markdown, positive
from benchmarks.worker import CHECKOUT

_FILL = """
import json, sys, time, numpy as np, cubicsim as cs
try:
    from cubicsim.mesh.filling import fill
except ImportError:
    from cubicsim.meshes.filling import fill
surface = cs.Mesh(**np.load(sys.argv[1]))
began = time.perf_counter()
solid = fill(surface)
seconds = time.perf_counter() - began
a, b, c = solid.points[solid.tets[:, [[1, 2, 3], [0, 3, 2], [0, 1, 3], [0, 2, 1]]]].transpose(2, 1, 0, 3)
normals = np.cross(b - a, c - a)
normals /= np.linalg.norm(normals, axis=2, keepdims=True)
cosines = [-(normals[i] * normals[j]).sum(axis=1) for i in range(4) for j in range(i)]
angles = np.degrees(np.arccos(np.max(cosines, axis=0)))
print(json.dumps([seconds, len(angles), angles.min(), (angles < 10).mean()]))
"""


def _turned(radii: np.ndarray, heights: np.ndarray, around: int = 100) -> cs.Mesh:
    """A closed profile turned about the z axis. Filling joins the vertices that meet."""
    angles = np.arange(around)[:, None] * 2 * np.pi / around
    points = np.stack(np.broadcast_arrays(radii * np.cos(angles), radii * np.sin(angles), heights), axis=2)
    a = np.arange(points.size // 3).reshape(around, -1)
    b, c, d = np.roll(a, -1, 0), np.roll(a, (-1, -1), (0, 1)), np.roll(a, -1, 1)
    return cs.Mesh(points.reshape(-1, 3), np.stack([a, b, c, a, c, d], axis=2).reshape(-1, 3))


def _torus() -> cs.Mesh:
    turn = np.arange(50) * 2 * np.pi / 50
    return _turned(1 + 0.4 * np.cos(turn), 0.4 * np.sin(turn))


def _pipe() -> cs.Mesh:
    """Long thin triangles, as CAD programs write."""
    heights = np.linspace(0, 3, 10)
    return _turned(np.repeat([1, 0.7], 10), np.append(heights, heights[::-1]), 250)


def _hull(points: np.ndarray) -> np.ndarray:
    from scipy.spatial import ConvexHull

    return ConvexHull(points).simplices


def _globe() -> cs.Mesh:
    up, around = np.meshgrid(np.linspace(0, np.pi, 52)[1:-1], np.arange(100) * 2 * np.pi / 100)
    rings = np.stack([np.sin(up) * np.cos(around), np.sin(up) * np.sin(around), np.cos(up)], axis=2)
    points = np.vstack([rings.reshape(-1, 3), [[0, 0, 1], [0, 0, -1]]])
    return cs.Mesh(points, _hull(points))


def _rock(even: bool) -> cs.Mesh:
    """Its vertices are spread at random, as in a scan, or evenly, as after remeshing."""
    z, turn = np.linspace(-0.9998, 0.9998, 5002), np.arange(5002) * np.pi * (3 - np.sqrt(5))
    if not even:
        z, turn = np.random.default_rng(0).uniform([-1, 0], [1, 2 * np.pi], (5002, 2)).T
    ball = np.column_stack([np.sqrt(1 - z * z) * np.cos(turn), np.sqrt(1 - z * z) * np.sin(turn), z])
    return cs.Mesh(ball * (1 + 0.15 * np.sin(4 * ball + 1).sum(axis=1, keepdims=True)), _hull(ball))


SURFACES: dict[str, Callable[[], cs.Mesh]] = {
    "pipe": _pipe,
    "globe": _globe,
    "scan": lambda: _rock(even=False),
    "torus": _torus,
    "remeshed": lambda: _rock(even=True),
}


def _measured(checkout: Path, file: Path) -> list[float]:
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    command = [sys.executable, "-c", _FILL, str(file)]
    return json.loads(subprocess.check_output(command, cwd=checkout, env=environment))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.filling", description=__doc__)
    parser.add_argument("other", type=Path, help="the other checkout's folder")
    parser.add_argument("--surfaces", default=",".join(SURFACES))
    parser.add_argument("--repeats", type=positive, default=1, help="the least time counts")
    arguments = parser.parse_args()
    rows = []
    for name in arguments.surfaces.split(","):
        surface = SURFACES[name]()
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "surface.npz")
            np.savez(file, points=surface.points, triangles=surface.triangles)
            ours, theirs = (
                min(_measured(checkout, file) for _ in range(arguments.repeats))
                for checkout in (CHECKOUT, arguments.other.resolve())
            )
        times = figure(ours[0]), figure(theirs[0]), f"{theirs[0] / ours[0]:.1f}"
        forms = enumerate((",", ".2f", ".2%"), 1)
        rows.append((name, *times, *(f"{ours[i]:{form}} ({theirs[i]:{form}})" for i, form in forms)))
        print(*rows[-1], file=sys.stderr, flush=True)
    header = "this checkout, s", "the other, s", "times as fast", "tetrahedra", "least angle, °", "under 10°"
    print(markdown(("surface", *header), rows))


if __name__ == "__main__":
    main()
