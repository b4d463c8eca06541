"""The export formats. Nothing heavy is imported here, because `--help` reads it."""

FOLDER: tuple[str, ...] = ()  # a format with a file a frame

# Each is written by the module of its name in formats/. A format of one file lists its suffixes.
FORMATS = {
    "vtu": FOLDER,
    "obj": FOLDER,
    "ply": FOLDER,
    "gltf": (".glb", ".gltf"),
    "pc2": (".pc2",),
    "mdd": (".mdd",),
    "usd": (".usd", ".usda", ".usdc"),
    "csv": (".csv",),
}


def format_of(suffix: str) -> str | None:
    if suffix.lower() == ".pvd":
        return "vtu"
    return next((name for name, suffixes in FORMATS.items() if suffix.lower() in suffixes), None)
