"""Loading and checking every world of a sweep, before any is run."""

import hashlib
import json
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from cubicsim.base.errors import SceneError
from cubicsim.run.space import check_space, run_bytes
from cubicsim.scene.loading import load_scene
from cubicsim.scene.scene import Scene
from cubicsim.store.encoding import encode, jsonable
from cubicsim.sweeps.grid import Axes, combinations
from cubicsim.sweeps.metrics import metrics_file

KEPT_BYTES = 256 << 20  # of scenes; the others are made again when their turn comes


@dataclass(frozen=True)
class World:
    number: int
    values: dict[str, Any]
    scene: Callable[[], Scene]
    fingerprint: str  # changes with anything that is simulated
    run_bytes: int
    vertices: int  # that move
    metrics_file: Path | None


def load_worlds(source: Any, parameters: dict[str, Any], axes: Axes, trust: bool = False) -> list[World]:
    """`source` is a Scene, or what `load_scene` takes."""
    if twice := [key for key in axes if key in parameters]:
        raise SceneError(f"{twice[0]} is both set and varied")
    if "trust" in axes:
        raise SceneError("trust is not a scene's parameter, and cannot be varied")
    load, worlds, kept = _loader(source, parameters, axes, trust), [], 0
    for number, values in enumerate(combinations(axes)):
        try:
            scene = load(values)
            check_space(scene._draft().description, None)
            description = scene._describe()
        except SceneError as error:
            raise SceneError(f"world {number} ({spelled(values)}): {error}") from error.__cause__
        digest = hashlib.sha256(json.dumps([number, scene._name, jsonable(parameters | values)]).encode())
        for array in encode(description).values():
            digest.update(array.tobytes())
            kept += array.nbytes
        again = partial(_same, scene) if kept <= KEPT_BYTES else partial(load, values)
        sizes = run_bytes(description), description.moving_vertices
        worlds.append(World(number, values, again, digest.hexdigest()[:32], *sizes, metrics_file(scene)))
    return worlds


def spelled(values: dict[str, Any]) -> str:
    return ", ".join(
        f"{key}={value:.6g}" if isinstance(value, float) else f"{key}={value}"
        for key, value in values.items()
    )


def _same(scene: Scene) -> Scene:
    return scene


def _loader(
    source: Any, parameters: dict[str, Any], axes: Axes, trust: bool
) -> Callable[[dict[str, Any]], Scene]:
    if not isinstance(source, Scene):
        return lambda values: load_scene(source, **({"trust": trust} | parameters | values))
    if own := [key for key in (*parameters, *axes) if "." not in key]:
        raise SceneError(
            f"{own[0]!r} is not a dotted path such as contact.friction. "
            "To vary a scene's own parameter, give the scene's name or file in place of a Scene."
        )

    def changed(values: dict[str, Any]) -> Scene:
        scene = source._with(parameters | values)
        scene._parameters = source._parameters | parameters | values
        return scene

    return changed


@contextmanager
def each_note_once() -> Iterator[None]:
    """A note about the scene would otherwise be repeated for every world."""
    seen: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        before = len(seen)
        seen.add(record.getMessage())
        return len(seen) > before

    logger = logging.getLogger("cubicsim")
    logger.addFilter(is_new)
    try:
        yield
    finally:
        logger.removeFilter(is_new)
