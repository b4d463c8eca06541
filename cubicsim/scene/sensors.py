"""From sensors' keys to their places in the starting world."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from cubicsim.base import limits, values
from cubicsim.base.errors import SceneError
from cubicsim.base.messages import refusal
from cubicsim.base.validation import Table
from cubicsim.description.description import Body, Description, Plane, Sensor
from cubicsim.description.forest import forest_of
from cubicsim.mesh.topology import used_vertices
from cubicsim.scene.links import WORLD, Bodies, carrier
from cubicsim.scene.placement import Placement
from cubicsim.scene.schema import place_of

_KEYS = {"camera": {"size", "fov", "near", "far"}, "tactile": {"size", "taxels"}}
_COMMON = {"name", "kind", "body", "position", "rotation"}
_PIXELS = values.list_of(values.integer_in(1, limits.MAX_IMAGE_SIDE), 2, "a width and a height in pixels")


def with_sensors(description: Description, tables: Table, of_robots: list[Sensor]) -> Description:
    bodies: Bodies = {each.name: each for each in description.bodies}
    bodies |= {each.name: each for each in description.planes}
    # A robot's planes have no entry, and so have the world's frame.
    frames = {entry["name"]: Placement.of(entry) for entry in tables["bodies"]}
    marks = {mark.name: mark for body in description.bodies for mark in body.landmarks}
    frames |= {name: Placement(np.ones(3), mark.rotation, mark.origin) for name, mark in marks.items()}
    hanging, sensors = forest_of(description).hangs_by, []
    for index, entry in enumerate(tables["sensors"]):
        place, name = place_of("sensors", index, entry), entry.get("body", WORLD)
        body = None if name == WORLD else carrier(name, bodies, f"{place}.body")
        if fault := _unfit(entry["kind"], body, hanging):
            raise SceneError(f"{place}.body: {name!r} {fault}")
        frame, own = frames.get(name, Placement.of({})), Placement.of(entry)
        sensors.append(
            Sensor(
                entry["name"],
                entry["kind"],
                body.name if body else WORLD,
                tuple(frame.pose(own.position).tolist()),
                tuple((frame.rotation @ own.rotation).T.ravel().tolist()),
                **_own_keys(entry, place),
            )
        )
    sensors += of_robots
    for name, count in Counter(sensor.name for sensor in sensors).items():
        if count > 1:
            raise SceneError(f"sensors: the name {name!r} is used twice")
    total = sum(sensor.width for sensor in sensors)
    limits.check_limit(total, limits.MAX_SENSOR_NUMBERS, "numbers a frame", "sensors, by size and taxels")
    return replace(description, sensors=tuple(sensors))


def _unfit(kind: str, body: Body | Plane | None, hanging: dict[str, int]) -> str:
    """Why it cannot carry such a sensor."""
    if isinstance(body, Body) and body.kind not in ("rigid", "collider"):
        return (
            "is not rigid, so it has no frame. Attach a small rigid body to it, and put the sensor on that."
        )
    if kind == "force" and (body is None or body.name not in hanging):
        return (
            "hangs by no joint, and a force sensor reads a joint's load. Weld a rigid body to what holds it."
        )
    if body is None or (isinstance(body, Plane) and body.script is None):
        return ""
    if isinstance(body, Plane):
        return "is a plane that moves. Give the motion to a box."
    if kind == "imu" and body.script is not None:
        return "follows a script, which has no acceleration between its keys. Drive a rigid body by a motor."
    points = body.mesh.points[used_vertices(body.mesh)]
    return "is a straight line, so it has no frame" * bool(
        np.linalg.matrix_rank(points - points[0], rtol=1e-6) < 2
    )


def _own_keys(entry: Table, place: str) -> dict[str, Any]:
    kind = entry["kind"]
    if foreign := sorted(entry.keys() - _COMMON - _KEYS.get(kind, set())):
        raise SceneError(f"{place}.{foreign[0]} is not a key of a sensor of kind {kind!r}")
    if kind == "tactile":
        if "size" not in entry:
            raise SceneError(f"{place}.size is missing: give the pad's width and height in m")
        if len(entry["size"]) not in (2, 3):
            raise refusal(f"{place}.size", "2 lengths in m, or 3 for a box", list(entry["size"]))
        return {"size": tuple(entry["size"]), "grid": tuple(entry.get("taxels", (8, 8)))}
    if kind != "camera":
        return {}
    near, far = entry.get("near", Sensor.near), entry.get("far", Sensor.far)
    if far <= near:
        raise SceneError(f"{place}.far must be more than near, which is {near:g} m, and not {far:g}")
    fov = float(np.radians(entry["fov"])) if "fov" in entry else Sensor.fov
    grid = tuple(_PIXELS(entry.get("size", (84, 84)), f"{place}.size"))[::-1]
    return {"grid": grid, "fov": fov, "near": near, "far": far}
