"""The rigid motions at a trial pose, to which Newton's linear system is confined."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from cubicsim.linalg.indexing import take_rows
from cubicsim.linalg.positive import positive_part
from cubicsim.linalg.ragged import Ragged, Span
from cubicsim.linalg.schwarz import PATCH, Subspace
from cubicsim.linalg.vectors import outer, total
from cubicsim.model.model import TETRAHEDRON, Model, node_list
from cubicsim.solver.rigid import Frames, across, split
from cubicsim.xla.fusion import once, stored

_SIGN_ROUNDS = 6
_ROW = 16  # a body's numbers in `vector_rows`


class Tangent(NamedTuple):
    bodies: Ragged
    modes: Array  # (bodies, 6, 16): three shifts, and a turn about each principal axis; orthonormal
    stiffness: Array  # (bodies, 6, 6): with which its load resists turning a body, as it does a pendulum

    @staticmethod
    def at(model: Model, frames: Frames, forces: Array) -> "Tangent":
        """`forces` are all those on the nodes, inertia's included, which the body's rigidity balances."""
        scale, dtype = once(1 / jnp.sqrt(frames.inertia)), forces.dtype
        signs = (TETRAHEDRON / 2).astype(dtype)
        turns = stored(across((frames.directions * scale[:, None]).swapaxes(0, 1), frames.axes[:, :, None]))
        turns = stored(total(signs[:, j, None, None, None] * turns[j] for j in range(3)))  # node, xyz, mode
        turns = jnp.pad(turns.transpose(3, 2, 0, 1), ((0, 0), (0, 0), (0, 0), (0, 1))).reshape(-1, 3, _ROW)
        shifts = jnp.broadcast_to(0.5 * np.tile(np.eye(3, 4, dtype=dtype), 4), turns.shape)

        pulls = split(frames.bodies, forces)[1]
        virial = once(frames.bodies.extents[:, None] * jnp.stack([frames.in_body(pull) for pull in pulls]))
        eye = np.eye(3, dtype=dtype)[..., None]
        turning = eye * total(virial[k, k] for k in range(3)) - 0.5 * (virial + virial.swapaxes(0, 1))
        stiffness = jnp.moveaxis(stored(positive_part(turning * outer(scale, scale), _SIGN_ROUNDS)), -1, 0)
        return Tangent(
            model.layout.rows(frames.bodies.length, len(turns), node_list(model).chunk // 8),
            stored(jnp.concatenate([shifts, turns], 1)),
            stored(jnp.pad(stiffness, ((0, 0), (3, 0), (3, 0)))),
        )

    def product(self, nodes: Ragged, image: Array, x: Array) -> Array:
        """Completes the matrix's product with `x`, given the `image` that the other energies make of it."""

        def confine(span: Span, image: Array) -> Array:
            modes, rows = span.view(self.modes, 0), span.scaled(_ROW)
            pulled, moved = (rows.view(each).reshape(-1, 1, _ROW) for each in (image, x))
            turned = stored(jnp.sum(modes * moved, axis=2))
            along = stored(jnp.sum(modes * pulled, axis=2))
            along = stored(
                along + total(span.view(self.stiffness, 0)[:, k] * turned[:, k, None] for k in (3, 4, 5))
            )
            confined = total(along[:, k, None] * modes[:, k] for k in range(6))
            return rows.write(image, stored(jnp.where(span.used[:, None], confined, pulled[:, 0])).ravel())

        return self.bodies.within(nodes, lambda body: 4 * body).fold(confine, image)

    def subspace(self) -> Subspace:
        """For the preconditioner: a body's first node stands for its shift, and its second for its turn."""
        dtype = self.modes.dtype

        def in_patches(blocks: Array, rigid: Array, elsewhere: Array | np.ndarray) -> Array:
            """From (patches, 2, 12, 12), for the two runs of four nodes in each."""
            halves = stored(jnp.where(rigid[..., None, None], blocks, elsewhere))[:, :, :, None]
            return stored(halves * np.eye(2, dtype=dtype)[:, None, :, None]).reshape(-1, 3 * PATCH, 3 * PATCH)

        def of(patches: Array) -> tuple[Array, Array]:
            bodies = 2 * patches[:, None] + jnp.arange(2, dtype=jnp.int32)
            rigid, spare = (bodies >= 0) & (bodies < self.bodies.length), [(0, 0), (0, 0), (0, 6), (0, 6)]
            columns = take_rows(self.modes, bodies).reshape(-1, 2, 6, 4, 4)[..., :3].reshape(-1, 2, 6, 12)
            columns = jnp.pad(columns.swapaxes(2, 3), [(0, 0), (0, 0), (0, 0), (0, 6)])
            own = jnp.pad(take_rows(self.stiffness, bodies), spare)
            return in_patches(columns, rigid, np.eye(12, dtype=dtype)), in_patches(
                own, rigid, np.zeros((), dtype)
            )

        return Subspace((self.bodies.length + 1) >> 1, of)
