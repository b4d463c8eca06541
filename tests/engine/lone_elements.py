"""Elements of any potential, evaluated side by side in float64, with no scene and no engine."""

from functools import cache
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest.mock import patch

import jax
import jax.numpy as jnp
import numpy as np

from cubicsim.engine.potentials import barrier
from cubicsim.engine.potentials.library.attachments import Place, Pull
from cubicsim.engine.potentials.library.drag import Breeze
from cubicsim.engine.potentials.library.rod_grips import Grip
from cubicsim.engine.potentials.parameters import UNSET
from cubicsim.engine.potentials.potential import Given, Part, corner_pairs, with_first
from cubicsim.engine.potentials.registry import PARAMETERS, POTENTIALS
from cubicsim.mesh.mesh import Mesh

COUNT = 64
TETRAHEDRON = np.array([[0, 0, 0], [1, 0, 0], [0.3, 0.9, 0], [0.2, 0.3, 0.8]])
FLAPS = np.vstack([TETRAHEDRON[:3], [[1.2, 0.8, 0.1], [-0.6, 0.5, 0], [0.5, -0.8, -0.2]]])
SOLID = Mesh(TETRAHEDRON, tets=[[0, 1, 2, 3]])
SHELL = Mesh(FLAPS, [[0, 1, 2], [2, 1, 3], [0, 2, 4], [1, 0, 5]])
STRAIGHT = Mesh(np.outer([0, 1, 2], [1, 0, 0]), edges=[[0, 1], [1, 2]])
BENT = Mesh([[0, 0, 0], [1, 0, 0], [1.6, 0.7, 0.2]], edges=[[0, 1], [1, 2]])
QUICKLY = {"xla_backend_optimization_level": 0}  # for what is compiled to run a few times


class Inputs(NamedTuple):
    """What a `Given` is made of. Each array has the elements along its first axis."""

    rest: Any  # the offsets that have no stress
    start: Any
    shape: Any
    material: dict
    drive: Any
    latest: Any
    carried: Any
    viscous: Any
    dt: Any
    intact: Any


class Found(NamedTuple):
    """For each element. The gradient is (corners, 3), and the matrices are over all corners' coordinates."""

    energy: Any
    gradient: Any
    hessian: Any  # Newton's
    elastic: Any  # that which the barrier's stiffness takes
    state: Any
    multipliers: Any  # after a Newton step of nothing
    overload: Any


def respond(name, inputs, corners, converged=False):
    """Of one element."""
    potential, offsets = POTENTIALS[name], corners[1:] - corners[0]
    given = Given(
        **inputs._asdict()
        | {
            "rest": potential.rest(inputs.rest),
            "start": lambda: inputs.start,
            "material": SimpleNamespace(**inputs.material),
        },
        step=0.1,
        time=0.0,
        gap=0.01,
        converged=converged,
    )
    # A kernel's loop runs only in a kernel.
    with patch.object(barrier, "count", jax.lax.fori_loop, create=True):
        response = potential.evaluate(given, offsets)
    assert (bool(response.tangent), bool(response.readout)) == (potential.relieved, potential.shown)

    def matrix(block):
        count, blocks = len(corners), {pair: block(*pair) for pair in corner_pairs(len(corners))}
        blocks |= {(b, a): own.T for (a, b), own in blocks.items()}
        blocks |= {(a, a): -sum(blocks[a, b] for b in range(count) if b != a) for a in range(count)}
        return jnp.block([[blocks[a, b] for b in range(count)] for a in range(count)])

    elastic = response.block and matrix(response.block)
    return Found(
        response.energy,
        with_first(response.gradient),
        matrix(response.tangent) if response.tangent else elastic,
        elastic,
        response.state,
        response.revise and response.revise(0 * offsets)[0],
        potential.overload and potential.overload(given, offsets),
    )


@cache
def _compiled(name):
    return jax.jit(jax.vmap(lambda *own: respond(name, *own)), compiler_options=QUICKLY)


