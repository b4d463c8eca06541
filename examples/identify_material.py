"""Recovers friction and Young's modulus from a recorded motion, by gradients through contact.

python examples/identify_material.py [FOLDER]
"""

import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import minimize

import cubicsim as cs

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "runs/identify-material")
STEPS, DT, NOISE = 50, 0.005, 1e-4
truth, guess = np.array([0.35, 2e4]), np.array([0.15, 6e4])

# A soft cube drops 1 cm, wobbles and slides.
# Backward Euler's steps are never switched or cut for accuracy, so the loss is smooth.
scene = cs.Scene(dt=DT, integrator="backward-euler")
scene.add_collider("floor", cs.shapes.plane())
scene.add_springs("cube", cs.shapes.box(size=0.1), position=(0, 0, 0.06), velocity=(1.5, 0, 0))
model, state = scene.build()


def misfit(logarithms, recorded):
    """The mean square distance from the recording, in mm²."""
    mu, young = jnp.exp(logarithms)
    changed = model.with_values({"contact.friction": mu, "bodies.cube.young": young})
    positions = cs.rollout(changed, state, STEPS)[1].positions
    return jnp.mean(jnp.sum((1e3 * (positions - recorded)) ** 2, axis=-1)), positions


# Outside `jit`, a rollout and its gradient are compiled once and loaded by later runs.
evaluate = jax.value_and_grad(misfit, has_aux=True)


def motion(values):
    return np.asarray(evaluate(np.log(values), np.zeros((STEPS, *state.positions.shape)))[0][1])


# In place of a camera: the true motion, with 0.1 mm of noise.
exact = motion(truth)
recorded = exact + np.random.default_rng(0).normal(0, NOISE, exact.shape)
tried = []


def objective(logarithms):
    (loss, _), gradient = evaluate(logarithms, recorded)
    if not np.isfinite(gradient).all():
        sys.exit(f"a step did not converge at μ, E = {np.exp(logarithms)}, so there is no gradient")
    tried.append(np.exp(logarithms))
    return np.log(float(loss)), np.asarray(gradient / loss, float)  # the misfit spans five decades


bounds = np.log([(0.05, 0.55), (8e3, 3e5)])
best = minimize(objective, np.log(guess), jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-5})
found = np.exp(best.x)
for name, value, true in zip(("friction", "young"), found, truth, strict=True):
    print(f"{name}: {value:.5g} (true {true:g}, off by {abs(value / true - 1):.2%})")

figure = Figure(figsize=(12, 3.6), layout="constrained")
slide, height, search = figure.subplots(1, 3)
times = DT * np.arange(1, STEPS + 1)
for label, positions, line in (
    ("recorded", recorded, "k."),
    ("first guess", motion(guess), "--"),
    ("found", motion(found), "-"),
):
    centre = positions.mean(axis=1)
    slide.plot(times, 1e3 * centre[:, 0], line, label=label)
    height.plot(times, 1e3 * centre[:, 2], line)
slide.set(xlabel="time, s", ylabel="the centre's travel, mm")
height.set(xlabel="time, s", ylabel="the centre's height, mm")
search.plot(np.array(tried) / truth, ".-", label=["μ", "E"])
search.set(xlabel="gradients taken", ylabel="estimate / truth")
search.axhline(1, color="grey", linewidth=0.5)
slide.legend()
search.legend()
folder.mkdir(parents=True, exist_ok=True)
figure.savefig(folder / "identify_material.png")
print(f"{len(tried)} gradients; wrote", folder / "identify_material.png")
if (abs(found / truth - 1) > 0.02).any():
    sys.exit("the values are not within 2% of the truth")
