"""The walk through a jaxpr that both emitters share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from jax.extend.core import Literal


class Interpreter(ABC):
    """A method `emit_NAME(arguments, **parameters)` takes each primitive of that name."""

    @abstractmethod
    def literal(self, numbers: np.ndarray) -> Any: ...

    @abstractmethod
    def computed(self, equation: Any, arguments: list[Any]) -> Any:
        """The results of any other primitive."""

    @abstractmethod
    def loop(self, going: Any, body: Any, asked: list[Any], consts: list[Any], start: list[Any]) -> list[Any]:
        """`asked` and `consts` are what the two jaxprs take before the loop's values."""

    def run(self, jaxpr: Any, arguments: Sequence[Any]) -> list[Any]:
        """The arguments begin with what the jaxpr closes over."""
        values = dict(zip([*jaxpr.constvars, *jaxpr.invars], arguments, strict=True))

        def read(atom: Any) -> Any:
            if isinstance(atom, Literal):
                return self.literal(np.asarray(atom.val, atom.aval.dtype))  # type: ignore[attr-defined]
            return values[atom]

        for equation in jaxpr.eqns:
            given = [read(atom) for atom in equation.invars]
            emit = getattr(self, f"emit_{equation.primitive.name}", None)
            results = emit(given, **equation.params) if emit else self.computed(equation, given)
            results = results or [] if equation.primitive.multiple_results else [results]
            values.update(zip(equation.outvars, results, strict=True))
        return [read(atom) for atom in jaxpr.outvars]

    def call(self, jaxpr: Any, consts: Sequence[Any], arguments: Sequence[Any]) -> list[Any]:
        return self.run(jaxpr, [*(self.literal(np.asarray(each)) for each in consts), *arguments])

    def emit_repeat(self, arguments: list[Any], going: Any, body: Any) -> list[Any]:
        return self.loop(going, body, *split(arguments, going, body))

    def emit_while(self, arguments: list[Any], **options: Any) -> list[Any]:
        """JAX's own, which serves code that touches no table."""
        first, second = options["cond_nconsts"], options["cond_nconsts"] + options["body_nconsts"]
        parts = arguments[:first], arguments[first:second], arguments[second:]
        return self.loop(options["cond_jaxpr"].jaxpr, options["body_jaxpr"].jaxpr, *parts)

    def emit_custom_jvp_call(self, arguments: list[Any], call_jaxpr: Any, **_: Any) -> list[Any]:
        return self.call(call_jaxpr.jaxpr, call_jaxpr.consts, arguments)

    emit_custom_vjp_call = emit_closed_call = emit_custom_jvp_call


def opened(jaxpr: Any) -> tuple[Any, Sequence[Any]]:
    """With its constants, whether or not this version of JAX has closed it."""
    return getattr(jaxpr, "jaxpr", jaxpr), getattr(jaxpr, "consts", ())


def split(arguments: list[Any], *jaxprs: Any) -> list[list[Any]]:
    """What each of the jaxprs closes over, and then the rest."""
    parts = []
    for jaxpr in jaxprs:
        parts.append(arguments[: len(jaxpr.constvars)])
        arguments = arguments[len(jaxpr.constvars) :]
    return [*parts, arguments]
