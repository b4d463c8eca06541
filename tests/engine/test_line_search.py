"""The secant on Newton's directions."""

import jax.numpy as jnp

from cubicsim.solver import line_search


def test_the_line_search_settles_a_swing_that_is_thirty_times_stiffer_than_its_matrix():
    x = jnp.full((3, 1), 1e-3)
    last = line_search.first_stride(x)._replace(move=x)
    for iteration in range(10, 40):
        last = line_search.stride(-30 * x, last, jnp.int32(iteration), jnp.bool_(False), jnp.float32(1e-2))
        x += last.move
    assert abs(x).max() < 1e-8
