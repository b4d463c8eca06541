"""The built-in arm picks up a soft block, and then a cloth, in closed loop.

    python examples/pick_up.py && cubicsim view runs/pick-block

The controller is not told where the thing lies. It looks, closes its fingers until it feels it, and lifts.
"""

import sys

import numpy as np

import cubicsim as cs

SHOULDER, UPPER_ARM, FOREARM, HAND = 0.24, 0.32, 0.30, 0.19  # m: a height and three lengths, from the URDF
HOME = np.array([0.4, 0.0, 0.1])  # of the point between the fingertips
OPEN = 0.04  # m, for each finger
SIDE, MU = 0.05, 0.6  # of the block
WEIGHT = 1000 * SIDE**3 * 9.81
LIFT = 0.15  # m
SPEED = 0.25  # m/s


def angles_for(tip, xp=np):
    """The joints, in degrees, that put the tip there with the hand pointing down and square to x."""
    reach, rise = xp.hypot(tip[0], tip[1]), tip[2] + HAND - SHOULDER
    elbow = xp.arccos((reach**2 + rise**2 - UPPER_ARM**2 - FOREARM**2) / (2 * UPPER_ARM * FOREARM))
    shoulder = xp.arctan2(reach, rise) - xp.arctan2(
        FOREARM * xp.sin(elbow), UPPER_ARM + FOREARM * xp.cos(elbow)
    )
    turn = xp.arctan2(tip[1], tip[0])
    angles = {
        "turn": turn,
        "shoulder": shoulder,
        "elbow": elbow,
        "wrist": np.pi - shoulder - elbow,
        "roll": turn,
    }
    return {name: xp.degrees(angle) for name, angle in angles.items()}


def scene_with(thing="block", squeeze=3.0, place=(0.45, 0.08), **settings):
    """`squeeze` is each finger's force, over the least with which Coulomb's law holds the block."""
    scene = cs.Scene(**{"duration": 2.0, "friction": MU} | settings)
    scene.add_collider("floor", cs.shapes.plane())
    if thing == "block":
        block = cs.shapes.box(SIDE, cells=3)
        scene.add_solid(thing, block, position=(*place, SIDE / 2 + 0.9e-3), young=1e5, color="teal")
    else:
        cloth = cs.shapes.sheet(0.2, cells=20)
        cloth.points[:, 2] = 1e-3 * np.exp(-((cloth.points[:, 1] / 0.02) ** 2))  # no cloth lies quite flat
        scene.add_shell(thing, cloth, position=(*place, 1.1e-3), thickness=5e-4, density=400, color="teal")
        scene.add_pair((thing, "floor"), friction=0.1)
    # One motor closes both fingers, so it needs the force of both.
    grip = {"target": OPEN, "max_force": squeeze * WEIGHT / MU, "max_speed": 0.1}
    start = angles_for(HOME) | {"grip": OPEN}
    scene.add_robot("arm", "package://cubicsim/arm.urdf", joints=start, hold=True, motors={"grip": grip})
    return scene


class Picker:
    """Reaches, closes and lifts, and goes from one to the next by what it finds in the state."""

    def __init__(self, model, thing="block", dt=0.01):
        self.model, self.thing, self.dt = model, thing, dt
        self.tip, self.grip = model.body("arm/tip"), model.joint("arm/grip")
        self.phase, self.aim, self.velocity, self.goal = "reach", HOME, np.zeros(3), HOME

    def __call__(self, state):
        if self.phase == "reach":
            centre = np.asarray(state.positions)[self.model.body(self.thing).vertices].mean(axis=0)
            tip = self.tip.pose(state).position
            is_above = np.hypot(*(tip - centre)[:2]) < 3e-3
            self.goal = np.append(
                centre[:2], (0.01 if self.thing == "block" else 1.6e-3) if is_above else 0.07
            )
            if is_above and abs(tip[2] - self.goal[2]) < 1e-4:
                self.phase = "close"
        elif self.phase == "close":
            pressed = abs(self.model.force_between(state, "arm/left_finger", self.thing)[1]) > 0.3
            if pressed and abs(self.grip.speed(state)) < 1e-3:
                self.phase, self.goal = "lift", self.goal + np.array([0, 0, LIFT])
        self._glide(0.2 if self.phase == "lift" else 3.0)
        targets = angles_for(self.aim) | {"grip": OPEN if self.phase == "reach" else 0.0}
        return {f"arm/{name}": target for name, target in targets.items()}

    def _glide(self, acceleration):
        """Moves the aim towards the goal. A jerk would add to the weight that friction has to carry."""
        way = self.goal - self.aim
        distance = np.linalg.norm(way) + 1e-12
        speed = min(SPEED, np.sqrt(acceleration * distance), distance / (2 * self.dt))
        change = speed * way / distance - self.velocity
        self.velocity = self.velocity + change * min(
            1, acceleration * self.dt / (np.linalg.norm(change) + 1e-12)
        )
        self.aim = self.aim + self.dt * self.velocity


def pick(thing="block", out=None, **keys):
    """Returns the run, and how far the thing's lowest point ends above the floor."""
    scene = scene_with(thing, **{"duration": 4.0} | keys)
    run = cs.simulate(scene, out, overwrite=bool(out), controller=Picker(scene.build()[0], thing))
    return run, run.body(thing).positions[-1, :, 2].min()


if __name__ == "__main__":
    for thing in ("block", "cloth"):
        run, height = pick(thing, f"runs/pick-{thing}")
        print(f"the {thing} hangs {height:.3f} m above the floor: cubicsim view {run.folder}")
        if height < 0.01:
            sys.exit(f"the {thing} was not lifted")
