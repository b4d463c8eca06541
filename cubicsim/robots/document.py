"""A robot file as XML, which gives errors their place, and MuJoCo's parser, which gives it its meaning."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from cubicsim.base.decoding import decoded
from cubicsim.base.errors import SceneError
from cubicsim.mesh.formats.files import contents


class Document:
    def __init__(self, path: Path) -> None:
        self.path = path
        text = decoded(data := contents(path))
        # MuJoCo knows a format by its suffix, and reads only UTF-8.
        self.is_plain = path.suffix == ".xml" and data == text.encode() and not data[:1].isspace()
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        # The text is decoded by now, whatever its declaration says. Lines keep their numbers.
        self.text = re.sub(r"<\?xml\s[^>\n]*\?>", "", text.lstrip("\ufeff"))
        self._lines: dict[Element, int] = {}
        builder, parser = TreeBuilder(), expat.ParserCreate()

        def start(tag: str, attributes: dict[str, str]) -> None:
            self._lines[builder.start(tag, attributes)] = parser.CurrentLineNumber

        parser.StartElementHandler, parser.EndElementHandler = start, builder.end
        # MuJoCo's own files have "--" in comments, which XML forbids.
        bare = re.sub(
            r"<!--.*?(-->|\Z)", lambda comment: "\n" * comment[0].count("\n"), self.text, flags=re.S
        )
        try:
            parser.Parse(bare, True)
        except expat.ExpatError as error:
            line = bare.split("\n")[error.lineno - 1].strip()[:80]
            where = f"line {error.lineno}" + (f", {line!r}" if line else "")
            raise SceneError(f"{where}: it is not valid XML: {expat.ErrorString(error.code)}") from None
        self.root = builder.close()
        self._parents = {child: parent for parent in self.root.iter() for child in parent}

    def place(self, element: Element) -> str:
        """As in "line 12, <mass> in <link name='hand'>"."""
        owner = element
        while "name" not in owner.attrib and self._parents.get(owner, self.root) is not self.root:
            owner = self._parents[owner]
        named = f"<{owner.tag} name={owner.get('name')!r}>" if "name" in owner.attrib else f"<{owner.tag}>"
        return f"line {self._lines[element]}, {named if owner is element else f'<{element.tag}> in {named}'}"

    def fault(self, element: Element, cause: str) -> SceneError:
        return SceneError(f"{self.place(element)}: {cause}")

    @contextmanager
    def parser(self, notes: list[str]) -> Iterator[Any]:
        """MuJoCo, with its errors as ours. Left alone, it would write its warnings to a file."""
        try:
            import mujoco
        except ImportError:
            raise SceneError(
                'reading a robot needs MuJoCo\'s parser: pip install "cubicsim[robots]"'
            ) from None
        handler = mujoco.get_mju_user_warning()
        mujoco.set_mju_user_warning(lambda text: notes.append(" ".join(text.split())))
        try:
            with warnings.catch_warnings(record=True, action="always") as caught:
                yield mujoco
            notes += [" ".join(str(each.message).split()) for each in caught]
        except (ValueError, mujoco.FatalError) as error:
            raise error if isinstance(error, SceneError) else self._reworded(str(error)) from None
        finally:
            mujoco.set_mju_user_warning(handler)

    def _reworded(self, message: str) -> SceneError:
        message = " ".join(re.sub(r"^(XML )?(Error: )+", "", message).split())
        if found := re.search(r"[:.]? Element '([^']*)', line (\d+)$", message):
            for element, line in self._lines.items():
                if (element.tag, line) == (found[1], int(found[2])):
                    return self.fault(element, message[: found.start()])
        return SceneError(message.replace(" Element ", ", in the element "))
