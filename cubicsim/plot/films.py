"""GIF and MP4 files, from pictures that come one at a time."""

import itertools
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

MOST_GIF_FRAMES = 750  # a GIF's palette is chosen with all of them in memory

_ENCODINGS = {
    ".gif": ["-vf", "split[a][b];[a]palettegen[p];[b][p]paletteuse=dither=none"],
    # ffmpeg would convert by BT.601 and say nothing, and players would then guess by the picture's size.
    ".mp4": [
        "-vf",
        "scale=out_color_matrix=bt709:out_range=tv,format=yuv420p,"
        "setparams=colorspace=bt709:color_primaries=bt709:color_trc=bt709:range=tv",
        *("-colorspace", "bt709", "-color_primaries", "bt709", "-color_trc", "bt709", "-color_range", "tv"),
        *("-crf", "18"),
    ],
}


def write_film(pictures: Iterator[np.ndarray], path: Path, fps: float) -> None:
    """Takes (height, width, 3) bytes, and raises OSError where the file cannot be written."""
    import imageio_ffmpeg

    try:
        program = imageio_ffmpeg.get_ffmpeg_exe()
    except RuntimeError:
        raise OSError("ffmpeg is missing: install it, or set IMAGEIO_FFMPEG_EXE") from None
    if path.suffix.lower() == ".mp4":  # its sides must be even
        pictures = (np.pad(p, ((0, len(p) % 2), (0, p.shape[1] % 2), (0, 0)), "edge") for p in pictures)
    first = next(pictures)
    size = f"{first.shape[1]}x{first.shape[0]}"
    source = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", size, "-r", str(fps), "-i", "-"]
    command = [program, "-loglevel", "error", *source, *_ENCODINGS[path.suffix.lower()], "-y", f"file:{path}"]
    # Not imageio's own writer: that forks the process, which can deadlock with JAX's threads.
    with tempfile.TemporaryFile() as log:
        with (
            suppress(BrokenPipeError),  # its log says why
            subprocess.Popen(command, stdin=subprocess.PIPE, stderr=log) as encoder,
        ):
            assert encoder.stdin is not None
            encoder.stdin.writelines(picture.tobytes() for picture in itertools.chain([first], pictures))
        if encoder.wait():
            log.seek(0)
            raise OSError(f"ffmpeg failed: {' '.join(log.read().decode(errors='replace').split())[-300:]}")
