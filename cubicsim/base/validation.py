"""Validation of users' input by pydantic's core, with errors in this program's words.

Only `pydantic_core` is imported: pydantic's own models take four times as long to load.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from pydantic_core import CoreSchema, ErrorDetails, SchemaValidator, ValidationError
from pydantic_core import core_schema as core

from cubicsim.base.errors import SceneError
from cubicsim.base.messages import shown, suggestion

Table = dict[str, Any]
Message = Callable[[Any], str]  # from the value as the user gave it, to the text that follows its place


class Invalid(ValueError):
    """A bad value whose place is not yet known. The text is appended to the place."""


def must_be(wanted: str) -> Message:
    return lambda value: f" must be {wanted}, not {shown(value)}"


@dataclass(frozen=True)
class Reader:
    """A chain of conversions and constraints. `reader(value, place)` gives the result, or a SceneError."""

    steps: tuple[CoreSchema, ...] = ()
    messages: tuple[Message, ...] = ()  # a constraint's error type is its index here
    annotations: Table = field(default_factory=dict)  # for the JSON Schema

    def __call__(self, value: Any, place: str) -> Any:
        try:
            return self.read(value)
        except Invalid as error:
            raise SceneError(f"{place}{error}") from None

    def read(self, value: Any) -> Any:
        """For use within a conversion: raises Invalid."""
        return self._check(value, self._validator.validate_python)

    def then(self, convert: Callable[[Any], Any], takes: CoreSchema | None = None) -> Self:
        """Adds a conversion, which may raise Invalid. `takes` describes its input in the JSON Schema."""
        step = core.no_info_plain_validator_function(convert, json_schema_input_schema=takes)
        return replace(self, steps=(*self.steps, step))

    def where(self, constraint: CoreSchema, message: Message | str) -> Self:
        """Adds a constraint, which leaves the value as it is. A string says what the value must be."""
        step = core.custom_error_schema(constraint, str(len(self.messages)), custom_error_message="")
        return replace(
            self,
            steps=(*self.steps, core.no_info_wrap_validator_function(_unchanged, step)),
            messages=(*self.messages, must_be(message) if isinstance(message, str) else message),
        )

    def each(self, item: "Reader") -> Self:
        """Reads the items of a sequence into a tuple."""
        step = core.tuple_schema([item.schema], variadic_item_index=0, fail_fast=True)
        return replace(self, steps=(*self.steps, step))

    def described(self, text: str, unit: str = "", default: Any = None) -> Self:
        """The same reader, documented for editors. The default is only shown, and never filled in."""
        given = {"description": f"{text} [{unit}]" if unit else text, "x-unit": unit or None}
        given["default"] = default
        return replace(self, annotations={key: each for key, each in given.items() if each is not None})

    @cached_property
    def schema(self) -> CoreSchema:
        """For nesting in another reader, and for the JSON Schema."""
        return core.no_info_wrap_validator_function(
            self._check, core.chain_schema([*self.steps]), metadata={"pydantic_js_updates": self.annotations}
        )

    @cached_property
    def _validator(self) -> SchemaValidator:
        return SchemaValidator(core.chain_schema([*self.steps]))

    def _check(self, value: Any, validate: Callable[[Any], Any]) -> Any:
        try:
            return validate(value)
        except ValidationError as error:
            raise Invalid(self._explain(error.errors(), value)) from None

    def _explain(self, errors: list[ErrorDetails], value: Any) -> str:
        first = errors[0]
        if first["type"].isdigit():
            return self.messages[int(first["type"])](value)
        path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in first["loc"])
        return f"{path}{first['ctx']['error']}"


def _unchanged(value: Any, validate: Callable[[Any], Any]) -> Any:
    validate(value)
    return value


@dataclass(frozen=True)
class _TableReader(Reader):
    """Keeps the user's order of keys, in the result and in choosing which error to report."""

    keys: tuple[str, ...] = ()

    def _check(self, value: Any, validate: Callable[[Any], Any]) -> Table:
        result = super()._check(value, validate)
        return {key: result[key] for key in value if key in result}

    def _explain(self, errors: list[ErrorDetails], value: Any) -> str:
        if not isinstance(value, Mapping):
            return super()._explain(errors, value)
        # Pydantic's own error cannot spell a key that is not valid Unicode.
        if unknown := [key for key in value if key not in self.keys]:
            return f": unknown key {unknown[0]!r}. {suggestion(unknown[0], self.keys)}"
        if missing := [error["loc"][0] for error in errors if error["type"] == "missing"]:
            return f": the key {missing[0]!r} is missing"
        return super()._explain(sorted(errors, key=lambda error: [*value].index(error["loc"][0])), value)


def table(keys: Mapping[str, Reader], required: tuple[str, ...] = ()) -> Reader:
    """A table with these keys and no others. A value of None counts as absent."""
    fields = {key: core.typed_dict_field(each.schema, required=key in required) for key, each in keys.items()}
    reader = (
        _TableReader(keys=(*keys,))
        .where(core.is_instance_schema(Mapping), f"a table, with keys such as {next(iter(keys))}")
        .then(lambda given: {key: each for key, each in given.items() if each is not None or key not in keys})
    )
    return replace(reader, steps=(*reader.steps, core.typed_dict_schema(fields, extra_behavior="forbid")))
