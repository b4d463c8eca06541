"""The soak's scenes that run for seconds. A closed form or a finer run judges each one's measure."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ellipj, ellipk

import cubicsim as cs
from tools.soak_scenes import between

G, GAP = 9.81, 1e-3


class Trial(NamedTuple):
    scene: cs.Scene
    measure: Callable[[cs.Run], np.ndarray]  # in each frame, scaled so that its range is about 1
    exact: Callable[[np.ndarray], np.ndarray] | None  # the same, from the times
    tolerance: float


def _floored(**settings: object) -> cs.Scene:
    scene = cs.Scene(**settings)
    scene.add_collider("floor", cs.shapes.plane())
    return scene


def pendulum(rng: np.random.Generator) -> Trial:
    length, start = between(rng, 0.05, 3), rng.uniform(0.05, 2)
    rate, modulus = np.sqrt(G / (length * (1 + 0.2**2 / 6))), np.sin(start / 2)
    scene = cs.Scene(duration=max(2, 6 * np.pi / rate) if length > 0.5 else 2)
    place = length * np.array([np.sin(start), 0, -np.cos(start)])
    scene.add_rigid("it", cs.shapes.box(length / 5), position=place, density=between(rng, 100, 8000))
    scene.add_joint("hinge", ("it", "world"), point=(0, 0, 0), axis=(0, 1, 0))

    def angle(run: cs.Run) -> np.ndarray:
        x, _, z = run.body("it").center_of_mass.T
        return np.arctan2(x, -z) / start

    def exact(times: np.ndarray) -> np.ndarray:
        return 2 * np.arcsin(modulus * ellipj(ellipk(modulus**2) - rate * times, modulus**2)[0]) / start

    return Trial(scene, angle, exact, 0.1)


def slope(rng: np.random.Generator) -> Trial:
    """A ball rolls or a block slides."""
    size, tilt, rolls = between(rng, 0.02, 0.5), np.radians(rng.uniform(10, 35)), rng.random() < 0.5
    down, into, mu = G * np.sin(tilt), G * np.cos(tilt), 0.8 if rolls else rng.uniform(0, 0.7) * np.tan(tilt)
    scene = _floored(duration=3, gravity=(down, 0, -into), friction=mu)
    kind = "rigid" if rolls else str(rng.choice(["rigid", "solid", "springs"]))
    keys = {} if kind == "rigid" else {"young": between(rng, 1e7, 2e11)}
    mesh = cs.shapes.sphere(size / 2) if rolls else cs.shapes.box((2 * size, 2 * size, size))
    scene.add_body("it", kind, mesh, position=(0, 0, size / 2 + 0.9 * GAP), **keys)
    travel = (5 / 7 * down if rolls else down - mu * into) * 3**2 / 2
    return Trial(
        scene, lambda run: run.body("it").center_of_mass[:, 0] / travel, lambda t: (t / 3) ** 2, 0.01
    )


def bounces(rng: np.random.Generator) -> Trial:
    radius, height, restitution = between(rng, 0.01, 0.3), between(rng, 0.5, 5), rng.uniform(0.8, 1)
    scene = _floored(duration=3, restitution=restitution)
    scene.add_rigid(
        "it", cs.shapes.sphere(radius), position=(0, 0, radius + GAP + height), velocity=(1, 0, 0)
    )

    def exact(times: np.ndarray) -> np.ndarray:
        hops = np.sqrt(8 * height / G) * restitution ** np.arange(100)
        ends = np.cumsum(hops) - hops[0] / 2
        hop = np.searchsorted(ends, times).clip(max=99)
        left = (ends[hop] - times).clip(min=0)
        return G / 2 * left * (hops[hop] - left) / height

    return Trial(
        scene, lambda run: (run.body("it").center_of_mass[:, 2] - radius - GAP) / height, exact, 0.05
    )


def spinner(rng: np.random.Generator) -> Trial:
    """Its energy, in free flight."""
    size, kind = between(rng, 0.05, 0.5), str(rng.choice(["rigid", "solid", "springs"]))
    scene, spin = cs.Scene(duration=3, gravity=(0, 0, 0)), rng.normal(size=3)
    keys = {} if kind == "rigid" else {"young": between(rng, 1e9, 2e11)}
    spin *= np.degrees(between(rng, 3, 100)) / np.linalg.norm(spin)
    scene.add_body("it", kind, cs.shapes.box(size * rng.uniform(0.4, 1, 3)), spin=spin, **keys)

    def energy(run: cs.Run) -> np.ndarray:
        own = run.stats["kinetic_energy"][run.settings.steps_per_frame - 1 :: run.settings.steps_per_frame]
        return np.append(1, own / own[0])

    return Trial(scene, energy, np.ones_like, 0.1)


def rope(rng: np.random.Generator) -> Trial:
    """A weight swings on a cord, round and round."""
    length, start = between(rng, 0.3, 2), rng.uniform(0.1, 0.7)
    end = length * np.array([np.sin(start), 0, -np.cos(start)])
    scene = cs.Scene(duration=3)
    scene.add_rod("cord", cs.shapes.line((0, 0, 0), end, 4), radius=1e-3, young=between(rng, 1e9, 2e11))
    scene.add_pin("cord", vertices=[0])
    sideways = (0, rng.uniform(0, 0.5) * start * np.sqrt(G * length), 0)
    scene.add_rigid("it", cs.shapes.sphere(0.02), position=end * (1 + 0.023 / length), velocity=sideways)
    scene.add_attachment("cord", "it", vertices=[4])
    return Trial(scene, lambda run: run.body("it").center_of_mass[:, 0] / end[0], None, 0.1)


FAMILIES = pendulum, slope, bounces, spinner, rope


def long_trial(seed: int) -> Trial:
    return FAMILIES[seed % len(FAMILIES)](np.random.default_rng(seed))


def faults_of(trial: Trial, run: cs.Run) -> dict[str, str]:
    dt, found = run.settings.dt, trial.measure(run)
    values = {
        "simulation.dt": dt / 10,
        "simulation.fps": 1 / dt,
        "simulation.duration": run.times[-1] - dt / 20,
    }
    wanted = {"finer_step": trial.measure(cs.simulate(trial.scene._with(values)))}
    wanted |= {"closed_form": trial.exact(run.times)} if trial.exact else {}
    errors = {check: abs(found - own).max() for check, own in wanted.items()}
    return {check: f"off by {error:.3g}" for check, error in errors.items() if not error <= trial.tolerance}
