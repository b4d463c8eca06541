import numpy as np
import pytest
from mesh_samples import area_vectors, assert_same
from scipy.spatial.transform import Rotation

from cubicsim import Mesh, SceneError, read_mesh

SQUARE = Mesh([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]], [[0, 1, 2], [0, 2, 3]])
VERTICES = b"v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\n"
FACES = b"f 1 2 3\nf 1 3 4\n"
SPELLINGS = {
    "seams": VERTICES + b"vt 0 0\n" * 6 + b"f 1/1 2/2 3/3\nf 1/4 3/5 4/6\n",
    "normals": VERTICES + b"vn 0 0 1\nvn 0 1 0\nvt 0 0\nf 1//1 2//1 3//1\nf 1/1/2 3/1/2 4/1/2\n",
    "negative": b"v 0 0 0\nv 1 0 0\nv 1 1 0\nf -3 -2 -1\nv 0 1 0\nf 1 -2/-1 -1\n",
    "colours": VERTICES.replace(b"\n", b" .2 .4 .6\n") + FACES,
    "quad": VERTICES + b"f 1 2 3 4",
    "objects": b"o a\nv 0 0 0\nv 1 0 0\nv 1 1 0\ns off\nf 1 2 3\no b\ng c d\nv 0 1 0\nf 1 3 4\n",
    "continued": VERTICES.replace(b"1 1 ", b"1 \\\r\n1 ") + b"g a \\\nb\nf 1 2\\\n 3 \\ \n4\n",
    "folders": b"mtllib C:\\missing\\\n# from C:\\models\\\n" + VERTICES + b"usemtl C:\\\n" + FACES,
    "latin-1": b"o W\xfcrfel\x85v 9 9 9\n" + VERTICES + b"usemtl gr\xfcn\n" + FACES,
    "spacing": b"\n  " + VERTICES.replace(b" ", b" \t").replace(b"\n", b" # corner\r\n") + FACES,
    "faces first": FACES + VERTICES,
}


def read_text(folder, data):
    (folder / "a.OBJ").write_bytes(data)
    return read_mesh(folder / "a.OBJ")


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_square(tmp_path, spelling):
    assert_same(read_text(tmp_path, SPELLINGS[spelling]), SQUARE)


def test_lines_become_segments(tmp_path):
    mesh = read_text(tmp_path, VERTICES + b"l 1 2 3\nl -1/1 1/1\nf 1 2 3\n")
    assert mesh.edges.tolist() == [[0, 1], [1, 2], [3, 0]]
    assert len(mesh.triangles) == 1


def outlines():
    yield [(0, 0), (2, 1), (0, 2), (1, 1)]
    yield [(0, 0), (1, 0), (2, 0), (2, 1), (2, 2), (0, 2)]
    yield [(0, 0), (2, 0), (2, 1), (1, 1), (1, 2), (0, 2)]
    yield [(0, 0), (5, 0), (5, 3), (4, 3), (4, 1), (3, 1), (3, 3), (2, 3), (2, 1), (1, 1), (1, 3), (0, 3)]
    yield [(0, 0), (3, 0), (3, 3), (0, 3), (0, 0), (1, 1), (1, 2), (2, 2), (2, 1), (1, 1)]  # A bridged hole.
    rng = np.random.default_rng(0)
    for count in (5, 9, 30):
        star = rng.uniform(0.2, 1, count) * np.exp(2j * np.pi * np.arange(count) / count)
        yield np.column_stack([star.real, star.imag])


@pytest.mark.parametrize("outline", list(outlines()))
def test_concave_polygons_are_covered_exactly(tmp_path, outline):
    x, y = np.array(outline, dtype=float).T
    area = (x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2
    for start in range(len(x)):
        turn = Rotation.random(random_state=start) if start % 3 else Rotation.identity()
        points = turn.apply(np.roll(np.column_stack([x, y, 0 * x]), start, axis=0))
        text = (
            "".join(f"v {a} {b} {c}\n" for a, b, c in points) + "f " + " ".join(map(str, range(-len(x), 0)))
        )
        mesh = read_text(tmp_path, text.encode())
        areas = area_vectors(mesh.points, mesh.triangles) @ turn.apply([0, 0, 1])
        assert areas.min() > 1e-6
        assert areas.sum() == pytest.approx(area)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"f 1 2 5", "vertex 5 is used, but the file has 4"),
        (b"f 0 1 2", "there is no vertex 0"),
        (b"f 1 2 -5", "there is no vertex -5"),
        (b"f 1 2", "'f 1 2' has too few"),
        (b"f 1 2 3.5", "'3.5' is not a whole number"),
        (b"f 1 2 " + b"9" * 30, "a vertex number is too large"),
        (b"v 1 2", "a vertex needs 3"),
        (b"v 0,5 1 2", "'0,5' is not a number"),
        (b"v1 2 3", "'v1' starts no OBJ statement"),
        (b"surf 0 1 0 1 1 2 3 4", "free-form"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, message):
    with pytest.raises(SceneError, match=f"a.OBJ: line 5: {message}"):
        read_text(tmp_path, VERTICES + line + b"\n" + FACES)
