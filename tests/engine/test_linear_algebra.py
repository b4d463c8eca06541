from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from cubicsim.collision.islands import connected
from cubicsim.collision.lookup import Lookup
from cubicsim.linalg import cg, gcr
from cubicsim.linalg.angles import arctan2
from cubicsim.linalg.double_float import DoubleFloat, split
from cubicsim.linalg.indexing import (
    BLOCK,
    NOWHERE,
    add_rows,
    add_vectors,
    take,
    take_rows,
    vector_rows,
    vector_sums,
    vectors_in,
)
from cubicsim.linalg.partition import Partition
from cubicsim.linalg.ragged import Ragged, pack_bits, set_bits
from cubicsim.linalg.schwarz import COARSE_WEIGHT, Levels
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components


def test_set_bits_lists_them_in_order_and_counts_past_its_capacity():
    listed = jax.jit(lambda mask, words: set_bits(pack_bits(mask), words, Ragged(words, 576, 288)))
    rng = np.random.default_rng(0)
    for share, words in [(0, 640), (0.001, 640), (0.02, 640), (0.5, 20), (0.5, 640), (1, 18)]:
        mask = rng.random(640 * 32) < share
        expected = np.flatnonzero(mask[: 32 * words])
        positions, count = listed(mask, words)
        assert count == len(expected)
        np.testing.assert_array_equal(positions[: len(expected)], expected[:576])


def test_a_lookup_finds_its_items_and_no_others():
    rng = np.random.default_rng(0)
    keys = rng.permutation(np.indices((12,) * 4, np.int32).reshape(4, -1), axis=1)
    capacity, length = 9216, 2000  # about 30 pairs of these share a place in the first table
    wanted = rng.random(capacity) < 0.9
    find = jax.jit(
        lambda keys: Lookup.of(keys[:, :capacity], jnp.asarray(wanted), Ragged(length, capacity, 288)).find(
            keys
        )
    )
    expected = np.full(keys.shape[1], -1)
    expected[:length] = np.where(wanted[:length], np.arange(length), -1)
    np.testing.assert_array_equal(find(keys), expected)


def test_gathers_and_scatters_agree_with_numpy():
    rng = np.random.default_rng(0)
    values, index = rng.normal(size=(2, 3, 50)).astype(np.float32), rng.integers(0, 50, (4, 7), np.int32)
    np.testing.assert_array_equal(jax.jit(take)(values, index), values[..., index])
    np.testing.assert_array_equal(jax.jit(take)(values > 0, index), values[..., index] > 0)
    np.testing.assert_array_equal(jax.jit(take_rows)(values.T, index), values.T[index])

    vectors, expected = rng.normal(size=(3, 4, 7)).astype(np.float32), np.zeros((50, 3))
    np.add.at(expected, index, np.moveaxis(vectors, 0, -1))
    sums = jax.jit(add_vectors)(vector_sums(30, np.float32), index, vectors)  # which drops the rest
    np.testing.assert_allclose(vectors_in(sums), expected[:30].T, atol=1e-6)


def test_arctan2_has_the_precision_of_float32_all_round_and_near_zero():
    angles = np.concatenate([np.linspace(-3.1415, 3.1415, 4001), np.geomspace(1e-20, 0.5, 200)])
    y, x = np.float32([7 * np.sin(angles), 7 * np.cos(angles)])
    exact = np.arctan2(np.float64(y), np.float64(x))
    np.testing.assert_allclose(jax.jit(arctan2)(y, x), exact, rtol=3e-7, atol=0)
    slopes = jax.vmap(jax.grad(arctan2, (0, 1)))(y, x)
    np.testing.assert_allclose(slopes, [x / 49, -y / 49], atol=1e-7)
    assert arctan2(jnp.float32(0), jnp.float32(0)) == 0


def test_double_float_sums_keep_their_digits_when_an_operand_is_a_constant():
    start = split([1000.123456789], np.float32)
    moved = jax.jit(lambda shift: DoubleFloat(*map(jnp.asarray, start)).shifted(shift).normalised())(
        np.float32([1e-3])
    )
    assert np.float64(moved.value[0]) + np.float64(moved.remainder[0]) == pytest.approx(
        1000.124456789, abs=1e-9
    )


