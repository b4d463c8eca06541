"""A plunger presses soft balls through a funnel that is narrower than they are."""

import numpy as np

import cubicsim as cs

BALL, THROAT, BARREL = 0.05, 0.04, 0.06  # radii
OUTLET = 0.32
SIDES = 20


def lathe(profile: list[tuple[float, float]]) -> cs.Mesh:
    """The surface that a list of (radius, height) sweeps about the z axis."""
    angles = np.linspace(0, 2 * np.pi, SIDES, endpoint=False)
    points = [(r * np.cos(angle), r * np.sin(angle), z) for r, z in profile for angle in angles]
    a = np.arange((len(profile) - 1) * SIDES)
    b = a - a % SIDES + (a + 1) % SIDES
    return cs.Mesh(points, triangles=np.hstack([[a, b, b + SIDES], [a, b + SIDES, a + SIDES]]).T)


def build(count: int = 3, mu: float = 0.1) -> cs.Scene:
    scene = cs.Scene(duration=3.0, friction=mu)
    scene.add_collider("floor", cs.shapes.plane())
    top = 0.12 + count * 0.105
    funnel = lathe([(THROAT, 0), (THROAT, 0.03), (BARREL, 0.1), (BARREL, top)])
    scene.add_collider("funnel", funnel, position=(0, 0, OUTLET))
    stroke = [{"time": 2.5, "translate": (0, 0, -top)}]
    plunger = cs.shapes.sphere(0.035, subdivisions=2)
    scene.add_collider("plunger", plunger, position=(0, 0, OUTLET + top + 0.02), motion=stroke)
    for i in range(count):
        position = (0.004 * np.cos(2.4 * i), 0.004 * np.sin(2.4 * i), OUTLET + 0.14 + 0.105 * i)
        scene.add_solid(f"ball-{i}", cs.shapes.sphere(BALL, subdivisions=2), position=position, young=5e4)
    return scene


def metrics(run: cs.Run, **parameters: object) -> dict:
    balls = [run.body(name).positions[-1] for name in run.bodies if name.startswith("ball-")]
    return {"count": len(balls), "through": sum(ball[:, 2].max() < OUTLET for ball in balls)}
