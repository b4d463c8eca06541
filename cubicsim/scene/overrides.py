"""Dotted paths such as `bodies.block.young`, which change one value of any scene."""

from typing import Any

from cubicsim.base.errors import SceneError
from cubicsim.base.messages import suggestion
from cubicsim.base.validation import Table
from cubicsim.scene.schema import GEOMETRIES, LISTS, SETTINGS, place_of


def override(tables: Table, path: str, value: Any) -> None:
    """Sets a value, and reads the changed entry again so that it is checked like any other."""
    section, _, rest = path.partition(".")
    if section in SETTINGS:
        tables[section] = SETTINGS[section](_replaced(tables[section], rest.split("."), value, path), section)
        return
    if section not in LISTS:
        raise SceneError(f"{path}: unknown section {section!r}. {suggestion(section, [*SETTINGS, *LISTS])}")
    entries = tables[section]
    index, keys = _find_entry(entries, rest, path)
    entry = entries[index]
    if section == "bodies" and keys[0] in GEOMETRIES and len(keys) == 1:
        entry = {key: each for key, each in entry.items() if key not in GEOMETRIES}
    entry = _replaced(entry, keys, value, path)
    entries[index] = LISTS[section](entry, place_of(section, index, entry))


def _find_entry(entries: list[Table], rest: str, path: str) -> tuple[int, list[str]]:
    """An entry goes by its name, which may hold dots, or else by its number from 0."""
    named = {entry["name"]: index for index, entry in enumerate(entries) if "name" in entry}
    labels = {str(index): index for index in range(len(entries))} | named
    matches = [label for label in labels if rest.startswith(f"{label}.")]
    if not matches:
        if rest in labels:
            raise SceneError(f"{path}: name one of its keys, as in {path}.KEY")
        label = rest.partition(".")[0]
        raise SceneError(f"{path}: there is no {label!r}. {suggestion(label, named or labels)}")
    label = max(matches, key=len)
    return labels[label], rest[len(label) + 1 :].split(".")


def _replaced(holder: Any, keys: list[str], value: Any, path: str) -> Any:
    if not keys:
        return value
    key, *deeper = keys
    if isinstance(holder, dict):
        return holder | {key: _replaced(holder.get(key, {}), deeper, value, path)}
    if isinstance(holder, tuple) and key.isdecimal() and int(key) < len(holder):
        at = int(key)
        return (*holder[:at], _replaced(holder[at], deeper, value, path), *holder[at + 1 :])
    raise SceneError(f"{path}: that value has no part {key!r}")
