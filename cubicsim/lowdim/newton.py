"""Newton's method for the implicit step."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

Map = Callable[[Array], Array]

_TOLERANCE = 1e-11
_MAX_ITERATIONS = 100
_MAX_HALVINGS = 30
_LARGEST_DENSE = 200


def newton(direction: Map, merit: Map, guess: Array, tolerance: Array | float) -> tuple[Array, Array]:
    """Steps along `direction` with a backtracking line search on `merit`. Also says whether it converged."""

    def iterate(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        z, _, count = carry
        step, before = direction(z), merit(z)
        size, scale = jnp.abs(step).max(), jnp.maximum(jnp.abs(z).max(), jnp.abs(guess).max())

        # Close to the root the merit is mostly rounding error, so short steps are always accepted.
        def too_far(step_length: Array) -> Array:
            worse = ~(merit(z + step_length * step) <= before)
            return worse & (step_length > 0.5**_MAX_HALVINGS) & (step_length * size > 1e-8 * scale)

        step_length = jax.lax.while_loop(too_far, lambda step_length: step_length / 2, jnp.array(1.0))
        return z + step_length * step, size <= tolerance * scale, count + 1

    def unfinished(carry: tuple[Array, Array, Array]) -> Array:
        return ~carry[1] & (carry[2] < _MAX_ITERATIONS) & jnp.isfinite(carry[0]).all()

    return jax.lax.while_loop(unfinished, iterate, (guess, jnp.array(False), jnp.array(0)))[:2]


def find_root(residual: Map, guess: Array, precondition: Map = lambda r: r) -> Array:
    """A zero of `residual` near the guess, or NaN."""

    def direction(z: Array) -> Array:
        if z.size <= _LARGEST_DENSE:
            jacobian = jax.jacfwd(residual)(z).reshape(z.size, z.size)
            return -jnp.linalg.solve(jacobian, residual(z).ravel()).reshape(z.shape)
        return -solve_iteratively(lambda u: jax.jvp(residual, (z,), (u,))[1], residual(z), precondition)

    root, converged = newton(direction, lambda z: jnp.sum(residual(z) ** 2), guess, _TOLERANCE)
    return jnp.where(converged, root, jnp.nan)


def solve_iteratively(multiply: Map, right_side: Array, precondition: Map) -> Array:
    """BiCGSTAB, or NaN if it stalls. JAX's own needs a transpose, which called-back functions lack."""
    scale = jnp.maximum(jnp.abs(right_side).max(), 1e-300)
    b = right_side / scale
    # An irregular shadow vector: b itself breaks down on the skew systems that oscillators give.
    shadow = b + 0.5 * jnp.sin(jnp.arange(b.size, dtype=float) ** 2).reshape(b.shape)

    def ratio(top: Array, bottom: Array) -> Array:
        return jnp.where(bottom == 0, 0.0, top / bottom)

    def iterate(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        x, r, p, count = carry
        rho = jnp.vdot(shadow, r)
        u = precondition(p)
        v = multiply(u)
        alpha = ratio(rho, jnp.vdot(shadow, v))
        s = r - alpha * v
        w = precondition(s)
        t = multiply(w)
        omega = ratio(jnp.vdot(t, s), jnp.vdot(t, t))
        r = s - omega * t
        beta = ratio(jnp.vdot(shadow, r) * alpha, rho * omega)
        return x + alpha * u + omega * w, r, r + beta * (p - omega * v), count + 1

    def unfinished(carry: tuple[Array, ...]) -> Array:
        return (jnp.abs(carry[1]).max() > 1e-13) & (carry[3] < 10 * b.size)

    start: tuple[Array, ...] = (jnp.zeros_like(b), b, b, jnp.array(0))
    x, r, *_ = jax.lax.while_loop(unfinished, iterate, start)
    return jnp.where(jnp.abs(r).max() <= 1e-8, x * scale, jnp.nan)
