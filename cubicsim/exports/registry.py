"""The export formats. Nothing heavy is imported here, because `--help` reads it."""

FOLDER: tuple[str, ...] = ()  # a format with a file a frame

# Each is written by the module of its name in formats/. A format of one file lists its suffixes.
FORMATS = {
    "vtu": FOLDER,
    "obj": FOLDER,
    "ply": FOLDER,
    "usd": (".usd", ".usda", ".usdc"),
    "csv": (".csv",),
}
