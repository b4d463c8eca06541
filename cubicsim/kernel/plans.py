"""Which of a jaxpr's equations a derivative needs, so that no others are traced again.

A variable is `varying` if it depends smoothly on a table that varies, `useful` if its tangent also reaches
a result or a derivative table, and `needed` if its own value is used.
"""

from collections.abc import Iterable, Sequence, Set
from functools import lru_cache
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.extend.core import Var, jaxprs_in_params
from jax.interpreters.partial_eval import dce_jaxpr

from cubicsim.kernel.interpreter import opened, split

Variables = frozenset[Var]
NONE: Variables = frozenset()

LOOPS = {"repeat", "while"}
_OWN = {*LOOPS, "each", "either", "load", "store", "hook", "claim", "append", "across_tile"}
_FLAT = {"stop_gradient", "sign", "floor", "ceil", "round"}
_LINEAR = {"add", "add_any", "sub", "neg", "reduce_sum", "convert_element_type", "across_tile"}
_LINEAR |= {"broadcast_in_dim", "reshape", "squeeze", "transpose", "slice", "concatenate", "stack", "unstack"}
_remembered = lru_cache(maxsize=4096)


class Part(NamedTuple):
    """A jaxpr inside an equation."""

    jaxpr: Any
    given: list[Any]  # the atoms or arrays that its inputs start as

    @property
    def inputs(self) -> list[Var]:
        return [*self.jaxpr.constvars, *self.jaxpr.invars]


class Plan(NamedTuple):
    jaxpr: Any
    equations: list[Any]
    varying: Variables
    needed: Variables
    useful: Variables
    writes: bool  # whether it touches a derivative table other than by a load, or calls a hook


def among(atoms: Iterable[Any], chosen: Set[Var] | None = None) -> list[Var]:
    return [atom for atom in atoms if isinstance(atom, Var) and (chosen is None or atom in chosen)]


def matching(chosen: Set[Var], atoms: Sequence[Any], others: Sequence[Any]) -> Variables:
    """Those of the others that stand where the chosen atoms do."""
    pairs = zip(atoms, others, strict=False)
    return frozenset(b for a, b in pairs if isinstance(a, Var) and a in chosen and isinstance(b, Var))


def contents(equation: Any) -> set[Any]:
    """The names of its primitives and the types of its numbers, at any depth."""
    own = {equation.primitive.name, *(atom.aval.dtype for atom in (*equation.invars, *equation.outvars))}
    return own.union(*map(_contents, jaxprs_in_params(equation.params)))


@_remembered
def _contents(jaxpr: Any) -> set[Any]:
    return set().union(*map(contents, jaxpr.eqns))


def is_plain(equation: Any) -> bool:
    """Whether JAX is left to differentiate it."""
    name = equation.primitive.name
    return _OWN.isdisjoint(contents(equation)) if name in ("jit", "remat2", "cond") else name not in _OWN


def parts(equation: Any) -> list[Part]:
    """Of a loop, its body and then its test."""

    def closed(jaxpr: Any, given: list[Any]) -> Part:
        jaxpr, consts = opened(jaxpr)
        return Part(jaxpr, [*map(np.asarray, consts), *given])

    options, atoms = equation.params, list(equation.invars)
    match equation.primitive.name:
        case "each":
            return [Part(options["body"], atoms[3:])]
        case "either":
            sides = options["body"], options["otherwise"]
            return list(map(Part, sides, split(atoms[1:], *sides)))
        case "repeat":
            asked, consts, start = split(atoms, options["going"], options["body"])
            return [Part(options["body"], consts + start), Part(options["going"], asked + start)]
        case "while":
            first, second = options["cond_nconsts"], options["cond_nconsts"] + options["body_nconsts"]
            test = closed(options["cond_jaxpr"], atoms[:first] + atoms[second:])
            return [closed(options["body_jaxpr"], atoms[first:]), test]
        case "cond":
            return [closed(branch, atoms[1:]) for branch in options["branches"]]
        case "jit" | "remat2":
            return [closed(options["jaxpr"], atoms)]
    return []


