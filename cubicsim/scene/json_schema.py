"""The JSON Schema of scene files, for editors. It is generated from the readers in `schema.py`."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema as core

from cubicsim.base.validation import Table, table
from cubicsim.base.values import integer_in, list_of
from cubicsim.scene.schema import EXTENSIONS, FORMAT, GEOMETRIES, LISTS, SETTINGS


class _Generator(GenerateJsonSchema):
    def chain_schema(self, schema: core.ChainSchema) -> Table:
        """Each of a reader's steps narrows those before it, so the later bound holds."""
        return {key: each for step in schema["steps"] for key, each in self.generate_inner(step).items()}

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Table:
        """A conversion between Python's types constrains nothing in a file."""
        return {}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema() -> Table:
    document = table(
        {
            "format": integer_in(1, FORMAT).described("The version of the scene language.", default=FORMAT),
            "extensions": EXTENSIONS,
            **SETTINGS,
            **{
                key: list_of(entry).described(entry.annotations["description"])
                for key, entry in LISTS.items()
            },
        }
    )
    generated = _Generator().generate(document.schema)
    generated["properties"]["bodies"]["items"]["oneOf"] = [{"required": [key]} for key in GEOMETRIES]
    # Draft 7 is what editors read most widely, and no keyword of a later one is used.
    return {"$schema": "http://json-schema.org/draft-07/schema#", "title": "cubicsim scene", **generated}
