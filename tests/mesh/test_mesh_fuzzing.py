"""A damaged file gives a mesh or a SceneError, and nothing else: not even a warning."""

import random
import re
from contextlib import suppress

import numpy as np
import pytest
from mesh_samples import FORMATS, assert_same, save_sample

from cubicsim import SceneError, read_mesh
from cubicsim.mesh.mending import mend

WORDS = (
    b"0 -1 1 2 3 4 7 255 1e308 1e-320 nan inf 0.5 4294967296 19999999 99999999999999999999 x \\ # /".split()
)


def damaged(data: bytes, rng: random.Random) -> bytes:
    for _ in range(rng.choice([1, 1, 2, 4])):
        start = rng.randrange(len(data) + 1)
        end = start + rng.choice([1, 1, 4, 8, 40])
        if rng.random() < 0.5 and (words := list(re.finditer(rb"[\w.+-]+", data))):
            start, end = rng.choice(words).span()
            new = rng.choice([b"", rng.choice(WORDS), rng.choice(WORDS), rng.choice(words)[0]])
        elif rng.random() < 0.1:
            end, new = len(data), b""
        else:
            size = end - start
            new = rng.choice(
                [b"", b"\n", b"\xff" * size, bytes(size), rng.randbytes(size), 2 * data[start:end]]
            )
        data = data[:start] + new + data[end:]
    return data


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", FORMATS)
def test_only_scene_errors_come_out(tmp_path, name, rounds=150):
    path, _ = save_sample(tmp_path, name, cells=(1, 1, 1))
    originals = {each: each.read_bytes() for each in sorted(tmp_path.iterdir())}
    rng = random.Random(name)
    for _ in range(rounds):
        victim = rng.choice(list(originals))
        victim.write_bytes(damaged(originals[victim], rng))
        with suppress(SceneError):
            assert np.isfinite(mend(read_mesh(path), name)[0].points).all()
        victim.write_bytes(originals[victim])


@pytest.mark.parametrize("name", [name for name in FORMATS if name != "text.obj"])  # OBJ counts nothing.
def test_a_file_cut_short_never_gives_part_of_a_mesh(tmp_path, name):
    path, _ = save_sample(tmp_path, name, cells=(1, 1, 1))
    whole, data = read_mesh(path), path.read_bytes()
    for length in range(0, len(data), 5):
        path.write_bytes(data[:length])
        with suppress(SceneError):
            mesh = read_mesh(path)
            if len(mesh.triangles):
                assert_same(mesh, whole)


@pytest.mark.slow
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_only_scene_errors_come_out_of_many_more_rounds(tmp_path):
    for name in FORMATS:
        test_only_scene_errors_come_out(tmp_path, name, 5000)
