import pytest

from cubicsim import SceneError, read_mesh, shapes
from cubicsim.base import limits
from cubicsim.mesh.intersections import find_close_pairs

CLAIM = b"1000000000000"
HEADERS = {
    "a.ply": b"ply\nformat binary_little_endian 1.0\nelement vertex %s\nproperty float x\nend_header\n",
    "a.off": b"OFF\n%s 1 0\n0 0 0\n",
    "2.msh": b"$MeshFormat\n2.2 0 8\n$EndMeshFormat\n$Nodes\n%s\n1 0 0 0\n",
    "4.msh": b"$MeshFormat\n4.1 0 8\n$EndMeshFormat\n$Nodes\n1 1 1 1\n3 1 0 %s\n1\n",
    "a.vtk": b"# vtk DataFile Version 3.0\n\nBINARY\nDATASET POLYDATA\nPOINTS %s float\n",
    "a.vtu": b'<VTKFile><UnstructuredGrid><Piece NumberOfPoints="%s" NumberOfCells="1"/>'
    b"</UnstructuredGrid></VTKFile>",
    "a.mesh": b"Dimension 3\nVertices\n%s\n0 0 0 0\n",
    "a.node": b"%s 3 0 0\n1 0 0 0\n",
}


@pytest.mark.parametrize("name", HEADERS)
def test_a_header_is_not_believed(tmp_path, name):
    (tmp_path / "a.ele").write_text("0 4 0\n")
    (tmp_path / name).write_bytes(HEADERS[name] % CLAIM)
    with pytest.raises(SceneError, match="1,000,000,000,000 vertices are more than the limit of 20,000,000"):
        read_mesh(tmp_path / name)
    (tmp_path / name).write_bytes(HEADERS[name] % b"19000000")
    with pytest.raises(SceneError, match=r"cut short|no array of points"):
        read_mesh(tmp_path / name)


def test_a_file_that_is_too_large_is_not_read(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_MESH_FILE_BYTES", 10)
    (tmp_path / "a.obj").write_text("v 0 0 0\n" * 2)
    with pytest.raises(SceneError, match="16 bytes are more than the limit of 10"):
        read_mesh(tmp_path / "a.obj")


def test_xml_may_neither_nest_deeply_nor_declare_entities(tmp_path):
    for text, message in (
        ("<a>" * 10**6, "nesting"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "DOCTYPE"),
    ):
        (tmp_path / "a.vtu").write_text(text)
        with pytest.raises(SceneError, match=message):
            read_mesh(tmp_path / "a.vtu")


def test_frames_and_disk_space(tmp_path):
    limits.check_frames(limits.MAX_FRAMES, "run")
    limits.check_disk_space(1000, tmp_path / "not" / "yet")
    with pytest.raises(SceneError, match="stored frames"):
        limits.check_frames(limits.MAX_FRAMES + 1, "run")
    with pytest.raises(SceneError, match="GB free"):
        limits.check_disk_space(10**21, tmp_path / "not" / "yet")


def test_a_flood_of_close_pairs_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_CLOSE_PAIRS", 1000)
    sheet = shapes.sheet(cells=8)
    with pytest.raises(SceneError, match="over 1,000 pairs"):
        find_close_pairs(sheet.points, sheet.triangles, offset=1.0)
