"""Loops that threads share give what one thread does, and what NumPy does."""

import jax.numpy as jnp
import numpy as np
import pytest

from cubicsim.kernel.compiling import Target, machine_code
from cubicsim.kernel.loops import Routine, append, count, each
from cubicsim.kernel.machines import NativeMachine
from cubicsim.kernel.tables import Space, real, whole
from cubicsim.kernel.threads import runtime_text

ITEMS, GROUPS, KEPT = Space("items"), Space("groups"), Space("kept")
GIVEN, DOUBLED = ITEMS.table("given", real()), ITEMS.table("doubled", real())
BOUNDS, TOTALS = GROUPS.table("bounds", whole(3)), GROUPS.table("totals", real(2))
LENGTH, INDEX, ROW = GROUPS.table("length", whole()), KEPT.table("index", whole()), KEPT.table("row", real(3))
ROUNDS = 200  # so that the helpers have come before the end


@pytest.fixture(autouse=True)
def nothing_kept(monkeypatch):
    """These routines' keys say nothing of their source."""
    monkeypatch.setattr("cubicsim.kernel.compiling._kept_at", lambda name: None)


def nested():
    def group(g):
        def item(i):
            DOUBLED[i] = 2 * GIVEN[i]
            return GIVEN[i], GIVEN[i]

        def keep(i):
            append(GIVEN[i] > 0, LENGTH, g, start, (INDEX, i), (ROW, jnp.stack([GIVEN[i]] * 3)))

        first, last, start = BOUNDS[g]
        TOTALS[g], LENGTH[g] = jnp.stack(each(ITEMS, first, last, item, "add", "max", grain=16)), 0
        each(ITEMS, first, last, keep, grain=16)

    count(0, ROUNDS, lambda _: each(GROUPS, 0, 5, group, grain=1))


def run(function, threads, given, bounds, room, checked=False):
    machine = NativeMachine({}, np.float32, checked, threads)
    machine.write(GIVEN, given)
    machine.write(BOUNDS, bounds)
    machine.reserve(KEPT, room)
    machine.run(Routine(function.__name__, function))
    return machine


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("room", [6400, 4800])  # the last group's list is then full
def test_sums_and_lists_do_not_depend_on_the_threads(seed, room):
    random = np.random.default_rng(seed)
    given, starts = random.normal(size=6400).astype(np.float32), np.array([0, 8, 48, 400, 4000])
    first = starts + random.integers(0, 8, 5)
    last = np.array([first[0], 40, 390, 3990, 6400]) - [0, *random.integers(0, 8, 4)]
    alone, *helped = (run(nested, n, given, np.column_stack([first, last, starts]), room) for n in (1, 2, 5))
    for machine in alone, *helped:
        np.testing.assert_array_equal(machine.read(TOTALS), alone.read(TOTALS))
        for g, (a, b, start) in enumerate(zip(first, last, starts, strict=True)):
            own, wanted = given[a:b], a + np.flatnonzero(given[a:b] > 0)
            totals = own.sum(dtype=float), own.max(initial=-np.inf)
            np.testing.assert_allclose(machine.read(TOTALS)[g], totals, atol=1e-3)
            np.testing.assert_array_equal(machine.read(DOUBLED)[a:b], 2 * own)
            assert machine.read(LENGTH)[g] == len(wanted)
            fitting = wanted[: room - start]
            np.testing.assert_array_equal(machine.read(INDEX)[start:][: len(fitting)], fitting)
            np.testing.assert_array_equal(machine.read(ROW)[start:][: len(fitting), 2], given[fitting])


def test_a_bad_index_in_any_chunk_is_reported():
    def late_fault():
        def item(i, turn):
            DOUBLED[i + jnp.where((turn == ROUNDS - 1) & (i == 6399), 1, 0)] = GIVEN[i]

        count(0, ROUNDS, lambda turn: each(ITEMS, 0, 6400, lambda i: item(i, turn), grain=16))

    with pytest.raises(IndexError, match=r"items\.doubled"):
        run(late_fault, 2, np.ones(6400), np.zeros((1, 3)), 8, checked=True)


@pytest.mark.parametrize(
    "triple", ["aarch64-unknown-linux-gnu", "arm64-apple-darwin", "x86_64-pc-windows-msvc"]
)
def test_the_helpers_code_is_emitted_for_other_processors(triple):
    assert b"deal" in machine_code(runtime_text(triple), Target(triple, "", ""))
