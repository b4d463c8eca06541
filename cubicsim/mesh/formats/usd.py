"""USD in any of its forms: meshes, shapes and straight curves, with their transforms and skeletons."""

import re
from importlib.util import find_spec
from typing import Any

import numpy as np

from cubicsim.base import limits
from cubicsim.base.errors import SceneError
from cubicsim.mesh import authoring
from cubicsim.mesh.authored import Authored
from cubicsim.mesh.formats import usd_shapes
from cubicsim.mesh.formats.files import Asset
from cubicsim.mesh.formats.materials import Library
from cubicsim.mesh.formats.scenes import Y_UP, Choice, add_joints, assembled, check_part, listing
from cubicsim.mesh.mesh import Mesh
from cubicsim.mesh.point_data import add_parts

Prim = Any

_LOOPED_CODES = 100_000


def read(asset: Asset, choice: Choice) -> Mesh:
    if find_spec("pxr") is None:
        raise SceneError('reading USD needs the extra `usd` (in the clone: pip install ".[usd]")')
    from pxr import Tf, Usd

    if isinstance(choice.animation, str):
        raise SceneError("a USD stage has just one animation, so `animation` is true or false")
    try:
        return _read(Usd.Stage.Open(str(asset.path)), asset, choice)
    except (TypeError, ValueError, IndexError) as error:  # an attribute may be given any type
        raise SceneError(f"an attribute is not of the type that USD lays down: {str(error)[:200]}") from None
    except Tf.ErrorException as error:
        said = " ".join(re.sub(r"Error in '.*?' at line \d+ in file \S+ : ", "", str(error)).split())
        raise SceneError(f"USD cannot read it: {said[:400]}") from None


def _read(stage: Any, asset: Asset, choice: Choice) -> Mesh:
    from pxr import UsdGeom

    from cubicsim.mesh.formats import usd_skins
    from cubicsim.mesh.formats.usd_looks import Looks, file_of

    notes = [f"a part of the stage is missing: {error}" for error in stage.GetCompositionErrors()[:3]]
    unit, rate = UsdGeom.GetStageMetersPerUnit(stage), stage.GetTimeCodesPerSecond()
    if not (0 < rate < np.inf and 0 < unit < np.inf):
        raise SceneError("its timeCodesPerSecond and metersPerUnit must be positive")
    for layer in stage.GetUsedLayers():
        if layer.HasTimeCodesPerSecond() and not 0 < layer.timeCodesPerSecond < np.inf:
            raise SceneError(f"the timeCodesPerSecond of {layer.GetDisplayName()} must be positive")
    if not UsdGeom.StageHasAuthoredMetersPerUnit(stage):
        notes.append("it gives no metersPerUnit, so it is in centimetres, as USD lays down")
    to_world = unit * (Y_UP if UsdGeom.GetStageUpAxis(stage) == "Y" else np.eye(3))
    prims, bound = _chosen(stage, choice.part, notes), usd_skins.skins(stage)
    skins = [bound.get(prim.GetPath()) for prim in prims]
    frames = [skin.frame if skin else prim for prim, skin in zip(prims, skins, strict=True)]
    codes = _time_codes(stage, [*prims, *frames], [code for skin in skins if skin for code in skin.codes()])
    library, posed = Library(asset, notes), usd_skins.baked(stage, codes[0]) if any(skins) else stage
    looks, at_start = Looks(library, codes[0], notes), [posed.GetPrimAtPath(prim.GetPath()) for prim in prims]
    parts = [looks.added(prim, _topology(prim, codes[0])) for prim in at_start]
    limits.check_vertices(sum(len(part.carriers) for part in parts), "its meshes")

    def matrices(of: list[Prim], code: float) -> list[np.ndarray]:
        cache = UsdGeom.XformCache(code)
        return [to_world @ np.array(cache.GetLocalToWorldTransform(prim)).T[:3] for prim in of]

    def pose(code: float, share: float = 1.0) -> np.ndarray:
        positions = []
        for prim, skin, part, matrix in zip(prims, skins, parts, matrices(frames, code), strict=True):
            points = _points(prim, code)
            if len(points) != len(part.carriers):
                raise SceneError(
                    f"{prim.GetPath()} has {len(part.carriers)} points at first and {len(points)} at time "
                    f"code {code:g}. A collider keeps its topology; animation = false takes the first shape."
                )
            points = skin.moved(points, code, share) if skin else points
            positions.append(points @ matrix[:, :3].T + matrix[:, 3])
        return np.concatenate(positions)

    def from_rest(shares: np.ndarray) -> np.ndarray:
        return np.stack([pose(codes[0], share) for share in shares.tolist()])

    placed = [
        authoring.transformed(part, m[:, :3])
        for part, m in zip(parts, matrices(at_start, codes[0]), strict=True)
    ]
    mesh = assembled(
        library.given_to(authoring.concatenated(placed)),
        lambda times: np.stack([pose(codes[0] + rate * time) for time in times.tolist()]),
        (np.array(codes) - codes[0]) / rate if choice.animation else np.zeros(0),
        from_rest if choice.animation and any(skins) else None,
    )
    counts = [len(part.carriers) for part in parts]
    add_parts(mesh, [(n, _point_data(prim, n, codes[0])) for prim, n in zip(prims, counts, strict=True)])
    add_joints(
        mesh, [(n, skin.limbs(n, codes[0]) if skin else {}) for skin, n in zip(skins, counts, strict=True)]
    )
    for layer in stage.GetUsedLayers():  # last, since a clip's layer is opened when it is first sampled
        if layer.realPath:
            asset.uses(file_of(layer.realPath))
    mesh._notes += notes
    return mesh


