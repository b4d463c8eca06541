"""The scene: settings, bodies and what ties them together."""

import copy
import logging
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cubicsim.base.errors import SceneError
from cubicsim.base.messages import suggestion
from cubicsim.base.validation import Table
from cubicsim.base.values import integer_in
from cubicsim.description.description import Description
from cubicsim.mesh.mesh import Mesh
from cubicsim.scene import schema
from cubicsim.scene.describing import Draft, describe
from cubicsim.scene.inspection import Inspection, clashes_in, inspect
from cubicsim.scene.overrides import override
from cubicsim.scene.robots import Parts
from cubicsim.shapes import PlaneShape

if TYPE_CHECKING:
    from cubicsim.model.model import Model
    from cubicsim.model.state import State

MAX_ENTRIES = 10_000  # of bodies, and of each other list
_MAX_CAPACITY = 10**8  # pairs are numbered in 32 bits, with several candidates for each

Geometry = Mesh | PlaneShape | str | os.PathLike[str] | None

_log = logging.getLogger("cubicsim")


class Scene:
    """What to simulate. It takes the same names and values as a scene file.

    The settings are the keys of `[simulation]` and `[contact]`: dt, duration, pre_roll, fps, gravity,
    integrator, tolerance, max_iterations, retry, precision, wind, air_density, air_pressure, barrier, gap,
    friction and separate.
    """

    def __init__(self, **settings: Any) -> None:
        known = schema.SIMULATION | schema.CONTACT
        for key in settings:
            if key not in known:
                raise SceneError(f"Scene: unknown setting {key!r}. {suggestion(key, known)}")
        self._tables: Table = {section: [] for section in schema.LISTS}
        for section, keys in (("simulation", schema.SIMULATION), ("contact", schema.CONTACT)):
            given = {key: value for key, value in settings.items() if key in keys}
            self._tables[section] = schema.SETTINGS[section](given, section)
        self._folder: Path | None = None  # of its file, which the names of meshes are relative to
        self._name = "scene"
        self._parameters: Table = {}
        self._metrics: Callable[[Any], Any] | None = None
        self._drafted: Draft | None = None
        self._described: Description | None = None

    def add_body(self, name: str, kind: str, mesh: Geometry = None, **keys: Any) -> None:
        """Adds a body of any kind. `mesh` is a Mesh, a shape or a file's name."""
        mesh = copy.deepcopy(mesh) if isinstance(mesh, Mesh) else mesh  # the caller may go on editing theirs
        self._add("bodies", {"name": name, "kind": kind, "mesh": mesh, **keys})

    def add_springs(self, name: str, mesh: Geometry = None, **keys: Any) -> None:
        """Adds masses joined by springs: a solid, a sheet or a line, as the mesh is."""
        self.add_body(name, "springs", mesh, **keys)

    def add_solid(self, name: str, mesh: Geometry = None, **keys: Any) -> None:
        """Adds tetrahedral finite elements. A closed surface is filled with them."""
        self.add_body(name, "solid", mesh, **keys)

    def add_shell(self, name: str, mesh: Geometry = None, **keys: Any) -> None:
        """Adds a surface that stretches and bends, such as cloth."""
        self.add_body(name, "shell", mesh, **keys)

    def add_rod(self, name: str, mesh: Geometry = None, **keys: Any) -> None:
        """Adds a line that stretches and bends."""
        self.add_body(name, "rod", mesh, **keys)

    def add_rigid(self, name: str, mesh: Geometry = None, **keys: Any) -> None:
        """Adds a rigid body, from any mesh."""
        self.add_body(name, "rigid", mesh, **keys)

    def add_grains(self, name: str, mesh: Geometry = None, **keys: Any) -> None:
        """Adds loose spheres of one `radius`, which fill a solid shape, or lie at a mesh's bare points."""
        self.add_body(name, "grains", mesh, **keys)

    def add_collider(self, name: str, mesh: Geometry = None, **keys: Any) -> None:
        """Adds a mesh or a plane that stays put or follows a script."""
        self.add_body(name, "collider", mesh, **keys)

    def add_pin(self, body: str, **keys: Any) -> None:
        """Holds `vertices`, a `group` or those `inside` a box: still, on a script, or to a `parent`."""
        self._add("pins", {"body": body, **keys})

    def add_attachment(self, body: str, to: str, **keys: Any) -> None:
        """Holds `vertices`, a `group` or those `inside` a box to another body, rigidly or by springs."""
        self._add("attachments", {"body": body, "to": to, **keys})

    def add_pair(self, bodies: tuple[str, str], **keys: Any) -> None:
        """Gives two bodies their own `friction`, `restitution` or `adhesion`, or `collide=False`."""
        self._add("pairs", {"bodies": bodies, **keys})

    def add_stitch(
        self,
        bodies: tuple[str, str],
        vertices: Any,
        strength: float | None = None,
        tear_stress: float | None = None,
    ) -> None:
        """Pulls pairs of vertices together, the first of each on the first body, up to any `strength`."""
        limits = {"strength": strength, "tear_stress": tear_stress}
        given = {key: limit for key, limit in limits.items() if limit is not None}
        self._add("stitches", {"bodies": bodies, "vertices": vertices, **given})

    def add_joint(self, kind: str, bodies: tuple[str, str], **keys: Any) -> None:
        """Joins two rigid bodies, or one and "world", by a hinge, ball, slider or weld."""
        self._add("joints", {"kind": kind, "bodies": bodies, **keys})

    def add_robot(self, name: str, file: str | os.PathLike[str], **keys: Any) -> None:
        """Adds the links, joints and motors of a URDF or MJCF file, as `name/LINK` and `name/JOINT`."""
        self._add("robots", {"name": name, "file": file, **keys})

    def add_sensor(self, name: str, kind: str, **keys: Any) -> None:
        """Adds a "camera", a "tactile" pad, a "force" sensor or an "imu", on a `body` or in the world."""
        self._add("sensors", {"name": name, "kind": kind, **keys})

    def build(self, capacity: int | None = None) -> "tuple[Model, State]":
        """Checks the scene and returns what `step` and `rollout` take. `capacity` sizes the pair lists."""
        if capacity is not None:
            capacity = integer_in(0, _MAX_CAPACITY)(capacity, "capacity")
        description = self._describe()
        from cubicsim.host.starting import model_and_state

        return model_and_state(description, capacity)

    def intersections(self, state: "State") -> list[str]:
        """A sentence for each two bodies that touch or cross in a state of this scene. None must, to step."""
        return [str(clash) for clash in clashes_in(state, self._describe(), self._draft().solid_colliders)]

    def __repr__(self) -> str:
        return f"<Scene {self._name!r} with {len(self._tables['bodies'])} bodies>"

    def _add(self, section: str, entry: Any) -> None:
        entries = self._tables[section]
        if len(entries) >= MAX_ENTRIES:
            raise SceneError(f"{section}: a scene may have at most {MAX_ENTRIES:,}")
        entries.append(schema.LISTS[section](entry, schema.place_of(section, len(entries), entry)))
        self._drafted = self._described = None

    def _with(self, values: Mapping[str, Any]) -> "Scene":
        """A copy with other values at these dotted paths."""
        if not values:
            return self
        scene = copy.copy(self)
        scene._tables = {section: copy.copy(entries) for section, entries in self._tables.items()}
        scene._drafted = scene._described = None
        for path, value in values.items():
            override(scene._tables, path, value)
        return scene

    def _draft(self) -> Draft:
        if self._drafted is None:
            self._drafted = describe(self._tables, self._folder or Path())
        return self._drafted

    def _described_like(
        self, stored: Description, faceted: frozenset[str], may_touch: bool, robots: Mapping[str, Parts]
    ) -> Description:
        """With its surfaces filled as in a stored run, these bodies as meshes, and these robots."""

        def draft(more: frozenset[str]) -> Draft:
            return describe(self._tables, self._folder or Path(), stored, faceted | more, robots)

        separate = self._tables["contact"].get("separate", False)
        return inspect(draft(faceted), separate, draft, may_touch).description

    def _inspect(self) -> Inspection:
        def redraft(faceted: frozenset[str]) -> Draft:
            return describe(self._tables, self._folder or Path(), faceted=faceted)

        return inspect(self._draft(), self._tables["contact"].get("separate", False), redraft)

    def _describe(self) -> Description:
        """The description, fit to simulate."""
        if self._described is None:
            inspection = self._inspect()
            for note in inspection.notes:
                _log.warning("%s", note)
            if inspection.clashes:
                raise SceneError(inspection.refusal())
            self._described = inspection.description
        return self._described
