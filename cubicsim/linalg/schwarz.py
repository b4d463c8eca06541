"""A multilevel additive Schwarz preconditioner.

Nodes are numbered so that each run of eight is a compact patch, solved exactly. Every patch is a
node of the next level, until one patch holds the largest body.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from cubicsim.linalg.indexing import BLOCK, NOWHERE, add_whole_rows, pick
from cubicsim.linalg.partition import QUAD
from cubicsim.linalg.ragged import Ragged, Span
from cubicsim.linalg.vectors import epsilon, total
from cubicsim.linalg.worlds import at_most_once, only_if
from cubicsim.xla.fusion import once, stored

PATCH = 8
# Of each level against the one below. The levels correct much the same error, so a plain sum overshoots.
COARSE_WEIGHT = 0.25
_PIVOTS = 4
_BITS = 3
_SIDE = 3 * PATCH
_ROW = 4 * PATCH  # a patch's numbers in `vector_rows`


class Subspace(NamedTuple):
    """The first `patches` patches' nodes may only move in some directions.

    For some patches, `of` gives two (patches, 24, 24) matrices: a column for each direction and zeros
    for the rest, and the stiffness that those directions have of their own.
    """

    patches: Array  # ()
    of: Callable[[Array], tuple[Array, Array]]


class Levels(NamedTuple):
    """Patches are numbered from the coarsest level's to the finest's, so that those in use are one run."""

    nodes: Ragged
    most: int  # levels that there is space for
    depth: Array  # levels in use

    @property
    def sizes(self) -> list[int]:
        return [-(-self.nodes.capacity // PATCH ** (level + 1)) for level in range(self.most)]

    @property
    def starts(self) -> list[int]:
        return [sum(self.sizes[level + 1 :]) for level in range(self.most)]

    @property
    def patches(self) -> Ragged:
        coarse, end = self.starts[0], self.starts[0] + self.nodes.length // PATCH
        if self.nodes.whole:
            return Ragged(end, sum(self.sizes), sum(self.sizes), whole=True)
        chunk = self.nodes.chunk // PATCH
        patches = Ragged(
            end, sum(self.sizes) + chunk, chunk, first=jnp.where(self.depth > 1, jnp.int32(0), coarse)
        )
        if self.nodes.wanted is None:
            return patches
        # The coarse levels, which are never skipped, count as one more chunk of nodes.
        wanted = jnp.pad(self.nodes.wanted, (1, 0), constant_values=True)
        return patches.reaching(wanted, lambda patch: jnp.maximum((patch - coarse) // chunk + 1, 0))

    def buffers(self, dtype: jnp.dtype) -> tuple[Array, Array]:
        """For the entries, which are a block for each pair of nodes in a patch, and the inverses."""
        count = self.patches.capacity
        entries = jnp.zeros(count * PATCH**2 * BLOCK, dtype).reshape(-1, BLOCK)
        return entries, jnp.zeros((count, _SIDE, _ROW), dtype)

    def on_diagonal(self, entries: Array, blocks: Callable[[Span], Array]) -> Array:
        """Starts the entries afresh, from each chunk of nodes' (nodes, BLOCK) blocks."""

        def add(span: Span, entries: Array) -> Array:
            return add_whole_rows(entries, self.places(span.index, span.index), 0.5 * blocks(span))

        blank = self.patches.cleared(entries, PATCH**2)
        return self.nodes.fold(add, blank)

    def places(self, row: Array, column: Array) -> Array:
        """The entries to add blocks at (row, column) to, which also adds their transposes at (column, row).

        Each goes to the finest level at which its two nodes are in one patch, or else NOWHERE.
        """
        index = jnp.full_like(row, NOWHERE)
        for level in reversed(range(self.most)):
            i, j = row >> (_BITS * level), column >> (_BITS * level)
            here = (self.starts[level] * PATCH + i) * PATCH + (j & (PATCH - 1))
            index = jnp.where((i >> _BITS == j >> _BITS) & (level < self.depth), here, index)
        return index

    def coarsened(self, entries: Array) -> Array:
        """Adds the sum of each patch's matrix to its node's diagonal block in the next level."""
        if self.most == 1:
            return entries
        starts, weights = jnp.array(self.starts, jnp.int32), _nudge(entries).transpose(0, 2, 1, 3)
        weights = np.pad(weights.reshape(PATCH, PATCH, 9), ((0, 0), (0, 0), (0, BLOCK - 9))).reshape(
            PATCH, -1
        )

        def add_level(level: Array, entries: Array) -> Array:
            first, above = pick(starts, level), pick(starts, level + 1)

            def add(span: Span, entries: Array) -> Array:
                rows = entries.reshape(-1, *weights.shape)
                summed = stored(total(span.view(rows[:, i], 0) * weights[i] for i in range(PATCH)))
                summed = stored(total(summed[:, BLOCK * j : BLOCK * (j + 1)] for j in range(PATCH)))
                node = span.index - first
                places = (above * PATCH + node) * PATCH + (node & (PATCH - 1))
                return add_whole_rows(entries, jnp.where(span.used, places, NOWHERE), summed)

            count = ((self.nodes.length - 1) >> (_BITS * (level + 1))) + 1
            level_patches = Ragged(
                first + count, self.patches.capacity, self.nodes.chunk // PATCH, first=first
            )
            return level_patches.fold(add, entries)

        return lax.fori_loop(jnp.int32(0), self.depth - 1, add_level, entries)

    def invert(self, entries: Array, inverses: Array, used: Array, subspace: Subspace | None = None) -> Array:
        """Writes the inverse of each patch's matrix on its `used` nodes, with its rows as `vector_rows`."""

        def invert(span: Span, inverses: Array) -> Array:
            halves = span.scaled(PATCH**2).view(entries, 0)[:, :9].reshape(-1, PATCH, PATCH, 3, 3)
            halves = stored(halves.transpose(0, 1, 3, 2, 4)).reshape(-1, _SIDE, _SIDE)
            matrices = (halves + halves.swapaxes(1, 2)) * _nudge(entries).reshape(_SIDE, _SIDE)
            if self.most > 1:
                kept = stored(jnp.repeat(span.scaled(PATCH).view(used).astype(entries.dtype), 3)).reshape(
                    -1, _SIDE
                )
                matrices *= kept[:, None] * kept[:, :, None]
            matrices = stored(matrices)
            if subspace is None:
                negated = _negated_inverse(matrices)
            else:
                negated = _negated_inverse_within(matrices, subspace, span.index - self.starts[0])
            rows = jnp.pad(-negated.reshape(-1, 3), ((0, 0), (0, 1)))
            return span.write(inverses, stored(rows).reshape(-1, _SIDE, _ROW), axis=0)

        return self.patches.fold(invert, inverses)

    def used(self, labels: Array, depths: Array) -> Array:
        """Whether each node of each patch is. `labels` are a `Partition`'s, and `depths` each quad's levels.

        A coarse node is left out where it would couple two islands, or its bodies fit the level below.
        So no island's preconditioner depends on what else there is.
        """
        bounds, fan = (
            jnp.where(labels < NOWHERE, jnp.stack([labels, -labels, -depths]), NOWHERE),
            PATCH // QUAD,
        )
        levels = []
        for level, count in enumerate(self.sizes[1:], 1):
            spare = ((0, 0), (0, count * PATCH * fan - bounds.shape[1]))
            bounds = jnp.pad(bounds, spare, constant_values=NOWHERE).reshape(3, -1, fan)
            bounds, fan = stored(reduce(jnp.minimum, (bounds[..., k] for k in range(fan)))), PATCH
            levels.append((bounds[0] == -bounds[1]) & (level < -bounds[2]))
        fine = jnp.ones(PATCH * (self.patches.capacity - self.starts[0]), bool)
        return jnp.concatenate([*reversed(levels), fine])

    def apply(self, inverses: Array, free: Array, residual: Array, result: Array) -> Array:
        """Writes over `result`, with zero where `free` has. All three are flat `vector_rows`."""
        rows, coarse = residual.reshape(-1, _ROW), None
        if self.most > 1:
            from_coarse = partial(self._from_coarse, inverses, free, rows)
            coarse = at_most_once(self.depth > 1, from_coarse, jnp.zeros_like(residual))

        def solve(span: Span, result: Array) -> Array:
            patches, numbers = span.divided(PATCH), span.scaled(4)
            own = patches._replace(start=stored(patches.start + self.starts[0]))
            fine = _product(
                lambda k: own.view(inverses[:, k], 0), stored(numbers.view(residual)).reshape(-1, _ROW)
            ).ravel()
            return numbers.write(result, fine if coarse is None else fine + numbers.view(coarse))

        return self.nodes.fold(solve, result)

    def _from_coarse(self, inverses: Array, free: Array, rows: Array, _: Array) -> Array:
        restricted = [rows]
        for count in self.sizes[1:]:
            summed = total(restricted[-1][:, 4 * i : 4 * i + 4] for i in range(PATCH))
            summed = jnp.pad(summed, ((0, count * PATCH - len(summed)), (0, 0)))
            restricted.append(stored(summed).reshape(-1, _ROW))
        stacked = stored(jnp.concatenate(restricted[:0:-1]))
        solved = _product(lambda k: inverses[: len(stacked), k], stacked)
        result = jnp.zeros((self.sizes[-1], PATCH, 4), rows.dtype)
        for level in reversed(range(1, self.most)):
            own = result + solved[self.starts[level] :][: self.sizes[level]].reshape(-1, PATCH, 4)
            own = jnp.where(level < self.depth, COARSE_WEIGHT * own, 0).reshape(-1, 4)
            result = stored(own)[: self.sizes[level - 1], None]
        return free * stored(jnp.broadcast_to(result, (len(rows), PATCH, 4))).ravel()