def _point_data(prim: Prim, count: int, code: float) -> dict[str, np.ndarray]:
    from pxr import UsdGeom

    found = {}
    for primvar in UsdGeom.PrimvarsAPI(prim).GetPrimvarsWithValues():
        if primvar.GetInterpolation() in ("vertex", "varying") and ":" not in primvar.GetPrimvarName():
            values = np.array(primvar.ComputeFlattened(code))
            if values.shape == (count,) and values.dtype.kind in "biuf":
                found[str(primvar.GetPrimvarName())] = values
    return found


def _chosen(stage: Any, part: str | None, notes: list[str]) -> list[Prim]:
    from pxr import Usd, UsdGeom

    names = {}
    walk = iter(stage.Traverse(Usd.TraverseInstanceProxies()))
    for prim in walk:
        if prim.IsA(UsdGeom.PointInstancer):
            walk.PruneChildren()
        if prim.IsA(UsdGeom.Gprim) or prim.IsA(UsdGeom.PointInstancer):
            names[prim] = [name for each in prim.GetPath().GetPrefixes() for name in (each.name, str(each))]
    check_part(part, dict.fromkeys(name for each in names.values() for name in each))
    chosen, hidden, unread = [], [], []
    start = stage.GetStartTimeCode()
    for prim in (prim for prim in names if part is None or part in names[prim]):
        image = UsdGeom.Imageable(prim)
        is_hidden = image.ComputeVisibility(start) == "invisible" or image.ComputePurpose() in (
            "guide",
            "proxy",
        )
        is_line = prim.IsA(UsdGeom.BasisCurves) and UsdGeom.BasisCurves(prim).GetTypeAttr().Get() == "linear"
        if is_hidden and part not in names[prim][-2:]:
            hidden.append(str(prim.GetPath()))
        elif (is_line or prim.IsA(UsdGeom.Mesh) or _is_shape(prim)) and len(_points(prim, start)):
            chosen.append(prim)
        else:
            unread.append(f"{prim.GetTypeName()} {prim.GetPath()}")
    left_out = [
        f"left out {what}: {listing(paths)}"
        for what, paths in (
            ("what is invisible, a guide or a proxy, which `part` can name", hidden),
            ("what is not a Mesh, a solid shape or linear curves, or is empty", unread),
        )
        if paths
    ]
    if not chosen:
        raise SceneError("; ".join(["the stage holds no mesh to read", *notes, *left_out]))
    notes += left_out
    return chosen


