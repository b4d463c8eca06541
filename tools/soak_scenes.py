"""The soak's seeded random scenes."""

import numpy as np

import cubicsim as cs
from cubicsim.description.description import Body

G = 9.81
STEPS = 10  # after the bodies have met
MOST_BEFORE = 50  # steps until they do
KINDS = ("springs", "solid", "rigid", "shell", "rod")
ON_A_TIP = (45, -np.degrees(np.arctan(np.sqrt(0.5))), 0)
SIZES, SPEEDS, DTS = (1e-3, 100), (0.1, 500), (1e-5, 0.05)


def between(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def densities(rng: np.random.Generator, count: int) -> np.ndarray:
    """Those of common materials, or in half of the scenes with two of them up to a million times apart."""
    if rng.random() < 0.5:
        return np.array([between(rng, 100, 8000) for _ in range(count)])
    return 1000 * between(rng, 1, 1e6) ** rng.permutation([-0.5, 0.5, *rng.uniform(-0.5, 0.5, count - 2)])


def random_scene(seed: int) -> cs.Scene:
    rng = np.random.default_rng(seed)
    if seed % 5 == 4:
        return mechanism(rng)
    return column(rng, free=seed % 5 == 2, aligned=seed % 3 == 0)


def column(rng: np.random.Generator, free: bool, aligned: bool) -> cs.Scene:
    """One body of each kind, thrown down a column onto a collider, or if `free` only at each other.

    `aligned` puts tips over tips, and edges along edges.
    """
    while True:
        size, speed = between(rng, *SIZES), between(rng, *SPEEDS)
        # By when bodies have met, however large they are.
        flight = 5 * size / speed if free else (np.sqrt(speed**2 + 4 * G * size) - speed) / G
        if not free or flight < MOST_BEFORE * 0.04:
            break
    dt = between(rng, np.clip(flight / MOST_BEFORE, DTS[0], 0.04), DTS[1])
    duration = (STEPS + flight // dt) * dt
    scene = cs.Scene(
        dt=dt,
        duration=duration,
        gravity=(0, 0, 0 if free else -G),
        gap=size / 100,
        tolerance=size / 100,
        friction=rng.uniform(0, 1),
    )
    cube = cs.shapes.box(size=(size,) * 3)

    def rotation(solid: bool) -> tuple[float, ...]:
        if aligned:
            return [(0, 0, 0), (45, 0, 0), ON_A_TIP][rng.integers(3)] if solid else (0, 0, 0)
        return tuple(rng.uniform(-180, 180, 3))

    # Free bodies have the colliders out of reach, since the other materials take their size from the anvil.
    depth = 3 * speed * duration + 10 * size if free else 0
    scene.add_collider("floor", cs.shapes.plane(), position=(0, 0, -0.9 * size - depth))
    scene.add_collider("anvil", cube, position=(0, 0, -depth), rotation=rotation(True))
    meshes = {
        "springs": cube,
        "solid": cs.shapes.box(size=(size,) * 3, cells=(2, 2, 2)),
        "rigid": cube,
        "shell": cs.shapes.sheet(size=(size, size), cells=(4, 4)),
        "rod": cs.shapes.line(start=(-size / 2, 0, 0), end=(size / 2, 0, 0), cells=6),
    }
    extras = {
        "shell": {"thickness": size * between(rng, 1e-3, 0.03)},
        "rod": {"radius": size * between(rng, 3e-3, 0.04)},
    }
    for kind, level, density in zip(KINDS, rng.permutation(5), densities(rng, 5), strict=True):
        sideways = np.zeros(2) if aligned else rng.uniform(-0.3, 0.3, 2)
        drift = (0.02 if free else 0.2) * sideways  # free bodies fly further before they meet
        scene.add_body(
            kind,
            kind,
            meshes[kind],
            position=(*(size * sideways), 1.85 * size * (level + 1)),
            rotation=rotation(kind not in extras),
            velocity=speed * (level + 1) / len(KINDS) * np.array([*drift, -0.99]),
            density=density,
            **({} if kind == "rigid" else {"young": between(rng, 1e4, 1e10)}),
            **extras.get(kind, {}),
        )
    return scene


def mechanism(rng: np.random.Generator) -> cs.Scene:
    """A cube thrown at three jointed links, which hang from the world or, without gravity, float."""
    while True:
        size, speed = between(rng, *SIZES), between(rng, *SPEEDS)
        if (flight := 0.5 * size / speed) < MOST_BEFORE * 0.04:
            break
    dt = between(rng, max(flight / MOST_BEFORE, DTS[0]), DTS[1])
    hung = rng.random() < 0.5
    scene = cs.Scene(
        dt=dt,
        duration=(2 * STEPS + flight // dt) * dt,
        gravity=(0, 0, -G if hung else 0),
        gap=size / 100,
        tolerance=size / 100,
        friction=rng.uniform(0, 1),
    )
    *of_links, of_shot = densities(rng, 4)
    for link, density in enumerate(of_links):
        box = cs.shapes.box(size=size * np.array([0.3, 0.3, 0.9]))
        scene.add_rigid(f"link-{link}", box, position=(0, 0, -size * (link + 0.5)), density=density)
    scene.add_rigid(
        "shot",
        cs.shapes.box(size=0.4 * size),
        position=size * np.array([-0.7, rng.uniform(-0.1, 0.1), -rng.uniform(0.5, 2.5)]),
        rotation=rng.uniform(-180, 180, 3),
        velocity=(speed, 0, 0),
        density=of_shot,
    )
    for link in (1, 2):
        kind, axis = rng.choice(["hinge", "ball", "slider", "weld"]), rng.normal(size=3)
        names = f"link-{link}", f"link-{link - 1}"
        scene.add_joint(str(kind), names, point=(0, 0, -size * link), axis=axis / np.linalg.norm(axis))
    if hung:
        scene.add_joint("hinge", ("link-0", "world"), point=(0, 0, 0), axis=(0, 1, 0))
    return scene


def cloth(scene: cs.Scene, rng: np.random.Generator) -> cs.Scene:
    """A column whose sheet is woven, whose springs are a bag of gas, and in which both can tear."""
    bodies = {body.name: body for body in scene._describe().bodies}
    sheet, bag = bodies["shell"], bodies["springs"]
    size, speed = np.ptp(bodies["anvil"].mesh.points[:, 2]), np.linalg.norm(sheet.velocity)
    wall, shear = size * between(rng, 1e-3, 0.02), sheet.young * between(rng, 1e-3, 0.5)
    return scene._with(
        {
            "simulation.wind": (rng.integers(2) * speed * rng.normal(size=3)).tolist(),
            "simulation.air_density": between(rng, 0.1, 1000),
            "bodies.shell.young": None,
            "bodies.shell.weave": {"warp": sheet.young, "weft": sheet.young * between(rng, 0.1, 1)}
            | {"shear": shear, "direction": rng.uniform(0, 180)},
            "bodies.shell.bending": shear * sheet.thickness**3 * between(rng, 1e-3, 1),
            "bodies.shell.tear_stress": sheet.young * between(rng, 1e-3, 1),
            "bodies.springs.kind": "shell",
            "bodies.springs.thickness": wall,
            "bodies.springs.gas": rng.uniform(1, 1.4),
            "bodies.springs.pressure": bag.young * wall / size * between(rng, 1e-3, 0.3),
            "bodies.springs.tear_stress": bag.young * between(rng, 1e-2, 1),
            **{f"bodies.{name}.drag": rng.uniform(0, 2) for name in ("shell", "rod", "rigid")},
        }
    )


def contacts(scene: cs.Scene, rng: np.random.Generator) -> cs.Scene:
    """A column whose bodies bounce, of which two adhere, and after which grains are thrown."""
    bodies = {body.name: body for body in scene._describe().bodies}
    size = np.ptp(bodies["anvil"].mesh.points[:, 2])
    velocity = min((body.velocity for body in bodies.values()), key=lambda each: each[2])
    scene.add_grains(
        "grains",
        cs.shapes.box(size),
        radius=size * rng.uniform(0.1, 0.2),
        position=(0, 0, 10.8 * size),
        velocity=1.3 * np.array(velocity),
        density=between(rng, 100, 8000),
        rolling_resistance=rng.uniform(0, 0.5),
    )
    whole = [name for name in KINDS if not _tears(bodies[name])]
    first, second = map(str, rng.choice([*whole, "grains", "anvil"], 2, replace=False))
    scene.add_pair((first, second), adhesion=1000 * G * size * between(rng, 0.01, 10) * (rng.random() < 0.5))
    integrator = str(rng.choice(["backward-euler", "bdf2", "generalized-alpha"]))
    return scene._with({"contact.restitution": rng.uniform(0, 1), "simulation.integrator": integrator})


def ties(scene: cs.Scene, rng: np.random.Generator) -> cs.Scene:
    """A column of graded bodies, each with a cord attached. One cord has a weight, and one a soft pin."""
    description = scene._describe()
    size, dt, graded = 100 * description.settings.gap, description.settings.dt, {}
    for body in (each for each in description.bodies if each.kind != "collider"):
        points, name = body.mesh.points, f"{body.name}-cord"
        ranges = {} if body.kind == "rigid" else {"young": 100, "density": 10, "thickness": 3, "radius": 3}
        graded[f"bodies.{body.name}.friction"] = rng.uniform(0, 1, len(points))
        for key, ratio in ranges.items():
            if (highest := getattr(body, key)) and not (key == "young" and body.weave):
                graded[f"bodies.{body.name}.{key}"] = highest * ratio ** rng.uniform(-1, 0, len(points))
        along = np.array([size, 0, 0])
        start = points[points[:, 0].argmax()] + 0.07 * along
        mass = body.density * size**3 * between(rng, 1e-3, 0.1)
        keys = {"velocity": body.velocity, "density": body.density * between(rng, 0.01, 10)}
        cord = cs.shapes.line(start, start + along, 4)
        scene.add_rod(name, cord, radius=size / 100, young=between(rng, 1e5, 1e10), **keys)
        soft = {"stiffness": mass / dt**2 * between(rng, 1e-3, 10)}
        scene.add_attachment(name, body.name, vertices=[0], **soft if body.name == "springs" else {})
        if body.kind == "solid":
            scene.add_pin(name, vertices=[4], until=rng.uniform(0, 1) * description.settings.duration, **soft)
        if body.kind == "rigid":
            weight = cs.shapes.box(0.05 * size)
            scene.add_rigid(
                "weight", weight, position=start + 1.05 * along, mass=mass, velocity=body.velocity
            )
            scene.add_attachment(name, "weight", vertices=[4])
    return scene._with(graded)


def plastic(scene: cs.Scene, rng: np.random.Generator) -> cs.Scene:
    """A column whose solid, sheet and rod can yield, and whose rod resists twist."""
    keys = {}
    for body in scene._describe().bodies:
        if body.kind in ("solid", "shell", "rod") and not _tears(body):
            keys[f"bodies.{body.name}.yield_stress"] = body.young * between(rng, 1e-3, 0.1)
            keys[f"bodies.{body.name}.hardening"] = body.young * between(rng, 1e-3, 0.1) * rng.integers(2)
    return scene._with(keys)


def mixed(scene: cs.Scene, rng: np.random.Generator) -> cs.Scene:
    for add in (cloth, ties, plastic, contacts):
        scene = add(scene, rng)
    return scene


# Each gives a column materials that the plain ones lack.
MATERIALS = {"cloth": cloth, "contacts": contacts, "ties": ties, "plastic": plastic, "mixed": mixed}


def material_scene(name: str, seed: int) -> cs.Scene:
    rng = np.random.default_rng(seed)
    return MATERIALS[name](column(rng, free=rng.random() < 0.25, aligned=rng.random() < 0.3), rng)


def _tears(body: Body) -> bool:
    """Such a shell can neither yield nor adhere."""
    return any(number.name == "tear_stress" for number in body.numbers)
