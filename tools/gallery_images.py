"""Makes the gallery's pictures, one for each scene.

python tools/gallery_images.py [SCENE ...] [--out docs/images] [--runs runs]
"""

import argparse
from pathlib import Path
from typing import Any

from PIL import Image

import cubicsim as cs

SIZE = (400, 300)
VIEWS: dict[str, dict[str, Any]] = {
    "pile": {"time": 0.4},
    "drape": {},
    "twist": {},
    "knot": {"time": 1.0},
    "cards": {},
    "funnel": {"time": 1.5, "see_through": True, "camera": (0, 10)},
    "gripper": {},
}


def draw(name: str, runs: Path, out: Path) -> Path:
    """A run that is already in `runs` is used as it is."""
    folder = runs / name
    run = cs.open_run(folder) if folder.exists() else cs.simulate(cs.load_scene(name), out=folder)
    path = cs.render(run, out / f"{name}.png", size=SIZE, labels=[""], **VIEWS[name])
    Image.open(path).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("scenes", nargs="*", metavar="SCENE", help=", ".join(VIEWS))
    parser.add_argument("--out", type=Path, default=Path("docs/images"))
    parser.add_argument("--runs", type=Path, default=Path("runs"))
    arguments = parser.parse_args()
    if unknown := set(arguments.scenes) - VIEWS.keys():
        parser.error(f"the gallery has no {', '.join(sorted(unknown))}")
    for name in arguments.scenes or VIEWS:
        path = draw(name, arguments.runs, arguments.out)
        print(f"wrote {path} ({path.stat().st_size // 1024} kB)")
