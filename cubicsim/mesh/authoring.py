"""Making an `Authored`, and keeping it true as its mesh is placed."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cubicsim.mesh.authored import Authored


def authored_polygons(vertices: int, corners: np.ndarray, counts: np.ndarray, **rest: Any) -> Authored:
    """Of a file whose vertices are the mesh's."""
    return Authored(np.arange(vertices), counts.astype(np.int64), corners.astype(np.int64), **rest)


def labelled(
    names: Sequence[str | None], runs: Sequence[int] | np.ndarray
) -> tuple[tuple[str, ...], np.ndarray]:
    """The distinct names, and an index for each face, where `runs[i]` faces in a row bear `names[i]`."""
    distinct = dict.fromkeys(name for name, run in zip(names, runs, strict=True) if name and run)
    number: dict[str | None, int] = {name: index for index, name in enumerate(distinct)}
    indices = np.repeat([number.get(name, -1) for name in names], runs) if distinct else np.zeros(0)
    return tuple(distinct), indices.astype(np.int64)


def transformed(authored: Authored, linear: np.ndarray) -> Authored:
    """After a linear map of the points. A mirror reverses the polygons, so that their fronts stay."""
    mirrors = np.linalg.det(linear) < 0
    normals = authored.normals @ normal_map(linear).T
    lengths = np.linalg.norm(normals, axis=1, keepdims=True)
    authored = replace(authored, normals=normals / np.where(lengths > 0, lengths, 1))
    return reversed_polygons(authored) if mirrors else authored


def normal_map(linear: np.ndarray) -> np.ndarray:
    """The inverse transpose of each matrix, up to a positive factor. A singular matrix has one too."""
    cofactors = np.cross(np.roll(linear, -1, axis=-2), np.roll(linear, -2, axis=-2))
    return cofactors * np.where(np.linalg.det(linear) < 0, -1, 1)[..., None, None]


def reversed_polygons(authored: Authored) -> Authored:
    """Each keeps its first corner."""
    starts = np.repeat(np.cumsum(authored.counts) - authored.counts, authored.counts)
    order = starts + (starts - np.arange(len(starts))) % np.repeat(authored.counts, authored.counts)
    by_corner = {name: getattr(authored, name) for name in ("corners", "corner_uvs", "corner_normals")}
    return replace(authored, **{name: each[order] for name, each in by_corner.items() if len(each)})


def concatenated(parts: Sequence[Authored]) -> Authored:
    """One part after another. Each part's vertices are its mesh's."""
    firsts = np.cumsum([0, *(len(part.carriers) for part in parts)])
    whole: dict[str, Any] = {"carriers": np.arange(firsts[-1])}
    for corners, counts in (("corners", "counts"), ("line_corners", "line_counts")):
        whole[counts] = np.concatenate([getattr(part, counts) for part in parts])
        whole[corners] = np.concatenate([getattr(part, corners) + firsts[i] for i, part in enumerate(parts)])
    for values in ("uvs", "normals"):
        tables = [getattr(part, values) for part in parts]
        starts = np.cumsum([0, *map(len, tables)])
        numbers = [np.arange(start, start + len(table)) for start, table in zip(starts, tables, strict=False)]
        if starts[-1]:
            whole[values] = np.concatenate(tables)
            whole[f"corner_{values}"] = _indices(parts, f"corner_{values}", "corners", numbers)
    for names in ("objects", "groups", "materials"):
        distinct = dict.fromkeys(name for part in parts for name in getattr(part, names))
        number = {name: index for index, name in enumerate(distinct)}
        numbers = [np.array([number[name] for name in getattr(part, names)], np.int64) for part in parts]
        if distinct:
            whole[names] = tuple(distinct)
            whole[f"face_{names}"] = _indices(parts, f"face_{names}", "counts", numbers)
    if any(len(part.colors) for part in parts):
        whole["colors"] = np.ones((firsts[-1], max(part.colors.shape[1] for part in parts)))
        for first, part in zip(firsts, parts, strict=False):
            whole["colors"][first : first + len(part.colors), : part.colors.shape[1]] = part.colors
    return Authored(**whole)


def _indices(parts: Sequence[Authored], name: str, rows: str, numbers: list[np.ndarray]) -> np.ndarray:
    return np.concatenate(
        [
            np.append(number, -1)[getattr(part, name)]
            if len(number)
            else np.full(len(getattr(part, rows)), -1)
            for part, number in zip(parts, numbers, strict=True)
        ]
    )
