"""Forward and reverse derivatives of routines, which are routines again.

A table that `varies` has a `derivative` table: of tangents in forward mode, and of cotangents in reverse.
A derivative routine writes only those. It reads the others as they stand, so:

- Differentiate only code that overwrites nothing which it reads non-linearly later, and run it first if it
  reads what it writes. An index and the test of a branch or a loop are such reads.
- In reverse, two items of a loop must not set one row of a table that varies. They may add to it.

The results of a "min" or "max" over items are constants.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import cache, partial
from typing import Any

import jax
import numpy as np
from jax import Array, lax
from jax.extend.core import Literal, Var

from cubicsim.kernel import plans
from cubicsim.kernel.loops import Routine, across_tile, count, each, either, hook_p, repeat, traced
from cubicsim.kernel.plans import LOOPS, NONE, Part, Plan, Run, among, carried, matching
from cubicsim.kernel.tables import dtype_of, load_p, real_type, store_p

_differentiating = ContextVar("differentiating", default=False)

Picks = tuple[list[int], list[int]]  # the places, in a list of atoms, of some values and some slopes


def is_differentiating() -> bool:
    """Whether a routine is being traced for its derivative. A jitted function would keep its first answer."""
    return _differentiating.get()


def derivative(routine: Routine, reverse: bool) -> Routine:
    return _derivative(routine, bool(reverse))


def derivative_hooks(hooks: Mapping[str, Sequence[Routine]], reverse: bool) -> dict[str, list[Routine]]:
    """The hooks that derivatives call in place of these."""
    return {
        _named(name, reverse): [derivative(own, reverse) for own in (routines[::-1] if reverse else routines)]
        for name, routines in hooks.items()
    }


def _named(name: str, reverse: bool) -> str:
    return f"{name} {'pulled' if reverse else 'pushed'}"


@cache
def _derivative(routine: Routine, reverse: bool) -> Routine:
    def function(*arguments: Array) -> None:
        token = _differentiating.set(True)
        try:
            jaxpr, consts, _ = traced(routine.function, *arguments)
        finally:
            _differentiating.reset(token)
        with jax.enable_x64(True):  # or the wide numbers would be cut short
            scope = _Scope(plans.planned(jaxpr, NONE, NONE, NONE, True))
            scope.values.update(zip([*jaxpr.constvars, *jaxpr.invars], [*consts, *arguments], strict=True))
            scope.pull() if reverse else scope.push()

    return Routine(_named(routine.key, reverse), function, routine.arguments)


class _Scope:
    """One pass through a jaxpr. Its slopes are tangents if it is pushed, and cotangents if it is pulled."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.values: dict[Var, Any] = {}
        self.slopes: dict[Var, Any] = {}

    def value(self, atom: Any) -> Any:
        """Zero stands in for one that nothing depends on."""
        if isinstance(atom, Var):
            return self.values[atom] if atom in self.values else _zeros(atom)
        return np.asarray(atom.val, atom.aval.dtype) if isinstance(atom, Literal) else atom  # type: ignore[attr-defined]

    def slope(self, atom: Any) -> Any:
        return self.slopes[atom] if isinstance(atom, Var) and atom in self.slopes else _zeros(atom)

    def take(self, atoms: Sequence[Any], picks: Picks) -> list[Any]:
        return [*(self.value(atoms[k]) for k in picks[0]), *(self.slope(atoms[k]) for k in picks[1])]

    def put(self, variables: Sequence[Any], picks: Picks, arrays: Sequence[Any]) -> None:
        left = iter(arrays)
        for known, places in zip((self.values, self.slopes), picks, strict=True):
            known.update((variables[k], _typed(next(left), variables[k])) for k in places)

    def inside(self, part: Part, plan: Plan, pushed: bool = True) -> "_Scope":
        scope = _Scope(plan)
        for variable, atom in zip(part.inputs, part.given, strict=False):
            if variable in plan.needed:
                scope.values[variable] = self.value(atom)
            if pushed and variable in plan.useful and among([atom], self.slopes.keys()):
                scope.slopes[variable] = self.slopes[atom]
        return scope

    def push(self) -> None:
        for step in plans.steps(self.plan):
            if isinstance(step, Run):
                point, change = ([*map(own, step.inputs)] for own in (self.value, self.slope))
                with _precision(step):
                    _, slopes, values = jax.jvp(partial(self._run, step), point, change, has_aux=True)
                self._keep(step, values)
                self.slopes.update(zip(step.results, slopes, strict=True))
            else:
                self._push(step, self.plan.useful, self.plan.writes)

    def _run(self, run: Run, *point: Any) -> tuple[list[Any], list[Any]]:
        scope, useful = _Scope(self.plan), self.plan.useful
        scope.values = self.values | dict(zip(run.inputs, point, strict=True))
        for equation in run.equations:
            arguments = [*map(scope.value, equation.invars)]
            if not among(equation.outvars, useful):
                pairs = zip(equation.invars, arguments, strict=True)
                arguments = [lax.stop_gradient(own) if among([atom], useful) else own for atom, own in pairs]
            scope.values.update(zip(equation.outvars, _bound(equation, arguments), strict=True))
        return [*map(scope.value, run.results)], [*map(scope.value, self._kept(run))]

    def _kept(self, run: Run) -> list[Var]:
        return among((result for own in run.equations for result in own.outvars), self.plan.needed)

    def _keep(self, run: Run, values: list[Any]) -> None:
        self.values.update(zip(self._kept(run), values, strict=True))

    def _push(self, equation: Any, useful: plans.Variables, stores: bool) -> None:
        name, options, results = equation.primitive.name, equation.params, equation.outvars
        atoms, picks = equation.invars, _picks(results, self.plan.needed, useful)
        if name == "hook":
            hook_p.bind(*map(self.value, atoms), hook=_named(options["hook"], False))
        elif name == "store":
            self._store(equation, [*map(self.slope, atoms[1:])], options["operation"])
        elif plans.parts(equation) and not plans.is_plain(equation):
            inner = plans.inner_plans(equation, self.plan.varying, self.plan.needed, useful, stores)
            self._push_parts(equation, inner, picks)
        else:
            if picks[0]:
                self.values.update(zip(results, _bound(equation, [*map(self.value, atoms)]), strict=True))
            if picks[1]:
                slopes = (
                    self._load(equation) if name == "load" else [across_tile(self.slope(atoms[0]), "add")]
                )
                self.slopes.update(zip(results, slopes, strict=True))

    def _push_parts(self, equation: Any, inner: list[Plan], picks: Picks) -> None:
        if equation.primitive.name in LOOPS:
            _, picks, found = self._turns(equation, *inner)
        else:

            def through(part: Part, plan: Plan, *index: Array) -> list[Any]:
                scope = self.inside(part, plan)
                scope.values.update(zip(part.jaxpr.invars, index, strict=False))
                scope.push()
                return scope.take(part.jaxpr.outvars, picks)

            joins = equation.params.get("reductions")
            found = self._enter(
                equation, inner, through, [joins[k] for k in picks[0] + picks[1]] if joins else []
            )
        self.put(equation.outvars, picks, found)

    def _enter(self, equation: Any, inner: list[Plan], through: Callable[..., Any], joins: list[str]) -> Any:
        """A loop over items, a branch or a call like the equation's, with other code in its parts."""
        sides = [partial(through, *both) for both in zip(plans.parts(equation), inner, strict=True)]
        name, first = equation.primitive.name, [*map(self.value, equation.invars[:2])]
        if name == "each":
            if len(joins) == 1:
                return [each(equation.params["space"], first[0], first[1], lambda i: sides[0](i)[0], *joins)]
            return each(equation.params["space"], first[0], first[1], sides[0], *joins)
        if name == "either":
            return either(first[0], *sides)

        def chosen(k: int) -> Any:
            return either(first[0] == k, sides[k], partial(chosen, k + 1)) if sides[k + 1 :] else sides[k]()

        return chosen(0)

    def _turns(self, equation: Any, plan: Plan, end: Plan | Array) -> tuple[Any, Picks, list[Any]]:
        """Runs a loop, to its own test or for so many turns. Returns their number and what it carried."""
        body, going = plans.parts(equation)
        picks = _picks(carried(equation, body.inputs), plan.needed, plan.useful)

        def through(part: Part, own: Plan, now: list[Any]) -> _Scope:
            scope = self.inside(part, own)
            scope.put(carried(equation, part.inputs), picks, now)
            scope.push()
            return scope

        def test(loop: Any) -> Array:
            if isinstance(end, Plan):
                return through(going, end, loop[1]).value(going.jaxpr.outvars[0])
            return loop[0] < end

        def turn(loop: Any) -> Any:
            return loop[0] + 1, through(body, plan, loop[1]).take(body.jaxpr.outvars, picks)

        turns, found = repeat(test, turn, (np.int32(0), self.take(carried(equation, body.given), picks)))
        return turns, picks, found

    def _load(self, equation: Any) -> list[Array]:
        place = equation.params["place"].derivative
        dtype = np.dtype(dtype_of(place.layout.kind, real_type()))
        return load_p.bind(self.value(equation.invars[0]), place=place, dtype=dtype)

    def _store(self, equation: Any, slopes: list[Any], operation: str) -> None:
        place = equation.params["place"].derivative
        store_p.bind(self.value(equation.invars[0]), *slopes, place=place, operation=operation)

    def add(self, atoms: Sequence[Any], slopes: Sequence[Any]) -> None:
        for atom, slope in zip(atoms, slopes, strict=True):
            if among([atom], self.plan.useful):
                self.slopes[atom] = lax.add(self.slopes[atom], slope) if atom in self.slopes else slope

    def pull(self) -> None:
        """Works out the values in order, and then the slopes from the last."""
        steps, pullbacks = plans.steps(self.plan), []
        for step in steps:
            if isinstance(step, Run):
                with _precision(step):
                    point = map(self.value, step.inputs)
                    _, pullback, values = jax.vjp(partial(self._run, step), *point, has_aux=True)
                self._keep(step, values)
                pullbacks.append(pullback)
            elif among(step.outvars, self.plan.needed):
                self._push(step, NONE, False)
        for step in reversed(steps):
            if isinstance(step, Run):
                with _precision(step):
                    slopes = pullbacks.pop()([*map(self.slope, step.results)])
                self.add(step.inputs, slopes)
            elif not plans.is_plain(step):
                self._pull(step)

    def _pull(self, equation: Any) -> None:
        name, options, atoms = equation.primitive.name, equation.params, equation.invars
        has_slope = among(equation.outvars, self.slopes.keys())
        if name == "hook":
            hook_p.bind(*map(self.value, atoms), hook=_named(options["hook"], True))
        elif name == "store":
            if among(atoms, self.plan.useful):
                for atom, slope in zip(atoms[1:], self._load(equation), strict=True):
                    if among([atom], self.plan.useful):
                        self.add([atom], [_typed(_summed(slope, atom.aval.shape), atom)])
            if options["operation"] == "set":
                self._store(equation, [np.float32(0)] * len(atoms[1:]), "set")
        elif name == "load" and has_slope:
            self._store(equation, [*map(self.slope, equation.outvars)], "add")
        elif name == "across_tile" and has_slope:
            self.add(atoms, [across_tile(self.slope(equation.outvars[0]), "add")])
        else:
            inner = plans.inner_plans(equation, self.plan.varying, NONE, set(has_slope), self.plan.writes)
            if has_slope or any(plan.writes for plan in inner):
                self._pull_loop(equation, inner[0]) if name in LOOPS else self._pull_parts(equation, inner)

    def _pull_parts(self, equation: Any, inner: list[Plan]) -> None:
        both = zip(plans.parts(equation), inner, strict=True)
        reached = NONE.union(*(matching(plan.useful, part.inputs, part.given) for part, plan in both))
        closed_over = [*dict.fromkeys(among(equation.invars, reached))]
        results = among(equation.outvars, self.slopes.keys())

        def through(part: Part, plan: Plan, *index: Array) -> list[Any]:
            scope, outside = self.inside(part, plan, pushed=False), _Scope(self.plan)
            scope.values.update(zip(part.jaxpr.invars, index, strict=False))
            own = [part.jaxpr.outvars[equation.outvars.index(result)] for result in results]
            scope.add(own, [*map(self.slope, results)])
            scope.pull()
            for variable, atom in zip(part.inputs, part.given, strict=False):
                if variable in scope.slopes:
                    outside.add([atom], [scope.slopes[variable]])
            return [*map(outside.slope, closed_over)]

        self.add(closed_over, self._enter(equation, inner, through, ["add"] * len(closed_over)))

    def _pull_loop(self, equation: Any, whole: Plan) -> None:
        """Nothing can be stacked, so each turn works out its values again from the start."""
        body, varying = plans.parts(equation)[0], self.plan.varying
        carry, results = carried(equation, body.inputs), body.jaxpr.outvars
        given = plans.entering(equation, body, varying)
        plan = plans.planned(
            body.jaxpr, given, NONE, matching(whole.useful, carry, results), self.plan.writes
        )
        counters = _counters(body.jaxpr, carry)
        again = frozenset(among(carry, plan.needed)).difference(counters)
        turns = self._turns(equation, *plans.inner_plans(equation, varying, NONE, NONE, False))[0]
        moving, outside = among(body.inputs, whole.useful), dict(zip(body.inputs, body.given, strict=True))
        # Items that share values must take each turn together, however many each has.
        inside = plans.contents(equation)
        in_step = "across_tile" in inside and inside.isdisjoint({"each", "hook"})
        most = across_tile(turns, "max") if in_step else turns

        def back(k: Array, slopes: list[Any]) -> list[Any]:
            def pulled() -> list[Any]:
                for variable, slope in zip(moving, slopes, strict=True):
                    scope.add([results[carry.index(variable)] if variable in carry else variable], [slope])
                scope.pull()
                return [*map(scope.slope, moving)]

            turn, scope = most - 1 - k, self.inside(body, plan, pushed=False)
            if again:
                repeated = plans.turn_plan(equation, varying, again, NONE, False)
                scope.put(carry, *self._turns(equation, repeated, lax.min(turn, turns))[1:])
            for counter in among(counters, plan.needed):
                scope.values[counter] = _typed(
                    self.value(outside[counter]) + turn * counters[counter], counter
                )
            return either(turn < turns, pulled, lambda: slopes) if in_step else pulled()

        ends = dict(zip(carry, equation.outvars, strict=True))
        start = [self.slope(ends[own]) if own in ends else _zeros(own) for own in moving]
        self.add([outside[own] for own in moving], count(0, most, back, start))


