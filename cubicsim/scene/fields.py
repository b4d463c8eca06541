"""Numbers that vary over a body: an array, or the name of its mesh's point data."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic_core import core_schema as core

from cubicsim.base import values as v
from cubicsim.base.errors import SceneError
from cubicsim.base.messages import suggestion
from cubicsim.base.validation import Invalid, Reader, Table, table
from cubicsim.engine.potentials.parameters import ELASTIC, Range
from cubicsim.engine.potentials.registry import PARAMETERS
from cubicsim.mesh.mesh import Mesh, checked_point_data
from cubicsim.mesh.point_data import spelled
from cubicsim.mesh.topology import used_vertices

_A_NAME = re.compile(r"(?i)\s*(?!(nan|inf|infinity)\s*$)[^\W\d]")  # the rest are numbers, or slips in one
_SAMPLE = 2000  # vertices that a dense fit is made to


def or_field(number: Reader) -> Reader:
    """Also takes a number for each vertex, the name of point data, or `{ data, range }`."""
    bare = replace(number, annotations={})
    array = v.array((None,), "a number, or a list with one for each vertex")
    mapped = table(
        {
            "data": v.name.described("The name of the mesh's point data."),
            "range": v.list_of(bare, 2, "a list of 2 numbers").described("What 0 and 1 in it stand for."),
        },
        ("data",),
    )

    def convert(value: Any) -> Any:
        if isinstance(value, dict):
            return mapped.read(value)
        if isinstance(value, str) and _A_NAME.match(value):
            return {"data": v.name.read(value)}
        if v.is_sequence(value) or np.ndim(value):
            return array.read(value)
        return number.read(value)

    name = core.str_schema(pattern="^[^0-9+. -]")
    takes = core.union_schema([bare.schema, core.list_schema(bare.schema), name, mapped.schema])
    return replace(Reader().then(convert, takes), annotations=number.annotations)


def point_data(mesh: Mesh, name: str, place: str) -> np.ndarray | None:
    try:
        data = checked_point_data(mesh.point_data, len(mesh.points))  # it may have been edited
    except SceneError as error:
        raise SceneError(f"{place}: {error}") from None
    return data.get(spelled(name, data) or name)


def with_arrays(entry: Table, mesh: Mesh | None, place: str) -> Table:
    """With a checked array for each number that varies, also in a table such as `weave`."""
    for key, parameter in PARAMETERS.items():
        group, _, own = key.rpartition(".")
        holder = entry.get(group, {}) if group else entry
        if isinstance(holder.get(own), dict | np.ndarray):
            _check_may_vary(entry, key, f"{place}.{key}", mesh is not None)
            assert mesh is not None
            values, used = _values(holder[own], mesh, f"{place}.{key}"), used_vertices(mesh)
            if not used.any():
                raise SceneError(f"{place}.{key} cannot vary, since the mesh has no elements")
            _check_range(values, used, parameter.range, f"{place}.{key}")
            holder = holder | {own: np.where(used, values, values[used].mean())}
            entry = entry | {group: holder} if group else holder
    return entry


def split_fields(entry: Table, mesh: Mesh) -> tuple[Table, dict[str, np.ndarray]]:
    """The entry with the mean size of each array, and the factors on that at the vertices."""
    arrays = {key: entry[key] for key in PARAMETERS if isinstance(entry.get(key), np.ndarray)}
    means = {key: float(abs(values[used_vertices(mesh)]).mean()) for key, values in arrays.items()}
    factors = {key: arrays[key] / mean if mean else np.ones(len(mesh.points)) for key, mean in means.items()}
    return entry | means, factors


def _check_may_vary(entry: Table, key: str, place: str, has_mesh: bool) -> None:
    kind = entry["kind"]
    if not has_mesh or "shapes" in entry or kind == "grains":
        raise SceneError(f"{place} must be one number: planes, grains and `shapes` take no array")
    if kind not in ELASTIC and key != "friction":
        cure = " Give it a mass, a center_of_mass and an inertia." * ((kind, key) == ("rigid", "density"))
        raise SceneError(f"{place} must be one number: only friction can vary over kind {kind!r}.{cure}")


def _values(given: Table | np.ndarray, mesh: Mesh, place: str) -> np.ndarray:
    if not isinstance(given, dict):
        if len(given) != len(mesh.points):
            raise SceneError(
                f"{place} must be a number, or one for each of the mesh's {len(mesh.points)} vertices, "
                f"and not {len(given)} numbers"
            )
        return given
    values = point_data(mesh, given["data"], place)
    if values is None:
        raise SceneError(
            f"{place} must be a number or the name of point data, and the mesh has no {given['data']!r}. "
            + suggestion(given["data"], mesh.point_data)
        )
    low, high = given.get("range", (0, 1))
    with np.errstate(all="ignore"):
        return low + (high - low) * values


def _check_range(values: np.ndarray, used: np.ndarray, allowed: Range, place: str) -> None:
    reader = (v.RANGES | {"poisson": v.poisson_ratio})[allowed]
    vertices = np.flatnonzero(used)
    for vertex in vertices[[values[used].argmin(), values[used].argmax()]]:
        try:
            reader.read(values[vertex].item())
        except Invalid as error:
            raise SceneError(f"{place} at vertex {vertex}{error}") from None


def spread(factors: np.ndarray, given: Mesh, made: Mesh) -> np.ndarray:
    """Also at the vertices that filling or repair added after the `given` ones."""
    added, used = made.points[len(factors) :], used_vertices(given)
    if not len(added):
        return factors
    from scipy.interpolate import RBFInterpolator  # slow to import
    from scipy.spatial import KDTree

    points, first = np.unique(given.points[used], axis=0, return_index=True)
    known, extents = factors[used][first], np.linalg.svd(points - points.mean(axis=0), compute_uv=False)
    if len(made.tets) and len(points) > 3 and extents[2] > 1e-6 * extents[0]:
        some = np.random.default_rng(0).permutation(len(points))[:_SAMPLE]
        inside = RBFInterpolator(points[some], known[some], kernel="linear", degree=1)(added)
        return np.append(factors, inside.clip(known.min(), known.max()))
    return np.append(factors, known[KDTree(points).query(added)[1]])
