"""Finds the throw that lands a soft cube on a target, after a bounce off a wall.

python examples/aim_throw.py [FOLDER]
"""

import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import minimize

import cubicsim as cs

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "runs/aim-throw")
STEPS, DT, SIDE, WALL, GAP = 250, 0.0024, 0.1, 0.5, 0.01
target = np.array([0.2, 0.4, SIDE / 2 + GAP])  # where the centre is as the cube touches down, after 0.6 s
guess = np.array([1.5, 0.4, 3.0])  # it must hit the wall: no gradient knows of a contact that never happens

# A contact that lasts many steps, and comes on gently, makes the landing a smooth function of the throw.
# Backward Euler's steps are never switched or cut for accuracy, so the loss is smooth.
scene = cs.Scene(dt=DT, gap=GAP, friction=0.1, integrator="backward-euler")
scene.add_collider("floor", cs.shapes.plane())
scene.add_collider("wall", cs.shapes.plane(normal=(-1, 0, 0)), position=(WALL, 0, 0))
scene.add_springs("cube", cs.shapes.box(size=SIDE), position=(0, 0, 0.4), young=3e4)
model, state = scene.build()


def miss(velocity, model, state, target):
    """The square of the distance from the target at the end."""
    trajectory = cs.rollout(model, state.replace(velocities=velocity), STEPS)[1]
    path = trajectory.positions.mean(axis=1)
    return jnp.sum((path[-1] - target) ** 2), (path, trajectory.reports.contact_forces)


# Outside `jit`, a rollout and its gradient are compiled once and loaded by later runs.
evaluate = jax.value_and_grad(miss, has_aux=True)
paths = []


def objective(velocity):
    (loss, (path, _)), gradient = evaluate(velocity, model, state, target)
    if not np.isfinite(gradient).all():
        sys.exit(f"a step did not converge for the throw {velocity}, so there is no gradient")
    paths.append(np.asarray(path))
    return float(loss), np.asarray(gradient, float)


def stop_when_close(intermediate_result):
    if intermediate_result.fun < 1e-3**2:
        raise StopIteration


bounds = [(1.2, 3.5), (0.4, 2), (2.3, 4)]  # a sideways speed keeps it sliding on the wall
best = minimize(objective, guess, jac=True, method="L-BFGS-B", bounds=bounds, callback=stop_when_close)
(loss, (path, forces)), _ = evaluate(best.x, model, state, target)
bounce = DT * (1 + np.flatnonzero(forces[:, model.body("wall").row, 0]))
if not len(bounce):
    sys.exit("the cube never met the wall")
print(f"throw at {best.x.round(3)} m/s: on the wall from {bounce[0]:.3f} to {bounce[-1]:.3f} s")
print(f"it lands {1e3 * np.sqrt(loss):.2f} mm from the target")

figure = Figure(figsize=(9, 4.4), layout="constrained")
for axes, axis, title in zip(figure.subplots(1, 2), (2, 1), ("from the side", "from above"), strict=True):
    for tried in paths[1:]:
        axes.plot(tried[:, 0], tried[:, axis], color="0.85", linewidth=0.8)
    axes.plot(paths[0][:, 0], paths[0][:, axis], "--", label="first guess")
    axes.plot(path[:, 0], path[:, axis], label="found")
    axes.plot(target[0], target[axis], "k*", markersize=12, label="target")
    axes.axvline(WALL, color="black", label="wall")
    axes.set(title=f"the centre, {title}", xlabel="x, m", ylabel=f"{'xyz'[axis]}, m")
axes.legend()
folder.mkdir(parents=True, exist_ok=True)
figure.savefig(folder / "aim_throw.png")
print(f"{len(paths)} gradients; wrote", folder / "aim_throw.png")
if loss > 5e-3**2:
    sys.exit("that is more than 5 mm")
