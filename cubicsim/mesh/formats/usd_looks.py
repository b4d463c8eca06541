"""A USD mesh's primvars, subsets and materials. Importing this needs the extra `usd`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pxr import Ar, UsdGeom, UsdShade

from cubicsim.base.errors import SceneError
from cubicsim.mesh import authoring
from cubicsim.mesh.authored import Authored
from cubicsim.mesh.formats.materials import Library, srgb
from cubicsim.mesh.formats.scenes import listing

# UsdPreviewSurface's inputs, and MTL's keywords for a value and for a texture.
_INPUTS = {
    "diffuseColor": ("Kd", "map_Kd"),
    "emissiveColor": ("Ke", "map_Ke"),
    "opacity": ("d", "map_d"),
    "roughness": ("Pr", "map_Pr"),
    "metallic": ("Pm", "map_Pm"),
    "normal": ("", "norm"),
}


class Looks:
    def __init__(self, library: Library, code: float, notes: list[str]) -> None:
        self._library, self._code, self._notes = library, code, notes
        self._names: dict[Any, str] = {}

    def added(self, prim: Any, authored: Authored) -> Authored:
        if not prim.IsA(UsdGeom.Mesh):
            return authored
        mesh = UsdGeom.Mesh(prim)
        authored = replace(
            authored, **self._primvars(mesh, authored), **self._labels(mesh, len(authored.counts))
        )
        scheme = mesh.GetSubdivisionSchemeAttr()
        if scheme.HasAuthoredValue() and scheme.Get() not in ("none", "bilinear"):
            self._notes.append(f"took the control mesh of {prim.GetPath()}, and did not subdivide it")
        authored = _without_faces(authored, np.array(mesh.GetHoleIndicesAttr().Get(self._code) or ()))
        is_left_handed = mesh.GetOrientationAttr().Get() == "leftHanded"
        return authoring.reversed_polygons(authored) if is_left_handed else authored

    def _primvars(self, mesh: Any, authored: Authored) -> dict[str, Any]:
        primvars = {
            each.GetPrimvarName(): each for each in UsdGeom.PrimvarsAPI(mesh).FindPrimvarsWithInheritance()
        }
        uv_sets = [name for name, each in primvars.items() if each.GetTypeName().role == "TextureCoordinate"]
        uv_set = "st" if "st" in primvars or not uv_sets else uv_sets[0]
        fields: dict[str, np.ndarray] = {}
        skipped = [name for name in uv_sets if name != uv_set]
        for field, name, width in (
            ("uvs", uv_set, 2),
            ("normals", "normals", 3),
            ("colors", "displayColor", 3),
        ):
            if primvar := primvars.get(name):
                given = primvar.Get(self._code), primvar.GetInterpolation(), primvar.GetIndices(self._code)
            elif name == "normals" and mesh.GetNormalsAttr().HasAuthoredValue():
                given = mesh.GetNormalsAttr().Get(self._code), mesh.GetNormalsInterpolation(), None
            else:
                continue
            values = np.array(given[0] or ())
            rows = (
                _rows_by_corner(authored, len(values), *given[1:]) if values.shape[1:] == (width,) else None
            )
            if rows is None:
                skipped.append(name)
            elif field == "colors":
                fields[field] = np.ones((len(authored.carriers), 3))
                fields[field][authored.corners] = srgb(values)[rows]
            else:
                fields[field], fields[f"corner_{field}"] = np.nan_to_num(values).astype(np.float64), rows
        if skipped:
            self._notes.append(
                f"skipped primvars of {mesh.GetPath()} that are spare or do not fit: {listing(skipped)}"
            )
        return fields

    def _labels(self, mesh: Any, faces: int) -> dict[str, Any]:
        materials, groups = np.full(faces, self._material(mesh), object), np.full(faces, None)
        for subset in UsdGeom.Subset.GetGeomSubsets(mesh, "face"):
            members = np.isin(np.arange(faces), np.array(subset.GetIndicesAttr().Get(self._code) or ()))
            if subset.GetFamilyNameAttr().Get() == "materialBind":
                materials[members] = self._material(subset)
            else:
                groups[members] = subset.GetPrim().GetName()
        fields: dict[str, Any] = {}
        for field, names, runs in (
            ("objects", [mesh.GetPrim().GetName()], [faces]),
            ("groups", groups.tolist(), [1] * faces),
            ("materials", materials.tolist(), [1] * faces),
        ):
            fields[field], fields[f"face_{field}"] = authoring.labelled(names, runs)
        return fields

    def _material(self, bound: Any) -> str | None:
        material = UsdShade.MaterialBindingAPI(bound.GetPrim()).ComputeBoundMaterial()[0]
        if not material:
            return None
        if material.GetPath() not in self._names:
            shader, numbers, maps = material.ComputeSurfaceSource()[0], {}, {}
            for name, (number, image) in _INPUTS.items():
                given = shader.GetInput(name) if shader else None
                for source in given.GetValueProducingAttributes()[:1] if given else ():
                    file = UsdShade.Shader(source.GetPrim()).GetInput("file")
                    if source.GetName().startswith("outputs:"):
                        maps[image] = self._image(file.Get()) if file and file.Get() else None
                    elif number and (value := np.array(source.Get(self._code))).dtype.kind == "f":
                        numbers[number] = srgb(value) if value.ndim else value
            self._names[material.GetPath()] = self._library.add(material.GetPrim().GetName(), numbers, maps)
        return self._names[material.GetPath()]

    def _image(self, file: Any) -> str | None:
        path = getattr(file, "resolvedPath", "")
        asset = Ar.GetResolver().OpenAsset(Ar.ResolvedPath(path)) if path else None
        if not asset:
            self._library.lacks(getattr(file, "path", str(file)), "no such file")
            return None
        try:
            self._library.asset.uses(file_of(path))
        except SceneError as error:
            self._library.lacks(file.path, str(error))
            return None
        return self._library.image(file.path, bytes(asset.GetBuffer()))


def file_of(resolved: str) -> Path:
    """The file on disk, which for "a.usdz[b.png]" is the package."""
    return Path(Ar.SplitPackageRelativePathOuter(resolved)[0])


def _rows_by_corner(authored: Authored, values: int, interpolation: str, indices: Any) -> np.ndarray | None:
    """Each corner's row of a primvar's values, if they fit the mesh."""
    rows = {
        "constant": np.zeros_like(authored.corners),
        "uniform": np.repeat(np.arange(len(authored.counts)), authored.counts),
        "faceVarying": np.arange(len(authored.corners)),
    }.get(interpolation, authored.corners)
    table = np.array(indices, dtype=np.int64) if indices else np.arange(values)
    fits = rows.max(initial=0) < len(table) and table.min() >= 0 and table.max() < values
    return table[rows] if fits else None


def _without_faces(authored: Authored, holes: np.ndarray) -> Authored:
    faces = ~np.isin(np.arange(len(authored.counts)), holes)
    masks = dict.fromkeys(("counts", "face_objects", "face_groups", "face_materials"), faces)
    masks |= dict.fromkeys(("corners", "corner_uvs", "corner_normals"), np.repeat(faces, authored.counts))
    arrays = {name: getattr(authored, name) for name in masks}
    return replace(authored, **{name: each[masks[name]] for name, each in arrays.items() if len(each)})
