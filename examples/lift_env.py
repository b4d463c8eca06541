"""Many worlds of the arm and the block behind Gymnasium's vector interface, which it does not need.

    python examples/lift_env.py [WORLDS]

A step and the resets of the worlds that it ends are one compiled function. A scripted policy plays two
episodes, of which the second must repeat the first. One world's first is stored and rendered.
"""

import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
from pick_up import HOME, OPEN, SIDE, angles_for, scene_with

import cubicsim as cs

STEPS = 170  # of an episode, at most
GOAL = 0.04  # m: the rise of the block that ends one


class LiftEnv:
    """An action is a place for the tip, and each finger's opening.

    An observation is the tip's place, the block's, and that opening. The reward is the block's rise.
    """

    def __init__(self, num_envs):
        self.num_envs, self.scene = num_envs, scene_with("block", squeeze=6.0, place=(0, 0.4))
        self.model, self._start = self.scene.build()
        self._step = jax.jit(jax.vmap(self._step_one))
        self._reset = jax.jit(jax.vmap(lambda place: (state := self._fresh(place), self._observed(state))))

    def reset(self, *, seed=None):
        """Each world's block gets a place, to which it returns whenever that world is reset."""
        low, high = (0.36, -0.04), (0.44, 0.04)
        self._places = np.random.default_rng(seed).uniform(low, high, (self.num_envs, 2)).astype(np.float32)
        self.states, observations = self._reset(self._places)
        return np.asarray(observations), {}

    def step(self, actions):
        """A world that ends is reset in the same step. `info` has the states and reports before that."""
        self.states, *results, info = self._step(self.states, np.float32(actions), self._places)
        if (info["report"].status != cs.Status.OK).any():
            raise cs.SimulationError(cs.Status(int(info["report"].status.max())).name)
        return *map(np.asarray, results), info

    def _fresh(self, place):
        block = self.model.body("block").vertices
        shift = jnp.append(place, 0) - np.array([0, 0.4, 0], np.float32)
        return self._start.replace(positions=self._start.positions.at[block].add(shift))

    def _observed(self, state):
        tip, grip = self.model.body("arm/tip").pose(state), self.model.joint("arm/grip").position(state)
        block = state.positions[self.model.body("block").vertices].mean(axis=0)
        return jnp.concatenate([tip.position, block, grip[None]])

    def _step_one(self, state, action, place):
        targets = angles_for(action[:3], jnp) | {"grip": action[3]}
        state, report = cs.step(
            self.model, state, controls={f"arm/{name}": targets[name] for name in targets}
        )
        reward = self._observed(state)[5] - SIDE / 2
        terminated, truncated = reward > GOAL, state.time > (STEPS - 0.5) * 0.01
        following = jax.tree.map(
            lambda fresh, old: jnp.where(terminated | truncated, fresh, old), self._fresh(place), state
        )
        info = {"state": state, "report": report}
        return following, self._observed(following), reward, terminated, truncated, info


def policy(observations):
    """Goes above the block, down round it, closes, and rises."""
    tip, block, opening = observations[:, :3], observations[:, 3:6], observations[:, 6]
    is_above = np.hypot(*(tip - block)[:, :2].T) < 3e-3
    is_round = is_above & (tip[:, 2] < block[:, 2] - 0.005)
    holds = is_round & (opening < SIDE / 2 + 1e-3)
    height = np.where(holds, HOME[2], np.where(is_above, 0.015, 0.07))
    way = np.column_stack([block[:, :2], height]) - tip
    stride = 0.002 * way / np.maximum(np.linalg.norm(way, axis=1, keepdims=True), 0.01)
    return np.column_stack([tip + stride, np.where(is_round, 0, OPEN)])


def main(worlds=64, out="runs/lift-env"):
    """Returns the rewards of each world's first two episodes."""
    env = LiftEnv(worlds)
    observations, _ = env.reset(seed=0)
    episodes, steps, began = [[[]] for _ in range(worlds)], 0, None
    with cs.Recorder(env.scene, env.states, out, world=0, overwrite=True) as recorder:
        while min(map(len, episodes)) < 3:
            observations, rewards, terminated, truncated, info = env.step(policy(observations))
            steps, began = steps + 1, began or time.perf_counter()  # the first step compiles
            if len(episodes[0]) == 1:
                recorder.add(info["state"], info["report"])
            for own, reward, ended in zip(episodes, rewards, terminated | truncated, strict=True):
                own[-1].append(reward)
                own += [[]] * int(ended)
    print(f"{worlds * (steps - 1) / (time.perf_counter() - began):.0f} world steps a second")
    return [own[:2] for own in episodes]


if __name__ == "__main__":
    played = main(*map(int, sys.argv[1:2]))
    lifted, repeated = sum(a[-1] > GOAL for a, _ in played), sum(a == b for a, b in played)
    print(
        f"of {len(played)} worlds, {lifted} lifted the block, and {repeated} repeated their episode exactly"
    )
    cs.render("runs/lift-env", "runs/lift-env.mp4")
    print("one is in runs/lift-env, and in runs/lift-env.mp4")
    sys.exit(min(lifted, repeated) < len(played))