class Elements:
    """Of one potential, at `rest` (elements, corners, 3). `shape` has the elements first."""

    def __init__(self, name, rest, shape, values, drive=None):
        potential, self.name, self.rest = POTENTIALS[name], name, np.asarray(rest, float)
        values = {
            key: UNSET if own.default is None else own.default for key, own in PARAMETERS.items()
        } | values
        values["section"] = values["thickness"] or np.pi * values["radius"] ** 2 or 1
        memory, offsets = self.each(np.zeros(potential.multipliers + potential.state)), offsets_of(self.rest)
        material = {key: self.each(float(value)) for key, value in values.items()}
        others = self.each(False), self.each(1e-4), self.each(np.ones(3, bool))
        drive = jax.tree.map(self.each, drive)
        self.inputs = Inputs(offsets, offsets, shape, material, drive, memory, memory, *others)

    @staticmethod
    def of(name, part, drive=None, count=None):
        """All of a body's, with their `nodes`; or so many copies of its first."""
        group, points = POTENTIALS[name].elements(part), part.points
        chosen = np.zeros(count, int) if count else np.arange(len(group.corners))
        nodes = group.corners[chosen]
        if part.twist:  # a spin's node lies on its segment's first vertex
            points = np.vstack([points, points[part.simplices[:, 0]]])
        if POTENTIALS[name].anchored:
            points, nodes = np.vstack([points, np.zeros(3)]), np.insert(nodes, 0, len(points), 1)
        shape = jax.tree.map(lambda own: np.moveaxis(own, -1, 0)[chosen], group.shape)
        elements = Elements(name, points[nodes] - points[nodes[:, :1]], shape, dict(part.values), drive)
        elements.nodes = nodes
        return elements

    def each(self, value):
        """The same for all the elements."""
        return np.repeat(np.asarray(value)[None], len(self.rest), 0)

    def give(self, **changes):
        self.inputs = self.inputs._replace(**changes)

    def made_of(self, **values):
        self.inputs.material.update({key: np.full(len(self.rest), own, float) for key, own in values.items()})

    def at(self, corners):
        with jax.enable_x64(True):
            return jax.tree.map(np.asarray, _compiled(self.name)(self.inputs, corners))

    def move(self, corners):
        """Ends a substep there, and returns the gradient."""
        found = self.at(corners)
        self.give(latest=found.state, carried=found.state, start=offsets_of(corners))
        return found.gradient

    def slopes(self, field, corners, h=1e-6):
        """Of a field of `Found`, by central differences: (elements, coordinates, numbers)."""
        nudges = h * np.eye(corners[0].size).reshape(-1, *corners[0].shape)
        changes = [
            getattr(self.at(corners + x), field) - getattr(self.at(corners - x), field) for x in nudges
        ]
        return np.stack(changes, axis=1).reshape(len(corners), len(nudges), -1) / (2 * h)

    def shaken(self, noise, seed=1):
        return self.rest + noise * np.random.default_rng(seed).normal(size=self.rest.shape)


def offsets_of(corners):
    return corners[:, 1:] - corners[:, :1]


def is_positive(hessians):
    values = np.linalg.eigvalsh(hessians)
    return (values[..., 0] >= -1e-9 * values[..., -1]).all()


def part_of(kind, mesh, values, warp=None, twist=False):
    """A body that starts at rest. `warp` is one direction, which is laid into each triangle."""
    simplices = next((own for own in (mesh.tets, mesh.triangles) if len(own)), mesh.edges)
    sides = offsets_of(mesh.points[simplices])
    sizes = np.sqrt(np.linalg.det(sides @ sides.mT)) / [1, 2, 6][sides.shape[1] - 1]
    if warp is not None:
        warp = np.linalg.pinv(sides) @ sides @ warp
        warp /= np.linalg.norm(warp, axis=1, keepdims=True)
    values = {key: own.default for key, own in PARAMETERS.items() if own.default is not None} | values
    no_cells, unused = (np.zeros((0, 8), int), np.zeros(0)), np.zeros(len(mesh.points))
    return Part(
        kind, mesh.points, simplices, sizes, *no_cells, unused > 0, values, 0.01, unused, mesh, warp, twist
    )


def tied(name, point, carrier, weights, height=0.0, ring=0.0):
    """Copies of a tether or an attachment of a point to four nodes."""
    place = Place(np.array(weights, float), height, ring, 0.1, 0.5, False, np.inf)
    drive = Pull(True, np.zeros(3)) if name == "tethers" else True
    return _copies(name, np.vstack([point, carrier]), place, {"tether.stiffness": 50.0}, drive)


def _copies(name, corners, shape, values, drive=None):
    corners, shape = jax.tree.map(lambda own: np.repeat(np.asarray(own)[None], COUNT, 0), (corners, shape))
    return Elements(name, corners, shape, values, drive)


def sample(name, mesh=None, count=COUNT, **values):
    """Copies of a typical element, which has too high a yield stress to yield. A body's take a `count`."""
    if name in ("tethers", "attachments"):
        weights = [0.2, 0.3, 0.5, 0]
        return tied(name, weights @ TETRAHEDRON + [0, 0, 0.3], TETRAHEDRON, weights, height=0.3)
    if name == "stitches":
        values = {"seam.strength": UNSET, "seam.tear_stress": UNSET, "thickness": 0.2} | values
        return _copies(name, TETRAHEDRON[[0, 3]], np.array([0.15, 0.4, 0.3]), values)
    if name == "rod_grips":
        weights = np.eye(3)[:2] @ np.linalg.inv(TETRAHEDRON[1:])
        grip = Grip(0.5, np.column_stack([-weights.sum(axis=1), weights]))
        return _copies(name, np.vstack([[[0.1, 0.2, 0.3]] * 2, TETRAHEDRON]), grip, {"radius": 0.1})
    if name in ("springs", "solid", "plastic_solid"):
        kind, usual, own = "springs" if name == "springs" else "solid", SOLID, {}
    elif name.startswith("rod_") or name == "plastic_stretch":
        kind, usual, own = "rod", BENT if name == "rod_twist" else STRAIGHT, {"radius": 0.1}
    else:
        kind, usual, own = "shell", SHELL, {"thickness": 0.2}
    own |= {"strain_limit": 0.5, "drag": 1, "weave.warp": 4e6, "weave.weft": 1.5e6, "weave.shear": 4e5}
    own |= {"yield_stress": 1e12} if POTENTIALS[name].state else {}
    warp = np.array([2, 1, 0]) if name == "weave" else None
    part = part_of(kind, usual if mesh is None else mesh, own | values, warp, name == "rod_twist")
    drive = {"rod_twist": np.zeros(2), "drag": Breeze(1.2, np.zeros(3))}.get(name)
    return Elements.of(name, part, drive, count)
