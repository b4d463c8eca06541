"""A user's own loop drives a pin, a collider and a motor."""

import numpy as np
from judging import assert_near

import cubicsim as cs


def test_controls_drive_pins_colliders_and_motors():
    scene = cs.Scene()
    scene.add_rod("cord", cs.shapes.line((0, 2, 0), (0, 2, -0.2), 4))
    scene.add_pin("cord", name="hand", vertices=[0])
    scene.add_collider("tray", cs.shapes.sheet())
    scene.add_rigid("cup", cs.shapes.box(0.1), position=(0.1, 0.2, 0.0509))
    for name, y, motor in (("wheel", 4, {"speed": 0}), ("servo", 5, {"target": 0})):
        scene.add_rigid(name, cs.shapes.box(0.1), position=(0, y, 0))
        scene.add_joint(
            "hinge", (name, "world"), name=f"{name}-motor", point=(0, y, 0), axis=(0, 0, 1), motor=motor
        )
    model, state = scene.build()
    start = np.asarray(state.positions)
    hand, tray = model.body("cord").vertices[:1], model.body("tray").vertices

    for step in range(1, 31):
        shift = np.array([0, 0, 0.002 * step])
        controls = {
            "hand": start[hand] + shift,
            "tray": start[tray] + shift,
            "wheel-motor": 100.0,
            "servo-motor": -1.5 * step,
        }
        state, report = cs.step(model, state, controls=controls)
        assert report.status == cs.Status.OK

    risen = (np.asarray(state.positions) - start)[:, 2]
    assert_near("the hand rose", risen[hand].mean(), 0.06, abs=1e-6)
    assert_near("the cup rose", risen[model.body("cup").vertices].mean(), 0.06, abs=1e-3)
    assert_near("the wheel turned", report.joint_positions[0], 30, abs=0.1)
    assert_near("the servo turned", report.joint_positions[1], -45, abs=0.1)
