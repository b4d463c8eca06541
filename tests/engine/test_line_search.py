"""The secant on Newton's directions."""

import jax
import jax.numpy as jnp
import numpy as np
from cubicsim.solver import line_search
from cubicsim.solver.safeguard import Watchdog


def settle(stiffness, iterations, may_extend=True):
    """What is left of an error on a chain of nodes, whose matrix is 1 where it should be `stiffness`."""
    nodes = np.arange(len(stiffness), dtype=np.int32)
    neighbours = np.clip([nodes - 1, nodes + 1], 0, nodes[-1])
    x = jnp.full((3, len(nodes)), 1e-3)
    last, search = line_search.no_move(x)._replace(move=x), jax.jit(line_search.search)
    for iteration in range(2, 2 + iterations):
        last = search(-stiffness * x, last, iteration, True, may_extend, neighbours, True)
        x += last.move
    return np.abs(x[0]) / 1e-3


def test_the_line_search_settles_an_oscillation_that_is_five_times_stiffer_than_its_matrix():
    """One over ten times stiffer runs away, and the safeguard has the substep shortened."""
    for may_extend in (False, True):
        assert settle(np.full(8, 5.0), 30, may_extend).max() < 1e-5


def test_an_oscillation_at_one_end_of_a_body_does_not_hold_back_a_creep_at_the_other():
    left = settle(np.repeat([3.0, 0.02], 128), 15)
    assert left[:64].max() < 1e-3
    assert left[-64:].max() < 0.05  # whole steps would leave 0.74


def watched(errors):
    watchdog = Watchdog.start(jnp.float32(1))
    for error in errors:
        watchdog = watchdog.after(jnp.float32(error))
    return bool(watchdog.damped), bool(watchdog.stuck), bool(watchdog.ran_away)


def test_the_safeguard_leaves_a_converging_solve_alone_and_ends_any_other():
    assert watched(0.8 ** np.arange(100)) == (False, False, False)
    assert watched([1, 0.1] * 5) == (True, False, False)
    assert watched([1, 0.1] * 12) == (True, True, False)
    assert watched(0.99 ** np.arange(25)) == (True, True, False)
    assert watched([1, 10, 100]) == (False, False, True)
