"""Derivative routines against central differences, and each mode against the other."""

import random
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from cubicsim.kernel.derivatives import derivative, derivative_hooks, is_differentiating
from cubicsim.kernel.loops import (
    Hook,
    Routine,
    across_tile,
    append,
    claim,
    count,
    each,
    either,
    equations,
    repeat,
    traced,
    when,
)
from cubicsim.kernel.machines import NativeMachine, XlaMachine
from cubicsim.kernel.tables import Space, real, whole, wide

ROWS = 16
ITEMS, GROUPS = Space("items"), Space("groups")


class Row(NamedTuple):
    size: jax.Array
    block: jax.Array


X = ITEMS.table("x", real(3), varies=True)
ROW = ITEMS.table("row", Row(real(), real(2, 3)), tiled=True, varies=True)
OWN = ITEMS.table("own", Row(real(), real(2, 3)), varies=True)
SUMS, EXACT = ITEMS.table("sums", real(3), varies=True), ITEMS.table("exact", wide(3), varies=True)
TOTAL = ITEMS.table("total", real(), varies=True)
FIXED, INDEX = ITEMS.table("fixed", real()), ITEMS.table("index", whole())
VARYING = [X, ROW.size, ROW.block, OWN.size, OWN.block, SUMS, EXACT, TOTAL]
INNER = Hook("inner")


@pytest.fixture(autouse=True)
def nothing_kept(monkeypatch):
    """These routines' keys say nothing of their source."""
    monkeypatch.setattr("cubicsim.kernel.compiling._kept_at", lambda name: None)
    monkeypatch.setattr("cubicsim.kernel.compiling._loaded", {})


def machine_for(form, hooks, dtype):
    if form == "xla":
        return XlaMachine(hooks, dtype, jax.devices("cpu")[0])
    return NativeMachine(hooks, dtype, checked=True)


def check(function, forms=("native", "xla"), dtype=np.float64, **hooks):
    rng, main = np.random.default_rng(0), Routine("main", function)
    point, change, weights = (
        [rng.normal(size=(ROWS, *table.place.shapes[0])) for table in VARYING] for _ in range(3)
    )
    fixed, index = rng.normal(size=ROWS), rng.integers(0, ROWS, ROWS)

    def run(machine, routine, values, slopes=()):
        given = [*zip(VARYING, values, strict=True), (FIXED, fixed), (INDEX, index)]
        for table, rows in [*given, *zip([own.derivative for own in VARYING], slopes, strict=False)]:
            machine.write(table, rows)
        before = [machine.read(table).copy() for table, _ in given]
        machine.run(routine)
        if slopes:
            for (table, _), rows in zip(given, before, strict=True):
                np.testing.assert_array_equal(machine.read(table), rows)
        return flat(machine.read(own.derivative if slopes else own, ROWS) for own in VARYING)

    def flat(arrays):
        return np.concatenate([own.ravel() for own in arrays])

    primal, step = machine_for("native", hooks, np.float64), 1e-6
    ends = [
        run(primal, main, [x + h * dx for x, dx in zip(point, change, strict=True)]) for h in (step, -step)
    ]
    rounding = 1e-11 if dtype == np.float64 else 1e-4
    for form in forms:
        pushed, pulled = (
            run(machine_for(form, derivative_hooks(hooks, back), dtype), derivative(main, back), point, own)
            for back, own in ((False, change), (True, weights))
        )
        near = max(rounding, 1e-6)
        np.testing.assert_allclose(pushed, (ends[0] - ends[1]) / (2 * step), rtol=near, atol=near)
        assert pulled @ flat(change) == pytest.approx(pushed @ flat(weights), rel=rounding)


def number(place, i, scale, depth):
    rng = random.Random(place)
    if not depth:
        row = rng.choice([i, INDEX[i], INDEX[i] & 1, 5])
        return rng.choice(
            [
                lambda: X[row][1] * scale,
                lambda: ROW.size[row] * FIXED[i],
                lambda: jnp.sin(ROW[row].block).sum(),
                lambda: X[row] @ ROW.block[i][0],
            ]
        )()
    a, b = number(place + "a", i, scale, depth - 1), partial(number, place + "b", i, scale, depth - 1)
    return rng.choice(
        [
            lambda: jnp.tanh(a * b()),
            lambda: either(a > 0, lambda: a * b(), lambda: FIXED[i] + scale),
            lambda: count(0, INDEX[i] & 3, lambda k, total: total + k * b(), a),
            lambda: repeat(
                lambda now: now[0] < INDEX[i] % 4,
                lambda now: (now[0] + 1, now[2], jnp.sin(now[1] * b())),
                (0, 1.0, a),
            )[1],
        ]
    )()


