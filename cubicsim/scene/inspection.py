"""Whether a scene is fit to start: overlaps, strain limits, and likely mistakes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.base.messages import format_point
from cubicsim.description.description import Body, Description, Settings
from cubicsim.description.surface import Surface
from cubicsim.description.tears import tearing_count
from cubicsim.mesh.faults import shown_in_file
from cubicsim.mesh.topology import sides, used_vertices
from cubicsim.scene.clashes import Clash, Marks, find_clashes
from cubicsim.scene.describing import Draft
from cubicsim.scene.robots import passing
from cubicsim.scene.separation import TOUCHING, Separator
from cubicsim.scene.touching import INSETS, can_give, with_insets

_HAIR = 0.4 * INSETS[0]  # of d̂: bodies that are closer touch
_QUICK_SEARCH = 3000  # vertices; between larger bodies, only short moves are tried
_BETWEEN_LINKS = "Start the robot in another pose, or exempt the two in [[pairs]] with collide = false."


@dataclass(frozen=True)
class Inspection:
    description: Description
    notes: list[str]
    clashes: list[Clash]
    solid_colliders: frozenset[str]

    def advice(self, clash: Clash) -> str:
        bodies = [body for body in self.description.bodies if body.name in clash.bodies]
        if clash.headline.endswith(" itself"):
            if bodies[0].kind == "grains":
                return "Give it a smaller radius, or move its points apart."
            return self._shown(bodies[0], clash.marks)
        max_distance = np.inf
        if sum(len(body.mesh.points) for body in bodies) > _QUICK_SEARCH:
            max_distance = self.description.settings.gap + sum(
                body.thickness + body.radius for body in bodies
            )
        found = Separator(self.description, self.solid_colliders).suggest(clash.bodies, max_distance)
        if found is None:
            links = {name for tree in self.description.trees for name in tree.links}
            return _BETWEEN_LINKS if links.issuperset(clash.bodies) else ""
        return f"Move {found[0]!r} by {format_point(found[1])} m to clear it, or set contact.separate = true."

    def _shown(self, body: Body, marks: Marks) -> str:
        surface = Surface(self.description)
        edges = (
            np.vstack([marks.edges, sides(marks.triangles)]) - surface.starts[surface.number_of[body.name]]
        )
        cure = "Mend it, or give it repair = true. " if body.kind in ("solid", "shell") else ""
        return cure + shown_in_file(body.mesh.points, body.mesh.triangles, edges, body.name, "crossings")

    def refusal(self) -> str:
        first, others = self.clashes[0], len(self.clashes) - 1
        more = f"`cubicsim check` lists this and {others} more." if others else ""
        return " ".join(filter(None, [f"at the start, {first}.", more, self.advice(first)]))


def inspect(
    draft: Draft, separate: bool, redraft: Callable[[frozenset[str]], Draft], may_touch: bool = True
) -> Inspection:
    """A body whose rounds leave it no room to start stays a mesh. `redraft` makes the named bodies so."""
    found = _inspected(draft, separate, may_touch)
    reasons: dict[str, str] = {}
    while found.clashes and (rounded := [body.name for body in found.description.bodies if body.rounds]):
        touching = {
            name: f"would touch {other!r} at the start"
            for clash in reversed(found.clashes)
            for name, other in (clash.bodies, clash.bodies[::-1])
            if name in rounded
        }
        if not (touching or separate):
            break
        reasons |= touching or dict.fromkeys(rounded, "would leave contact.separate no room")
        found = _inspected(redraft(frozenset(reasons)), separate, may_touch)
    if found.clashes:  # advice should clear the true shapes
        return found if separate else replace(found, description=draft.description)
    notes = [
        f"bodies.{name} stays a mesh, because its true sphere or capsule {reasons[name]}"
        for name in found.description.order
        if name in reasons
    ]
    return replace(found, notes=found.notes + notes)


def _inspected(draft: Draft, separate: bool, may_touch: bool) -> Inspection:
    description, notes = draft.description, list(draft.notes)
    clashes = _starting_clashes(description, draft.solid_colliders, _HAIR if may_touch else TOUCHING)
    if clashes and may_touch:
        description, clashes, overlapping = _parted_or_passing(description, clashes, draft.solid_colliders)
        if overlapping:
            listed = "; ".join(f"{first!r} and {second!r}" for first, second in overlapping)
            notes.append(f"these links overlap at the start, and so never collide: {listed}")
    if clashes and separate:
        separator = Separator(description, draft.solid_colliders)
        notes += separator.separate()
        description = separator.description
        clashes = _starting_clashes(description, draft.solid_colliders)
    for body in description.bodies:
        notes += _likely_mistakes(body, description.settings)
    return Inspection(description, notes, clashes, draft.solid_colliders)


def _parted_or_passing(
    drawn: Description, clashes: list[Clash], solids: frozenset[str]
) -> tuple[Description, list[Clash], list[tuple[str, str]]]:
    """As `_parted`, and with the pairs of one tree's links that overlap, which no move could part."""
    description, deep = _parted(drawn, clashes, solids)
    pairs = [clash.bodies for clash in deep if any({*clash.bodies} <= {*tree.links} for tree in drawn.trees)]
    if not pairs:
        return description, deep, []
    description = replace(drawn, bodies=tuple(passing(drawn.bodies, pairs)))
    others = [clash for clash in clashes if not {clash.bodies, clash.bodies[::-1]} & {*pairs}]
    return *(_parted(description, others, solids) if others else (description, [])), pairs


