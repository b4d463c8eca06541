"""Two motor-driven fingers lift a soft block by friction."""

import cubicsim as cs

SIDE = 0.06
WEIGHT = 1000 * SIDE**3 * 9.81
LIFT = 0.1


def build(squeeze: float = 1.2, mu: float = 0.5) -> cs.Scene:
    """`squeeze` is each finger's force, over the least with which Coulomb's law holds the block."""
    scene = cs.Scene(duration=1.5, friction=mu)
    scene.add_collider("floor", cs.shapes.plane())
    block = cs.shapes.box(SIDE, cells=3)
    scene.add_solid("block", block, position=(0, 0, SIDE / 2 + 0.9e-3), young=1e5, color="#f2953a")

    scene.add_rigid("palm", cs.shapes.box((0.12, 0.04, 0.015)), position=(0, 0, 0.095), color="#566073")
    hoist = {"speed": 0.1, "max_force": 20}
    scene.add_joint("slider", ("palm", "world"), name="lift", axis=(0, 0, 1), limits=(0, LIFT), motor=hoist)

    finger = cs.shapes.box((0.01, 0.07, 0.08))
    grip = {"speed": 0.05, "max_force": squeeze * WEIGHT / (2 * mu)}
    for name, side in (("left", -1), ("right", 1)):
        scene.add_rigid(name, finger, position=(side * (SIDE / 2 + 0.0059), 0, 0.045), color="#aab3c2")
        scene.add_joint(
            "slider", (name, "palm"), name=f"{name}-grip", axis=(-side, 0, 0), limits=(0, 0.02), motor=grip
        )
    return scene


def metrics(run: cs.Run, **parameters: object) -> dict:
    block, palm = (run.body(name).center_of_mass[:, 2] for name in ("block", "palm"))
    lift, slip = block[-1] - block[0], (palm - block)[-1] - (palm - block)[0]
    return {"lift": lift, "slip": slip, "held": lift > 0.9 * LIFT}
