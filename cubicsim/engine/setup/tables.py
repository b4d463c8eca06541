"""A scene's program, and all the tables that it starts with."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cubicsim.building.surface import exception_table, margins, start_gaps
from cubicsim.building.values import numbers_of
from cubicsim.description.description import ALPHA, Body, Description, Plane
from cubicsim.energies import barrier
from cubicsim.engine import report, scene, step
from cubicsim.engine.clocks import CLOCK
from cubicsim.engine.collision import candidates, planes, tubes
from cubicsim.engine.potentials.potential import Potential
from cubicsim.engine.scene import TICKS, Material
from cubicsim.engine.setup import elements, scripts, trees
from cubicsim.engine.setup.levels import Tables
from cubicsim.engine.setup.nodes import Nodes
from cubicsim.kernel.machines import Program
from cubicsim.mesh.topology import unique_edges
from cubicsim.model.parameters import ELASTIC, UNSET

LONGEST_SUBSTEP = TICKS
_FOR_EVER = np.iinfo(np.int32).max


class Setup(NamedTuple):
    nodes: Nodes
    potentials: Sequence[Potential]
    program: Program
    tables: Tables


def lacks(description: Description) -> str | None:
    """The first thing in a scene that this engine does not have, if there is any."""
    settings, everything = description.settings, [*description.bodies, *description.planes]
    found = {
        **{body.kind: body.kind not in (*ELASTIC, "collider") for body in description.bodies},
        **{number.name: number.name not in Material._fields for own in everything for number in own.numbers},  # type: ignore[attr-defined]
        "joints": description.joints,
        "stitches": description.stitches,
        "attachments": description.attachments or description.overlaps,
        "soft pins": description.tethers,
        "woven cloth": any(body.weave for body in description.bodies),
        "twist": any(body.twist for body in description.bodies),
        "numbers that vary over a body": any(body.variation for body in description.bodies),
        "restitution": any(own.restitution is not None for own in (settings, *description.pairs)),  # type: ignore[attr-defined]
        "adhesion": any(pair.adhesion is not None for pair in description.pairs),
        f"the integrator {ALPHA}": settings.integrator == ALPHA,
        "a barrier of your own": settings.barrier in barrier.REGISTERED,
    }
    return next((name for name, has in found.items() if has), None)


def set_up(description: Description, dtype: Any) -> Setup:
    nodes, settings = Nodes(description), description.settings
    surface, meshes = nodes.surface, len(description.bodies)
    edges = np.concatenate([unique_edges(surface.triangles), surface.lines])
    potentials, tables, sizes = elements.assemble(nodes)
    tables |= (
        nodes.tables(dtype) | trees.assemble(nodes, edges) | scripts.assemble(nodes) | _agreements(nodes)
    )
    margin = margins(description, edges)
    tables |= _bodies(nodes, np.maximum.reduceat(margin, surface.starts[:-1]), sizes)
    count = len(surface.names)
    options = meshes, count, settings.max_iterations, settings.retry, settings.integrator == "bdf2"
    tables |= {
        scene.SETTINGS: scene.Settings(settings.gravity, settings.tolerance, settings.gap, settings.friction),  # type: ignore[arg-type]
        scene.DT: settings.dt,
        scene.OPTIONS: scene.Options(
            *options, LONGEST_SUBSTEP, settings.steps_per_frame, len(surface.points)
        ),  # type: ignore[arg-type]
        scene.ISLAND: np.arange(count),
        CLOCK.left: np.full(count, TICKS),
        CLOCK.wanted: np.full(count, TICKS),
        tubes.COVER.stale: np.ones(meshes),
        tubes.IS_USED: nodes.by_node(surface.used),
        tubes.MARGIN: nodes.by_node(margin),
        candidates.START_GAP: nodes.by_node(start_gaps(description)),
        report.GAP: np.full(nodes.count, settings.gap),
    }
    program = step.program(potentials, barrier.ENERGIES[settings.barrier], scripts.has_any(description))
    return Setup(nodes, potentials, program, tables)


def _bodies(nodes: Nodes, margin: np.ndarray, element_size: np.ndarray) -> Tables:
    description, surface = nodes.description, nodes.surface
    everything: list[Any] = [*description.bodies, *description.planes]
    numbers = [numbers_of(own) for own in everything]
    columns: dict[str, Any] = {
        name: np.array([own.get(name, UNSET) for own in numbers]) for name in Material._fields
    }
    thickness, radius = columns["thickness"], columns["radius"]
    columns["section"] = np.where(thickness > 0, thickness, np.where(radius > 0, np.pi * radius**2, 1))
    # Rounded up, or a pair that is crushed to a gap of nothing would lie within its true thickness.
    offset = (0.5 * thickness + radius) * (1 + 4 * float(np.finfo(np.float32).eps))
    mass = np.add.reduceat(nodes.masses, surface.starts[:-1])[:, None]
    pushed = np.array([body.force for body in description.bodies]) / np.where(mass > 0, mass, np.inf)
    flat = np.zeros((len(description.bodies), 2, 3))
    frames = np.concatenate(
        [flat, np.reshape([(own.point, own.normal) for own in description.planes], (-1, 2, 3))]
    )
    roles = np.array([_role(own, description.settings.dt) for own in everything])
    return {
        scene.MATERIAL: Material(**columns),
        scene.BODY: scene.Body(
            description.settings.gravity + pushed, offset[: len(mass)], margin, element_size
        ),  # type: ignore[arg-type]
        scene.ROLE: scene.Role(*roles.T),
        planes.PLANE: planes.Plane(*frames.swapaxes(0, 1)),
    }


def _role(own: Body | Plane, dt: float) -> tuple[int, ...]:
    if isinstance(own, Body) and own.kind != "collider":
        is_deformed = not np.allclose(np.ptp(own.mesh.points - own.rest_points, axis=0), 0, 0, 1e-12)
        return False, False, _FOR_EVER, own.self_contact, 1 + is_deformed
    if isinstance(own, Plane) or own.script is None:
        return True, True, 0, False, 0
    # It takes a step to come to rest, and one more to get tubes that stand still.
    return True, False, int(min(own.script.times[-1] / dt + 4, _FOR_EVER)), False, 0


def _agreements(nodes: Nodes) -> Tables:
    group, entries = exception_table(nodes.description, nodes.numbering)
    frictions = np.array(
        [UNSET, *(UNSET if own.friction is None else own.friction for own in nodes.description.pairs)]
    )
    return {
        candidates.GROUP: candidates.Group(group * len(entries), group),  # type: ignore[arg-type]
        candidates.EXCEPTIONS: candidates.Agreement(
            entries.ravel() >= 0, frictions[np.maximum(entries.ravel(), 0)]
        ),  # type: ignore[arg-type]
    }