def carried(equation: Any, atoms: Sequence[Any]) -> Sequence[Any]:
    """A loop's own values, among the inputs of one of its parts."""
    return atoms[len(atoms) - len(equation.outvars) :]


def entering(equation: Any, part: Part, varying: Set[Var]) -> Variables:
    """The inputs that vary, in any turn."""
    found = matching(varying, part.given, part.inputs)
    while equation.primitive.name in LOOPS:
        more = matching(_varying(part.jaxpr, found), part.jaxpr.outvars, carried(equation, part.inputs))
        if more <= found:
            break
        found |= more
    return found


@_remembered
def _varying(jaxpr: Any, given: Variables) -> Variables:
    found = set(given)
    for equation in jaxpr.eqns:
        name, options, results = equation.primitive.name, equation.params, equation.outvars
        if name == "load":
            results = results if options["place"].layout.varies else []
        elif name in LOOPS:
            body = parts(equation)[0]
            results = matching(entering(equation, body, found), carried(equation, body.inputs), results)
        elif inside := parts(equation):
            insides = [(own.jaxpr, _varying(own.jaxpr, entering(equation, own, found))) for own in inside]
            results = NONE.union(*(matching(own, part.outvars, results) for part, own in insides))
            joins = zip(equation.outvars, options.get("reductions", ()), strict=False)
            results -= {result for result, join in joins if join != "add"}
        elif name in _FLAT or options.get("reduction", "add") != "add" or not among(equation.invars, found):
            continue
        found.update(own for own in results if jnp.issubdtype(own.aval.dtype, np.floating))
    return frozenset(found)


@_remembered
def planned(jaxpr: Any, given: Variables, values: Variables, slopes: Variables, stores: bool) -> Plan:
    """For the values and the slopes of some results, and maybe its stores, if the `given` inputs vary."""
    varying, kept, any_writes = _varying(jaxpr, given), [], False
    needed, useful = set(values), set(slopes & varying)
    for equation in reversed(jaxpr.eqns):
        name, writes = equation.primitive.name, stores and _writes(equation, varying)
        used = [own in needed or own in useful for own in equation.outvars]
        if is_plain(equation):
            if not any(used):
                continue
            if name == "jit" and not all(used):
                unnamed = jaxpr.debug_info.with_unknown_names()
                alone = jaxpr.replace(eqns=[equation], outvars=equation.outvars, debug_info=unnamed)
                (equation,) = dce_jaxpr(alone, used)[0].eqns
        inside = inner_plans(equation, varying, needed, useful, stores)
        writes = writes or any(plan.writes for plan in inside)
        if not (writes or any(used)):
            continue
        if name == "claim":
            raise NotImplementedError("the derivative of code that uses what `claim` gives")
        kept.append(equation)
        any_writes |= writes
        for part, plan in zip(parts(equation), inside, strict=True):
            needed |= matching(plan.needed, part.inputs, part.given)
            useful |= matching(plan.useful, part.inputs, part.given) & varying
        if inside or name == "store":
            needed.update(
                among(equation.invars[: {"each": 2, "either": 1, "cond": 1, "store": 1}.get(name, 0)])
            )
        else:
            needed.update(
                among(equation.invars if among(equation.outvars, needed) else _asked(equation, varying))
            )
        if name == "store" or (not inside and among(equation.outvars, useful)):
            useful.update(among(equation.invars, varying))
    return Plan(jaxpr, kept[::-1], varying, frozenset(needed), frozenset(useful), any_writes)


def _writes(equation: Any, varying: Variables) -> bool:
    name, options = equation.primitive.name, equation.params
    if name == "append":
        places = [place for place in options["lists"] for _ in place.shapes]
        for place, value in zip(places, equation.invars[3:], strict=True):
            if place.layout.varies and among([value], varying):
                raise NotImplementedError(f"the derivative of an append to {place.layout.name}")
    if name != "store" or not options["place"].layout.varies:
        return name == "hook"
    if options["operation"] in ("min", "max"):
        raise NotImplementedError(
            f"the derivative of a {options['operation']} into {options['place'].layout.name}"
        )
    return options["operation"] == "set" or bool(among(equation.invars, varying))


