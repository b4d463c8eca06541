"""A mesh's groups as subsets, and its materials as preview surfaces."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from pxr import Gf, Sdf, UsdGeom, UsdShade

from cubicsim.base.text import identifiers
from cubicsim.exports.materials import Library, Material
from cubicsim.exports.pieces import Piece
from cubicsim.mesh.formats.materials import has_alpha

_TYPES = Sdf.ValueTypeNames
_MAPS = {"diffuseColor": "map_Kd", "emissiveColor": "map_Ke", "normal": "norm", "opacity": "map_d"}


def prim_names(names: Iterable[str]) -> list[str]:
    return identifiers(names, unfit=r"[^A-Za-z0-9_]|^(?=\d)|^$")


def add_subsets(mesh: Any, piece: Piece) -> None:
    for kind in ("objects", "groups"):
        labels, names = piece.labels(kind), getattr(piece.mesh, kind)
        for label in np.unique(labels[labels >= 0]):
            _add_subset(mesh, names[label], labels == label, kind)


def add_materials(mesh: Any, piece: Piece, library: Library, textures: str) -> None:
    """Each is a child of the mesh, which can then be referenced on its own."""
    labels, names = piece.labels("materials"), library.names[piece.name]
    used = np.unique(labels)
    for label in used:
        if (name := names[label]) is None:
            continue
        prim = (
            mesh.GetPrim()
            if len(used) == 1
            else _add_subset(mesh, f"{name}_faces", labels == label, "materialBind")
        )
        material = UsdShade.Material.Define(prim.GetStage(), mesh.GetPath().AppendChild(_free(mesh, name)))
        _add_surface(material, library.materials[name], library, textures)
        UsdShade.MaterialBindingAPI.Apply(prim).Bind(material)


def _add_subset(mesh: Any, name: str, faces: np.ndarray, family: str) -> Any:
    indices, tokens = np.flatnonzero(faces).tolist(), UsdGeom.Tokens
    subset = UsdGeom.Subset.CreateGeomSubset(
        mesh, _free(mesh, name), tokens.face, indices, family, tokens.nonOverlapping
    )
    subset.GetPrim().SetMetadata("displayName", name)
    return subset.GetPrim()


def _free(mesh: Any, name: str) -> str:
    return prim_names([*mesh.GetPrim().GetAllChildrenNames(), name])[-1]


def _add_surface(prim: Any, material: Material, library: Library, textures: str) -> None:
    def shader(name: str, kind: str) -> Any:
        made = UsdShade.Shader.Define(prim.GetPrim().GetStage(), prim.GetPath().AppendChild(name))
        made.CreateIdAttr(kind)
        return made

    surface = shader("surface", "UsdPreviewSurface")
    prim.CreateSurfaceOutput().ConnectToSource(surface.CreateOutput("surface", _TYPES.Token))
    colors = {"diffuseColor": material.color, "emissiveColor": material.emission}
    for name, color in colors.items():
        surface.CreateInput(name, _TYPES.Color3f).Set(Gf.Vec3f(*color))
    numbers = {"opacity": material.opacity, "roughness": material.roughness, "metallic": material.metallic}
    for name, number in numbers.items():
        surface.CreateInput(name, _TYPES.Float).Set(number)
    if material.alpha_mode == "MASK":
        surface.CreateInput("opacityThreshold", _TYPES.Float).Set(material.cutoff)

    for name, key in _MAPS.items():
        if (file := material.texture(key) or "") not in library.textures:
            continue
        reader, texture = shader("st", "UsdPrimvarReader_float2"), shader(name, "UsdUVTexture")
        reader.CreateInput("varname", _TYPES.String).Set("st")
        uvs, (scale, offset) = reader.CreateOutput("result", _TYPES.Float2), material.placement(key)
        if (scale, offset) != ([1, 1], [0, 0]):
            placing = shader(f"{name}_placing", "UsdTransform2d")
            placing.CreateInput("in", _TYPES.Float2).ConnectToSource(uvs)
            placing.CreateInput("scale", _TYPES.Float2).Set(Gf.Vec2f(*scale))
            placing.CreateInput("translation", _TYPES.Float2).Set(Gf.Vec2f(*offset))
            uvs = placing.CreateOutput("result", _TYPES.Float2)
        texture.CreateInput("st", _TYPES.Float2).ConnectToSource(uvs)
        texture.CreateInput("file", _TYPES.Asset).Set(f"./{textures}/{file}")
        for side in ("wrapS", "wrapT"):
            texture.CreateInput(side, _TYPES.Token).Set("clamp" if material.is_clamped(key) else "repeat")
        is_color = name in colors
        texture.CreateInput("sourceColorSpace", _TYPES.Token).Set("sRGB" if is_color else "raw")
        if name == "opacity":
            texture.CreateInput("scale", _TYPES.Float4).Set(Gf.Vec4f(material.opacity))
            channel = texture.CreateOutput("a" if has_alpha(library.textures[file]) else "r", _TYPES.Float)
            surface.GetInput(name).ConnectToSource(channel)
            continue
        texture.CreateInput("scale", _TYPES.Float4).Set(Gf.Vec4f(*colors.get(name, (2, 2, 2)), 1))
        if not is_color:
            texture.CreateInput("bias", _TYPES.Float4).Set(Gf.Vec4f(-1, -1, -1, 0))
        target = surface.CreateInput(name, _TYPES.Color3f if is_color else _TYPES.Normal3f)
        target.ConnectToSource(texture.CreateOutput("rgb", _TYPES.Float3))
