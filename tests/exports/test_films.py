"""An MP4 says which colours it means, and has them."""

import subprocess

import imageio_ffmpeg
import numpy as np
import pytest

from cubicsim.plot.films import write_film


@pytest.mark.parametrize("size", [(63, 95), (720, 1280)])
def test_an_mp4_is_bt709_in_its_tags_and_in_its_numbers(tmp_path, size):
    color = np.array([30, 200, 60], np.uint8)
    write_film(iter([np.tile(color, (*size, 1))]), tmp_path / "a.mp4", 24)
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-i", tmp_path / "a.mp4", "-f", "rawvideo", "-"]
    done = subprocess.run(command, capture_output=True, check=True)
    assert b"yuv420p(tv, bt709" in done.stderr.partition(b"Output")[0]
    luma = 16 + 219 * (color / 255) @ [0.2126, 0.7152, 0.0722]  # 149; by BT.601 it would be 130
    assert done.stdout[0] == pytest.approx(luma, abs=2)