def statement(place, i, scale, depth):
    rng, value = random.Random(place), number(place + "v", i, scale, 1)
    inner = partial(statement, place + "s", i, scale, depth - 1)
    choices = [
        lambda: OWN.__setitem__(i, Row(value, value * X[i])),
        lambda: OWN.block.add(i, (value * X[i][:2])[:, None]),
        lambda: OWN.size.__setitem__(i, 0.5 * OWN.size[i] + value),
        lambda: SUMS.add(rng.choice([INDEX[i], 3]), value),
        lambda: when(value > 0, inner),
        lambda: count(0, INDEX[i] % 3, lambda _: inner()),
    ]
    rng.choice(choices[: 6 if depth else 4])()


@pytest.mark.parametrize("seed", range(4))
def test_a_random_program(seed):
    def group(g):
        def item(i):
            for line in range(3):
                statement(f"{seed}/{line}", i, scale, 2)
            return number(f"{seed}/r", i, scale, 2), FIXED[i]

        scale = jnp.cos(X[g][0])
        total, most = each(ITEMS, 5 * g + 1, 5 * g + 6, item, "add", "max")
        when(g != 1, lambda: INNER(g))
        return jnp.sin(total) * most

    def first(g):
        TOTAL[g] = X[g].prod() + 2 * TOTAL[g]

    def second(g):
        TOTAL[g] = 3 * TOTAL[g] + ROW.size[g] ** 2

    check(
        lambda: TOTAL.add(9, each(GROUPS, 0, 3, group, "add")),
        ["native", "xla"][: 1 + seed % 2],
        inner=[Routine("first", first, 1), Routine("second", second, 1)],
    )


@jax.custom_jvp
def halved(x):
    return lax.stop_gradient(x) / 2


halved.defjvp(lambda point, change: (halved(*point), change[0] * jnp.full(3, np.float64(0.5))))


@jax.jit
def shrunk(x):
    def loop():
        return lax.while_loop(
            lambda now: now[1] @ now[1] > 0.5, lambda now: (now[0] + 1, 0.7 * jnp.sin(now[1])), (0, x)
        )

    turns, x = lax.cond(x[0] > -1, loop, lambda: (3, x * x))
    return turns * x


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_jax_s_own_loops_and_rules_and_wide_numbers(dtype):
    def item(i):
        x = X[i]
        looped = lax.fori_loop(0, 3, lambda k, y: y.at[k].add(jnp.sin(y[k - 1])), x)
        SUMS[i] = halved(x) * looped + shrunk(x)
        with jax.enable_x64(True):
            EXACT.add(
                INDEX[i], either(x[0] > 0, lambda: jnp.sin(x.astype(np.float64)) * ROW.size[i], lambda: 0)
            )
        EXACT.add(i, x)

    check(lambda: each(ITEMS, 0, 13, item), dtype=dtype)


def test_tiles_share_values_in_loops_of_unequal_length():
    def item(i):
        SUMS[i] = count(0, INDEX[i] & 3, lambda _, x: jnp.sin(x + across_tile(x * X[i], "add")), X[i])

    check(lambda: each(ITEMS, 1, 14, item))


def test_a_branch_that_is_not_taken_reads_nothing():
    def item(i):
        row = jnp.where(INDEX[i] > 7, i, 1 << 20)
        TOTAL[i] = either(row < ROWS, lambda: jnp.sqrt(X[row] @ X[row]), lambda: 1.0)

    check(lambda: each(ITEMS, 0, ROWS, item))


def names_in(function, reverse):
    jaxpr = traced(derivative(Routine("main", function), reverse).function)[0]
    return [equation.primitive.name for equation in equations(jaxpr)]


@pytest.mark.parametrize("reverse", [False, True])
def test_what_reaches_no_derivative_is_left_out(reverse):
    def item(i):
        FIXED[claim(INDEX, 0)] = jnp.exp(X[i][0])
        append(True, INDEX, 0, 0, (FIXED, X[i][0]))
        SUMS.add(i, lax.stop_gradient(X[i]) + across_tile(X[i], "max"))
        return X[i][0]

    assert not names_in(lambda: TOTAL.add(0, each(ITEMS, 0, 8, item, "min")), reverse)


def test_a_running_total_is_not_worked_out_again():
    names = names_in(lambda: TOTAL.add(0, count(0, INDEX[0], lambda k, own: own + X[k][0] ** 2, 0.0)), True)
    assert names.count("repeat") == 2  # one counts the turns, and one takes them back


@pytest.mark.parametrize(
    "function",
    [
        lambda: TOTAL.lower(0, X[0][0]),
        lambda: append(True, INDEX, 0, 0, (SUMS, X[0])),
        lambda: SUMS.add(claim(INDEX, 0), X[0]),
    ],
)
def test_what_has_no_derivative_is_refused(function):
    with pytest.raises(NotImplementedError):
        names_in(function, True)


def test_a_routine_knows_when_it_is_differentiated_and_unused_hooks_are_not_traced():
    seen = []
    main = Routine("main", lambda: seen.append(is_differentiating()))
    assert derivative(main, True) is derivative(main, reverse=True)
    for routine in (main, derivative(main, True)):
        machine_for("xla", {"unused": [main]}, np.float32).run(routine)
    assert seen == [False, True]
