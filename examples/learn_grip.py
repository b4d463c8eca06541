"""A gripper learns to hold soft blocks of any weight by touch, with the least force.

    python examples/learn_grip.py [FOLDER]

Its policy squeezes with a base force plus a gain times the shear that its pads feel. It is told neither the
weight nor the friction. The cross-entropy method finds the two numbers from a start that drops every block.
"""

import sys
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import cubicsim as cs

SIDE, MU, G, STEPS = 0.04, 0.5, 9.81, 80
HANDED_OVER, FIRST_FORCE = 15, 6.0  # for so many steps, each finger presses with so many N
TRAINED_ON, TRIED_ON = np.array([0.04, 0.16]), np.array([0.06, 0.1, 0.2])  # kg
SLIPPED, DROPPED = 0.0005, 0.002  # m. Training allows less, so that the policy keeps a margin.
SMOOTHING = 0.25  # the part of the way to the policy's force that the motors go in a step

scene = cs.Scene(duration=STEPS * 0.01, friction=MU)
scene.add_collider("floor", cs.shapes.plane(), position=(0, 0, -0.1))
scene.add_solid("block", cs.shapes.box(SIDE, cells=2), young=1e5, damping=0.01, color="teal")
for finger, way in ("left", 1), ("right", -1):
    place = (0, -way * (SIDE / 2 + 0.0059), 0)
    scene.add_rigid(finger, cs.shapes.box((0.06, 0.01, 0.06)), position=place, mass=0.1)
    drive = {"axis": (0, way, 0), "limits": (-0.01, 0.01), "motor": {"force": 0}, "damping": 5}
    scene.add_joint("slider", (finger, "world"), name=f"{finger} motor", **drive)
    face = {"position": (0, way * 0.005, 0), "rotation": (-way * 90, 0, 0), "size": (0.06, 0.06)}
    scene.add_sensor(finger, "tactile", body=finger, taxels=(6, 6), **face)
model, start = scene.build()


def act(policy: Any, model: Any, state: Any, force: Any, number: Any) -> tuple[Any, Any, Any]:
    """One step in closed loop. Returns the state, the fingers' force and the report."""
    shear = sum(abs(model.sense(state, finger).force[..., 1].sum()) for finger in ("left", "right")) / 2
    wanted = jnp.clip(policy[0] + policy[1] * shear, 0, FIRST_FORCE)
    force = jnp.where(number < HANDED_OVER, FIRST_FORCE, force + SMOOTHING * (wanted - force))
    state, report = cs.step(model, state, controls={"left motor": force, "right motor": force})
    return state, force, report


def episode(policy: Any, mass: Any) -> tuple[Any, Any]:
    """How far the block has sunk at the end, and the force then over the least that Coulomb's law allows."""
    own = model.with_values({"bodies.block.density": mass / SIDE**3})
    state, force = jax.lax.fori_loop(
        0, STEPS, lambda number, now: act(policy, own, *now, number)[:2], (start, jnp.float32(0))
    )
    return -state.positions[model.body("block").vertices, 2].mean(), force / (mass * G / (2 * MU))


episodes = jax.jit(jax.vmap(episode))


def played(policies: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """(2, policies, masses)."""
    results = episodes(policies.repeat(len(masses), axis=0), np.tile(masses, len(policies)))
    return np.reshape(results, (2, len(policies), len(masses)))


def learn(rounds: int = 12, candidates: int = 16) -> list[np.ndarray]:
    """The first policy, and the best of each round."""
    random, mean, spread = np.random.default_rng(0), np.array([0.1, 0.5]), np.diag([0.5, 1.0]) ** 2
    policies = [mean]
    for number in range(rounds):
        tried = np.vstack([policies[-1], abs(random.multivariate_normal(mean, spread, candidates - 1))])
        sunk, forces = played(tried, TRAINED_ON)
        costs = np.where(sunk > SLIPPED, 10 + 100 * sunk, forces).mean(axis=1)
        best = tried[np.argsort(costs)[: candidates // 4]]
        # About the old mean, so that the search stays wide along the way that it is going.
        mean, spread = best.mean(axis=0), 0.3 * spread + 0.7 * (best - mean).T @ (best - mean) / len(best)
        policies.append(best[0])
        print(f"round {number + 1}: {best[0, 0]:.3f} N + {best[0, 1]:.2f} × shear costs {costs.min():.3f}")
    return policies


def main(out: Any = "runs/learn-grip") -> np.ndarray:
    """Returns how the first and the last policy do on blocks that they have not met, and stores one try."""
    policies = learn()
    results = played(np.array([policies[0], policies[-1]]), TRIED_ON)
    for label, sunk, forces in zip(("before", "after"), *results, strict=True):
        print(f"{label}: {TRIED_ON} kg sink by {(1e3 * sunk).round(1)} mm at {forces.round(2)} × least force")
    state, force = start, 0.0
    with cs.Recorder(scene, start, out, overwrite=True) as recorder:
        for number in range(STEPS):
            state, force, report = act(policies[-1], model, state, force, number)
            recorder.add(state, report)
    print(f"to see it: cubicsim view {out}")
    return results


if __name__ == "__main__":
    sys.exit(bool(main(*sys.argv[1:2])[0, 1].max() > DROPPED))
