"""A mass on a damped spring, compared with its closed form.

python examples/spring_damper.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np

from cubicsim import ode

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "runs/spring-damper")

system = ode.System()
wall = system.add_body(mass=0)
body = system.add_body(mass=1, position=1, velocity=40)
system.add_spring(wall, body, stiffness=2000)
system.add_damper(wall, body, coefficient=5)
record = system.run(dt=0.01, duration=1.5, integrator="rk")

omega = np.sqrt(2000 - 2.5**2)
exact = 1 + 40 / omega * np.exp(-2.5 * record.times) * np.sin(omega * record.times)
print(f"largest error: {np.abs(record.position(body) - exact).max():.2g} m")
print("wrote", record.to_csv(folder / "spring-damper.csv"), record.plot(folder / "spring-damper.png"))
