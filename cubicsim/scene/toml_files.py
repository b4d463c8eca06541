"""Scene files in TOML, in the encodings and with the paths that editors give them."""

import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cubicsim.base.decoding import decoded
from cubicsim.base.errors import SceneError
from cubicsim.base.limits import MAX_NESTING, MAX_SCENE_FILE_BYTES
from cubicsim.base.messages import suggestion
from cubicsim.base.text import listed
from cubicsim.base.validation import Table
from cubicsim.base.values import integer_in
from cubicsim.scene import schema
from cubicsim.scene.scene import Scene
from cubicsim.scene.schema import FORMAT

# Each also matches when it is never closed, so that nothing is scanned twice.
_STRINGS_AND_COMMENTS = re.compile(
    r'"{3}(?:[^\\"]++|\\.?|"(?!""))*+"{0,5}'
    r"|'{3}.*?(?:'{3,5}|\Z)"
    r'|"(?:[^"\\\n]|\\.)*+"?'
    r"|'[^'\n]*+'?"
    r"|#[^\n]*+",
    re.DOTALL,
)
_QUOTED_PATH = re.compile(
    r'\b((?:mesh|rest_mesh|meshes|file|extensions)[ \t]*+=[ \t]*+)("[^"\n]*+"|\[[^\[\]]*+\])'
)


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_SCENE_FILE_BYTES + 1)
    except OSError as error:
        raise SceneError(f"cannot be read: {error.strerror}") from None
    if len(data) > MAX_SCENE_FILE_BYTES:
        raise SceneError(f"is larger than the limit of {MAX_SCENE_FILE_BYTES // 2**20} MiB for a scene file")
    return decoded(data).replace("\r\n", "\n").replace("\r", "\n")


def parse_toml(text: str) -> Table:
    _check_nesting(text)
    try:
        return tomllib.loads(text)
    except ValueError as error:  # also an integer of thousands of digits
        found = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(found[1]) - 1].strip()[:100] if found else ""
        raise SceneError(f"is not valid TOML: {error}" + (f": {line!r}" if line else "")) from None


def _check_nesting(text: str) -> None:
    """The parser recurses on brackets, and takes quadratic time over a key's dots."""
    bare = _STRINGS_AND_COMMENTS.sub("s", text)
    depth = 0
    for bracket in re.finditer(r"[\[\]{}]", bare):
        depth += 1 if bracket[0] in "[{" else -1
        if depth > MAX_NESTING:
            break
    if depth > MAX_NESTING or re.search(rf"(?:\.[\w \t-]*+){{{MAX_NESTING}}}", bare):
        raise SceneError(f"nests tables or lists more than {MAX_NESTING} deep")


def parse_value(text: str) -> Any:
    """The VALUE of `--set KEY=VALUE`: TOML where it is that, and else a string."""
    try:
        document = parse_toml(f"value = {text}")
    except SceneError:
        return text
    return document["value"] if len(document) == 1 else text


def _with_forward_slashes(text: str) -> str:
    r"""In "meshes\torus.msh" the backslash separates folders, though TOML would read a tab.

    Only `\\` and `\u00e9` keep their meaning, since programs that write TOML produce those.
    """
    backslash = re.compile(r"\\\\|\\(?!u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})")
    return _QUOTED_PATH.sub(lambda path: path[1] + backslash.sub("/", path[2]), text)


def read_toml_scene(path: Path, run_extension: Callable[[Path], None] | None) -> Scene:
    """`run_extension` is None for a file that is not trusted."""
    document = parse_toml(_with_forward_slashes(read_text(path)))
    version = integer_in(1, 10**9)(document.pop("format", FORMAT), "format")
    if version > FORMAT:
        raise SceneError(
            f"has format {version}, but this cubicsim knows only up to {FORMAT}. Upgrade cubicsim."
        )

    extensions = schema.EXTENSIONS(document.pop("extensions", []), "extensions")
    for name in extensions:
        if run_extension is None:
            raise SceneError(
                f"extensions: loading this scene would run {listed(map(repr, extensions))} as Python, which "
                "can do anything that you can. Nothing was run. If you trust that code, add --trust, "
                "or give trust=True to load_scene."
            )
        run_extension(path.parent / name)
    scene = Scene()
    for section, content in document.items():
        if section in schema.SETTINGS:
            scene._tables[section] = _read_settings(section, content)
        elif section in schema.LISTS:
            if not isinstance(content, list):
                raise SceneError(
                    f"{section} is a list: start each entry with [[{section}]], in double brackets"
                )
            for entry in content:
                scene._add(section, entry)
        else:
            sections = ["format", "extensions", *schema.SETTINGS, *schema.LISTS]
            raise SceneError(f"unknown key {section!r}. {_home_of(section) or suggestion(section, sections)}")
    return scene


def _read_settings(section: str, content: Any) -> Table:
    own = schema.SIMULATION if section == "simulation" else schema.CONTACT
    for key in content if isinstance(content, dict) else ():
        if key not in own and _home_of(key):
            raise SceneError(f"{section}: unknown key {key!r}. {_home_of(key)}")
    return schema.SETTINGS[section](content, section)


def _home_of(key: str) -> str:
    path = schema.setting_path(key)
    return f"It belongs under [{path.partition('.')[0]}]." if path else ""
