"""A robot's links as bodies."""

from typing import Any

import numpy as np

from cubicsim import shapes
from cubicsim.description.description import Body, Inertia, Landmark
from cubicsim.description.masses import spread_of, with_depth
from cubicsim.description.rounds import rounds_of, solid_inertia
from cubicsim.mesh.joining import joined_solids
from cubicsim.mesh.mesh import Mesh
from cubicsim.mesh.thickening import slab
from cubicsim.robots.geometry import placed, surface
from cubicsim.robots.looks import UNSEEN, riding
from cubicsim.robots.lumping import Lump
from cubicsim.robots.robot import Robot, carried

_TOKEN_MASS = 0.01  # of the lightest link that moves. With less, float32 cannot solve for it.
_TOKEN_SIZE = 0.03  # of the robot's size
_FLAT = 1e-3  # of a link's size
_ROUNDING = 1e-3


def body_of(
    robot: Robot, lump: Lump, poses: list[np.ndarray], twist: np.ndarray, scale: float, faceted: bool
) -> Body | None:
    """Under the link's own name. `poses` and its `twist` are in the scene, and have the `scale` in them.

    With `faceted`, its spheres and capsules stay meshes.
    """
    links = [(robot.links[index], poses[index]) for index in lump.members]
    name, notes = links[0][0].name, robot.notes
    touching = {each: pose @ each.pose for link, pose in links for each in link.shapes}
    seen = {each: pose @ each.pose for link, pose in links for each in link.looks} or touching
    if not seen and not lump.moves:
        return None
    solids = [placed(each.mesh, pose) for each, pose in touching.items()]
    painted = [(placed(each.mesh, pose), each.color) for each, pose in seen.items()]
    shown = solids or [_hull(joined_solids([mesh for mesh, _ in painted])) for _ in painted[:1]]
    is_plain = seen.keys() == touching.keys() and len({each.color for each in seen}) <= 1

    is_token = not seen and (links[0][0].is_stage or not any(link.mass for link, _ in links))

    def made(kind: str, mesh: Mesh, **keys: Any) -> Body:
        return Body(
            name,
            kind,
            mesh,
            mesh.points,
            friction=max((each.friction for each in touching if each.friction is not None), default=None),
            color=next((each.color for each in (*seen, *touching) if each.color), None),
            authored=UNSEEN if is_token else None if is_plain else riding(painted, mesh),
            landmarks=tuple(Landmark(link.name, pose[:3, 3], pose[:3, :3] / scale) for link, pose in links),
            ghost=not solids,
            **keys,
        )

    if not lump.moves:
        mesh = joined_solids(shown)
        if not is_plain and _with_volume(mesh) is not mesh:  # a sheet's vertices cannot carry them
            is_plain = True
            notes.append(f"{name!r} is drawn as its collision shape, which is flat")
        return made("collider", mesh)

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
        hulls = [each if rounds and each._core else _hull(each) for each in solids]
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
    lifts = [link.lift for link, _ in links]
    return made(
        "rigid",
        mesh,
        velocity=tuple((0.0 + twist[1] + np.cross(twist[0], centre)).tolist()),
        spin=tuple((0.0 + twist[0]).tolist()),
        lift=float(masses @ lifts / mass if masses.any() else lifts[0]),
        inertia=Inertia(mass / Body.density, centre, with_depth(spread, mesh)),
        rounds=rounds if mesh is joined else (),
    )


def _hull(mesh: Mesh) -> Mesh:
    return surface(_with_volume(mesh), convex=True)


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
