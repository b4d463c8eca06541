"""Makes the gallery's pictures, one for each scene, and those of docs/viewing.md.

python tools/gallery_images.py [PICTURE ...] [--out docs/images] [--runs runs]
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

from PIL import Image

import cubicsim as cs

STYLE: dict[str, Any] = {"size": (560, 420), "background": "#f3f4f7", "samples": 128}
# Keywords of `render`, of which none is needed. A picture shows the scene of its name, or else its "scene".
VIEWS: dict[str, dict[str, Any]] = {
    "pile": {"time": 0.36, "camera": (0.45, -1.0, 0.5), "look_at": (0.02, 0, 0.15), "zoom": 1.25},
    "drape": {"camera": (0.7, -1.3, 0.8), "look_at": (0.04, 0, 0.2), "zoom": 1.3},
    "twist": {"time": 1.9, "camera": (0.42, -0.55, 0.3), "look_at": (0.05, 0, -0.03), "zoom": 1.1},
    "knot": {"time": 1.3, "camera": (25, 30), "look_at": "cord", "zoom": 4},
    "cards": {"camera": (0.24, -0.48, 0.33), "look_at": (0.012, 0, 0.118), "zoom": 1.2},
    "funnel": {
        "time": 1.4,
        "see_through": True,
        "camera": (0.15, -0.7, 0.7),
        "look_at": (0, 0, 0.44),
        "zoom": 1.6,
    },
    "gripper": {"time": 0.35, "camera": (-0.11, -0.3, 0.18), "look_at": (0.01, 0, 0.065), "zoom": 1.15},
    "bounce": {"time": 0.5, "camera": (0.45, -1.1, 0.45), "look_at": (0.2, 0, 0.19), "zoom": 1.15},
    "sticky": {"camera": (0.35, -0.9, 0.3), "look_at": (0, 0, 0.13), "zoom": 1.1},
    "heap": {"time": 0.55, "camera": (0.25, -0.8, 0.3), "look_at": (0, 0, 0.1), "zoom": 1.3},
    "fabrics": {"camera": (0, 45), "look_at": (0.32, 0.1, -0.02), "zoom": 1.05},
    "cushion": {"camera": (30, 25), "zoom": 1.0},
    "flag": {"time": 1.6, "camera": (15, 12), "look_at": (0.25, 0, 0.82), "zoom": 1.7},
    "tear": {"time": 0.06, "camera": (25, 30), "zoom": 1.25},
    "hammock": {"camera": (25, 28), "zoom": 0.95},
    "cape": {"time": 1.15, "camera": (-25, 12), "look_at": (1.2, 0, 0.68), "zoom": 2.8},
    "taper": {"camera": (25, 15), "zoom": 0.95},
    "crush": {"camera": (0.06, -0.2, 0.09), "look_at": (0.012, 0, 0.02), "zoom": 1.0},
    "plectoneme": {"camera": (0.15, -0.55, 0.05), "look_at": (0, 0, -0.08), "zoom": 1.3},
    "sliced": {"scene": "funnel", "time": 1.5, "slice": "y=0", "color": "strain", "wireframe": True}
    | {"camera": (0.15, -0.6, 0.5), "look_at": (0, 0, 0.41), "zoom": 1.6},
    "wireframe": {"scene": "drape", "time": 0.3, "wireframe": True, "background": "#1c1f26"}
    | {"camera": (0.7, -1.3, 0.9), "look_at": (0.02, 0, 0.25), "zoom": 1.0},
}


def stored_run(scene: str, runs: Path) -> cs.Run:
    """One that is already in `runs` is used as it is."""
    folder = runs / scene
    return cs.open_run(folder) if folder.exists() else cs.simulate(cs.load_scene(scene), out=folder)


def draw(name: str, runs: Path, out: Path) -> Path:
    options, path = STYLE | VIEWS[name], out / f"{name}.jpg"
    run = stored_run(options.pop("scene", name), runs)
    with (
        tempfile.TemporaryDirectory() as folder,
        Image.open(cs.render(run, Path(folder, "a.png"), **options)) as picture,
    ):
        picture.save(path, quality=90, subsampling=0, optimize=True)
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pictures", nargs="*", metavar="PICTURE", help=", ".join(VIEWS))
    parser.add_argument("--out", type=Path, default=Path("docs/images"))
    parser.add_argument("--runs", type=Path, default=Path("runs"))
    arguments = parser.parse_args()
    if unknown := set(arguments.pictures) - VIEWS.keys():
        parser.error(f"the gallery has no {', '.join(sorted(unknown))}")
    for name in arguments.pictures or VIEWS:
        path = draw(name, arguments.runs, arguments.out)
        print(f"wrote {path} ({path.stat().st_size // 1024} kB)")
