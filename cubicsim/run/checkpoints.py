"""A state as named arrays, from which a run resumes."""

from typing import Any

import jax
import numpy as np

from cubicsim.building.memory import blank_state, refitted, with_capacity
from cubicsim.energies.library.joints import MOTOR
from cubicsim.model.model import Capacity, Model, plane_stride
from cubicsim.model.state import State
from cubicsim.store.layout import Damaged

Arrays = dict[str, np.ndarray]


def checkpoint_of(model: Model, state: State, steps_done: int) -> Arrays:
    arrays = {name: np.asarray(leaf) for name, leaf in named_leaves(state).items()}
    return arrays | {"steps_done": np.array(steps_done), "capacity": np.array(model.layout.capacity)}


def restored(model: Model, checkpoint: Arrays) -> tuple[Model, State]:
    """All of the state in a checkpoint, in lists no shorter than the model's, or an error."""
    if np.shape(checkpoint.get("capacity", ())) != (len(Capacity._fields),):
        raise Damaged("the checkpoint's 'capacity' is missing")
    written = with_capacity(model, Capacity(*checkpoint["capacity"].tolist()))
    blank = blank_state(written)
    fresh = named_leaves(blank)
    stored = (
        _from_first_release(checkpoint, fresh, written)
        if "memory.contacts.load" in checkpoint
        else checkpoint
    )
    if "joint_motion" not in stored:
        stored = _before_joint_friction(stored, fresh)
    for name, leaf in fresh.items():
        if name not in stored or stored[name].shape != leaf.shape:
            raise Damaged(f"the checkpoint's {name!r} is missing or does not fit the scene")
    state = jax.tree.unflatten(jax.tree.structure(blank), [stored[name] for name in fresh])
    model = with_capacity(model, Capacity(*map(max, model.layout.capacity, written.layout.capacity)))
    return model, refitted(state, written, model)


def named_leaves(state: State) -> dict[str, Any]:
    return {jax.tree_util.keystr(path).lstrip("._"): leaf for path, leaf in jax.tree.leaves_with_path(state)}


def _before_joint_friction(checkpoint: Arrays, fresh: Arrays) -> Arrays:
    """Its joints have no speeds, which are read from the bodies again, and no row for a brake."""
    stored = checkpoint | {"joint_motion": fresh["joint_motion"]}
    if (duals := stored.get(name := "memory.duals['joints']")) is not None:
        stored[name] = np.pad(duals, ((0, 1), (0, 0)))
    return stored


def _from_first_release(checkpoint: Arrays, fresh: Arrays, model: Model) -> Arrays:
    """Its contacts are kept, and its candidate pairs are looked for afresh."""
    renamed = {
        "memory.contacts.load": "memory.contacts.multiplier",
        "memory.contacts.grip": "memory.contacts.traction",
    }
    added = (
        "memory.duals['stitches']",
        "memory.accelerations",
        "memory.halvings",
        *["history."] * (not model.values.bdf2),
    )
    stored = {name: leaf for name, leaf in fresh.items() if name.startswith(added)}
    stored |= {renamed.get(name, name): leaf for name, leaf in checkpoint.items()}
    stored |= {name: leaf for name, leaf in fresh.items() if name.startswith("memory.candidates.")}
    if (duals := stored.get(name := "memory.duals['joints']")) is not None:  # it kept only the motor's force
        stored[name] = np.pad(duals, ((MOTOR + 1 - len(duals), 0), (0, 0)))
    needed = [
        f"memory.{name}"
        for name in ("length", "contacts.plane", "contacts.multiplier", "contacts.pairs.vertices")
    ]
    if all(name in stored for name in needed):
        length, plane, multiplier, vertices = (stored[name] for name in needed)
        held = np.flatnonzero((plane >= 0) & (multiplier > 0) & (np.arange(len(plane)) < length))
        link = stored["memory.candidates.link"] = fresh["memory.candidates.link"].copy()
        link[plane[held] * plane_stride(model) + vertices[0, held]] = held
    return stored