def _parted(
    drawn: Description, clashes: list[Clash], solids: frozenset[str]
) -> tuple[Description, list[Clash]]:
    """With a hair's gap between the bodies that touch. Also returns the clashes that go deeper."""
    names = {
        name
        for clash in clashes
        if len(set(clash.bodies)) == 2 or _is_grains(drawn, clash)
        for name in clash.bodies
    }
    description = drawn
    for fraction in INSETS:
        description = with_insets(drawn, names, fraction)
        if not (clashes := _starting_clashes(description, solids, _HAIR)):
            return description, []
    # Sheets and lines have no room inside, and are moved.
    thin = {body.name for body in drawn.bodies if not can_give(body)} & names
    separator = Separator(description, solids, INSETS[-1])
    separator.separate(thin, 2 * INSETS[-1] * drawn.settings.gap)
    if not (clashes := _starting_clashes(separator.description, solids)):
        return separator.description, []
    # What goes deeper is told, and separated, as it is drawn.
    deep = {name for clash in clashes for name in clash.bodies}
    description = with_insets(drawn, names - deep, INSETS[0])
    pairs = {frozenset(clash.bodies) for clash in clashes}
    found = _starting_clashes(description, solids)
    return description, sorted(found, key=lambda clash: frozenset(clash.bodies) not in pairs)


def _is_grains(description: Description, clash: Clash) -> bool:
    return any(body.kind == "grains" and body.name == clash.bodies[0] for body in description.bodies)


def clashes_in(state: Any, description: Description, solid_colliders: frozenset[str]) -> list[Clash]:
    surface = Surface(description)
    if (shape := np.shape(getattr(state, "_remainder", 0))) != surface.points.shape:
        raise SceneError(
            f"the state must be of one world of this scene, with positions of shape {surface.points.shape}"
            + (f", not {shape}" if shape else "")
        )
    points = np.asarray(state.positions, float) + np.asarray(state._remainder)
    if not np.isfinite(points).all():
        raise SceneError("the state has positions that are not finite")
    if tearing_count(description):
        from cubicsim.model.model import torn_items

        surface = surface.standing(torn_items(description, state))
    return find_clashes(
        surface, points, float(state.time), TOUCHING * description.settings.gap, solid_colliders
    )


def _starting_clashes(
    description: Description, solid_colliders: frozenset[str], margin: float = TOUCHING
) -> list[Clash]:
    surface = Surface(description)
    clashes = find_clashes(
        surface, surface.points, -np.inf, margin * description.settings.gap, solid_colliders
    )
    for body, start in zip(description.bodies, surface.starts, strict=False):
        clashes += _past_strain_limit(body, start)
    return clashes


def _past_strain_limit(body: Body, start: int) -> Iterator[Clash]:
    if body.strain_limit is None:
        return
    is_shell = body.kind == "shell"
    elements = body.mesh.triangles if is_shell else body.mesh.edges
    rest, now = (
        points[elements[:, 1:]] - points[elements[:, :1]] for points in (body.rest_points, body.mesh.points)
    )
    # The squared principal stretches are the eigenvalues of one metric relative to the other.
    squares = np.linalg.eigvals(np.linalg.solve(rest @ rest.mT, now @ now.mT)).real
    strains = np.sqrt(np.maximum(squares.max(axis=1), 0)) - 1
    limits = body.at_vertices("strain_limit")[elements].mean(axis=1)
    past = np.flatnonzero(strains >= limits)
    if not len(past):
        return
    past = past[np.argsort(-strains[past])]
    places = body.mesh.points[elements[past]].mean(axis=1)
    examples = [
        f"{'triangle' if is_shell else 'segment'} {number} at {format_point(place)} "
        f"is {strains[number]:.1%} longer than in rest_mesh"
        for number, place in zip(past[:5], places, strict=False)
    ]
    marks = Marks(places=places, **{"triangles" if is_shell else "edges": elements[past] + start})
    headline = f"{body.name!r} is past its strain_limit of {limits[past[0]]:g}"
    yield Clash((body.name, body.name), headline, len(past), examples, marks)


def _likely_mistakes(body: Body, settings: Settings) -> Iterator[str]:
    if body.ghost:
        return
    mesh, place = body.mesh, f"bodies.{body.name}"
    size = np.ptp(mesh.points[used_vertices(mesh)], axis=0).max()
    # A large collider of a few triangles is a floor, and a large gap shows that the scale is intended.
    is_floor = body.kind == "collider" and (len(mesh.triangles) <= 12 or size < 50)
    if size >= 10 and size >= 1e4 * settings.gap and not is_floor:
        yield f"{place} is {size:.4g} m across. If its mesh is in millimetres, give it scale = 0.001."

    ends = np.concatenate([mesh.edges, mesh.triangles[:, :2], mesh.triangles[:, 1:]])
    edge = np.median(np.linalg.norm(mesh.points[ends[:, 0]] - mesh.points[ends[:, 1]], axis=1))
    if body.kind == "grains":
        if settings.gap > body.radius / 4:
            yield (
                f"contact.gap ({settings.gap:g} m) is over a quarter of {place}.radius ({body.radius:g} m), "
                "so the grains rest visibly apart. Lower the gap to a tenth of the radius."
            )
    elif settings.gap > edge:
        yield (
            f"contact.gap ({settings.gap:g} m) is longer than most edges of {place} ({edge:.3g} m), "
            "so contact is slow and coarse. Lower the gap, or check the mesh's units."
        )

    own_weight = body.density * np.linalg.norm(settings.gravity) * size
    if len(mesh.tets) and body.stiffness is None and body.young < own_weight / 2:
        yield f"{place} is too soft to carry its own weight. Is young = {body.young:g} in Pa?"
