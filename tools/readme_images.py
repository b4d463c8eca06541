"""Makes the README's film of the spiral of dominoes falling. Its plot is barrier_study.py's.

python tools/readme_images.py [--out docs/images] [--runs runs]
"""

import argparse
from pathlib import Path

import cubicsim as cs


def falling_spiral(run: cs.Run, path: Path) -> Path:
    return cs.render(run, path, size=(640, 360), fps=12.5, samples=16, zoom=1.12)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--out", type=Path, default=Path("docs/images"))
    parser.add_argument("--runs", type=Path, default=Path("runs"), help="a domino run there is used as it is")
    arguments = parser.parse_args()
    folder, spiral = arguments.out, arguments.runs / "domino"
    run = cs.open_run(spiral) if spiral.exists() else cs.simulate(cs.load_scene("domino"), out=spiral)
    print("wrote", falling_spiral(run, folder / "dominoes.gif"))
