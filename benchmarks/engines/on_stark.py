"""STARK, through `pystark`, on every core."""

import itertools
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pystark

from benchmarks import host
from benchmarks.engines.common import Result, measure_outcome, plain_description, starting_velocities
from cubicsim.description.description import Body, Description, Plane
from cubicsim.scene.scene import Scene

_STICKING_SPEED = 1e-3
_CONTACT_STIFFNESS = 1e8  # at least: STARK raises it when it needs to
_HOLDING_STIFFNESS = 1e9  # N/m, on each vertex of a collider
_MOST_RETRIES = 60
_KERNELS = Path.home() / ".cache" / "cubicsim" / "stark"  # compiled once, for every scene


def run(scene: Scene) -> Result:
    description, result = plain_description(scene), Result("STARK")
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        simulation = pystark.Simulation(_settings(description, folder))
        moving = _populate(simulation, description)
        times, frames, retries = [0.0], [_vertices(moving)], 0
        result.compile_seconds = time.perf_counter() - began
        while times[-1] < description.settings.duration - 1e-9 and retries < _MOST_RETRIES:
            began = time.perf_counter()
            simulation.run_one_time_step()
            result.seconds += time.perf_counter() - began
            retries += 1
            if simulation.get_time() > times[-1]:
                times.append(simulation.get_time())
                frames.append(_vertices(moving))
                retries = 0
        log = simulation.logger()
        compiling = log.get_timer_total("initialization")  # it happens inside the first step
        result.seconds, result.compile_seconds = (
            result.seconds - compiling,
            result.compile_seconds + compiling,
        )
        result.iterations = {"Newton": log.get_int("newton_iterations"), "CG": log.get_int("cg_iterations")}
    result.steps, result.vertices = len(times) - 1, len(frames[0])
    result.failure = f"stuck at {times[-1]:g} s" if retries else ""
    result.metrics = measure_outcome(scene, description, times, frames)
    return result


def _settings(description: Description, folder: str) -> Any:
    settings = pystark.Settings()
    output = settings.output
    output.simulation_name, output.output_directory = "benchmark", folder
    output.codegen_directory = str(_KERNELS)
    output.enable_output = output.enable_frame_writes = False
    settings.simulation.gravity = np.array(description.settings.gravity)
    settings.simulation.max_time_step_size = description.settings.dt
    settings.newton.step_tolerance = description.settings.tolerance
    settings.execution.n_threads = host.cores()
    return settings


def _populate(simulation: Any, description: Description) -> list[Any]:
    """Adds the bodies, and returns the point sets of those that move."""
    contact, presets = simulation.interactions().contact(), simulation.presets().deformables()
    values = pystark.EnergyFrictionalContact.GlobalParams()
    values.default_contact_thickness = description.settings.gap / 2  # each side of a pair brings half
    values.friction_stick_slide_threshold = _STICKING_SPEED
    values.min_contact_stiffness = _CONTACT_STIFFNESS
    contact.set_global_params(values)

    fixed = [_add_collider(presets, *_patch(plane, description)) for plane in description.planes]
    moving = []
    for body, velocities in zip(description.bodies, starting_velocities(description), strict=True):
        if body.kind == "collider":
            fixed.append(_add_collider(presets, body.mesh.points, body.mesh.triangles))
            continue
        moving.append(_add_body(presets, body))
        for vertex, velocity in enumerate(velocities):
            moving[-1].point_set.set_velocity(vertex, velocity)
    for a, b in itertools.combinations(fixed, 2):
        contact.disable_collision(a.contact, b.contact)
    for a, b in (*itertools.combinations_with_replacement(moving, 2), *itertools.product(moving, fixed)):
        contact.set_friction(a.contact, b.contact, description.settings.friction)
    return [handle.point_set for handle in moving]


def _add_body(presets: Any, body: Body) -> Any:
    is_shell = body.kind == "shell"
    values = (pystark.Surface if is_shell else pystark.Volume).Params()
    values.strain.elasticity_only = True
    values.strain.youngs_modulus, values.strain.poissons_ratio = body.young, body.poisson
    values.inertia.density = body.density * (body.thickness if is_shell else 1)
    if not is_shell:
        return presets.add_volume("", np.array(body.mesh.points), body.mesh.tets.astype(np.int32), values)
    values.strain.thickness, values.bending.flat_rest_angle = body.thickness, True
    values.bending.stiffness = body.young * body.thickness**3 / (12 * (1 - body.poisson**2))
    return presets.add_surface("", np.array(body.mesh.points), body.mesh.triangles.astype(np.int32), values)


def _add_collider(presets: Any, points: np.ndarray, triangles: np.ndarray) -> Any:
    values = pystark.PrescribedSurface.Params()
    values.inertia.stiffness = _HOLDING_STIFFNESS  # `inertia` is pystark's name for the holding springs
    used, renumbered = np.unique(triangles, return_inverse=True)
    return presets.add_prescribed_surface(
        "", points[used], renumbered.reshape(-1, 3).astype(np.int32), values
    )


def _patch(plane: Plane, description: Description) -> tuple[np.ndarray, np.ndarray]:
    """STARK has no planes. One wide triangle has no edge for the bodies to meet."""
    reach = max(np.linalg.norm(body.mesh.points - plane.point, axis=1).max() for body in description.bodies)
    along = np.linalg.svd([plane.normal])[2][1:]
    angles = np.radians([0, 120, 240])
    corners = 4 * (reach + 1) * np.stack([np.cos(angles), np.sin(angles)], axis=1) @ along
    return plane.point + corners, np.array([[0, 1, 2]])


def _vertices(point_sets: list[Any]) -> np.ndarray:
    return np.array([points.get_position(i) for points in point_sets for i in range(points.size())])
