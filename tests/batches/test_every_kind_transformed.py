"""A body of every kind, small and large enough for several levels of the preconditioner, under transforms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import cubicsim as cs

KINDS = ("rigid", "springs", "solid", "shell", "rod")
STEPS, SPEED, G = 10, 1.0, 9.81


def sliding(cells: int):
    """Each body's speed after sliding over a floor, as a function of the friction."""
    scene = cs.Scene()
    scene.add_collider("floor", cs.shapes.plane())
    flat = cs.shapes.box((0.2, 0.2, 0.02), cells)
    shapes = {
        "shell": (cs.shapes.sheet(0.2, 4 * cells), {"thickness": 0.02 / cells}),
        "rod": (cs.shapes.line((0, 0, 0), (0.2, 0, 0), 4 * cells), {"radius": 0.01 / cells}),
    }
    for place, kind in enumerate(KINDS):
        mesh, keys = shapes.get(kind, (flat, {}))
        height = 0.95e-3 + 0.01 / (cells if keys else 1)
        scene.add_body(kind, kind, mesh, position=(0, place, height), velocity=(SPEED, 0, 0), **keys)
    model, state = scene.build()

    def speeds(mu):
        end, _ = cs.rollout(model.with_values({"contact.friction": mu}), state, STEPS)
        each = jnp.stack([end.velocities[model.body(kind).vertices, 0].mean() for kind in KINDS])
        return each.sum(), each

    return jax.jit(jax.vmap(jax.grad(speeds, has_aux=True)))


@pytest.mark.parametrize("cells", [1, 4])
def test_a_batch_of_gradients_follows_coulomb(cells):
    mu = np.array([0.2, 0.5])
    slopes, speeds = sliding(cells)(mu)
    np.testing.assert_allclose(
        SPEED - speeds, np.outer(mu * G * 0.01 * STEPS, np.ones(len(KINDS))), rtol=0.02
    )
    np.testing.assert_allclose(slopes, -len(KINDS) * G * 0.01 * STEPS, rtol=0.02)
