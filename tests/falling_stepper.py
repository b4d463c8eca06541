"""A stand-in for the engine, in which everything falls freely through everything else.

Run as a script, it is the command line with this engine, slowed down and committing at every chance.
"""

import sys
import time
from types import SimpleNamespace

import numpy as np

from cubicsim.store.chunk import STATS, Chunk, FrameData
from cubicsim.store.records import starting_frame


class Stepper:
    seconds_a_step, backend = 0.0, "native"

    def __init__(self, description, device, backend=None, checkpoint=None, steering=None):
        self.settings = description.settings
        self.first = starting_frame(description)
        self.moves = np.concatenate(
            [np.full((len(body.mesh.points), 1), body.kind != "collider") for body in description.bodies]
        )
        state = checkpoint or {"x": self.first.positions[0], "v": self.first.velocities[0], "steps": 0}
        self.x, self.v, self.steps_done = state["x"], state["v"], int(state["steps"])
        self.compile_seconds, self.compiles = 0.0, 0
        self.halted = False

    def mishap(self):
        """Called before each step. Tests replace it with one that raises, or returns a Failure."""

    def start(self):
        return self.first

    def advance(self, steps):
        dt, frames, numbers, failure = self.settings.dt, [], [], None
        for _ in range(steps):
            if self.halted:
                raise KeyboardInterrupt
            if failure := self.mishap():
                break
            if self.seconds_a_step:
                time.sleep(self.seconds_a_step)
            self.v = self.v + self.moves * dt * np.array(self.settings.gravity)
            self.x = self.x + dt * self.v
            self.steps_done += 1
            numbers.append(self.steps_done)
            if self.steps_done % self.settings.steps_per_frame == 0:
                frames.append({"times": self.steps_done * dt, "positions": self.x, "velocities": self.v})
        rows = {name: np.repeat(row, len(frames), axis=0) for name, row in vars(self.first).items()}
        for index, frame in enumerate(frames):
            for name, row in frame.items():
                rows[name][index] = row
        number = np.array(numbers, dtype=int)
        stats = {name: np.ones(len(number)) for name in STATS} | {
            "cg_iterations": number,
            "min_gap": self.settings.gap / number,
            "converged": number % 10 != 0,
            "substeps": 1 + (number % 10 == 0),
            "float64_fallbacks": 0 * number,
            "elastic_energy": 0.0 * number,
        }
        return Chunk(FrameData(**rows), stats, failure)

    def halt(self):
        self.halted = True

    def checkpoint(self):
        return {"x": self.x, "v": self.v, "steps": np.array(self.steps_done)}


def install():
    """For the rest of this process."""
    from cubicsim.run import simulation

    sys.modules["cubicsim.run.stepper"] = sys.modules[__name__]
    simulation.choose_device = lambda *wanted: SimpleNamespace(platform="cpu", device_kind="cpu")


if __name__ == "__main__":
    from cubicsim.cli.main import main
    from cubicsim.run import driver

    install()
    Stepper.seconds_a_step = 1e-3
    driver._CHUNK_STEPS, driver.COMMIT_SECONDS, driver._COMMIT_PAUSE = 3, 0.0, 0.0
    sys.exit(main())
