"""A robot's links as bodies."""

import numpy as np

from cubicsim import shapes
from cubicsim.description.description import Body, Inertia, Landmark, Vector
from cubicsim.description.masses import spread_of, with_depth
from cubicsim.description.rounds import rounds_of, solid_inertia
from cubicsim.mesh.joining import joined_solids
from cubicsim.mesh.mesh import Mesh
from cubicsim.mesh.thickening import slab
from cubicsim.robots.geometry import placed, surface
from cubicsim.robots.lumping import Lump
from cubicsim.robots.robot import Robot, carried

_TOKEN_MASS = 0.01  # of the lightest link that moves. With less, float32 cannot solve for it.
_TOKEN_SIZE = 0.03  # of the robot's size
_FLAT = 1e-3  # of a link's size
_ROUNDING = 1e-3


def body_of(
    robot: Robot, lump: Lump, poses: list[np.ndarray], scale: float, gravity: Vector, faceted: bool
) -> Body | None:
    """Under the link's own name. `poses` are in the scene, and have the `scale` in them.

    With `faceted`, its spheres and capsules stay meshes.
    """
    links = [(robot.links[index], poses[index]) for index in lump.members]
    name, notes = links[0][0].name, robot.notes
    solids = [placed(each, pose) for link, pose in links for each in link.shapes]
    if not solids and not lump.moves:
        return None
    shown = solids or [placed(each, pose) for link, pose in links for each in link.looks]
    frictions = [link.friction for link, _ in links if link.friction is not None]
    looks: dict = {
        "friction": max(frictions, default=None),
        "color": next((link.color for link, _ in links if link.color), None),
        "landmarks": tuple(Landmark(link.name, pose[:3, 3], pose[:3, :3] / scale) for link, pose in links),
    }
    if not lump.moves:
        mesh = joined_solids(solids)
        return Body(name, "collider", mesh, mesh.points, **looks)

    rounds = () if faceted else rounds_of(solids)
    masses = scale**3 * np.array([link.mass for link, _ in links])
    size = _TOKEN_SIZE * (np.ptp([pose[:3, 3] for pose in poses], axis=0).max() or scale)
    if mass := float(masses.sum()):
        centres = np.array([carried(pose, link.centre) for link, pose in links])
        centre = masses @ centres / mass
        spread = (masses * (centres - centre).T) @ (centres - centre) / mass
        for link, pose in links:
            spread += scale**3 * pose[:3, :3] @ spread_of(link.moments, mass) @ pose[:3, :3].T
        variances = np.linalg.eigvalsh(spread)
        if variances[0] < -_ROUNDING * variances[-1]:
            notes.append(f"no body has the inertia of {name!r}, so its two smaller moments are raised")
    elif solids:
        hulls = [
            each if rounds and each._core else surface(_with_volume(each), convex=True) for each in solids
        ]
        whole = solid_inertia(joined_solids(hulls), rounds_of(hulls))
        mass, centre, spread = Body.density * whole.volume, whole.centre, whole.spread
        notes.append(
            f"{name!r} has no mass, and gets {mass:.3g} kg from its shapes at {Body.density:g} kg/m³"
        )
    else:
        mass = _TOKEN_MASS * scale**3 * _lightest(robot)
        centre, spread = links[0][1][:3, 3], size**2 * np.eye(3)
        notes.append(f"{name!r} moves and has no mass, so it gets {mass:.3g} kg")
    joined = joined_solids(shown or [_box_like(centre, spread, size)])
    mesh = _with_volume(joined)
    lifted = float(masses @ [link.lift for link, _ in links])
    return Body(
        name,
        "rigid",
        mesh,
        mesh.points,
        force=tuple((0.0 - lifted * np.array(gravity)).tolist()),
        inertia=Inertia(mass / Body.density, centre, with_depth(spread, mesh)),
        ghost=not solids,
        rounds=rounds if mesh is joined else (),
        **looks,
    )


def _lightest(robot: Robot) -> float:
    moving = [link.mass for link in robot.links if link.mass and link.dofs]
    return min(moving, default=sum(link.mass for link in robot.links) or 1.0)


def _box_like(centre: np.ndarray, spread: np.ndarray, least: float) -> Mesh:
    """A body's pose is read from its vertices, so one with no shape gets the box that has its inertia."""
    variances, axes = np.linalg.eigh(spread)
    box = shapes.box(np.maximum(np.sqrt(12 * variances.clip(min=0)), least))
    return Mesh(centre + box.points @ (axes * np.linalg.det(axes)).T, box.triangles)


def _with_volume(mesh: Mesh) -> Mesh:
    normal, size = np.linalg.eigh(np.cov(mesh.points.T))[1][:, 0], np.ptp(mesh.points, axis=0).max()
    if np.ptp(mesh.points @ normal) > 0.1 * _FLAT * size:
        return mesh
    return joined_solids([slab(mesh, _FLAT * size, normal)])
