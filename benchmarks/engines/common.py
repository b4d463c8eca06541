"""What every engine's adapter returns, and what the peers' adapters share."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from benchmarks.tables import figure
from cubicsim.description.description import Description
from cubicsim.run.simulation import scene_metrics
from cubicsim.scene.scene import Scene
from cubicsim.store.chunk import FrameData
from cubicsim.store.records import new_record, starting_frame
from cubicsim.store.run import Run


@dataclass
class Result:
    engine: str  # with its version and its choices
    seconds: float = 0.0  # of stepping alone
    compile_seconds: float = 0.0  # for a peer, all of its set-up
    steps: int = 0
    iterations: dict[str, int] = field(default_factory=dict)
    metrics: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    failure: str = ""  # why the run did not reach its end
    vertices: int = 0  # that move
    contacts: float = 0.0  # a step, on average
    peak_bytes: int = 0
    device_peak_bytes: int = 0

    def iterations_a_step(self) -> str:
        return ", ".join(f"{figure(n / (self.steps or 1))} {kind}" for kind, n in self.iterations.items())


def plain_description(scene: Scene, rigid: bool = False) -> Description:
    """The scene, if it holds nothing that a peer's adapter would silently leave out.

    With `rigid`, its moving bodies may instead all be rigid boxes.
    """
    description = scene._describe()
    extras = description.pins or description.pairs or description.stitches or description.joints
    solid_or_sheet = all(
        body.kind in ("collider", "shell") or (body.kind != "rigid" and len(body.mesh.tets))
        for body in description.bodies
    )
    boxes = rigid and all(
        body.kind == "collider" or (body.kind == "rigid" and len(body.mesh.points) == 8)
        for body in description.bodies
    )
    scripts = [body.script for body in description.bodies] + [plane.script for plane in description.planes]
    if extras or any(scripts) or not (solid_or_sheet or boxes):
        raise ValueError("the peers take only solids, shells and static colliders")
    return description


def starting_velocities(description: Description) -> list[np.ndarray]:
    ends = np.cumsum([len(body.mesh.points) for body in description.bodies])
    return np.split(starting_frame(description).velocities[0].astype(float), ends[:-1])


def measure_outcome(scene: Scene, description: Description, times: Any, moving: Any) -> dict[str, Any]:
    """The scene's own metrics of a peer's frames, which hold the bodies that are not colliders."""
    start = starting_frame(description)
    moves = np.concatenate([np.full(len(b.mesh.points), b.kind != "collider") for b in description.bodies])
    frames = {name: np.broadcast_to(row, (len(times), *row.shape[1:])) for name, row in vars(start).items()}
    positions = frames["positions"].copy()
    positions[:, moves] = moving
    if not np.allclose(positions[0], start.positions[0], atol=1e-6):
        raise ValueError("the peer's vertices do not start where the scene's do")
    frames |= {"times": np.asarray(times), "positions": positions}
    return scene_metrics(scene, Run(description, new_record(description, "", {}), FrameData(**frames), {}))
