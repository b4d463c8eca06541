"""Two small scenes that between them hold every kind of body, on which the engine's forms are compared."""

import cubicsim as cs


def everything(**settings: object) -> cs.Scene:
    """Bodies that meet off centre, since a symmetric landing would tip by rounding."""
    scene = cs.Scene(duration=0.12, integrator="bdf2", **settings)
    scene.add_collider("floor", cs.shapes.plane(), motion=[{"time": 1, "translate": [0.1, 0, 0]}])
    rising = [{"time": 1, "translate": [0, 0, 0.1], "rotate": [0, 0, 30]}]
    scene.add_collider("ball", cs.shapes.sphere(0.05, 1), position=(0.01, 0.5, 0.06), motion=rising)
    scene.add_solid("solid", cs.shapes.box(0.1, 2), position=(0, 0, 0.052), young=1e5, damping=0.01)
    keys = {"position": (0.02, 0.01, 0.135), "rotation": (10, 5, 20), "velocity": (0, 0, -0.5)}
    scene.add_body("springs", "springs", cs.shapes.box(0.04), **keys)
    keys = {"position": (0, 0.5, 0.115), "thickness": 1e-3, "young": 1e4, "strain_limit": 0.02}
    scene.add_shell("shell", cs.shapes.sheet(0.2, 4), **keys)
    scene.add_pin("shell", vertices=[0, 4])
    rod = cs.shapes.line((1, 0, 0.02), (1.3, 0, 0.03), 9)
    scene.add_rod("rod", rod, radius=2e-3, young=1e5, strain_limit=0.01)
    scene.add_pin("rod", vertices=[9], until=0.05, motion=[{"time": 1, "translate": [0.3, 0, 0]}])
    scene.add_rigid("rigid", cs.shapes.box((0.2, 0.02, 0.02)), position=(0.1, -0.5, 0.03))
    scene.add_joint("hinge", ("rigid", "world"), point=(0, -0.5, 0.03), axis=(0, 1, 0))
    return scene


def other_materials() -> cs.Scene:
    scene = cs.Scene(duration=0.3, wind=(2, 0, 0))
    scene.add_collider("floor", cs.shapes.plane())
    scene.add_rigid("arm", cs.shapes.box((0.2, 0.02, 0.02)), position=(0.1, 0, 0.3))
    motor, axis = {"speed": 30.0, "max_force": 5}, (0, 1, 0)
    scene.add_joint("hinge", ("arm", "world"), point=(0, 0, 0.3), axis=axis, motor=motor, name="lead")
    scene.add_rigid("gear", cs.shapes.box(0.05), position=(0, 0.3, 0.3))
    mimic = {"joint": "lead", "multiplier": 2}
    scene.add_joint("hinge", ("gear", "world"), point=(0, 0.3, 0.3), axis=axis, mimic=mimic)
    scene.add_rod("cord", cs.shapes.line((0.22, 0, 0.3), (0.22, 0, 0.2), 4), radius=2e-3, twist=True)
    scene.add_attachment("cord", "arm", vertices=[0, 1])
    scene.add_rigid("box", cs.shapes.box(0.05), position=(0.5, 0, 0.03), velocity=(0.5, 0, 0), drag=1)
    scene.add_rigid("top", cs.shapes.box(0.03), position=(0.5, 0, 0.075))
    scene.add_shell("ball", cs.shapes.sphere(0.05, 1), position=(1, 0, 0.06), pressure=1e3, gas=True)
    scene.add_solid(
        "clay", cs.shapes.box(0.05), position=(-0.5, 0, 0.04), velocity=(0, 0, -1), yield_stress=2e3
    )
    return scene
