"""Three points settle into an equilateral triangle with one side upright.

python examples/sketch.py [FOLDER]
"""

import math
import sys
from pathlib import Path

from cubicsim import planar

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "runs/sketch")

sketch = planar.Sketch()
a, b, c = sketch.add_point(0, 0, name="a"), sketch.add_point(1, 1, name="b"), sketch.add_point(1, 0, name="c")
for start, end in [(a, b), (b, c), (c, a)]:
    sketch.add_spring(start, end, 1.0)
sketch.add_torsion(a, b, math.pi / 2)
result = sketch.solve()

print(result)
print(f"largest residual: {abs(result.residuals).max():.1e}")
print("wrote", result.to_csv(folder / "triangle.csv"), result.render(folder / "triangle.gif"))
