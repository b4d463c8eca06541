"""A scene that starts a little differently, to see how much of a result is chance."""

import numpy as np

from cubicsim.base.validation import Table
from cubicsim.scene.scene import Scene

_SHIFT = 0.1  # of the barrier's range, along each axis
_WEIGHT = 1e-3  # of gravity, which also reaches the bodies that cannot be moved
_SHARES = (1, 0.25, 0.05)  # of the shift, tried in turn where bodies start all but touching

NUDGE = (
    f"A nudge moves each free body's start by up to {_SHIFT:g} ĝ along each axis, "
    f"and changes gravity by up to {_WEIGHT:.1%}."
)


def nudged(scene: Scene, repeat: int) -> Scene:
    """Repeat 0 is the scene itself. The others come in opposite pairs, so that a few cover both sides."""
    if not repeat:
        return scene
    settings, bodies = scene._describe().settings, _free_bodies(scene)
    random = np.random.default_rng((repeat + 1) // 2)
    weight, *shifts = (-1) ** repeat * random.uniform(-1, 1, (1 + len(bodies), 3))
    gravity = np.multiply(settings.gravity, 1 + _WEIGHT * weight[0])
    weighed = scene._with({"simulation.gravity": gravity.tolist()})
    for share in _SHARES:
        size = share * _SHIFT * settings.gap
        moved = weighed._with(
            {
                f"bodies.{body['name']}.position": (body.get("position", 0) + size * shift).tolist()
                for body, shift in zip(bodies, shifts, strict=True)
            }
        )
        if not moved._inspect().clashes:
            return moved
    return weighed


def _free_bodies(scene: Scene) -> list[Table]:
    """Pins, joints and attachments give places in the world, so moving their bodies would change them."""
    tables = scene._tables
    links = [link for section in ("pins", "attachments", "stitches", "joints") for link in tables[section]]
    held = {name for link in links for name in link.get("bodies", ())}
    held |= {link.get(key) for link in links for key in ("body", "to", "parent")}
    return [body for body in tables["bodies"] if body["kind"] != "collider" and body["name"] not in held]