def _picks(atoms: Sequence[Any], needed: plans.Variables, useful: plans.Variables) -> Picks:
    values, slopes = ([k for k, atom in enumerate(atoms) if atom in own] for own in (needed, useful))
    return values, slopes


def _counters(body: Any, carry: Sequence[Var]) -> dict[Var, int]:
    """The whole numbers to which each turn adds a constant."""
    sums = {own.outvars[0]: own.invars for own in body.eqns if own.primitive.name == "add"}
    terms = [sums[own] if among([own], sums.keys()) else (None, None) for own in body.outvars]
    return {
        own: int(b.val)
        for own, (a, b) in zip(carry, terms, strict=True)
        if a is own and isinstance(b, Literal) and b.aval.dtype.kind == "i" and not b.aval.shape  # type: ignore[attr-defined]
    }


def _bound(equation: Any, arguments: list[Any]) -> list[Any]:
    found = equation.primitive.bind(*arguments, **equation.primitive.get_bind_params(equation.params))
    return found if equation.primitive.multiple_results else [found]


def _precision(run: Run) -> AbstractContextManager[Any]:
    """JAX traces a custom rule only now, and it must see the default type that its function did."""
    wide = {np.dtype(np.float64), np.dtype(np.int64)}
    return jax.enable_x64(
        real_type() == np.float64 or any(wide & plans.contents(own) for own in run.equations)
    )


def _zeros(atom: Any) -> np.ndarray:
    like = getattr(atom, "aval", atom)
    return np.zeros(like.shape, like.dtype)


def _typed(array: Any, variable: Any) -> Any:
    """A kernel's loops and branches narrow the whole numbers that pass through them."""
    dtype = variable.aval.dtype
    return array if array.dtype == dtype else lax.convert_element_type(array, dtype)


def _summed(array: Array, shape: tuple[int, ...]) -> Array:
    """Undoes a broadcast."""
    sizes = (1,) * (array.ndim - len(shape)) + shape
    axes = tuple(axis for axis, size in enumerate(sizes) if size == 1)
    return array if array.shape == shape else array.sum(axes).reshape(shape)
