"""A scene under another barrier, and another setting of the solver."""

from cubicsim.scene.scene import Scene

GENEROUS = 500  # Newton iterations a solve, in the converged runs


def variant(scene: Scene, barrier: str, retry: bool, iterations: int, friction: float | None = None) -> Scene:
    values = {"contact.barrier": barrier, "simulation.retry": retry, "simulation.max_iterations": iterations}
    if friction is None:
        return scene._with(values)
    changed = scene._with(values | {"contact.friction": friction})
    kept = {name: each for name, each in scene._parameters.items() if name != "mu"}
    changed._parameters = kept | {"contact.friction": friction}
    return changed
