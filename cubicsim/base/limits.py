"""How large a request may be. Each limit is tested before anything is allocated for it."""

import shutil
from pathlib import Path

from cubicsim.base.errors import SceneError

MAX_VERTICES = 20_000_000  # in one mesh, and in one scene
MAX_ELEMENTS = 100_000_000  # of one kind in one mesh
MAX_POLYGON_CORNERS = 10_000  # of a concave face, which takes quadratic time to cut up
MAX_CLOSE_PAIRS = 10_000_000  # listed by one test for intersections
MAX_COORDINATE = 1e30  # keeps volumes and squared areas finite
MAX_MESH_FILE_BYTES = 4 * 2**30  # also of what a compressed file unpacks to
MAX_TEXTURE_BYTES = 64 * 2**20  # that one mesh brings into a run
MAX_ANIMATION_POSITIONS = 100_000_000  # frames times vertices, of one animated file
MAX_SCENE_FILE_BYTES = 64 * 2**20
MAX_NESTING = 32  # lists and tables in a scene file, tags in an XML mesh
MAX_FRAMES = 10_000_000  # stored by one run
MAX_IMAGE_SIDE = 4096  # pixels
MAX_PAD_SIDE = 256  # taxels
MAX_SENSOR_NUMBERS = 2**26  # in one frame, of all a scene's sensors


def check_limit(count: int, limit: int, what: str, label: str) -> None:
    if count > limit:
        raise SceneError(f"{label}: {_spelled(count)} {what} are more than the limit of {limit:,}")


def check_vertices(count: int, label: str) -> None:
    check_limit(count, MAX_VERTICES, "vertices", label)


def check_elements(count: int, label: str) -> None:
    check_limit(count, MAX_ELEMENTS, "elements", label)


def check_frames(count: int, label: str) -> None:
    check_limit(count, MAX_FRAMES, "stored frames", label)


def check_disk_space(needed_bytes: int, folder: Path) -> None:
    """Refuse a run that would not fit. `folder` need not exist yet."""
    folder = folder.absolute()
    free = shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists())).free
    if needed_bytes > free:
        raise SceneError(
            f"{folder}: the run needs {needed_bytes / 1e9:,.2f} GB and the disk has "
            f"{free / 1e9:,.2f} GB free; lower simulation.fps or simulation.duration"
        )


def _spelled(count: int) -> str:
    return f"{count:,}" if count < 10**24 else "over 10^24"
