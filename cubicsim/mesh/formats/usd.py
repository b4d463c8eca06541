"""USD in any of its forms: the stage's meshes and straight curves, with their transforms and skeletons."""

import re
from importlib.util import find_spec
from typing import Any

import numpy as np

from cubicsim.base import limits
from cubicsim.base.errors import SceneError
from cubicsim.mesh import authoring
from cubicsim.mesh.authored import Authored
from cubicsim.mesh.formats.files import Asset
from cubicsim.mesh.formats.materials import Library
from cubicsim.mesh.formats.scenes import Y_UP, Choice, assembled, check_part, listing
from cubicsim.mesh.mesh import Mesh
from cubicsim.mesh.point_data import add_parts

Prim = Any


def read(asset: Asset, choice: Choice) -> Mesh:
    if find_spec("pxr") is None:
        raise SceneError('reading USD needs the extra `usd` (in the clone: pip install ".[usd]")')
    from pxr import Tf, Usd

    if isinstance(choice.animation, str):
        raise SceneError("a USD stage has just one animation, so `animation` is true or false")
    try:
        return _read(Usd.Stage.Open(str(asset.path)), asset, choice)
    except Tf.ErrorException as error:
        said = " ".join(re.sub(r"Error in '.*?' at line \d+ in file \S+ : ", "", str(error)).split())
        raise SceneError(f"USD cannot read it: {said[:400]}") from None


def _read(stage: Any, asset: Asset, choice: Choice) -> Mesh:
    from pxr import UsdGeom

    from cubicsim.mesh.formats.usd_looks import Looks, file_of

    notes = [f"a part of the stage is missing: {error}" for error in stage.GetCompositionErrors()[:3]]
    unit = UsdGeom.GetStageMetersPerUnit(stage)
    if not UsdGeom.StageHasAuthoredMetersPerUnit(stage):
        notes.append("it gives no metersPerUnit, so it is in centimetres, as USD lays down")
    to_world = unit * (Y_UP if UsdGeom.GetStageUpAxis(stage) == "Y" else np.eye(3))
    _bake_skins(stage)
    prims = _chosen(stage, choice.part, notes)
    codes = _time_codes(stage, prims)
    rate = stage.GetTimeCodesPerSecond()
    if not (0 < rate < np.inf and 0 < unit < np.inf):
        raise SceneError("its timeCodesPerSecond and metersPerUnit must be positive")
    library = Library(asset, notes)
    looks = Looks(library, codes[0], notes)
    parts = [looks.added(prim, _topology(prim, codes[0])) for prim in prims]
    limits.check_vertices(sum(len(part.carriers) for part in parts), "its meshes")

    def matrices(code: float) -> list[np.ndarray]:
        cache = UsdGeom.XformCache(code)
        return [to_world @ np.array(cache.GetLocalToWorldTransform(prim)).T[:3] for prim in prims]

    def pose(code: float) -> np.ndarray:
        positions = []
        for prim, part, matrix in zip(prims, parts, matrices(code), strict=True):
            points = _points(prim, code)
            if len(points) != len(part.carriers):
                raise SceneError(
                    f"{prim.GetPath()} has {len(part.carriers)} points at first and {len(points)} at time "
                    f"code {code:g}. A collider keeps its topology; animation = false takes the first shape."
                )
            positions.append(points @ matrix[:, :3].T + matrix[:, 3])
        return np.concatenate(positions)

    placed = [
        authoring.transformed(part, m[:, :3]) for part, m in zip(parts, matrices(codes[0]), strict=True)
    ]
    mesh = assembled(
        library.given_to(authoring.concatenated(placed)),
        lambda times: np.stack([pose(codes[0] + rate * time) for time in times.tolist()]),
        (np.array(codes) - codes[0]) / rate if choice.animation else np.zeros(0),
    )
    counts = [len(part.carriers) for part in parts]
    add_parts(mesh, [(n, _point_data(prim, n, codes[0])) for prim, n in zip(prims, counts, strict=True)])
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


def _bake_skins(stage: Any) -> None:
    """Skeletons and blend shapes become moving points, in a layer that is never saved."""
    from pxr import Usd, UsdSkel

    def roots() -> list[Prim]:
        return [prim for prim in stage.Traverse(Usd.TraverseInstanceProxies()) if prim.IsA(UsdSkel.Root)]

    stage.GetSessionLayer().timeCodesPerSecond = stage.GetTimeCodesPerSecond()  # or its keys are rescaled
    stage.SetEditTarget(stage.GetSessionLayer())
    while shared := [prim for prim in roots() if prim.IsInstance() or prim.IsInstanceProxy()]:
        prim = shared[0]
        while prim.IsInstanceProxy():
            prim = prim.GetParent()
        prim.SetInstanceable(False)
    for root in roots():
        if root.IsA(UsdSkel.Root) and not UsdSkel.BakeSkinning(UsdSkel.Root(root)):
            raise SceneError(f"USD could not apply the skeleton in {root.GetPath()}")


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
        elif (is_line or prim.IsA(UsdGeom.Mesh)) and len(_points(prim, start)):
            chosen.append(prim)
        else:
            unread.append(f"{prim.GetTypeName()} {prim.GetPath()}")
    left_out = [
        f"left out {what}: {listing(paths)}"
        for what, paths in (
            ("what is invisible, a guide or a proxy, which `part` can name", hidden),
            ("what is neither a Mesh nor linear curves, or is empty", unread),
        )
        if paths
    ]
    if not chosen:
        raise SceneError("; ".join(["the stage holds no mesh to read", *notes, *left_out]))
    notes += left_out
    return chosen


def _time_codes(stage: Any, prims: list[Prim]) -> list[float]:
    """The start, and each later time at which a point or a transform has a key."""
    from pxr import UsdGeom

    codes = set()
    for path in {each for prim in prims for each in prim.GetPath().GetPrefixes()}:
        if moved := UsdGeom.Xformable(stage.GetPrimAtPath(path)):
            codes.update(moved.GetTimeSamples())
    for prim in prims:
        codes.update(UsdGeom.PointBased(prim).GetPointsAttr().GetTimeSamples())
    start, end = stage.GetStartTimeCode(), stage.GetEndTimeCode()
    if stage.HasAuthoredTimeCodeRange() and start < end:
        return [start, *sorted(code for code in codes if start < code < end), end]
    return sorted(codes) or [start]


def _points(prim: Prim, code: float) -> np.ndarray:
    return np.array(prim.GetAttribute("points").Get(code) or (), dtype=np.float64).reshape(-1, 3)


def _topology(prim: Prim, code: float) -> Authored:
    def integers(name: str) -> np.ndarray:
        return np.array(prim.GetAttribute(name).Get(code) or (), dtype=np.int64)

    count, none = len(_points(prim, code)), np.zeros(0, dtype=np.int64)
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
