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
from cubicsim.kernel.machines import NativeMachine, XlaMachine
from cubicsim.kernel.native import can_be_emitted, emitted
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
    """With a call that runs the function on it."""
    if form == "xla":
        machine = XlaMachine(hooks, dtype, jax.devices("cpu")[0])
    else:
        machine = NativeMachine(hooks, dtype, checked=form == "checked")
    return machine, partial(machine.run, Routine("main", function))


@pytest.mark.parametrize("seed", range(12))
def test_a_random_program_does_what_it_says(seed, monkeypatch):
    if seed % 2:  # as for many bodies
        monkeypatch.setattr("cubicsim.kernel.xla._FEW", 0)
    given = rp.inputs(seed)
    reference = rp.Reference(given)
    rp.program(seed, reference)
    wanted = reference.tables
    for form in FORMS:
        machine, run = machine_for(form, partial(rp.program, seed, rp.KERNEL))
        machine.reserve(rp.FOUND, rp.LIST)
        for table, rows in given.items():
            machine.write(table, rows)
        run()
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


@jax.custom_vjp
def doubled(x):
    return 2 * x


doubled.defvjp(lambda x: (2 * x, None), lambda _, slope: (3 * slope,))


def energies(x):
    """What a user's function may hold, with its gradient."""
    lax, twice = jax.lax, np.array([0, 2, 0])
    k = (x > 0).sum() + (x[0] > 1)  # which may be past the end

    def smooth(x):
        matrix, inside = jnp.outer(x, x + 1), 0.9 * jnp.tanh(x)
        parts = [
            lax.fori_loop(0, 3, lambda j, y: y.at[j].add(jnp.sin(y[j + 1])), x),
            lax.scan(lambda total, own: (total * own + x[0], total), x[1], x, reverse=True)[1],
            lax.cond(x[0] > 0, jnp.sin, lambda y: y * np.arange(4, dtype=y.dtype), x),
            lax.switch(k, [jnp.cos, jnp.square, jnp.negative], x),
            doubled(x) + jax.checkpoint(lambda y: jnp.sin(y) * y)(x) + lax.optimization_barrier(x),
            x.at[twice].add(x[1:]) + x.at[1].mul(x[2]) + x.at[twice[:2]].set(x[2:]) + x.at[k].set(x[0]),
            matrix[twice, 1:] + matrix.at[:, twice].add(x[:3])[1:, :3],
            jnp.take_along_axis(matrix, jnp.argmax(matrix, 1)[:, None], 1),
            x.at[k + twice].get(mode="fill", fill_value=2),
            lax.dynamic_update_slice(matrix, matrix[:2, :3], (k - 1, k)),
            jnp.cumsum(matrix, 1) + lax.cumsum(x, reverse=True) + jnp.prod(x),
            lax.pad(x, x[0], [(-1, 2, 1)]),
            *(own(inside) for own in (jnp.tan, jnp.arcsin, jnp.arccos, jnp.arctanh)),
            *(own(x) for own in (jax.nn.sigmoid, jnp.arctan, jnp.cosh, jnp.cbrt, jnp.exp2)),
            jnp.arccosh(2 + x * x) + lax.erf(lax.stop_gradient(x)),  # whose slope may work on bits
        ]
        return jnp.concatenate([part.ravel() for part in parts])

    whole = [jnp.argmin(x), jnp.argmax(x > 0), jnp.maximum(x[0] > 0, x[1] > 0)]
    x = jnp.where(jnp.isfinite(x), x, 0.5)
    values, pullback = jax.vjp(smooth, x)
    return jnp.concatenate([values, *pullback(jnp.cos(values) / 16), jnp.array(whole, x.dtype)])


