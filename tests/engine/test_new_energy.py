"""The potential in docs/architecture.md, dropped into the library as its only change."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs" / "architecture.md"
PROGRAM = """
import json, sys
from cubicsim.engine.potentials import library
library.__path__.append(sys.argv[1])
import cubicsim as cs

scene = cs.Scene(gravity=(0, 0, 0), duration=0.5)
line = cs.shapes.line(start=(0, 0, 0), end=(1, 0, 0), cells=4)
scene.add_rod("rod", line, radius=0.01, young=1e7, tension=10)
cs.simulate(scene, "run")
model, state = scene.build()
end, _ = cs.rollout(model.with_values({"bodies.rod.tension": 20}), state, 50)
ends = cs.open_run("run").positions[-1], end.positions
lengths = [float(points[-1, 0] - points[0, 0]) for points in ends]
try:
    scene.add_solid("cube", cs.shapes.box(size=0.1), position=(0, 1, 0), tension=1)
    scene.build()
except cs.SceneError as error:
    print(json.dumps([lengths, str(error)]))
"""


def test_one_new_file_gives_a_scene_key_a_force_and_a_value_that_can_change(tmp_path):
    (source,) = re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    (tmp_path / "tension.py").write_text(source, encoding="utf-8")
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, tmp_path], capture_output=True, text=True, cwd=tmp_path
    )
    assert done.returncode == 0, done.stderr
    lengths, refusal = json.loads(done.stdout)
    stiffness = 1e7 * 3.14159265 * 0.01**2
    assert [1 - length for length in lengths] == pytest.approx([10 / stiffness, 20 / stiffness], rel=0.01)
    assert "tension" in refusal and "rod" in refusal
