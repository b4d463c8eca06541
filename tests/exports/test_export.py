"""Each export, read back by another library."""

import csv
import os
import sys
from xml.etree import ElementTree

import meshio
import numpy as np
import pytest
import trimesh
from synthetic_runs import AWKWARD_NAMES, every_kind, sliding_block

import cubicsim as cs
from cubicsim.base.tables import write_table
from cubicsim.exports import formats, registry

FAR = 1e5


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return cs.open_run(every_kind(tmp_path_factory.mktemp("runs") / "kinds", offset=FAR))


def read_csv(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("format", ["vtu", "obj", "ply"])
def test_sequences_equal_the_run(run, cli, tmp_path, format):
    assert cli("export", run.folder, "--format", format, "--out", "out").status == 0
    assert os.listdir() == ["out"]
    files = sorted((tmp_path / "out").glob(f"*.{format}"))
    assert [file.name for file in files] == [f"frame-{frame:05}.{format}" for frame in range(21)]
    for file, positions in zip(files, run.positions, strict=True):
        if format == "ply":
            mesh = trimesh.load(file, process=False)
            points, triangles = mesh.vertices, mesh.faces
        else:
            mesh = meshio.read(file)
            points, triangles = mesh.points, mesh.cells_dict["triangle"]
        assert np.array_equal(points, positions)
        # In VTU the solid's boundary is there once, as the faces of its tetrahedra.
        is_solid = np.isin(run.triangles[:, 0], run.body(AWKWARD_NAMES[0]).vertices)
        assert np.array_equal(triangles, run.triangles[~is_solid] if format == "vtu" else run.triangles)
    if format == "obj":  # meshio skips its lines
        lines = [line.split()[1:] for line in file.read_text("utf-8").splitlines() if line.startswith("l ")]
        assert np.array_equal(np.array(lines, int) - 1, run.edges[:4])
    elif format == "ply":
        edges = mesh.metadata["_ply_raw"]["edge"]["data"]
        assert np.array_equal(np.column_stack([edges["vertex1"], edges["vertex2"]]), run.edges[:4])
    else:
        assert np.array_equal(mesh.cells_dict["line"], run.edges[:4])


@pytest.mark.parametrize("out", ["out", "größe & 1.pvd"])
def test_vtu_has_an_index_and_the_fields(run, tmp_path, out):
    index = cs.export(run, "vtu", tmp_path / out)
    entries = ElementTree.parse(index).findall("Collection/DataSet")
    assert [float(entry.get("timestep")) for entry in entries] == run.times.tolist()
    mesh = meshio.read(index.parent / entries[10].get("file"))
    data = mesh.point_data
    assert np.array_equal(data["velocity"], run.velocities[10])
    assert data["speed"] == pytest.approx(np.linalg.norm(run.velocities[10], axis=1))
    assert data["strain"][data["body"] == 2] == pytest.approx(0.1)
    assert data["contact_force"][:5, 2].tolist() == [2, 0, 0, 0, 2]
    assert data["gap"][:2] == pytest.approx([1e-3 / 3, 1e-3])
    assert len(mesh.cells_dict["tetra"])


@pytest.mark.parametrize("name", ["a.usd", "a.usda"])
def test_usd_equals_the_run(run, tmp_path, name):
    pytest.importorskip("pxr")
    from pxr import Usd, UsdGeom

    stage = Usd.Stage.Open(str(cs.export(run, "usd", tmp_path / name)))
    assert stage.GetEndTimeCode() / stage.GetTimeCodesPerSecond() == pytest.approx(run.times[-1])
    prims = {prim.GetMetadata("displayName"): prim for prim in stage.GetDefaultPrim().GetChildren()}
    assert tuple(prims) == run.bodies
    for frame in (0, 7, 20):
        for body in map(run.body, run.bodies):
            shape = UsdGeom.PointBased(prims[body.name])
            shift = np.array(UsdGeom.Xformable(prims[body.name]).ComputeLocalToWorldTransform(frame))[3, :3]
            if body.name == "lift":
                assert shift[2] - FAR == pytest.approx(-0.01 * frame, abs=1e-9)
                continue
            vertices = run.edges[:4].ravel() if body.kind == "rod" else body.vertices
            assert (
                np.abs(shape.GetPointsAttr().Get(frame) + shift - run.positions[frame, vertices]).max() < 1e-6
            )
    solid = np.array(UsdGeom.Mesh(prims[AWKWARD_NAMES[0]]).GetFaceVertexIndicesAttr().Get()).reshape(-1, 3)
    assert np.array_equal(solid, run.triangles[: len(solid)])


def test_csv_equals_the_run_and_names_stay_text(run, tmp_path):
    header, *rows = read_csv(cs.export(run, "csv", tmp_path / "a.csv"))
    assert header == ["time", "body", "x", "y", "z", "vx", "vy", "vz", "fx", "fy", "fz"]
    assert [row[1] for row in rows[:6]] == ["<b>x</b>", "'=1+1", "../a", "größe 1", "1 post", "lift"]
    for number, body in enumerate(map(run.body, run.bodies)):
        own = np.array([row[:1] + row[2:] for row in rows[number::6]], float)
        assert np.array_equal(own[:, 0], run.times)
        assert np.array_equal(own[:, 1:4], body.center_of_mass)
        assert own[1:, 4:7] == pytest.approx(np.diff(body.center_of_mass, axis=0) / 0.1, abs=1e-8)
        assert np.array_equal(own[:, 7:], body.contact_force)


def test_no_text_can_start_a_formula(tmp_path):
    table = write_table(tmp_path / "a.csv", ["@a", " +b", "c;=d", "-e", "f-g"], [[-1.5]])
    assert read_csv(table) == [["'@a", "' +b", "c;'=d", "'-e", "f-g"], ["-1.5"]]


NEW_FORMAT = """
import numpy as np

from cubicsim.base.files import replacing


def write(run, destination):
    with replacing(path := destination.file()) as draft:
        np.save(draft, run.positions)
    return path
"""


def test_a_new_format_is_one_file_and_one_line(run, cli, tmp_path, monkeypatch, request):
    (tmp_path / "npy.py").write_text(NEW_FORMAT)
    monkeypatch.setattr(formats, "__path__", [*formats.__path__, str(tmp_path)])
    request.addfinalizer(lambda: sys.modules.pop(f"{formats.__name__}.npy", None))
    monkeypatch.setitem(registry.FORMATS, "npy", (".npy",))

    assert np.array_equal(np.load(cs.export(run, "npy", "out")), run.positions)
    words = "export", run.folder, "--format", "npy", "--out"
    assert "--overwrite" in cli(*words, "out/bodies.npy").err
    assert "must end in .npy" in cli(*words, "a.txt").err
    assert cli(*words, "out", "--overwrite").status == 0
    assert "npy" in cli("export", run.folder, "--format", "stl", "--out", "out").err
    usage = " ".join(cli("export", "--help").out.split())
    assert "csv or npy" in usage and "usd, csv and npy" in usage


def test_an_export_is_replaced_only_when_asked_and_then_wholly(run, cli, tmp_path):
    short = sliding_block(tmp_path / "short", count=3)
    cs.export(run, "obj", "out")
    (tmp_path / "out" / "frame-mine.obj").write_text("mine")
    outcome = cli("export", short, "--format", "obj", "--out", "out")
    assert outcome.status == 2 and "--overwrite" in outcome.err and len(os.listdir("out")) == 22
    assert cli("export", short, "--format", "obj", "--out", "out", "--overwrite").status == 0
    assert sorted(os.listdir("out")) == [*(f"frame-0000{frame}.obj" for frame in range(3)), "frame-mine.obj"]


@pytest.mark.parametrize(
    ("format", "out", "message"),
    [
        ("stl", "out", "vtu"),
        ("csv", "a.txt", ".csv"),
        ("obj", "file", "needs a folder"),
        ("csv", "file/a.csv", "cannot write"),
        ("vtu", "", "out"),
    ],
)
def test_bad_requests_are_refused(run, cli, tmp_path, format, out, message):
    (tmp_path / "file").write_text("mine")
    outcome = cli("export", run.folder, "--format", format, "--out", out)
    assert outcome.status == 2 and message in outcome.err
    assert os.listdir() == ["file"] and (tmp_path / "file").read_text() == "mine"
