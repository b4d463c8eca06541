"""MuJoCo in its intersection-free mode: flexes with IPC contact, under the discrete integrator.

Rigid boxes take its ordinary mode, which lets them overlap.
"""

import math
import time
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import mujoco
import numpy as np

from benchmarks.engines.common import Result, measure_outcome, plain_description, starting_velocities
from cubicsim.description.description import Body, Description, Settings
from cubicsim.description.masses import vertex_masses
from cubicsim.scene.describing import step_count
from cubicsim.scene.scene import Scene


def run(scene: Scene, solver: str = "Newton", limit: float = math.inf, threads: int = 0) -> Result:
    """Gives up after `limit` seconds of stepping."""
    choices = solver + f", a pool of {threads}" * bool(threads)
    description = plain_description(scene, rigid=True)
    result = Result(f"MuJoCo {mujoco.__version__} ({choices})")
    mujoco.set_mju_user_warning(lambda _: None)  # they are counted in the data, and need no log file
    began = time.perf_counter()
    model = mujoco.MjModel.from_xml_string(model_text(description, solver))
    data = mujoco.MjData(model)
    if threads:
        mujoco.mju_threadpool(data, threads)
    _set_velocities(model, data, description)
    result.compile_seconds = time.perf_counter() - began

    frames, iterations = [_vertices(model, data, description)], 0
    for _ in range(step_count(description.settings)):
        began = time.perf_counter()
        mujoco.mj_step(model, data)
        result.seconds += time.perf_counter() - began
        iterations += int(data.solver_niter.sum())
        frames.append(_vertices(model, data, description))
        if result.seconds > limit:
            result.failure = f"given up after {result.seconds:.3g} s, at step {len(frames) - 1}"
            break
    result.steps, result.vertices, result.iterations = len(frames) - 1, len(frames[0]), {solver: iterations}
    result.warnings = [
        f"{count} × {mujoco.mjtWarning(kind).name}" for kind, count in enumerate(data.warning.number) if count
    ]
    result.metrics = measure_outcome(scene, description, np.arange(len(frames)) * model.opt.timestep, frames)
    return result


def model_text(description: Description, solver: str) -> str:
    settings, root = description.settings, Element("mujoco")
    solving = {"integrator": "discrete", "solver": solver, "tolerance": 1e-6}  # as its manual advises
    solving = {"solver": solver} if _rigid(description) else solving
    _add(root, "option", timestep=settings.dt, gravity=settings.gravity, **solving)
    _add(root, "size", memory="2G")  # reserved, and counted only as it is used
    assets, world = _add(root, "asset"), _add(root, "worldbody")
    for plane in description.planes:
        shape = {"type": "plane", "size": (0, 0, 1), "pos": plane.point, "zaxis": plane.normal}
        _add(world, "geom", **shape, friction=settings.friction)
    for body, masses in zip(description.bodies, vertex_masses(description), strict=True):
        if body.kind == "collider":
            _add(world, "geom", **_collider_shape(assets, body), friction=settings.friction)
        elif body.kind == "rigid":
            _add_box(world, body, masses.sum(), settings)
        else:
            _add_flex(world, body, masses.sum(), settings)
    return tostring(root, encoding="unicode")


def _collider_shape(assets: Element, body: Body) -> dict[str, Any]:
    """A finely meshed sphere becomes a true one, on which MuJoCo is faster. Other meshes must be convex."""
    points = body.mesh.points[np.unique(body.mesh.triangles)]
    centre = points.mean(axis=0)
    radii = np.linalg.norm(points - centre, axis=1)
    if len(points) > 100 and np.allclose(radii, radii[0]):
        return {"type": "sphere", "pos": centre, "size": radii[0]}
    _add(assets, "mesh", name=body.name, vertex=points)
    return {"type": "mesh", "mesh": body.name}


def _rigid(description: Description) -> list[Body]:
    return [body for body in description.bodies if body.kind == "rigid"]


def _add_box(world: Element, body: Body, mass: float, settings: Settings) -> None:
    """Its frame starts with the world's axes."""
    corners = body.mesh.points
    sides = corners[[4, 2, 1]] - corners[0]
    own = _add(world, "body", name=body.name, pos=corners.mean(axis=0))
    shape = {"size": np.linalg.norm(sides, axis=1) / 2, "xyaxes": sides[:2]}
    _add(own, "freejoint")
    _add(own, "geom", type="box", mass=mass, friction=settings.friction, **shape)


def _add_flex(world: Element, body: Body, mass: float, settings: Settings) -> None:
    shape: dict[str, Any]
    if body.kind == "shell":
        shape = {"dim": 2, "point": body.mesh.points, "element": body.mesh.triangles}
        material, self_contact = {"thickness": body.thickness, "elastic2d": "both"}, body.self_contact
    else:
        shape, material, self_contact = _lattice(body), {}, False  # a box this stiff cannot fold on itself
    # Bodies rest a radius apart, so it plays the part of the barrier's range.
    flex = _add(world, "flexcomp", name=body.name, type="direct", mass=mass, radius=settings.gap, **shape)
    _add(flex, "elasticity", young=body.young, poisson=body.poisson, **material)
    _add(
        flex,
        "contact",
        ipc="true",
        friction=settings.friction,
        selfcollide="auto" if self_contact else "none",
    )


def _lattice(body: Body) -> dict[str, Any]:
    """A box as a trilinear lattice of its own cells, which MuJoCo lays along the flex's axes."""
    points, cell = body.mesh.points, body.mesh._cells[0]
    sides = points[cell[[4, 2, 1]]] - points[cell[0]]
    lengths = np.linalg.norm(sides, axis=1)
    axes, centre = sides / lengths[:, None], points.mean(axis=0)
    local = (points - centre) @ axes.T
    return {
        "dim": 3,
        "dof": "trilinear",
        "cellcount": np.rint(np.ptp(local, axis=0) / lengths).astype(int),
        "point": local,
        "element": body.mesh.tets,
        "pos": centre,
        "xyaxes": axes[:2],
    }


def _add(parent: Element, tag: str, **attributes: Any) -> Element:
    words = {name: " ".join(map(str, np.ravel(value).tolist())) for name, value in attributes.items()}
    return SubElement(parent, tag, words)


def _set_velocities(model: Any, data: Any, description: Description) -> None:
    """Each degree of freedom slides a point that starts on one of the scene's vertices."""
    mujoco.mj_kinematics(model, data)
    for body, velocities in zip(description.bodies, starting_velocities(description), strict=True):
        if not velocities.any():
            continue
        if body.kind == "rigid":
            data.joint(model.body(body.name).jntadr[0]).qvel = [*velocities.mean(axis=0), *body.spin]
        for joint, owner in enumerate(model.jnt_bodyid):
            if model.body(owner).name.startswith(f"{body.name}_"):
                vertex = np.linalg.norm(body.mesh.points - data.xpos[owner], axis=1).argmin()
                data.qvel[model.jnt_dofadr[joint]] = velocities[vertex] @ data.xaxis[joint]


def _vertices(model: Any, data: Any, description: Description) -> np.ndarray:
    mujoco.mj_kinematics(model, data)
    mujoco.mj_flex(model, data)
    boxes = [(body.mesh.points, data.body(body.name)) for body in _rigid(description)]
    moved = [(points - points.mean(axis=0)) @ own.xmat.reshape(3, 3).T + own.xpos for points, own in boxes]
    return np.concatenate([data.flexvert_xpos, *moved])