def _product(row: Callable[[int], Array], vectors: Array) -> Array:
    """Of each patch's inverse. Each `row` is read where it lies: a slice of all would be copied first."""
    return stored(total(row(k) * vectors[:, k + k // 3, None] for k in range(_SIDE)))


def _nudge(like: Array) -> np.ndarray:
    """(8, 3, 8, 3): rounding in a stiff body's sums must not outweigh its mass and make them indefinite."""
    return (1 + 8 * epsilon(like) * np.eye(_SIDE)).astype(like.dtype).reshape(PATCH, 3, PATCH, 3)


def _negated_inverse_within(matrices: Array, subspace: Subspace, patches: Array) -> Array:
    def confine(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        basis, own = subspace.of(patches)
        return _congruent(carry[0], basis) + own, basis

    needed = jnp.any((patches >= 0) & (patches < subspace.patches))
    matrices, basis = only_if(needed, confine, (matrices, jnp.zeros_like(matrices)))
    return only_if(
        needed, lambda inverse: _congruent(inverse, basis.swapaxes(1, 2)), _negated_inverse(matrices)
    )


def _congruent(matrices: Array, basis: Array) -> Array:
    product = partial(jnp.matmul, precision=lax.Precision.HIGHEST)
    return product(basis.swapaxes(1, 2), product(matrices, basis))


def _negated_inverse(matrices: Array) -> Array:
    """Gauss-Jordan elimination on all patches at once. Nodes that can't move keep their zero rows."""
    index = jnp.arange(_SIDE, dtype=jnp.int32)

    def eliminate(turn: Array, matrix: Array) -> Array:
        """Several pivots for each pass over the matrices."""
        first = turn * _PIVOTS
        part = partial(
            lax.dynamic_slice_in_dim, start_index=first, slice_size=_PIVOTS, allow_negative_indices=False
        )
        rows = stored(part(matrix, axis=1))
        lower, scales = _cholesky(stored(stored(part(rows, axis=2)).transpose(1, 2, 0)))
        kept = stored(((index < first) | (index >= first + _PIVOTS)).astype(matrix.dtype))
        done: list[Array] = []
        for k in range(_PIVOTS):
            row = kept * rows[:, k] - (index == first + k).astype(matrix.dtype)
            done.append(
                once(total([row, *(-lower[k, j][:, None] * done[j] for j in range(k))]) * scales[k][:, None])
            )
        return matrix * (kept[:, None] * kept) - total(row[:, :, None] * row[:, None, :] for row in done)

    return lax.fori_loop(jnp.int32(0), jnp.int32(_SIDE // _PIVOTS), eliminate, matrices)


def _cholesky(block: Array) -> tuple[dict[tuple[int, int], Array], list[Array]]:
    """The factor below its diagonal, and the diagonal's reciprocals: 0 for a pivot that isn't positive."""
    lower: dict[tuple[int, int], Array] = {}
    scales: list[Array] = []

    def rest(k: int, j: int) -> Array:
        return total([block[j, k], *(-lower[k, m] * lower[j, m] for m in range(j))])

    for k in range(len(block)):
        for j in range(k):
            lower[k, j] = rest(k, j) * scales[j]
        pivot = rest(k, k)
        scales.append(1 / jnp.sqrt(jnp.where(pivot > 0, pivot, jnp.inf)))
    return lower, scales
