"""A shell's stretch: co-rotated plane stress, Ψ = μ·Σ(σ − 1)² + λ/2·(Σσ − 2)² in principal stretches σ."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from cubicsim.engine.potentials.parameters import Parameter
from cubicsim.engine.potentials.plasticity import yields
from cubicsim.engine.potentials.potential import Block, Given, Group, Part, Potential, Response, with_first
from cubicsim.engine.vectors import cross, dot, epsilon, norm, outer, ratio, root

TEAR_STRESS = Parameter(
    "tear_stress",
    "Pa",
    None,
    ("shell",),
    "positive",
    "The pull, over its section at rest, at which a shell tears. By default, it never does.",
    switches=True,
)


def triangle_at_rest(offsets: Array) -> Array:
    """Its area, the inverses of its base and its height, and how far along the base its tip leans."""
    side, tip = offsets
    base, doubled = norm(side), norm(cross(side, tip))
    return jnp.stack([doubled / 2, 1 / base, base / doubled, dot(side, tip) / base**2])


class Deformation(NamedTuple):
    area: Array  # m²
    slopes: Array  # (2, 2): along two axes of the rest plane, of the shape functions but the first
    columns: Array  # (2, 3): of F, for those axes

    @staticmethod
    @jax.jit
    def of(rest: Array, offsets: Array) -> "Deformation":
        (area, inverse_base, inverse_height, lean), (side, tip) = rest, offsets
        slopes = jnp.array([[inverse_base, 0], [-lean * inverse_height, inverse_height]], area.dtype)
        return Deformation(
            area, slopes, jnp.stack([side * inverse_base, (tip - lean * side) * inverse_height])
        )

    @jax.jit
    def principal(self) -> "Deformation":
        """The same along the principal axes, the larger stretch first."""
        first, second = self.columns
        half, mixed = 0.5 * (dot(first, first) - dot(second, second)), dot(first, second)
        larger = root(half**2 + mixed**2) + abs(half)
        axis = jnp.where(half >= 0, jnp.stack([larger, mixed]), jnp.stack([mixed, larger]))
        length = norm(axis)
        axis = jnp.where(length > 1e-12, axis * (1 / length), jnp.array([1, 0], axis.dtype))
        # Where the stretches are equal but for rounding, so is how their axes turn.
        cos, sin = jnp.where(length > 100 * epsilon(length), axis, lax.stop_gradient(axis))

        def turned(rows: Array) -> Array:
            along, across = rows
            return jnp.stack([cos * along + sin * across, cos * across - sin * along])

        return Deformation(self.area, turned(self.slopes), turned(self.columns))

    def blocks(self, stress: Array, stiffness: Any, mixed: Any, shear: Array) -> Block:
        """The Hessian of a function of the principal stretches, less its negative modes.

        Keeping as much of those as inertia outweighs saves too few iterations to pay for itself.
        Given are its first and second derivatives, and shear = (stress₁ − stress₂)/(σ₁ − σ₂).
        """
        stretches = norm(self.columns)
        u, v = self.columns * (1 / stretches)[:, None]
        normal, slopes = cross(u, v), [tuple(own) for own in with_first(self.slopes.T)]
        twist = jnp.maximum(stress.sum(), 0) / stretches.sum()
        taut = [*(jnp.maximum(stress, 0) / jnp.maximum(stretches, 0.1))]
        same, opposite, (along, across) = 0.5 * (shear + twist), 0.5 * (shear - twist), stiffness

        def block(a: int, b: int) -> Array:
            (pa, qa), (pb, qb) = slopes[a], slopes[b]
            pp, qq, pq, qp = pa * pb, qa * qb, pa * qb, qa * pb
            return (
                outer(u, (along * pp + same * qq) * u + (mixed * pq + opposite * qp) * v)
                + outer(v, (across * qq + same * pp) * v + (mixed * qp + opposite * pq) * u)
                + outer(normal, (taut[0] * pp + taut[1] * qq) * normal)
            )

        return block


def membrane(given: Given, offsets: Array) -> Response:
    material, deformation = given.material, Deformation.of(given.rest, offsets)
    shear = deformation.area * (material.thickness * material.young / (1 + material.poisson))  # 2μ
    bulk = shear * (material.poisson / (1 - material.poisson))  # λ

    # The force comes from invariants, which unlike principal axes are smooth at rest.
    first, second = deformation.columns
    spanned, lengths = norm(cross(first, second)), [*dot(deformation.columns, deformation.columns)]
    trace = root(lengths[0] + lengths[1] + 2 * spanned)
    pull = (bulk * (trace - 2) - shear) / trace
    # F times a symmetric matrix: its rounding then exerts no torque, which only inertia would resist.
    scaled = pull / jnp.maximum(spanned, 1e-3)
    mixed = -scaled * dot(first, second)
    along = (shear + pull + scaled * lengths[1]) * first + mixed * second
    across = (shear + pull + scaled * lengths[0]) * second + mixed * first
    gradient = outer(deformation.slopes[0], along) + outer(deformation.slopes[1], across)

    principal = deformation.principal()
    strains = norm(principal.columns) - 1
    stress = shear * strains + bulk * (trace - 2)
    return Response(
        0.5 * dot(stress, strains), gradient, principal.blocks(stress, [shear + bulk] * 2, bulk, shear)
    )


def _overload(given: Given, offsets: Array) -> Array:
    material, columns = given.material, Deformation.of(given.rest, offsets).principal().columns
    larger, smaller = norm(columns) - 1
    stress = material.young / (1 - material.poisson**2) * (larger + material.poisson * smaller)
    return ratio(stress, material.tear_stress)


def _elements(part: Part) -> Group | None:
    return Group(part.simplices) if part.kind == "shell" and part.warp is None and not yields(part) else None


MEMBRANE = Potential(
    "membrane", membrane, _elements, triangle_at_rest, parameters=(TEAR_STRESS,), overload=_overload
)
