"""One animated USD file."""

from pathlib import Path
from typing import Any

import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.base.files import replacing
from cubicsim.base.text import identifiers
from cubicsim.description.description import Body, Plane
from cubicsim.exports.destination import Destination
from cubicsim.scene.scripts import plane_at
from cubicsim.store.run import Run

_FAR = 100  # sizes from the origin, beyond which USD's float32 points would blur the scene


def write(run: Run, destination: Destination) -> Path:
    """A time code is a frame's number."""
    path = destination.file()
    try:
        from pxr import Gf, Tf, Usd, UsdGeom
    except ImportError:
        raise SceneError("writing USD needs another package: pip install usd-core") from None
    settings, description = run.settings, run._description
    stage = Usd.Stage.CreateInMemory()
    x, y, z = np.abs(settings.gravity)
    UsdGeom.SetStageUpAxis(stage, UsdGeom.Tokens.y if y > max(x, z) else UsdGeom.Tokens.z)
    UsdGeom.SetStageMetersPerUnit(stage, 1.0)
    rate = 1 / (settings.dt * settings.steps_per_frame)
    stage.SetTimeCodesPerSecond(rate)
    stage.SetFramesPerSecond(rate)
    stage.SetStartTimeCode(0)
    stage.SetEndTimeCode(len(run.times) - 1)

    world = UsdGeom.Xform.Define(stage, "/World")
    stage.SetDefaultPrim(world.GetPrim())
    centre, size = run.positions[0].mean(axis=0), np.ptp(run.positions[0], axis=0).max()
    origin = centre if np.abs(centre).max() > _FAR * size else np.zeros(3)
    world.AddTranslateOp().Set(Gf.Vec3d(*origin))
    names = identifiers(run.bodies, unfit=r"[^A-Za-z0-9_]|^(?=\d)")
    things: list[Body | Plane] = [*description.bodies, *description.planes]
    for name, each in zip(names, things, strict=True):
        if isinstance(each, Body):
            _add_body(stage, f"/World/{name}", each, run.body(each.name).positions, origin)
        else:
            _add_plane(stage, f"/World/{name}", each, run.times, centre, origin, 4 * size)
        stage.GetPrimAtPath(f"/World/{name}").SetMetadata("displayName", each.name)
    with replacing(path) as draft:
        try:
            stage.GetRootLayer().Export(str(draft))
        except Tf.ErrorException as error:
            raise OSError(" ".join(str(error).split())) from None
    return path


def _add_body(stage: Any, place: str, body: Body, positions: np.ndarray, origin: np.ndarray) -> None:
    from pxr import UsdGeom, Vt

    def animate(shape: Any, vertices: np.ndarray | slice, margin: float) -> None:
        is_still = body.kind == "collider" and body.script is None
        for frame, points in enumerate(positions[:1] if is_still else positions):
            local = (points[vertices] - origin).astype(np.float32)
            extent = np.array([local.min(axis=0) - margin, local.max(axis=0) + margin])
            shape.CreatePointsAttr().Set(Vt.Vec3fArray.FromNumpy(local), frame)
            shape.CreateExtentAttr().Set(Vt.Vec3fArray.FromNumpy(extent), frame)

    triangles, edges = body.mesh.triangles, body.mesh.edges
    if len(triangles):
        mesh = UsdGeom.Mesh.Define(stage, place)
        mesh.CreateFaceVertexCountsAttr([3] * len(triangles))
        mesh.CreateFaceVertexIndicesAttr(triangles.ravel().tolist())
        mesh.CreateSubdivisionSchemeAttr(UsdGeom.Tokens.none)
        mesh.CreateDoubleSidedAttr(True)
        animate(mesh, slice(None), 0.0)
    if len(edges):
        curves = UsdGeom.BasisCurves.Define(stage, f"{place}/lines" if len(triangles) else place)
        curves.CreateTypeAttr(UsdGeom.Tokens.linear)
        curves.CreateCurveVertexCountsAttr([2] * len(edges))
        curves.CreateWidthsAttr([2 * body.radius])
        curves.SetWidthsInterpolation(UsdGeom.Tokens.constant)
        animate(curves, edges.ravel(), body.radius)


def _add_plane(
    stage: Any, place: str, plane: Plane, times: np.ndarray, near: np.ndarray, origin: np.ndarray, side: float
) -> None:
    from pxr import Gf, UsdGeom

    patch = UsdGeom.Plane.Define(stage, place)
    patch.CreateWidthAttr(float(side))
    patch.CreateLengthAttr(float(side))
    patch.CreateExtentAttr([(-side / 2, -side / 2, 0), (side / 2, side / 2, 0)])
    shift, rotation = patch.AddTranslateOp(), patch.AddOrientOp(UsdGeom.XformOp.PrecisionDouble)
    for frame, time in enumerate(times if plane.script else times[:1]):
        point, normal = plane_at(plane, time)
        shift.Set(Gf.Vec3d(*(near - (near - point) @ normal * normal - origin)), frame)
        rotation.Set(Gf.Rotation(Gf.Vec3d(0, 0, 1), Gf.Vec3d(*normal)).GetQuat(), frame)