def test_it_is_known_beforehand_what_can_be_emitted():
    x = np.ones(4, np.float32)
    assert can_be_emitted(lambda own, k: own["x"][k] * jnp.cumsum(own["x"]), {"x": x}, 1)
    for function in (jnp.sort, lambda x: x.astype(np.uint32) // 3, lambda x: x.at[0].apply(jnp.sin)):
        assert not can_be_emitted(function, x)
    assert not can_be_emitted(lambda x: x * jax.random.normal(jax.random.key(0)), x)
    assert not can_be_emitted(lambda x: jax.debug.print("{}", x), x)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("form", ["native", "xla"])
@pytest.mark.parametrize("function", [mixture, energies])
def test_primitives_have_their_values_and_hide_no_nan(function, form, dtype):
    given = np.random.default_rng(0).normal(size=(21, 4)).astype(dtype)
    given[3, 2], given[4, 1] = np.nan, np.inf
    with jax.enable_x64(dtype == np.float64):
        wanted = np.asarray(jax.jit(jax.vmap(function))(given))
    results = ITEMS.table("results", real(wanted.shape[1]))
    machine, run = machine_for(
        form, lambda: each(ITEMS, 0, 21, lambda i: results.add(i, function(GIVEN[i]))), dtype
    )
    machine.write(GIVEN, given)
    run()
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

    machine, run = machine_for("native", lambda: each(ITEMS, 0, 16, two_sum))
    machine.write(GIVEN, np.random.default_rng(0).normal(size=(16, 4)) * [1e3, 1e-2, 0, 0])
    run()
    rounded, remainder = machine.read(sums)
    assert remainder.all()
    np.testing.assert_array_equal(rounded.astype(float) + remainder, machine.read(exact))


@pytest.mark.parametrize("form", FORMS)
def test_hooks_call_their_routines_in_turn_and_tiles_share_values(form):
    def scaling(factor):
        def scale(last):
            each(ITEMS, 2, last, lambda i: GIVEN.__setitem__(i, factor + across_tile(GIVEN[i], "add")))

        return Routine(f"scale {factor}", scale, 1)

    machine, run = machine_for(
        form, lambda: (Hook("used")(11), Hook("unused")()), used=[scaling(1), scaling(2)]
    )
    machine.write(GIVEN, np.ones((16, 4)))
    run()
    assert machine.read(GIVEN)[:, 0].tolist() == [1, 1, *[2 + 6 * 7] * 6, *[2 + 3 * 4] * 3, *[1] * 5]


@pytest.mark.parametrize("form", FORMS)
def test_a_full_list_counts_on_and_holds_its_first_items(form):
    length, narrow, broad = (
        ITEMS.table("length", whole()),
        SHORT.table("a", whole()),
        SHORT.table("b", real(4)),
    )
    machine, run = machine_for(
        form, lambda: each(ITEMS, 0, 4000, lambda i: append(i > 0, length, 0, 0, (narrow, i), (broad, i)))
    )
    machine.reserve(ITEMS, 4000)
    run()
    assert machine.read(length)[0] == 3999
    assert machine.read(narrow).tolist() == machine.read(broad)[:, 3].tolist() == [*range(1, 9)]


@pytest.mark.parametrize("bad", [-1, 16, 1 << 30])
@pytest.mark.parametrize("use", [lambda i: GIVEN.add(0, GIVEN[i]), lambda i: GIVEN.lift(i, 1.0)])
def test_the_checked_mode_names_the_table_of_a_bad_index(use, bad):
    inner = Routine("inner", lambda: each(ITEMS, 0, 13, lambda i: use(INDEX[i])))
    machine, run = machine_for("checked", Hook("inner"), inner=[inner])
    machine.write(INDEX, [*range(13), bad, 0, 0])
    run()  # that lane is off
    machine.write(INDEX, [bad])
    with pytest.raises(IndexError, match=r"items\.given"):
        run()


def test_a_primitive_without_a_native_form_is_named_and_runs_through_xla():
    def spectra():
        each(ITEMS, 0, 1, lambda i: GIVEN.__setitem__(i, jnp.sort(GIVEN[i])))

    with pytest.raises(NotImplementedError, match="sort"):
        machine_for("native", spectra)[1]()
    machine, run = machine_for("xla", spectra)
    machine.write(GIVEN, [3, 1, 4, 2])
    run()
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
