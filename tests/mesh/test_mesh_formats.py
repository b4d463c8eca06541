"""Files that meshio wrote, and the corners of each format that it does not write."""

import base64
import struct

import meshio
import numpy as np
import pytest
from mesh_samples import (
    FORMATS,
    SHARED,
    SOLID_FORMATS,
    assert_same,
    enclosed_volume,
    needs_shared,
    save,
    save_sample,
    tet_volumes,
)

from cubicsim import Mesh, SceneError, read_mesh, shapes
from cubicsim.mesh.mending import mend
from cubicsim.mesh.topology import surface_only

HOUSE = Mesh([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0], [0.5, 2, 0]], [[3, 2, 4], [0, 1, 2], [0, 2, 3]])
HOUSE_FACES = ([3, 2, 4], [0, 1, 2, 3])
HOUSE_TEXT = "0 0 0\n1 0 0\n1 1 0\n0 1 0\n0.5 2 0\n"


def read_bytes(folder, name, data):
    (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return read_mesh(folder / name)


def assert_same_as_saved(path, expected):
    mesh = read_mesh(path)
    if path.suffix.lower() != ".stl":
        return assert_same(mesh, expected)
    assert len(mesh.points) == len(expected.points)
    np.testing.assert_array_equal(mesh.points[mesh.triangles], expected.points[expected.triangles])


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_mesh(tmp_path, name):
    path, mesh = save_sample(tmp_path, name)
    assert_same_as_saved(path, mesh)
    assert_same_as_saved(path.rename(path.with_suffix(path.suffix.upper())), mesh)


@pytest.mark.parametrize("name", [name for name in SOLID_FORMATS if name != "pair.node"])
def test_solid_formats_hold_surfaces_too(tmp_path, name):
    surface = surface_only(shapes.box(cells=2))
    assert_same(read_mesh(save(tmp_path, name, surface)), surface)


@pytest.mark.parametrize("name", [name for name in FORMATS if "text" in name or name == "pair.node"])
@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("ascii", "\r")]
)
def test_text_as_editors_save_it(tmp_path, name, encoding, newline):
    path, mesh = save_sample(tmp_path, name)
    path.write_text(path.read_text().rstrip(), encoding=encoding, newline=newline)
    assert_same_as_saved(path, mesh)


@needs_shared
def test_every_shared_mesh_reads_and_needs_no_mending():
    paths = sorted(SHARED.iterdir())
    assert paths
    for path in paths:
        mesh = read_mesh(path)
        assert mend(mesh, path.name)[1] == []
        if path.suffix == ".msh":
            theirs = meshio.gmsh.read(path)
            np.testing.assert_array_equal(mesh.points, theirs.points)
            np.testing.assert_array_equal(mesh.tets, theirs.cells_dict["tetra"])


GMSH_2 = """$MeshFormat\n2.2 0 8\n$EndMeshFormat\n$PhysicalNames\n1\n3 1 "$Nodes"\n$EndPhysicalNames
$Nodes\n7\n70 0 0 0\n3 1 0 0\n900 0 1 0\n4 0 0 1\n5 1 1 1\n6 9 9 9\n8 .5 0 0\n$EndNodes
$Elements\n5\n1 15 2 0 1 6\n2 1 2 0 1 6 70\n7 11 2 1 1 70 3 900 4 8 8 8 8 8 8\n8 2 0 70 3 900
9 4 3 1 1 0 3 900 4 5\n$EndElements
"""
GMSH_4 = """$MeshFormat\n4.1 0 8\n$EndMeshFormat\n$Entities\n1 0 0 0\n1 0 0 0 0\n$EndEntities
$Nodes\n4 7 3 900\n0 1 0 1\n70\n0 0 0\n1 1 1 2\n3\n900\n1 0 0 .25\n0 1 0 .75\n2 1 0 0
3 1 0 4\n4\n5\n6\n8\n0 0 1\n1 1 1\n9 9 9\n.5 0 0\n$EndNodes
$Elements\n4 4 1 9\n0 1 15 1\n1 6\n1 1 1 1\n2 6 70\n3 1 4 1\n9 3 900 4 5
3 2 11 1\n7 70 3 900 4 8 8 8 8 8 8\n$EndElements
"""


@pytest.mark.parametrize("text", [GMSH_2, GMSH_4], ids=["2.2", "4.1"])
def test_gmsh_with_blocks_strays_gaps_and_second_order(tmp_path, text):
    mesh = read_bytes(tmp_path, "a.msh", text)
    assert mesh.points[:6].tolist() == [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 1], [9, 9, 9]]
    assert sorted(mesh.tets.tolist()) == [[0, 1, 2, 3], [1, 2, 3, 4]]
    assert (len(mesh.triangles), len(mesh.edges)) == (6, 0)
    assert mend(mesh, "a")[1] == ["a: ignored vertices that no element uses (numbers 5, 6)"]


