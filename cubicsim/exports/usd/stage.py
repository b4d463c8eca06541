"""A stage with a prim for each body. A time code is a frame's number."""

from typing import Any

import numpy as np
from pxr import Gf, Sdf, Usd, UsdGeom, Vt

from cubicsim.description.description import Plane
from cubicsim.exports.materials import Library, linear, vertex_colors
from cubicsim.exports.pieces import Piece
from cubicsim.exports.staging import Staging
from cubicsim.exports.timeline import Timeline
from cubicsim.exports.usd.shading import add_materials, add_subsets, prim_names

_THINNEST = 0.002  # of its size: the width of a line that has no radius


def stage_of(
    pieces: list[Piece], timeline: Timeline, staging: Staging, library: Library, textures: str
) -> Any:
    stage = Usd.Stage.CreateInMemory()
    UsdGeom.SetStageUpAxis(stage, UsdGeom.Tokens.y if staging.is_y_up else UsdGeom.Tokens.z)
    UsdGeom.SetStageMetersPerUnit(stage, 1.0)
    stage.SetTimeCodesPerSecond(timeline.fps)
    stage.SetFramesPerSecond(timeline.fps)
    stage.SetStartTimeCode(0)
    stage.SetEndTimeCode(len(timeline) - 1)
    world = UsdGeom.Xform.Define(stage, "/World")
    stage.SetDefaultPrim(world.GetPrim())
    world.AddTranslateOp().Set(Gf.Vec3d(*staging.origin))

    things: list[Piece | Plane] = [*pieces, *staging.planes]
    # USD allows no shape within another, so the lines of a body that has faces too lie beside it.
    names = prim_names([*(each.name for each in things), *(f"{each.name}_lines" for each in things)])
    for name, of_lines, each in zip(names, names[len(things) :], things, strict=False):
        place = f"/World/{name}"
        if isinstance(each, Plane):
            _add_plane(stage, place, each, timeline, staging)
        elif each.body.kind == "grains":
            _add_spheres(stage, place, each, staging.origin)
        else:
            if len(each.mesh.counts):
                mesh = _add_mesh(stage, place, each, staging.origin)
                add_subsets(mesh, each)
                add_materials(mesh, each, library, textures)
            if len(each.mesh.line_counts):
                _add_curves(
                    stage, f"/World/{of_lines}" if len(each.mesh.counts) else place, each, staging.origin
                )
        stage.GetPrimAtPath(place).SetMetadata("displayName", each.name)
    return stage


def _add_mesh(stage: Any, place: str, piece: Piece, origin: np.ndarray) -> Any:
    mesh, own = UsdGeom.Mesh.Define(stage, place), piece.mesh
    mesh.CreateFaceVertexCountsAttr(own.counts.tolist())
    mesh.CreateFaceVertexIndicesAttr(own.corners.tolist())
    mesh.CreateSubdivisionSchemeAttr(UsdGeom.Tokens.none)
    mesh.CreateDoubleSidedAttr(True)
    primvars = UsdGeom.PrimvarsAPI(mesh)
    if len(own.uvs):
        uvs = piece.padded_uvs if (own.corner_uvs < 0).any() else own.uvs
        st = primvars.CreatePrimvar("st", Sdf.ValueTypeNames.TexCoord2fArray, UsdGeom.Tokens.faceVarying)
        st.Set(_array(uvs))
        st.SetIndices((own.corner_uvs % len(uvs)).tolist())
    if len(own.normals):
        mesh.SetNormalsInterpolation(UsdGeom.Tokens.faceVarying)
        for frame in range(1 if piece.is_still else len(piece.timeline)):
            normals = piece.normals.at(piece.positions(frame))[piece.normals.of_corners]
            mesh.CreateNormalsAttr().Set(_array(normals), frame)
    _add_points(mesh, piece, slice(None), origin, 0.0)
    return mesh