def _asked(equation: Any, varying: Variables) -> Sequence[Any]:
    """The inputs whose values its slope depends on. A running total is seldom one."""
    name, atoms = equation.primitive.name, equation.invars
    if name in ("mul", "div") and not among(atoms[1:], varying):
        return atoms[1:]
    if name == "select_n" or (name == "mul" and not among(atoms[:1], varying)):
        return atoms[:1]
    return [] if name in _LINEAR else atoms


def inner_plans(
    equation: Any, varying: Variables, needed: Set[Var], useful: Set[Var], stores: bool
) -> list[Plan]:
    """One for each of its parts."""
    inside, results = parts(equation), equation.outvars
    if equation.primitive.name in LOOPS:
        body, going = inside
        test, carry = (
            planned(going.jaxpr, NONE, frozenset(among(going.jaxpr.outvars)), NONE, False),
            carried(equation, body.inputs),
        )
        values = matching(needed, results, carry) | matching(
            test.needed, carried(equation, going.inputs), carry
        )
        return [turn_plan(equation, varying, values, matching(useful, results, carry), stores), test]
    return [
        planned(
            part.jaxpr,
            entering(equation, part, varying),
            *(matching(own, results, part.jaxpr.outvars) for own in (needed, useful)),
            stores,
        )
        for part in inside
    ]


def turn_plan(equation: Any, varying: Variables, values: Variables, slopes: Variables, stores: bool) -> Plan:
    """Of a loop's body, which carries these of its inputs and all that they need."""
    body = parts(equation)[0]
    given, carry = entering(equation, body, varying), carried(equation, body.inputs)
    while True:
        plan = planned(
            body.jaxpr, given, *(matching(own, carry, body.jaxpr.outvars) for own in (values, slopes)), stores
        )
        more = values.union(among(carry, plan.needed)), slopes.union(among(carry, plan.useful))
        if more == (values, slopes):
            return plan._replace(needed=plan.needed | values, useful=plan.useful | slopes)
        values, slopes = more


class Run(NamedTuple):
    """Plain equations that JAX differentiates in one go."""

    equations: list[Any]
    inputs: list[Var]  # those with slopes
    results: list[Var]  # likewise, and used later


def steps(plan: Plan) -> list[Any]:
    """Its equations, with the plain ones that have slopes put off, to make a few long `Run`s."""
    found: list[Any] = []
    waiting: list[Any] = []
    stores: list[Any] = []
    unmade: set[Var] = set()
    for equation in plan.equations:
        name, is_blocked = equation.primitive.name, among(equation.invars, unmade)
        has_slope = among(equation.outvars, plan.useful)
        if is_plain(equation) and (has_slope or is_blocked):
            waiting.append(equation)
            unmade.update(equation.outvars)
        elif name == "store":
            stores.append(equation)
        else:
            may_pass = is_plain(equation) or (name == "load" and not has_slope)
            if is_blocked or (stores and not may_pass):
                found += [waiting, *stores]
                waiting, stores, unmade = [], [], set()
            found.append(equation)
    found += [waiting, *stores]

    ordered, later = [], set(among(plan.jaxpr.outvars))
    for step in reversed(found):
        read = [atom for own in (step if isinstance(step, list) else [step]) for atom in among(own.invars)]
        if not isinstance(step, list):
            ordered.append(step)
        elif step:
            made = dict.fromkeys(result for own in step for result in own.outvars)
            inputs = [atom for atom in dict.fromkeys(read) if atom in plan.useful and atom not in made]
            ordered.append(Run(step, inputs, among(among(made, later), plan.useful)))
        later.update(read)
    return ordered[::-1]
