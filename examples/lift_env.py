"""The arm and a soft block as a Gymnasium vector environment, which observes depth and touch.

    pip install ".[gym,robots]" && python examples/lift_env.py [WORLDS]

A step of all the worlds, with their inverse kinematics, sensors and resets, is one compiled function. A
scripted policy finds the block in the wrist's depth image, closes until it feels it, and lifts.
"""

import sys
import time
from typing import Any, ClassVar, NamedTuple

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.vector.utils import batch_space
from pick_up import HOME, OPEN, SIDE, scene_with

import cubicsim as cs

STEPS = 200  # of an episode, at most
GOAL = 0.04  # m: the rise of the block that ends one
STRIDE = 0.002  # m: the tip's longest move in a step, along each axis
ROOM = np.array([[0.3, -0.1, 0.005], [0.5, 0.1, 0.2]], np.float32)  # for the tip
PLACES = np.array([[0.37, -0.03], [0.43, 0.03]])  # for the block
DOWN = (0, 180, 0)  # the tip's rotation
PIXELS, FAR, EYE = 48, 0.5, 0.08  # the camera's side, its range, and its height above the tip
TAXELS, MOST_FORCE = (8, 5), 40.0
MIDDLE = np.array([0.4, 0.0], np.float32)


class World(NamedTuple):
    state: Any
    aim: Any  # where the tip is to be
    steps: Any


class LiftEnv(gym.vector.VectorEnv):
    """An action is the tip's move and the fingers' opening, from −1 to 1. The reward is the block's rise.

    A world that has ended is reset by its next step, and any by `reset(options={"reset_mask": mask})`.
    """

    metadata: ClassVar = {"autoreset_mode": gym.vector.AutoresetMode.NEXT_STEP, "render_modes": []}

    def __init__(self, num_envs: int = 1) -> None:
        self.num_envs, self.scene = num_envs, scene_with("block", squeeze=6.0, place=MIDDLE)
        eye = {"size": (PIXELS, PIXELS), "fov": 90, "far": FAR}
        self.scene.add_sensor("eye", "camera", body="arm/tip", position=(0, 0, -EYE), rotation=DOWN, **eye)
        for side, way in ("left", -1), ("right", 1):
            face = {"position": (0, way * 0.005, 0.04), "rotation": (-way * 90, 0, 0), "size": (0.05, 0.08)}
            self.scene.add_sensor(side, "tactile", body=f"arm/{side}_finger", taxels=TAXELS, **face)
        self.model, self._start = self.scene.build()
        self.single_action_space = gym.spaces.Box(-1, 1, (4,))
        self.single_observation_space = gym.spaces.Dict(
            depth=gym.spaces.Box(0, FAR, (PIXELS, PIXELS)),
            touch=gym.spaces.Box(-MOST_FORCE, MOST_FORCE, (2, *TAXELS, 3)),
            tip=gym.spaces.Box(-1, 1, (3,)),
        )
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self._step, self._reset = jax.jit(jax.vmap(self._step_one)), jax.jit(jax.vmap(self._reset_one))
        first = World(self._start, HOME.astype(np.float32), np.int32(0))
        with jax.enable_x64(True):  # a state may hold float64
            self.worlds = jax.tree.map(lambda own: jnp.stack([own] * num_envs), first)
        self.reports: Any = None  # of the last step
        self._has_ended = np.ones(num_envs, bool)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        mask = np.asarray((options or {}).get("reset_mask", np.ones(self.num_envs, bool)))
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise ValueError(f"reset_mask must be {self.num_envs} booleans")
        self.worlds, observations = self._reset(self.worlds, mask, self._places(mask))
        self._has_ended &= ~mask
        return jax.tree.map(np.array, observations), {}

    def step(self, actions: Any) -> tuple[Any, ...]:
        """A world whose step fails is truncated, and `info["status"]` tells why."""
        actions = np.asarray(actions, np.float32)
        if actions.shape != self.action_space.shape or not np.isfinite(actions).all():
            raise ValueError(f"actions must be finite numbers of shape {self.action_space.shape}")
        places = self._places(self._has_ended)
        self.worlds, self.reports, results = self._step(self.worlds, actions, self._has_ended, places)
        observations, rewards, terminated, truncated = jax.tree.map(np.array, results)
        info = {"status": np.array(self.reports.status), "_status": ~self._has_ended}
        self._has_ended = terminated | truncated
        return observations, rewards, terminated, truncated, info

    def _places(self, mask: np.ndarray) -> np.ndarray:
        places = np.zeros((self.num_envs, 2), np.float32)
        places[mask] = self.np_random.uniform(*PLACES, (mask.sum(), 2))
        return places

    def _reset_one(self, world: World, is_reset: Any, place: Any) -> tuple[World, dict[str, Any]]:
        block, start = self.model.body("block").vertices, self._start
        start = start.replace(positions=start.positions.at[block, :2].add(place - MIDDLE))
        fresh = World(start, HOME.astype(np.float32), 0)
        world = jax.tree.map(lambda new, old: jnp.where(is_reset, new, old), fresh, world)
        touch = jnp.stack([self.model.sense(world.state, side).force for side in ("left", "right")])
        return world, {
            "depth": self.model.sense(world.state, "eye").depth,
            "touch": jnp.clip(touch, -MOST_FORCE, MOST_FORCE),
            "tip": self.model.body("arm/tip").pose(world.state).position,
        }

    def _step_one(self, world: World, action: Any, is_reset: Any, place: Any) -> tuple[World, Any, Any]:
        action = jnp.clip(action, -1, 1)
        aim = jnp.clip(world.aim + STRIDE * action[:3], *ROOM)
        # From the starting pose, so that the joints are a function of the aim and the elbow does not wander.
        joints = self.model.inverse_kinematics(self._start, "arm/tip", aim, DOWN)
        state, report = cs.step(
            self.model, world.state, controls=joints | {"arm/grip": OPEN * (action[3] + 1) / 2}
        )
        world, observation = self._reset_one(World(state, aim, world.steps + 1), is_reset, place)
        block = self.model.body("block").vertices
        rise = (world.state.positions[block, 2] - self._start.positions[block, 2]).mean()
        truncated = (world.steps >= STEPS) | ((report.status != cs.Status.OK) & ~is_reset)
        return world, report, (observation, rise, rise > GOAL, truncated)


