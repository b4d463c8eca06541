"""Contact simulation in which nothing ever passes through anything.

The names in `__all__` are the public interface. Everything else in the package is private.
"""

from importlib import import_module
from typing import Any

from cubicsim.base import version as _version

__version__ = _version.VERSION

# Names load on first use, so that `cubicsim --help` never waits for JAX.
_HOMES = {
    "Mesh": "mesh.mesh",
    "Recorder": "run.recorder",
    "Run": "store.run",
    "Scene": "scene.scene",
    "SceneError": "base.errors",
    "SimulationError": "base.errors",
    "Status": "base.status",
    "add_to_polyscope": "viewer.embedding",
    "compare": "studies.comparison",
    "export": "exports.exporting",
    "grow": "run.stepping",
    "load_scene": "scene.loading",
    "open_run": "store.run",
    "read_mesh": "mesh.reading",
    "register_barrier": "extensions.barriers",
    "register_energy": "extensions.energies",
    "register_force": "extensions.energies",
    "render": "viewer.rendering",
    "rollout": "run.stepping",
    "simulate": "run.simulation",
    "step": "run.stepping",
    "sweep": "sweeps.sweeping",
    "view": "viewer.window",
    "with_rest_shape": "model.rest_shape",
}
_MODULES = ("barriers", "ccd", "ode", "planar", "shapes")

__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
