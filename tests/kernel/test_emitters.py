"""Both emitters against JAX's own evaluation."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import random_programs as rp

from cubicsim.kernel.compiling import Target, machine_code
from cubicsim.kernel.loops import Hook, Routine, across_tile, append, each
from cubicsim.kernel.machines import NativeMachine, Program, XlaMachine
from cubicsim.kernel.native import emitted
from cubicsim.kernel.tables import Space, real, whole, wide

FORMS = ["native", "checked", "xla"]
ITEMS, SHORT = Space("items"), Space("short")
GIVEN, INDEX = ITEMS.table("given", real(4)), ITEMS.table("index", whole())


@pytest.fixture(autouse=True)
def nothing_kept(monkeypatch):
    """These routines' keys say nothing of their source."""
    monkeypatch.setenv("CUBICSIM_CACHE_SIZE", "0")
    monkeypatch.setattr("cubicsim.kernel.compiling._kept_at", lambda name: None)
    monkeypatch.setattr("cubicsim.kernel.compiling._loaded", {})


def machine_for(form, function, dtype=np.float32, **hooks):
    program = Program(Routine("main", function), hooks)
    if form == "xla":
        return XlaMachine(program, dtype, jax.devices("cpu")[0])
    return NativeMachine(program, dtype, checked=form == "checked")


@pytest.mark.parametrize("seed", range(12))
def test_a_random_program_does_what_it_says(seed):
    given = rp.inputs(seed)
    reference = rp.Reference(given)
    rp.program(seed, reference)
    wanted = reference.tables
    for form in FORMS:
        machine = machine_for(form, partial(rp.program, seed, rp.KERNEL))
        machine.reserve(rp.FOUND, rp.LIST)
        for table, rows in given.items():
            machine.write(table, rows)
        machine.run()
        found = {table: machine.read(table, len(wanted[table])) for table in rp.WRITTEN}
        for table in set(rp.WRITTEN) - {rp.CLAIMED, rp.NARROW, rp.BROAD}:
            np.testing.assert_array_equal(found[table], wanted[table], f"{form}: {table.place.layout.name}")
        # Items of different loops take their turns in any order.
        claims = [sorted(zip(given[rp.INDEX] & 3, own[rp.CLAIMED], strict=True)) for own in (found, wanted)]
        assert claims[0] == claims[1]
        end = 3 + wanted[rp.LENGTH][0]
        listed = found[rp.NARROW][3:end]
        assert len(set(listed)) == len(listed)
        assert end > rp.LIST or set(listed) == set(wanted[rp.NARROW][3:end])
        np.testing.assert_array_equal(found[rp.BROAD][3:end], listed[:, None] + np.arange(3))


