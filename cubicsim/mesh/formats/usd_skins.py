"""Where USD's skeletons and blend shapes put a prim's points at any time. It needs the extra `usd`."""

from typing import Any

import numpy as np
from pxr import Gf, Usd, UsdSkel, Vt

from cubicsim.base.errors import SceneError
from cubicsim.mesh.formats.scenes import limbs, slerp


class Skin:
    """Joints turn between keys, so baked points, which go straight, would shorten the limbs."""

    def __init__(self, skeleton: Any, skinning: Any) -> None:
        self._skeleton, self._skinning, self._animation = skeleton, skinning, skeleton.GetAnimQuery()
        self._prim = skinning.GetPrim()
        self._fault = SceneError(
            f"USD could not apply {skeleton.GetPrim().GetPath()} to {self._prim.GetPath()}"
        )
        self._has_joints = skinning.HasJointInfluences()
        self._shapes = None
        if skinning.HasBlendShapes() and self._animation:
            self._shapes = shapes = UsdSkel.BlendShapeQuery(UsdSkel.BindingAPI(self._prim))
            self._offsets = shapes.ComputeBlendShapePointIndices(), shapes.ComputeSubShapePointOffsets()

    @property
    def frame(self) -> Any:
        """The prim in whose space its points are given."""
        return self._skeleton.GetPrim() if self._has_joints else self._prim

    def codes(self) -> list[float]:
        if not (animation := self._animation):
            return []
        return [*animation.GetJointTransformTimeSamples(), *animation.GetBlendShapeWeightTimeSamples()]

    def moved(self, points: np.ndarray, code: float, share: float) -> np.ndarray:
        """So far on the way from the rest pose to that at a time code."""
        moved = Vt.Vec3fArray.FromNumpy(points.astype(np.float32))
        if self._shapes:
            given = self._animation.ComputeBlendShapeWeights(code) or ()
            named = dict(zip(self._animation.GetBlendShapeOrder(), given, strict=False))
            weights = [share * named.get(name, 0.0) for name in self._skinning.GetBlendShapeOrder()]
            parts = self._shapes.ComputeSubShapeWeights(Vt.FloatArray(weights))
            if not self._shapes.ComputeDeformedPoints(*parts, *self._offsets, moved):
                raise self._fault
        if self._has_joints and not self._skinning.ComputeSkinnedPoints(
            self._joints(code, share), moved, code
        ):
            raise self._fault
        return np.array(moved, np.float64)

    def limbs(self, vertices: int, code: float) -> dict[str, np.ndarray]:
        from scipy.sparse import csr_array  # slow to import

        if not self._has_joints:
            return {}
        joints, weights = map(np.array, self._skinning.ComputeVaryingJointInfluences(vertices, code))
        paths = self._skinning.GetJointOrder() or self._skeleton.GetJointOrder()
        rows, used = np.arange(len(joints)) // (len(joints) // vertices), weights != 0
        influence = csr_array((weights[used], (rows[used], joints[used])), shape=(vertices, len(paths)))
        return limbs(influence, [str(path).split("/") for path in paths])

    def _joints(self, code: float, share: float) -> Any:
        """Each joint's matrix from the bind pose."""
        from scipy.spatial.transform import Rotation  # slow to import

        skeleton = self._skeleton
        if not (posed := skeleton.ComputeSkinningTransforms(code)):
            raise self._fault
        if share == 1 or not skeleton.HasRestPose():
            return posed
        shifts, turns, scales = zip(
            *(_parts(skeleton.ComputeJointLocalTransforms(code, at_rest)) for at_rest in (True, False)),
            strict=True,
        )
        local = np.tile(np.eye(4), (len(posed), 1, 1))  # USD's matrices act on rows
        local[:, :3, :3] = Rotation.from_quat(slerp(turns[0], turns[1], np.array(share))).as_matrix().mT
        local[:, :3, :3] = (scales[0] + share * (scales[1] - scales[0])) @ local[:, :3, :3]
        local[:, 3, :3] = shifts[0] + share * (shifts[1] - shifts[0])
        for joint, parent in enumerate(skeleton.GetTopology().GetParentIndices()):
            local[joint] = local[joint] @ local[parent] if parent >= 0 else local[joint]
        unbind = np.array([each.GetInverse() for each in skeleton.GetJointWorldBindTransforms()])
        return Vt.Matrix4dArray.FromNumpy(unbind @ local)


def _parts(matrices: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Shifts, quaternions, and the stretches that come before them. USD's own keeps scales in 16 bits."""
    from scipy.spatial.transform import Rotation  # slow to import

    rows = np.array(matrices)
    left, _, right = np.linalg.svd(rows[:, :3, :3])
    turns = left @ right
    turns *= np.sign(np.linalg.det(turns))[:, None, None]
    return rows[:, 3, :3], Rotation.from_matrix(turns.mT).as_quat(), rows[:, :3, :3] @ turns.mT


def skins(stage: Any) -> dict[Any, Skin]:
    """By their prims' paths."""
    cache, found = UsdSkel.Cache(), dict[Any, Skin]()
    for root in _roots(stage):
        cache.Populate(UsdSkel.Root(root), Usd.TraverseInstanceProxies())
        for binding in cache.ComputeSkelBindings(UsdSkel.Root(root), Usd.TraverseInstanceProxies()):
            if skeleton := cache.GetSkelQuery(binding.GetSkeleton()):
                found |= {
                    own.GetPrim().GetPath(): Skin(skeleton, own) for own in binding.GetSkinningTargets()
                }
    return found


def baked(stage: Any, code: float) -> Any:
    """Another stage of the file, with its normals skinned at that time in a layer that is never saved."""
    other = Usd.Stage.Open(stage.GetRootLayer())
    session = other.GetSessionLayer()
    session.timeCodesPerSecond = session.framesPerSecond = (
        stage.GetTimeCodesPerSecond()
    )  # or keys are rescaled
    session.startTimeCode, session.endTimeCode = code, code + 1
    other.SetEditTarget(session)
    while shared := [prim for prim in _roots(other) if prim.IsInstance() or prim.IsInstanceProxy()]:
        prim = shared[0]
        while prim.IsInstanceProxy():
            prim = prim.GetParent()
        prim.SetInstanceable(False)
    for root in _roots(other):
        if root.IsA(UsdSkel.Root) and not UsdSkel.BakeSkinning(
            UsdSkel.Root(root), Gf.Interval(code, code + 1)
        ):
            raise SceneError(f"USD could not apply the skeleton in {root.GetPath()}")
    return other


def _roots(stage: Any) -> list[Any]:
    return [prim for prim in stage.Traverse(Usd.TraverseInstanceProxies()) if prim.IsA(UsdSkel.Root)]
