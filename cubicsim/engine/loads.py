"""The joints' loads as a part of the state, in a scene with a force sensor."""

from collections.abc import Callable, Iterable

from jax import Array

from cubicsim.engine import substeps
from cubicsim.engine.potentials.elements import Elements
from cubicsim.engine.potentials.library.joints import JOINTS
from cubicsim.engine.potentials.motors import BORNE, COLUMNS
from cubicsim.engine.potentials.potential import Given
from cubicsim.engine.program import Binding
from cubicsim.engine.scene import each_member
from cubicsim.kernel.tables import real

LOADS = COLUMNS.table("loads", real(6), varies=True)  # over the last step, as `joint_frames.wrench`


def bindings(elements: Iterable[Elements]) -> list[Binding]:
    keep: Callable[..., None] = _keep
    return [(substeps.CONCLUDE, keep.__get__(own)) for own in elements if own.potential is JOINTS]


def _keep(joints: Elements, island: Array) -> None:
    """After the last substep, the sums are those of the whole step."""

    def joint(given: Given) -> None:
        LOADS[given.shape.column] = BORNE[given.shape.column][:6]

    each_member(island, lambda body: joints.each(body, joint))
