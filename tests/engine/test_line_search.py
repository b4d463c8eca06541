"""The secant on Newton's directions."""

import jax.numpy as jnp
import numpy as np
from lone_kernels import engine_of, run

import cubicsim as cs
from cubicsim.engine import line_search
from cubicsim.engine.dofs.vertices import DISPLACEMENT
from cubicsim.engine.linear.cg import X
from cubicsim.engine.safeguard import Watchdog
from cubicsim.engine.scene import WORLD
from cubicsim.kernel.tables import whole

MAY_EXTEND = WORLD.table("test_may_extend", whole())


def damped_step():
    line_search.take_step(jnp.int32(0), jnp.int32(2), jnp.bool_(True), MAY_EXTEND[0] > 0, jnp.float32(1e9))


def settle(stiffness, iterations, may_extend=True):
    """What is left of an error along a rod, whose matrix is 1 where it should be `stiffness`."""
    scene = cs.Scene()
    scene.add_rod("rod", cs.shapes.line((0, 0, 0), (10, 0, 0), len(stiffness) - 1))
    engine = engine_of(scene)
    machine, nodes = engine.machine, engine.setup.nodes
    error, stiffness = nodes.by_node(np.full((len(stiffness), 3), 1e-3)), nodes.by_node(stiffness[:, None])
    machine.write(DISPLACEMENT, error)
    machine.write(line_search.LAST, line_search.Move(0, 1, error))
    machine.write(MAY_EXTEND, may_extend)
    for _ in range(iterations):
        machine.write(X, -stiffness * machine.read(DISPLACEMENT, nodes.count))
        run(machine, damped_step)
    return abs(machine.read(DISPLACEMENT)[nodes.of_vertex, 0]) / 1e-3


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
    return bool(watchdog.damped), bool(watchdog.stuck), bool(watchdog.hopeless)


def test_the_safeguard_leaves_a_converging_solve_alone_and_ends_any_other():
    assert watched(0.8 ** np.arange(100)) == (False, False, False)
    assert watched([1, 0.1] * 5) == (True, False, False)
    assert watched([1, 0.1] * 12) == (True, True, True)
    assert watched(0.99 ** np.arange(25)) == (True, True, True)
    assert watched([1, 10, 100]) == (False, False, True)
