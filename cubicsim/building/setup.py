"""A scene's program, and all the tables that it starts with."""

from typing import Any, NamedTuple

import numpy as np

from cubicsim.building.mechanisms import ties
from cubicsim.building.surface import exception_table, margins, start_gaps
from cubicsim.description.description import ALPHA, Body, Description, Plane
from cubicsim.description.tears import has_weak_seams
from cubicsim.engine.potentials import barrier
from cubicsim.engine.potentials.registry import ENERGIES
from cubicsim.engine import readout, report, scene, step
from cubicsim.engine.clocks import CLOCK
from cubicsim.engine.collision import broad_phase, candidates, planes, tubes
from cubicsim.engine.dofs import rigid, spins, vertices
from cubicsim.engine.dofs.scripts import hold, move_planes
from cubicsim.engine.linear import matrix, turning
from cubicsim.engine.potentials import contact, pressure
from cubicsim.engine.potentials.barrier import can_be_emitted
from cubicsim.engine.potentials.elements import SHOW
from cubicsim.engine.potentials.potential import Potential
from cubicsim.engine.scene import TICKS, Material
from cubicsim.engine.setup import elements, materials, scripts, trees
from cubicsim.engine.setup.levels import Tables
from cubicsim.engine.setup.nodes import Nodes
from cubicsim.kernel.machines import Program
from cubicsim.mesh.topology import unique_edges
from cubicsim.engine.potentials.parameters import ELASTIC, UNSET

LONGEST_SUBSTEP = TICKS
_NUMBERS = (
    *(*Material._fields, "drag", "pressure", "gas", "yield_stress", "hardening"),
    *("weave.warp", "weave.weft", "weave.shear"),
)
_FOR_EVER = np.iinfo(np.int32).max


class Setup(NamedTuple):
    nodes: Nodes
    potentials: dict[Potential, np.ndarray]  # the row of each one's elements, as the bodies list them
    program: Program
    tables: Tables


def lacks(description: Description) -> str | None:
    """The first thing in a scene that this engine does not have, if there is any."""
    settings = description.settings
    everything: list[Body | Plane] = [*description.bodies, *description.planes]
    found = {
        **{body.kind: body.kind not in (*ELASTIC, "rigid", "collider") for body in description.bodies},
        "seams that can part": has_weak_seams(description),
        "restitution": any(own.restitution is not None for own in (settings, *description.pairs)),  # type: ignore[attr-defined]
        "adhesion": any(pair.adhesion is not None for pair in description.pairs),
        f"the integrator {ALPHA}": settings.integrator == ALPHA,
        f"what the barrier {settings.barrier!r} computes": settings.barrier in barrier.REGISTERED
        and not can_be_emitted(barrier.energy_of(settings.barrier)),
        **{each.name: True for own in everything for each in own.numbers if each.name not in _NUMBERS},
    }
    return next((name for name, has in found.items() if has), None)


def set_up(description: Description, dtype: Any) -> Setup:
    nodes, settings = Nodes(description), description.settings
    surface, meshes = nodes.surface, len(description.bodies)
    edges = np.concatenate([unique_edges(surface.triangles), surface.lines])
    material, assemblies = materials.of_bodies(description), ties(description, nodes.numbering)
    potentials, tables, sizes, in_field = elements.assemble(nodes, material, assemblies)
    tables |= (
        nodes.tables(dtype) | trees.assemble(nodes, edges) | scripts.assemble(nodes) | _agreements(nodes)
    )
    margin, count = margins(description, edges), len(surface.names)
    thickness, radius = (material[name][nodes.body] * nodes.factors(name) for name in ("thickness", "radius"))
    friction = nodes.factors("friction")
    excused = nodes.by_node(surface.excused.T, -1) if description.overlaps else np.zeros((0, 0))
    energies, roles = (
        [ENERGIES[potential.name] for potential in potentials],
        _roles(nodes, assemblies, in_field),
    )
    options: list[Any] = [
        *(meshes, count, settings.max_iterations, settings.retry, settings.integrator == "bdf2"),
        *(LONGEST_SUBSTEP, settings.steps_per_frame, len(surface.points), len(description.joints)),
        any(energy.outside_kappa or energy.state for energy in energies),
        pressure.GAS in tables,
        excused.shape[1],
    ]
    common: list[Any] = [settings.gravity, settings.tolerance, settings.gap, settings.friction]
    tables |= _bodies(nodes, np.maximum.reduceat(margin, surface.starts[:-1]), sizes) | {
        scene.SETTINGS: scene.Settings(*common),
        scene.DT: settings.dt,
        scene.OPTIONS: scene.Options(*options),
        scene.MATERIAL: Material(*materials.columns(material, Material._fields)),
        scene.ROLE: roles,
        turning.MAY_TURN: (material["yield_stress"] > 0) & _is_alone(nodes, roles),
        scene.ISLAND: np.arange(count),
        CLOCK.left: np.full(count, TICKS),
        CLOCK.wanted: np.full(count, TICKS),
        tubes.COVER.stale: np.ones(meshes),
        tubes.MARGIN: nodes.by_node(margin),
        vertices.IS_USED: nodes.by_node(surface.used),
        # Rounded up, or a pair that is crushed to a gap of nothing would lie within its true thickness.
        vertices.OFFSET: (0.5 * thickness + radius) * (1 + 4 * float(np.finfo(np.float32).eps)),
        contact.FRICTION_FACTOR: friction,
        broad_phase.EXCUSED: excused.ravel(),
        candidates.START_GAP: nodes.by_node(start_gaps(description)),
        report.GAP: np.full(nodes.count, settings.gap),
    }
    kind = contact.Contact(
        barrier.energy_of(settings.barrier), bool(nodes.is_rigid.any()), bool((friction != 1).any())
    )
    return Setup(nodes, potentials, step.program([*potentials], kind, _parts(nodes, tables)), tables)


