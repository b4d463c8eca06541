"""A house of cards that only friction holds up."""

import numpy as np

import cubicsim as cs

LONG, WIDE, THICK = 0.09, 0.06, 4e-4
LEAN = 20  # degrees from upright
CLEAR = THICK + 0.9e-3  # between the middles of two cards that all but touch
FOOT, RISE = LONG * np.sin(np.radians(LEAN)), LONG * np.cos(np.radians(LEAN))
PITCH = 2 * FOOT + 0.006


def build(levels: int = 3, mu: float = 0.6) -> cs.Scene:
    scene = cs.Scene(duration=2.0, friction=mu)
    scene.add_collider("table", cs.shapes.plane())
    card = cs.shapes.sheet((LONG, WIDE), (3, 2))
    paper = {"thickness": THICK, "density": 800, "young": 3e9, "color": "#d6403f"}
    for level in range(levels):
        pairs, base = levels - level, CLEAR - THICK / 2 + level * (RISE + 2 * CLEAR)
        for pair in range(pairs):
            for name, side in (("left", -1), ("right", 1)):
                x = (pair - (pairs - 1) / 2) * PITCH + side * (FOOT + CLEAR) / 2
                pose = {"rotation": (0, side * (90 - LEAN), 0), "position": (x, 0, base + RISE / 2)}
                scene.add_shell(f"{name}-{level}-{pair}", card, **pose, **paper)
        if pairs > 1:
            deck = cs.shapes.sheet(((pairs - 1) * PITCH + 0.025, WIDE + 0.004), (3 * (pairs - 1), 2))
            scene.add_shell(f"deck-{level}", deck, position=(0, 0, base + RISE + CLEAR), **paper)
    return scene


def metrics(run: cs.Run, **parameters: object) -> dict:
    start, end = run.positions[0], run.positions[-1]
    moved = np.linalg.norm(end - start, axis=1).max()
    return {"height": end[:, 2].max(), "largest_move": moved, "standing": moved < 0.1 * LONG}
