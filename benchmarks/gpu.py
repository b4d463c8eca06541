"""Checks each kind of body on a card against the CPU, and then times the card.

Each part has a process of its own. They first compile side by side, and are then timed in turn. A part that
the time does not reach is listed as such. Exits with 1 unless all have run and both checks have passed.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import jax
import numpy as np

import cubicsim as cs
from benchmarks.tables import figure, markdown, positive
from benchmarks.worker import CHECKOUT, code_cache
from cubicsim.kernel.threads import usable_cores
from cubicsim.run.devices import choose_device
from cubicsim.run.stepper import Stepper
from tools.every_kind import everything, other_materials

_COMPILING = 0.6  # of the time, at most
_LANDED = 25  # steps, by which the drape lies on its sphere


def agreement(build: Callable[[], cs.Scene], device: str, _: bool) -> str:
    """Each step may be off by the tolerance."""
    native, xla = cs.simulate(build(), backend="native"), cs.simulate(build(), device=device, backend="xla")
    off, allowed = abs(xla.positions - native.positions).max(), native.settings.tolerance * native.times[-1]
    if not off <= allowed:
        raise SystemExit(f"{off:.2g} m from the CPU's motion, where {allowed:.2g} is allowed")
    return f"within {off:.2g} m of the CPU"


def drape(cells: int, device: str, is_timed: bool) -> str:
    scene = cs.load_scene("drape", cells=cells, **{"simulation.duration": 2.0 if is_timed else 0.01})
    ours = cs.simulate(scene, device=device, backend="xla").summary
    native = cs.simulate(scene, backend="native").summary
    return (
        f"{figure(ours['run_seconds'])} s, and on the CPU {figure(native['run_seconds'])} s. The heights "
        f"are {ours['metrics']['mean_height']:.4f} and {native['metrics']['mean_height']:.4f} m."
    )


def drapes(copies: int, device: str, is_timed: bool) -> str:
    stepper = Stepper(cs.load_scene("drape", copies=copies)._describe(), choose_device(device), "xla")
    stepper.advance(_LANDED if is_timed else 1)
    steps, compiling, began = 5 if is_timed else 1, stepper.compile_seconds, time.perf_counter()
    chunk = stepper.advance(steps)
    seconds = time.perf_counter() - began - (stepper.compile_seconds - compiling)
    if chunk.failure:
        raise SystemExit(chunk.failure.status.name)
    return f"{figure(1e3 * seconds / steps)} ms a step, with {chunk.stats['contacts'][-1]:,} contacts"


def slopes(worlds: int, device: str, _: bool) -> str:
    model, state = cs.load_scene("slope").build()

    def end(friction: jax.Array) -> jax.Array:
        return cs.rollout(model.with_values({"contact.friction": friction}), state, 200)[0].velocities[0]

    with jax.default_device(choose_device(device)):
        batch, frictions = jax.jit(jax.vmap(end)), np.linspace(0.4, 0.6, worlds)
        batch(frictions).block_until_ready()
        began = time.perf_counter()
        speeds = np.linalg.norm(batch(frictions), axis=1)
    seconds = time.perf_counter() - began
    return f"{figure(seconds)} s. The last that slides has μ = {frictions[speeds > 1e-3].max():.3f}."


PARTS: dict[str, Callable[[str, bool], str]] = {
    "card": lambda device, _: choose_device(device).device_kind,
    "kinds": partial(agreement, everything),
    "materials": partial(agreement, other_materials),
    "drape-64": partial(drape, 64),
    "100000-vertices": partial(drapes, 92),
    "4096-slopes": partial(slopes, 4096),
    "drape-32": partial(drape, 32),  # with the next, it tells from which size a card is the quicker
    "drape-16": partial(drape, 16),
}


def apart(name: str, words: list[str], environment: dict[str, str], deadline: float) -> tuple[bool, str]:
    command = [sys.executable, "-m", "benchmarks.gpu", "--only", name, *words]
    try:
        done = subprocess.run(
            command,
            cwd=CHECKOUT,
            env=environment | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"},
            capture_output=True,
            text=True,
            timeout=max(deadline - time.monotonic(), 0),
        )
    except subprocess.TimeoutExpired:
        return False, "not reached in time"
    if done.returncode:
        return False, "FAILED: " + done.stderr.strip().rpartition("\n")[2]
    return True, done.stdout.strip()


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"by default all: {', '.join(PARTS)}")
    parser.add_argument(
        "--device", default="gpu", choices=("gpu", "cpu"), help="cpu tries the same form there"
    )
    parser.add_argument("--seconds", type=positive, default=450, help="in all")
    parser.add_argument("--only", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--untimed", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    names, words = arguments.parts or list(PARTS)[1:], ["--device", arguments.device]
    if unknown := [name for name in names if name not in PARTS]:
        parser.error(f"there is no part {unknown[0]!r}. They are {', '.join(PARTS)}")
    if arguments.only:
        print(PARTS[names[0]](arguments.device, not arguments.untimed))
        return 0

    began = time.monotonic()
    # Each part's process needs the card's memory, so this one must not open it.
    with code_cache() as environment, ThreadPoolExecutor(usable_cores()) as pool:
        run = partial(apart, environment=environment)
        is_there, card = run("card", words, deadline=began + arguments.seconds)
        if not is_there:
            parser.exit(1, f"{card}\n")
        soon = began + _COMPILING * arguments.seconds
        list(pool.map(partial(run, words=[*words, "--untimed"], deadline=soon), names))
        print(f"{card}. Compiling took {time.monotonic() - began:.0f} s.", flush=True)
        results = [run(name, words, deadline=began + arguments.seconds) for name in names]
    print(
        markdown(("part", "result"), [(name, text) for name, (_, text) in zip(names, results, strict=True)])
    )
    return int(not all(has_passed for has_passed, _ in results))


if __name__ == "__main__":
    sys.exit(main())