class SingleLiftEnv(gym.Env):
    """One world, for what takes no vector environment, such as Gymnasium's checker."""

    def __init__(self) -> None:
        self._worlds = LiftEnv(1)
        self.action_space = self._worlds.single_action_space
        self.observation_space = self._worlds.single_observation_space

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self._worlds.np_random = self.np_random
        return jax.tree.map(lambda own: own[0], self._worlds.reset()[0]), {}

    def step(self, action: Any) -> tuple[Any, ...]:
        observation, reward, *ends, info = jax.tree.map(lambda own: own[0], self._worlds.step([action]))
        return observation, float(reward), *map(bool, ends), {"status": int(info["status"])}


gym.register("cubicsim/Lift-v0", entry_point=SingleLiftEnv, vector_entry_point=LiftEnv)


def policy(observations: dict[str, np.ndarray]) -> np.ndarray:
    """Goes above the block, down round it, closes, and rises. It knows nothing but the observations."""
    depth, tip = observations["depth"], observations["tip"]
    holds = (-observations["touch"][..., 2].sum(axis=(2, 3))).min(axis=1) > 2
    is_top = abs(tip[:, 2, None, None] + EYE - depth - SIDE) < 0.004
    down, right = (2 * np.indices((PIXELS, PIXELS)) + 1) / PIXELS - 1
    # The middle of the top's outline, which the fingers may partly hide.
    ends = [
        np.where(is_top, way * own * depth, -1).max(axis=(1, 2)) for own in (right, -down) for way in (1, -1)
    ]
    way = np.column_stack([ends[0] - ends[1], ends[2] - ends[3]]) / 2 * (tip[:, 2:] > 0.06)
    is_above = np.hypot(*way.T) < 5e-3
    height = np.where(holds, HOME[2], np.where(is_above, 0.015, tip[:, 2]))
    move = np.column_stack([way * ~holds[:, None], height - tip[:, 2]]) / 0.01
    return np.column_stack([move.clip(-1, 1), np.where(holds | (tip[:, 2] < 0.02), -1, 1)])


def main(worlds: int = 64, out: Any = "runs/lift-env") -> np.ndarray:
    """Plays an episode in each world, and stores the first world's. Returns which lifted the block."""
    env = LiftEnv(worlds)
    observations, _ = env.reset(seed=0)
    lifted, has_ended, steps, began = np.zeros(worlds, bool), np.zeros(worlds, bool), 0, 0.0
    with cs.Recorder(env.scene, env.worlds.state, out, world=0, overwrite=True) as recorder:
        while not has_ended.all():
            observations, _, terminated, truncated, _ = env.step(policy(observations))
            steps, began = steps + 1, began or time.perf_counter()  # the first step compiles
            if not has_ended[0]:
                recorder.add(env.worlds.state, env.reports)
            lifted |= terminated & ~has_ended
            has_ended |= terminated | truncated
    print(f"{worlds * (steps - 1) / (time.perf_counter() - began):.0f} world steps a second")
    return lifted


if __name__ == "__main__":
    lifted = main(*map(int, sys.argv[1:2]))
    print(f"{lifted.sum()} of {len(lifted)} worlds lifted the block: cubicsim view runs/lift-env")
    sys.exit(not lifted.all())