def _parts(nodes: Nodes, tables: Tables) -> list[step.Part]:
    bodies, is_scripted = nodes.description.bodies, scripts.has_any(nodes.description)
    twists = any(body.twist for body in bodies)
    optional: list[tuple[Any, list[step.Part]]] = [
        (is_scripted, [(vertices.POSE, hold), (planes.MOVE_PLANES, move_planes)]),
        (nodes.is_rigid.any(), [(hook, rigid.only_if_rigid, own) for hook, own in rigid.ROUTINES.items()]),
        (twists, [(vertices.LAND, spins.land)]),
        (twists and is_scripted, [(vertices.POSE, spins.clamp)]),
        (pressure.GAS in tables, [*pressure.ROUTINES.items()]),
        (
            tables[turning.MAY_TURN].any(),
            [(matrix.FILLED, turning.prepare), (matrix.MULTIPLY, turning.multiply)],
        ),
        (any(body.remembers for body in bodies), [(SHOW, readout.write)]),
    ]
    return [part for has, parts in optional if has for part in parts]


def _is_alone(nodes: Nodes, roles: Any) -> np.ndarray:
    """Of the solids and the shells. A rod is left with no residual stress."""
    kinds = [body.kind in ("solid", "shell") for body in nodes.description.bodies]
    alone = (np.bincount(roles.assembly)[roles.assembly] == 1) & (roles.is_held == 0)
    return alone & np.append(kinds, [False] * len(nodes.description.planes)).astype(bool)


def _bodies(nodes: Nodes, margin: np.ndarray, element_size: np.ndarray) -> Tables:
    description, mass = nodes.description, nodes.body_masses[:, None]
    pushed = np.array([body.force for body in description.bodies]) / np.where(mass > 0, mass, np.inf)
    flat = np.zeros((len(description.bodies), 2, 3))
    frames = np.concatenate(
        [flat, np.reshape([(own.point, own.normal) for own in description.planes], (-1, 2, 3))]
    )
    fields: list[Any] = [description.settings.gravity + pushed, margin, element_size]
    return {scene.BODY: scene.Body(*fields), planes.PLANE: planes.Plane(*frames.swapaxes(0, 1))}


def _roles(nodes: Nodes, assemblies: np.ndarray, in_field: list[int]) -> scene.Role:
    description, row, moving = nodes.description, nodes.surface.number_of, nodes.numbering.nodes.keys()
    everything: list[Body | Plane] = [*description.bodies, *description.planes]
    grounded = [
        name for names in description.ties if not set(names) <= moving for name in set(names) & moving
    ]
    grounded += [pin.body for pin in description.pins if pin.stiffness] + [*row.keys() - moving]
    is_held = np.isin(assemblies, assemblies[[*in_field, *(row[name] for name in grounded)]])
    roles = np.array([_role(own, description.settings.dt) for own in everything])
    return scene.Role(*np.vstack([roles.T, assemblies, is_held]))


def _role(own: Body | Plane, dt: float) -> tuple[int, ...]:
    if isinstance(own, Body) and own.kind != "collider":
        is_deformed = not np.allclose(np.ptp(own.mesh.points - own.rest_points, axis=0), 0, 0, 1e-12)
        return False, False, _FOR_EVER, own.self_contact and own.kind != "rigid", 1 + is_deformed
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
        candidates.GROUP: candidates.Group(group * len(entries), group),
        candidates.EXCEPTIONS: candidates.Agreement(
            entries.ravel() >= 0, frictions[np.maximum(entries.ravel(), 0)]
        ),
    }