def _add_curves(stage: Any, place: str, piece: Piece, origin: np.ndarray) -> None:
    curves = UsdGeom.BasisCurves.Define(stage, place)
    curves.CreateTypeAttr(UsdGeom.Tokens.linear)
    curves.CreateCurveVertexCountsAttr(piece.mesh.line_counts.tolist())
    width = 2 * piece.body.radius or _THINNEST * float(np.ptp(piece.positions(0), axis=0).max())
    widths = width * piece.body.factors("radius")[piece.mesh.carriers[piece.mesh.line_corners]]
    curves.CreateWidthsAttr(widths.tolist())
    curves.SetWidthsInterpolation(UsdGeom.Tokens.vertex)
    _add_points(curves, piece, piece.mesh.line_corners, origin, widths.max(initial=width) / 2)


def _add_spheres(stage: Any, place: str, piece: Piece, origin: np.ndarray) -> None:
    points = UsdGeom.Points.Define(stage, place)
    points.CreateWidthsAttr([2 * piece.body.radius] * piece.size)
    points.SetWidthsInterpolation(UsdGeom.Tokens.vertex)
    _add_points(points, piece, slice(None), origin, piece.body.radius)


def _add_points(shape: Any, piece: Piece, vertices: Any, origin: np.ndarray, margin: float) -> None:
    """With all that is given for each point."""
    if len(piece.mesh.colors):
        colors = vertex_colors(piece)[vertices]
        shape.CreateDisplayColorPrimvar(UsdGeom.Tokens.vertex).Set(_array(linear(colors[:, :3])))
        if (colors[:, 3] < 1).any():
            shape.CreateDisplayOpacityPrimvar(UsdGeom.Tokens.vertex).Set(_array(colors[:, 3]))
    elif piece.body.color:
        _paint(shape, piece.body.color)

    def primvar(name: str, kind: Any) -> Any:
        return UsdGeom.PrimvarsAPI(shape).CreatePrimvar(name, kind, UsdGeom.Tokens.vertex)

    targets = {"contact_force": primvar("contact_force", Sdf.ValueTypeNames.Vector3fArray)}
    if not piece.is_still:
        targets["velocity"] = shape.CreateVelocitiesAttr()
        targets["stress"] = primvar("stress", Sdf.ValueTypeNames.FloatArray)
    for frame in range(len(piece.timeline)):
        values = piece.attributes(frame)
        for name, target in targets.items():
            target.Set(_array(values[name][vertices]), frame)
        if frame == 0 or not piece.is_still:
            local = piece.positions(frame)[vertices] - origin
            shape.CreatePointsAttr().Set(_array(local), frame)
            extent = np.array([local.min(axis=0) - margin, local.max(axis=0) + margin])
            shape.CreateExtentAttr().Set(_array(extent), frame)


def _add_plane(stage: Any, place: str, plane: Plane, timeline: Timeline, staging: Staging) -> None:
    patch, side = UsdGeom.Plane.Define(stage, place), staging.side
    patch.CreateWidthAttr(side)
    patch.CreateLengthAttr(side)
    patch.CreateExtentAttr([(-side / 2, -side / 2, 0), (side / 2, side / 2, 0)])
    if plane.color:
        _paint(patch, plane.color)
    shift, rotation = patch.AddTranslateOp(), patch.AddOrientOp(UsdGeom.XformOp.PrecisionDouble)
    for frame, (middle, turn) in enumerate(zip(*staging.poses(plane, timeline.times), strict=True)):
        shift.Set(Gf.Vec3d(*middle), frame)
        rotation.Set(Gf.Quatd(turn[3], *turn[:3]), frame)


def _paint(shape: Any, color: tuple[float, ...]) -> None:
    shape.CreateDisplayColorPrimvar(UsdGeom.Tokens.constant).Set(_array(linear(np.array([color]))))


def _array(values: np.ndarray) -> Any:
    kind = {(): Vt.FloatArray, (2,): Vt.Vec2fArray, (3,): Vt.Vec3fArray}[values.shape[1:]]
    return kind.FromNumpy(values.astype(np.float32))
