"""A USD mesh's primvars, subsets and materials. Importing this needs the extra `usd`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pxr import Ar, UsdGeom, UsdShade

from cubicsim.base.errors import SceneError
from cubicsim.mesh import authoring
from cubicsim.mesh.authored import Authored
from cubicsim.mesh.formats.materials import Library, Look, Map, srgb, uv_transform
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
        self._looks: dict[Any, Look] = {}

    def added(self, prim: Any, authored: Authored) -> Authored:
        if prim.IsA(UsdGeom.BasisCurves):
            return authored
        labels, looks = self._labels(UsdGeom.Gprim(prim), len(authored.counts))
        authored = replace(authored, **self._primvars(mesh := UsdGeom.Mesh(prim), authored, looks), **labels)
        if not prim.IsA(UsdGeom.Mesh):
            return authored
        scheme = mesh.GetSubdivisionSchemeAttr()
        if scheme.HasAuthoredValue() and scheme.Get() not in ("none", "bilinear"):
            self._notes.append(f"took the control mesh of {prim.GetPath()}, and did not subdivide it")
        authored = _without_faces(authored, np.array(mesh.GetHoleIndicesAttr().Get(self._code) or ()))
        is_left_handed = mesh.GetOrientationAttr().Get() == "leftHanded"
        return authoring.reversed_polygons(authored) if is_left_handed else authored

    def _primvars(
        self, mesh: Any, authored: Authored, looks: list[tuple[Look, np.ndarray]]
    ) -> dict[str, Any]:
        primvars = {
            each.GetPrimvarName(): each
            for each in UsdGeom.PrimvarsAPI(mesh.GetPrim()).FindPrimvarsWithInheritance()
        }
        uv_sets = [name for name, each in primvars.items() if each.GetTypeName().role == "TextureCoordinate"]
        wanted = [look.uv_set for look, _ in looks if look.uv_set in primvars]
        uv_set = next(iter([*wanted, *{"st"} & primvars.keys(), *uv_sets]), "st")
        fields: dict[str, np.ndarray] = {}
        skipped = [name for name in uv_sets if name != uv_set]
        for field, name, width in (
            ("uvs", uv_set, 2),
            ("normals", "normals", 3),
            ("colors", "displayColor", 3),
        ):
            if primvar := primvars.get(name):
                given = primvar.Get(self._code), primvar.GetInterpolation(), primvar.GetIndices(self._code)
            elif name == "normals" and mesh and mesh.GetNormalsAttr().HasAuthoredValue():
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
        if "uvs" in fields:
            for look, faces in looks:
                _place_uvs(fields, look, np.repeat(faces, authored.counts))
        if skipped:
            self._notes.append(
                f"skipped primvars of {mesh.GetPath()} that are spare or do not fit: {listing(skipped)}"
            )
        return fields

    def _labels(self, mesh: Any, faces: int) -> tuple[dict[str, Any], list[tuple[Look, np.ndarray]]]:
        """Also returns each look that is used, with a mask of its faces."""
        looks, which, groups = [self._look(mesh)], np.zeros(faces, int), np.full(faces, None)
        for subset in UsdGeom.Subset.GetGeomSubsets(mesh, "face"):
            members = np.isin(np.arange(faces), np.array(subset.GetIndicesAttr().Get(self._code) or ()))
            if subset.GetFamilyNameAttr().Get() == "materialBind":
                which[members] = len(looks)
                looks.append(self._look(subset))
            else:
                groups[members] = subset.GetPrim().GetName()
        fields: dict[str, Any] = {}
        for field, names, runs in (
            ("objects", [mesh.GetPrim().GetName()], [faces]),
            ("groups", groups.tolist(), [1] * faces),
            ("materials", [looks[each].name for each in which], [1] * faces),
        ):
            fields[field], fields[f"face_{field}"] = authoring.labelled(names, runs)
        return fields, [(looks[each], which == each) for each in np.unique(which)]

    def _look(self, bound: Any) -> Look:
        material = UsdShade.MaterialBindingAPI(bound.GetPrim()).ComputeBoundMaterial()[0]
        if not material:
            return Look()
        if material.GetPath() not in self._looks:
            shader, numbers, maps = material.ComputeSurfaceSource()[0], {}, {}
            for name, (number, image) in _INPUTS.items():
                if texture := _upstream(shader, name):
                    maps[image] = self._map(texture)
                    value = self._value(texture, "scale", None)  # which multiplies what it samples
                    if number and value is not None and value != (1, 1, 1, 1):
                        numbers[number] = (
                            srgb(value)[:3] if "Color" in name else value[3 * (name == "opacity")]
                        )
                elif number and (value := np.array(self._value(shader, name, None))).dtype.kind == "f":
                    numbers[number] = srgb(value) if value.ndim else value
            cutoff = self._value(shader, "opacityThreshold", 0)
            alpha = f"MASK {cutoff:.6g}" if cutoff > 0 else ""
            self._looks[material.GetPath()] = self._library.add(
                material.GetPrim().GetName(), numbers, maps, alpha
            )
        return self._looks[material.GetPath()]

    def _map(self, texture: Any) -> Map:
        transform, source, seen = np.eye(3), _upstream(texture, "st"), set()
        while source and source.GetShaderId() == "UsdTransform2d" and source.GetPath() not in seen:
            seen.add(source.GetPath())
            scale, shift = self._value(source, "scale", (1, 1)), self._value(source, "translation", (0, 0))
            transform = transform @ uv_transform(scale, np.radians(self._value(source, "rotation", 0)), shift)
            source = _upstream(source, "in")
        file, wraps = self._value(texture, "file", None), [self._value(texture, f"wrap{s}", "") for s in "ST"]
        uv_set = str(self._value(source, "varname", "st"))
        return Map(self._image(file) if file else None, uv_set, transform, wraps == ["clamp"] * 2)

    def _value(self, shader: Any, name: str, default: Any) -> Any:
        source = _source(shader, name)
        value = source.Get(self._code) if source else None
        return default if value is None else value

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


def _source(shader: Any, name: str) -> Any:
    """The attribute that gives an input its value, if any does."""
    given = shader.GetInput(name) if shader else None
    return next(iter(given.GetValueProducingAttributes()), None) if given else None


def _upstream(shader: Any, name: str) -> Any:
    """The shader whose output an input is connected to, if any."""
    source = _source(shader, name)
    return UsdShade.Shader(source.GetPrim()) if source and source.GetName().startswith("outputs:") else None


def _place_uvs(fields: dict[str, np.ndarray], look: Look, corners: np.ndarray) -> None:
    """These corners get UVs of their own, since other materials may share theirs."""
    if not np.array_equal(look.transform, np.eye(3)):
        uvs, rows = fields["uvs"], fields["corner_uvs"]
        used, rows = np.unique(rows + len(uvs) * corners, return_inverse=True)
        fields["uvs"], fields["corner_uvs"] = np.vstack([uvs, look.placed(uvs)])[used], rows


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