@pytest.mark.parametrize("name", ["a.vtk", "a.vtu", "a.msh", "a.mesh"])
@pytest.mark.parametrize("kind", ["hexahedron", "wedge", "pyramid"])
def test_other_solid_cells_become_conforming_tets(tmp_path, name, kind):
    box = shapes.box((1, 2, 3), 2)
    points = np.vstack([box.points, box.points[box._cells].mean(axis=1)])
    corners = np.column_stack([box._cells, len(box.points) + np.arange(8)])
    walls = ([0, 4, 6, 2], [1, 3, 7, 5], [0, 1, 5, 4], [2, 6, 7, 3], [0, 2, 3, 1], [4, 5, 7, 6])
    pieces = {
        "hexahedron": [[0, 4, 6, 2, 1, 5, 7, 3]],
        "wedge": [[0, 4, 6, 1, 5, 7], [0, 6, 2, 1, 7, 3]],
        "pyramid": [[*wall, 8] for wall in walls],
    }[kind]
    order = np.random.default_rng(1).permutation(len(points))
    cells = np.argsort(order)[corners[:, pieces].reshape(-1, len(pieces[0]))]
    meshio.write(
        tmp_path / name, meshio.Mesh(points[order], [(kind, cells)]), "gmsh" if name == "a.msh" else None
    )
    mesh = read_mesh(tmp_path / name)
    assert len(mesh.triangles) == 48
    assert tet_volumes(mesh).min() > 0
    assert tet_volumes(mesh).sum() == pytest.approx(6)
    assert enclosed_volume(mesh) == pytest.approx(6)


@pytest.mark.parametrize("order", ["<", ">", ""])
def test_ply_with_colours_mixed_faces_and_edges(tmp_path, order):
    encoding = {"<": "binary_little_endian", ">": "binary_big_endian", "": "ascii"}[order]
    data = (
        f"ply\nformat {encoding} 1.0\ncomment café\nelement vertex 5\nproperty uchar red\nproperty float x\n"
        "property float y\nproperty double z\nelement face 2\nproperty list uchar int vertex_index\n"
        "property uchar red\nelement edge 1\nproperty short vertex1\nproperty short vertex2\nend_header\n"
    ).encode("latin-1")
    records = [("Bffd", [200, *point]) for point in HOUSE.points.tolist()]
    records += [(f"B{len(face)}iB", [len(face), *face, 7]) for face in HOUSE_FACES] + [("hh", [0, 4])]
    for layout, values in records:
        data += struct.pack(order + layout, *values) if order else f"{' '.join(map(str, values))}\n".encode()
    assert_same(read_bytes(tmp_path, "a.ply", data), Mesh(HOUSE.points, HOUSE.triangles, edges=[[0, 4]]))


def test_off_in_its_variants(tmp_path):
    faces = "3 3 2 4 255 0 0\n\n4 0 1 2 3 # wall\n"
    binary = b"OFF BINARY\n" + struct.pack(">3i15f", 5, 2, 0, *HOUSE.points.ravel())
    binary += struct.pack(">5i3f6i", 3, 3, 2, 4, 3, 1, 0, 0, 4, 0, 1, 2, 3, 0)
    coloured = "# house\nCOFF\n5 2 0\n" + HOUSE_TEXT.replace("\n", " 1 1 1 1\n") + faces
    for data in (binary, coloured, "OFF5 2 0\n" + HOUSE_TEXT + faces):
        assert_same(read_bytes(tmp_path, "a.off", data), HOUSE)


def test_vtk_polygons_and_strips(tmp_path):
    head = f"# vtk DataFile Version 3.0\nPOINTS 3\nASCII\nDATASET POLYDATA\nPOINTS 5 float\n{HOUSE_TEXT}"
    assert_same(
        read_bytes(tmp_path, "a.vtk", head + "POLYGONS 2 9\n3 3 2 4\n4 0 1 2 3\nCELL_DATA 2\n"), HOUSE
    )
    strip = read_bytes(tmp_path, "a.vtk", head + "TRIANGLE_STRIPS 1 6\n5 0 1 3 2 4\n")
    assert strip.triangles.tolist() == [[0, 1, 3], [3, 1, 2], [3, 2, 4]]