def _time_codes(stage: Any, prims: list[Prim], of_skins: list[float]) -> list[float]:
    """The start, and each later time at which a point, a size, a joint or a transform has a key."""
    from pxr import UsdGeom

    attributes = [prim.GetAttribute(name) for prim in prims for name in ("points", *usd_shapes.SIZES)]
    for path in {each for prim in prims for each in prim.GetPath().GetPrefixes()}:
        if moved := UsdGeom.Xformable(stage.GetPrimAtPath(path)):
            attributes += [step.GetAttr() for step in moved.GetOrderedXformOps()]
    splines = [each.GetSpline() for each in attributes if each and each.HasSpline()]
    codes = {*of_skins, *(code for each in attributes if each for code in each.GetTimeSamples())}
    codes.update(code for spline in splines for code in spline.GetKnots().keys())  # noqa: SIM118, not a dict
    start, end = stage.GetStartTimeCode(), stage.GetEndTimeCode()
    if not (stage.HasAuthoredTimeCodeRange() and start < end):
        start, end = min(codes, default=start), max(codes, default=start)
    if not np.isfinite([start, end]).all():
        raise SceneError(f"its time codes must be finite, and they run from {start:g} to {end:g}")
    if any(spline.HasExtrapolatingLoops() for spline in splines):  # whose repeats have no keys
        limits.check_limit(int(end - start), _LOOPED_CODES, "time codes", "a stage with a looping spline")
        codes.update(np.arange(start, end).tolist())
    return sorted({start, end, *(code for code in codes if start < code < end)})


def _is_shape(prim: Prim) -> bool:
    return prim.GetTypeName() in usd_shapes.SHAPES


def _array(prim: Prim, name: str, code: float, *row: int) -> np.ndarray:
    given = prim.GetAttribute(name).Get(code)
    values = np.array(() if given is None else given)
    if values.size and (not values.ndim or values.shape[1:] != row or values.dtype.kind not in "iuf"):
        wanted = "points of 3 numbers" if row else "whole numbers"
        raise SceneError(f"the {name} of {prim.GetPath()} must be an array of {wanted}")
    return values.reshape(-1, *row)


def _points(prim: Prim, code: float) -> np.ndarray:
    if _is_shape(prim):
        return usd_shapes.points(prim, code)
    return _array(prim, "points", code, 3).astype(np.float64)


def _topology(prim: Prim, code: float) -> Authored:
    def integers(name: str) -> np.ndarray:
        return _array(prim, name, code).astype(np.int64)

    count, none = len(_points(prim, code)), np.zeros(0, dtype=np.int64)
    if _is_shape(prim):
        return authoring.authored_polygons(count, *usd_shapes.polygons(prim, count))
    is_mesh = prim.GetTypeName() != "BasisCurves"
    counts = integers("faceVertexCounts" if is_mesh else "curveVertexCounts")
    corners = integers("faceVertexIndices") if is_mesh else np.arange(count)
    if (counts < 1).any() or counts.sum() != len(corners) or ((corners < 0) | (corners >= count)).any():
        raise SceneError(f"in {prim.GetPath()}, the counts, the indices and the {count} points do not fit")
    if is_mesh:
        return authoring.authored_polygons(count, corners, counts)
    if prim.GetAttribute("wrap").Get() == "periodic":
        ends = np.cumsum(counts)
        corners, counts = np.insert(corners, ends, ends - counts), counts + 1
    return authoring.authored_polygons(count, none, none, line_corners=corners, line_counts=counts)