def mixture(x):
    """Each primitive that the native emitter takes, with a derivative."""
    matrix, k = jnp.outer(x, x[::-1]), (4 * x[0]).astype(jnp.int32)
    smooth = jax.grad(lambda x: jnp.sum(jnp.tanh(x[:3] * x[1:]) ** 3) + jnp.linalg.norm(x))(x)
    parts = [
        smooth,
        *(function(x) for function in (jnp.sin, jnp.cos, jnp.exp, jnp.floor, jnp.ceil, jnp.sign, jnp.square)),
        *(function(abs(x)) for function in (jnp.log, jnp.sqrt, jax.lax.rsqrt, lambda x: x**1.5 + x**-2)),
        jnp.arctan2(x, x[0]),
        jnp.arcsinh(x) + jnp.sinh(x) + jnp.expm1(x) + jnp.log1p(abs(x)) + jnp.round(3 * x),
        matrix.at[1].set(x)[np.array([3, 1]), 1:].ravel(),
        jnp.clip(x, -0.5, x[1]),
        jnp.matmul(matrix, x),
        jnp.einsum("ij,ik->ijk", matrix, matrix[:, :2])[1:3].T.ravel(),
        jnp.pad(x[::2], (1, 2)),
        jnp.stack([x[k & 3], x.max(), jnp.isfinite(x).all(), (x > 0).any()]),
        jnp.stack([k // (k & 3), k % 3, k >> 1, k << 2, ~k ^ 5, abs(k), jax.lax.div(k, k & 1)]),
        jax.lax.select_n(abs(k) % 3, x, -x, 0 * x),
        jnp.minimum(x, 0) + jnp.maximum(x[0], x),
    ]
    return jnp.concatenate([jnp.asarray(part, x.dtype) for part in parts])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("form", ["native", "xla"])
def test_primitives_have_their_values_and_hide_no_nan(form, dtype):
    given = np.random.default_rng(0).normal(size=(21, 4)).astype(dtype)
    given[3, 2], given[4, 1] = np.nan, np.inf
    with jax.enable_x64(dtype == np.float64):
        wanted = np.asarray(jax.jit(jax.vmap(mixture))(given))
    results = ITEMS.table("results", real(wanted.shape[1]))
    machine = machine_for(
        form, lambda: each(ITEMS, 0, 21, lambda i: results.add(i, mixture(GIVEN[i]))), dtype
    )
    machine.write(GIVEN, given)
    machine.run()
    rounding = 200 * np.finfo(dtype).eps
    np.testing.assert_allclose(machine.read(results, 21), wanted, rtol=rounding, atol=rounding)


class Sum(NamedTuple):
    rounded: jax.Array
    remainder: jax.Array


def test_native_arithmetic_is_as_written():
    sums, exact = ITEMS.table("sums", Sum(real(), real()), tiled=True), ITEMS.table("exact", wide())

    def two_sum(i):
        a, b = GIVEN[i][:2]
        moved = (a + b) - a
        sums.remainder[i], sums.rounded[i] = (a - ((a + b) - moved)) + (b - moved), a + b
        with jax.enable_x64(True):
            exact[i] = a.astype(np.float64) + b

    machine = machine_for("native", lambda: each(ITEMS, 0, 16, two_sum))
    machine.write(GIVEN, np.random.default_rng(0).normal(size=(16, 4)) * [1e3, 1e-2, 0, 0])
    machine.run()
    rounded, remainder = machine.read(sums)
    assert remainder.all()
    np.testing.assert_array_equal(rounded.astype(float) + remainder, machine.read(exact))


@pytest.mark.parametrize("form", FORMS)
def test_hooks_call_their_routines_in_turn_and_tiles_share_values(form):
    def scaling(factor):
        def scale(last):
            each(ITEMS, 2, last, lambda i: GIVEN.__setitem__(i, factor + across_tile(GIVEN[i], "add")))

        return Routine(f"scale {factor}", scale, 1)

    machine = machine_for(form, lambda: (Hook("used")(11), Hook("unused")()), used=[scaling(1), scaling(2)])
    machine.write(GIVEN, np.ones((16, 4)))
    machine.run()
    assert machine.read(GIVEN)[:, 0].tolist() == [1, 1, *[2 + 6 * 7] * 6, *[2 + 3 * 4] * 3, *[1] * 5]


@pytest.mark.parametrize("form", FORMS)
def test_a_full_list_counts_on_and_holds_its_first_items(form):
    length, narrow, broad = (
        ITEMS.table("length", whole()),
        SHORT.table("a", whole()),
        SHORT.table("b", real(4)),
    )
    machine = machine_for(
        form, lambda: each(ITEMS, 0, 4000, lambda i: append(i > 0, length, 0, 0, (narrow, i), (broad, i)))
    )
    machine.reserve(ITEMS, 4000)
    machine.run()
    assert machine.read(length)[0] == 3999
    assert machine.read(narrow).tolist() == machine.read(broad)[:, 3].tolist() == [*range(1, 9)]


@pytest.mark.parametrize("bad", [-1, 16, 1 << 30])
@pytest.mark.parametrize("use", [lambda i: GIVEN.add(0, GIVEN[i]), lambda i: GIVEN.lift(i, 1.0)])
def test_the_checked_mode_names_the_table_of_a_bad_index(use, bad):
    inner = Routine("inner", lambda: each(ITEMS, 0, 13, lambda i: use(INDEX[i])))
    machine = machine_for("checked", Hook("inner"), inner=[inner])
    machine.write(INDEX, [*range(13), bad, 0, 0])
    machine.run()  # that lane is off
    machine.write(INDEX, [bad])
    with pytest.raises(IndexError, match=r"items\.given"):
        machine.run()


def test_a_primitive_without_a_native_form_is_named_and_runs_through_xla():
    def spectra():
        each(ITEMS, 0, 1, lambda i: GIVEN.__setitem__(i, jnp.sort(GIVEN[i])))

    with pytest.raises(NotImplementedError, match="sort"):
        machine_for("native", spectra).run()
    machine = machine_for("xla", spectra)
    machine.write(GIVEN, [3, 1, 4, 2])
    machine.run()
    assert machine.read(GIVEN)[0].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("target", "architecture"),
    [
        (Target("x86_64-unknown-linux-gnu", "x86-64-v4", ""), 62),
        (Target("x86_64-unknown-linux-gnu", "x86-64-v3", ""), 62),
        (Target("aarch64-unknown-linux-gnu", "generic", "+neon"), 183),
    ],
)
def test_code_is_emitted_for_other_processors(target, architecture):
    text, _ = emitted(Routine("random", partial(rp.program, 1, rp.KERNEL)), np.float32, False)
    code = machine_code(text, target)
    assert code[:4] == b"\x7fELF" and int.from_bytes(code[18:20], "little") == architecture