@pytest.mark.parametrize("encoding", ["raw", "base64"])
def test_vtu_with_appended_data_in_two_pieces(tmp_path, encoding):
    arrays = {
        "Points": HOUSE.points.ravel(),
        "connectivity": [3, 2, 4, 0, 1, 2, 3],
        "offsets": [3, 7],
        "types": [5, 9],
    }
    appended, tags = b"", []
    for name, values in arrays.items():
        tags.append(f'<DataArray type="Float32" Name="{name}" format="appended" offset="{len(appended)}"/>')
        block = struct.pack(f">I{len(values)}f", 4 * len(values), *values)
        appended += block if encoding == "raw" else base64.b64encode(block)
    piece = f'<Piece NumberOfPoints="5" NumberOfCells="2"><Points>{tags[0]}</Points>'
    piece += f"<Cells>{''.join(tags[1:])}</Cells></Piece>"
    head = f'<VTKFile byte_order="BigEndian"><UnstructuredGrid>{2 * piece}</UnstructuredGrid>'
    head += f'<AppendedData encoding="{encoding}">\n_'
    mesh = read_bytes(tmp_path, "a.vtu", head.encode() + appended + b"\n</AppendedData></VTKFile>")
    assert_same(mesh, Mesh(np.vstack([HOUSE.points] * 2), np.vstack([HOUSE.triangles, HOUSE.triangles + 5])))


def test_binary_stl_may_start_with_solid_and_mix_signs_of_zero(tmp_path):
    corners = HOUSE.points[HOUSE.triangles]
    corners[0, :, 2] = -0.0
    facets = b"".join(struct.pack("<12fH", 0, 0, 1, *each.ravel(), 0) for each in corners)
    mesh = read_bytes(tmp_path, "a.stl", b"solid house".ljust(80) + struct.pack("<I", 3) + facets)
    assert mesh.triangles.tolist() == [[0, 1, 2], [3, 4, 1], [3, 1, 0]]


def test_stl_in_capitals_with_blank_lines_or_with_padding(tmp_path):
    path, mesh = save_sample(tmp_path, "text.stl")
    path.write_text(path.read_text().upper().replace("\n", "\n\n"))
    assert_same_as_saved(path, mesh)
    path, mesh = save_sample(tmp_path, "binary.stl")
    path.write_bytes(path.read_bytes() + bytes(2))
    assert_same_as_saved(path, mesh)


def test_second_order_tets_in_medit_and_tetgen(tmp_path):
    points, nodes = ["0 0 0", "1 0 0", "0 1 0", "0 0 1", *6 * [".5 0 0"]], "1 2 3 4 5 6 7 8 9 10"
    vertices = "".join(f"{point} 0\n" for point in points)
    medit = f"Dimension 3\nVertices 10\n{vertices}TetrahedraP2 1\n{nodes} 0\nEnd\n"
    tetgen = "10 3 0 0\n# nodes\n" + "".join(f"{number} {point}\n" for number, point in enumerate(points, 1))
    (tmp_path / "a.ele").write_text(f"1 10 0\n1 {nodes}\n")
    for name, text in (("a.mesh", medit), ("a.node", tetgen)):
        mesh = read_bytes(tmp_path, name, text)
        assert (len(mesh.points), mesh.tets.tolist()) == (10, [[0, 1, 2, 3]])


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.fbx", "x", "a.fbx: .*known mesh format"),
        ("a.obj", "", "empty"),
        ("a.obj", "version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        ("a.node", "1 3 0 0\n1 0 0 0\n", "also needs a.ele: no such file"),
        ("a.msh", '(0 "ANSYS")', "only gmsh's"),
        ("a.msh", GMSH_2.replace("900 4 5\n", "900 4 55\n"), "uses vertex 55"),
        ("a.msh", GMSH_2.replace("6 9 9 9", "5 9 9 9"), "two vertices have the number 5"),
        (
            "a.off",
            "OFF\n2 0 0\n0 0 0\n\n0,5 0 0\n",
            "line 5: '0,5' is not a number; write decimals with a point",
        ),
        ("a.off", "OFF\n2 0 0\n0 0 0\n\n0 0\n", "line 5: vertices: expected 3 numbers, but found 2"),
        ("a.off", "OFF\n1 0 0\n0 nan 0\n", "vertex 0 .* finite"),
    ],
)
def test_a_refusal_names_the_cause(tmp_path, name, data, message):
    with pytest.raises(SceneError, match=message):
        read_bytes(tmp_path, name, data)


def test_what_is_no_file_is_refused(tmp_path):
    (tmp_path / "folder.obj").mkdir()
    for name, message in (
        ("folder.obj", "not a plain file"),
        ("no.obj", "no such file"),
        ("\0.obj", "cannot"),
    ):
        with pytest.raises(SceneError, match=message):
            read_mesh(tmp_path / name)
