"""Seeded random kernels, and what they mean: Python's own loops around JAX's evaluation of each operation.

Their numbers are small and whole, so that no order of summation and no fused product changes a bit.
"""

import random
from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np

from cubicsim.kernel import loops
from cubicsim.kernel.tables import Space, real, whole

ROWS, GROUPS, LIST = 40, 5, 24
ITEMS, GROUP, FOUND = Space("items"), Space("groups"), Space("found")
FORMS = [(width, tiled) for width in (1, 2, 3, 4, 9) for tiled in (False, True)]


def tables_of(name):
    return [ITEMS.table(f"{name}{width}{tiled}", real(width), tiled) for width, tiled in FORMS]


GIVEN, OWN, SUMS, LEAST = map(tables_of, ("given", "own", "sums", "least"))
INDEX, COUNTERS, CLAIMED = (ITEMS.table(name, whole()) for name in ("index", "counters", "claimed"))
SPANS, TOTALS = GROUP.table("spans", whole(2)), GROUP.table("totals", real(3))
LENGTH, NARROW, BROAD = (
    GROUP.table("length", whole()),
    FOUND.table("narrow", whole()),
    FOUND.table("broad", real(3)),
)
WRITTEN = [*OWN, *SUMS, *LEAST, COUNTERS, CLAIMED, TOTALS, LENGTH, NARROW, BROAD]
KERNEL = SimpleNamespace(**vars(loops), table=lambda table: table)


def inputs(seed):
    rng = np.random.default_rng(seed)
    given = {table: rng.integers(-4, 5, (ROWS, *table.place.shapes[0])) for table in GIVEN}
    ends = np.sort(rng.integers(0, ROWS + 1, 2 * GROUPS)).reshape(-1, 2)  # ragged, and some empty
    return given | {INDEX: rng.integers(0, ROWS, ROWS), SPANS: rng.permutation(ends)}


def program(seed, k):
    """`k` is `KERNEL`, or a `Reference`. Each choice follows from its place in the program alone."""

    def row(rng, i):
        picked = k.table(INDEX)[i]
        return rng.choice([i, picked, picked & 3, (i >> 3) * 8, (i & 7) + 8, (i + 3) % ROWS, 5])

    def number(place, i, depth):
        rng = random.Random(f"{seed}/{place}")
        if not depth:
            return rng.choice([jnp.sum, jnp.min, lambda x: x[-1]])(k.table(rng.choice(GIVEN))[row(rng, i)])
        a, kind = number(place + "a", i, depth - 1), rng.randrange(5)

        def b():
            return number(place + "b", i, depth - 1)

        if kind == 0:
            return rng.choice([jnp.add, jnp.subtract, jnp.maximum, lambda a, b: a * b % 7])(a, b())
        if kind == 1:
            return jnp.where(a > 0, b(), -a)
        if kind == 2:
            return k.either(a > 0, b, lambda: a - 1)
        if kind == 3:
            return k.repeat(lambda now: now[0] < a % 4, lambda now: (now[0] + 1, now[1] + b()), (0, 0.0))[1]
        return k.count(0, 2, lambda turn, total: total + turn * b(), a)

    def statements(place, i, depth):
        for line in range(3):
            statement(f"{place}{line}", i, depth)

    def statement(place, i, depth):
        rng = random.Random(f"{seed}/{place}")
        value, form = number(place + "v", i, 2), rng.randrange(len(FORMS))
        values, kind = value + np.arange(FORMS[form][0]), rng.randrange(5 if depth else 3)
        if kind == 0:
            k.table(OWN[form])[i] = values
        elif kind == 1:
            k.table(SUMS[form]).add(row(rng, i), values)
        elif kind == 2:
            k.table(LEAST[form]).lower(row(rng, i), values)
        elif kind == 3:
            k.when(value > 0, lambda: statements(place, i, depth - 1))
        else:
            k.count(0, jnp.int32(value) % 3, lambda _: statement(place + "c", i, depth - 1))

    def item(i):
        statements("s", i, 2)
        value = number("r", i, 1)
        lists = (k.table(NARROW), i), (k.table(BROAD), i + np.arange(3.0))
        k.append(value > 0, k.table(LENGTH), 0, 3, *lists)
        k.table(CLAIMED)[i] = k.claim(k.table(COUNTERS), k.table(INDEX)[i] & 3, 2)
        return value, value, i

    def group(g):
        def work():
            first, last = k.table(SPANS)[g]
            total, least, latest = k.each(ITEMS, first, last, item, "add", "min", "max")
            k.table(TOTALS).add(g, jnp.stack([total, jnp.minimum(least, 99), jnp.maximum(latest, -1)]))
            return total

        return k.either(g != seed % GROUPS, work, lambda: 1.0)

    if seed % 3:
        k.table(TOTALS)[GROUPS] = k.each(GROUP, 0, GROUPS, group, "add")
    else:
        group(seed % 2 + 1)


class Rows:
    def __init__(self, rows):
        self.rows = rows

    def __getitem__(self, i):
        return jnp.asarray(self.rows[int(i)])

    def __setitem__(self, i, row):
        self.rows[int(i)] = row

    def add(self, i, row):
        self.rows[int(i)] += np.asarray(row)

    def lower(self, i, row):
        self.rows[int(i)] = np.minimum(self.rows[int(i)], row)


class Reference:
    def __init__(self, given):
        lengths = {"items": ROWS, "groups": 8, "found": LIST}
        self.tables = {}
        for table in [*given, *WRITTEN]:
            layout = table.place.layout
            dtype = np.int32 if layout.kind == "whole" else np.float32
            rows = self.tables[table] = np.zeros((lengths[layout.space], *table.place.shapes[0]), dtype)
            if table in given:
                rows[: len(given[table])] = given[table]

    def table(self, table):
        return Rows(self.tables[table])

    def each(self, space, first, last, body, *reductions):
        found = np.reshape([body(i) for i in range(int(first), int(last))], (-1, len(reductions)))
        joins = {"add": (np.sum, 0), "min": (np.min, np.inf), "max": (np.max, -np.inf)}
        totals = [
            joins[name][0](own, initial=joins[name][1]) for name, own in zip(reductions, found.T, strict=True)
        ]
        return totals[0] if len(totals) == 1 else totals

    def when(self, condition, body):
        return condition and body()

    def either(self, condition, body, otherwise):
        return body() if condition else otherwise()

    def repeat(self, going, body, now):
        while going(now):
            now = body(now)
        return now

    def count(self, first, last, body, now=None):
        for turn in range(first, int(last)):
            now = (body(turn), None)[1] if now is None else body(turn, now)
        return now

    def claim(self, counter, row, amount):
        counter.add(row, amount)
        return counter[row] - amount

    def append(self, condition, counter, row, start, *rows):
        if condition and (place := start + self.claim(counter, row, 1)) < LIST:
            for table, own in rows:
                table[place] = own