@pytest.mark.parametrize("capacity", [24, 64])
def test_schwarz_sums_exact_solves_of_each_level(capacity):
    nodes, rng = 24, np.random.default_rng(0)
    factor = rng.normal(size=(3 * nodes, 3 * nodes))
    dense = factor @ factor.T + 10 * np.eye(3 * nodes)
    blocks = dense.reshape(3, nodes, 3, nodes).swapaxes(1, 2).astype(np.float32)
    row, column = np.triu_indices(nodes, 1)
    residual = rng.normal(size=(3, nodes))

    @jax.jit
    def precondition(residual):
        rows = Ragged(jnp.int32(nodes), capacity, 24 if capacity == nodes else 16, whole=capacity == nodes)
        levels, spare = Levels(rows, 2, jnp.int32(2)), ((0, 0), (0, capacity - nodes))
        entries, inverses = levels.buffers(np.float32)
        diagonal = jnp.pad(blocks[:, :, range(nodes), range(nodes)].reshape(9, -1), spare)
        diagonal = jnp.pad(diagonal.T, ((0, 0), (0, BLOCK - 9)))
        entries = levels.on_diagonal(entries, lambda span: span.view(diagonal, 0))
        places = levels.places(jnp.asarray(row), jnp.asarray(column))
        entries = add_rows(entries, places, jnp.asarray(blocks[:, :, row, column]).reshape(9, -1))
        labels = jnp.where(jnp.arange(capacity // 4) < nodes // 4, 0, NOWHERE)
        inverses = levels.invert(
            levels.coarsened(entries), inverses, levels.used(labels, jnp.full_like(labels, 2))
        )
        rows = vector_rows(jnp.pad(residual, spare), jnp.float32(0)).ravel()
        result = levels.apply(inverses, jnp.ones_like(rows), rows, jnp.zeros_like(rows))
        return vectors_in(result.reshape(-1, 4))[:, :nodes]

    spaces = [np.kron(np.eye(3), np.eye(nodes)[:, first : first + 8]) for first in (0, 8, 16)]
    spaces.append(np.kron(np.eye(3), np.repeat(np.eye(3), 8, axis=0)))
    expected = sum(
        weight * space @ np.linalg.solve(space.T @ dense @ space, space.T @ residual.ravel())
        for weight, space in zip((1, 1, 1, COARSE_WEIGHT), spaces, strict=True)
    )
    np.testing.assert_allclose(np.ravel(precondition(residual)), expected, atol=1e-5)


@partial(jax.jit, static_argnames=("a_turn", "by_island"))
def solved(values, labels, **options):
    """Of a diagonal matrix on 32 nodes, in chunks of 8, with ones on the right."""
    partition = Partition(Ragged(jnp.int32(32), 32, 8), labels, 2)
    equations = cg.Equations(
        partition, jnp.ones(128), values, lambda nodes, x, sums: sums, lambda nodes, residual, _: residual
    )
    return cg.solve(equations._replace(**options), jnp.ones(128), cg.Goal(1e-6), 100)


def test_cg_solves_and_its_coefficients_give_the_condition_number():
    values, labels = np.linspace(1, 20, 128, dtype=np.float32), np.zeros(8, np.int32)
    solution = solved(values, labels)
    assert solution.converged[0]
    np.testing.assert_allclose(solution.x, 1 / values, atol=1e-5)
    assert cg.condition_number(np.asarray(solution.coefficients)) == pytest.approx(20, rel=0.02)
    assert solved(-values, labels).broke_down


@pytest.mark.parametrize("quads", [2, 3], ids=["in a chunk of its own", "in a shared chunk"])
def test_an_islands_solution_does_not_depend_on_another_island(quads):
    labels, own = np.int32(np.arange(8) >= quads), np.linspace(1, 5, 16 * quads)
    beside_easy, beside_hard = (
        solved(np.float32([*own, *np.geomspace(1, spread, 128 - len(own))]), labels) for spread in (1, 1e6)
    )
    assert beside_easy.converged.all() and list(beside_hard.converged) == [True, False]
    np.testing.assert_array_equal(beside_easy.x[: len(own)], beside_hard.x[: len(own)])
    np.testing.assert_allclose(beside_hard.x[: len(own)], 1 / own, atol=1e-5)


def test_cg_as_a_gpu_runs_it_counts_and_solves_the_same():
    values, labels = np.geomspace(1, 20, 128, dtype=np.float32), np.int32(np.arange(8) >= 2)
    plain, apart = solved(values, labels), solved(values, labels, by_island=True)
    several = solved(values, labels, a_turn=4)
    np.testing.assert_allclose(several.x, 1 / values, atol=1e-5)
    assert several.converged.all() and abs(several.iterations - plain.iterations) <= 1
    assert apart.iterations[0] < apart.iterations[1] == plain.iterations
    np.testing.assert_allclose(several.coefficients[:, :6], plain.coefficients[:, :6], rtol=1e-3)


def test_a_list_skips_only_chunks_that_nothing_wanted_reaches():
    @jax.jit
    def visited(keys, wanted):
        listed = Ragged(jnp.int32(90), 128, 8).reaching(wanted, lambda index: take(keys, index))
        return listed.fold(lambda span, seen: span.write(seen, span.used), jnp.zeros(128, bool))

    rng = np.random.default_rng(0)
    for share in (0, 0.05, 0.3, 1):
        keys, wanted = np.sort(rng.integers(0, 40, 128, np.int32)), rng.random(40) < share
        chunks = [keys[first : min(first + 8, 90)] for first in range(0, 90, 8)]
        expected = np.repeat([wanted[chunk[0] : chunk[-1] + 1].any() for chunk in chunks], 8)[:90]
        np.testing.assert_array_equal(np.flatnonzero(visited(keys, wanted)), np.flatnonzero(expected))


def test_connected_components_agree_with_scipy():
    @jax.jit
    def labelled(ends, length):
        return connected(jnp.arange(200, dtype=jnp.int32), Ragged(length, 256, 32), lambda s: s.view(ends))

    rng = np.random.default_rng(0)
    chain = np.resize(rng.permutation(200), 257)
    for ends, length in [(rng.integers(0, 200, (2, 256)), 110), (np.stack([chain[:-1], chain[1:]]), 199)]:
        graph = coo_array((np.ones(length), tuple(ends[:, :length])), (200, 200))
        parts = connected_components(graph, directed=False)[1]
        first = np.unique(parts, return_index=True)[1]
        np.testing.assert_array_equal(labelled(np.int32(ends), length), first[parts])


def test_gcr_solves_what_is_not_symmetric_and_says_when_it_has_not():
    rng = np.random.default_rng(0)
    matrix, rhs = np.eye(30) + 0.1 * rng.normal(size=(30, 30)), rng.normal(size=(3, 10))

    @jax.jit
    def solve(limit):
        return gcr.solve(
            lambda x: jnp.sum(matrix * x.ravel(), 1).reshape(3, 10),
            lambda r: r,
            lambda r: r,
            jnp.asarray(rhs),
            1e-5,
            limit,
        )

    x, converged = solve(100)
    assert converged and not solve(3)[1]
    np.testing.assert_allclose(np.ravel(x), np.linalg.solve(matrix, rhs.ravel()), atol=1e-3)


def test_gcr_solves_within_a_subspace_when_its_directions_nearly_coincide():
    rng = np.random.default_rng(0)
    basis = np.linalg.qr(rng.normal(size=(12, 12)))[0][:, :6]
    small, rhs = np.eye(6) + 0.1 * rng.normal(size=(6, 6)), rng.normal(size=6)
    small[0, 1:] += 1000  # as friction couples a stiff normal to a soft tangent
    matrix, projector = (jnp.asarray(basis @ a @ basis.T, jnp.float32) for a in (small, np.eye(6)))

    def project(x):
        return projector @ x

    x, converged = gcr.solve(lambda x: matrix @ x, project, project, jnp.asarray(basis @ rhs), 1e-5, 12)
    expected = basis @ np.linalg.solve(small, rhs)
    assert converged
    np.testing.assert_allclose(x, expected, atol=2e-3 * abs(expected).max())
