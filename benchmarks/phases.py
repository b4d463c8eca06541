"""Splits a step's time among the solver's phases, and sets each against what the machine can do.

A few steps are replayed under JAX's profiler at evenly spaced moments of the run.
"""

import argparse
import statistics
import sys
import tempfile
import time
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from cubicsim.run.recording import record_steps, steps_a_call
from cubicsim.solver.controller import WHOLE
from cubicsim.xla.compiling import compiled
from cubicsim.xla.fusion import lowering_with_barriers

from benchmarks import hlo, host
from benchmarks.tables import figure, markdown, positive
from cubicsim.base.errors import SceneError
from cubicsim.cli import options
from cubicsim.run.devices import choose_device
from cubicsim.run.stepper import Stepper
from cubicsim.scene.describing import step_count
from cubicsim.xla.options import keeps_barriers, options_for

PHASES = ("broad_phase", "narrow_phase", "assembly", "preconditioner", "cg", "accd")
_COUNTS = ("newton_iterations", "cg_iterations", "contacts")
_END = "end: "


@dataclass
class Cost:
    calls: int = 0
    seconds: float = 0.0
    bytes: int = 0
    operations: int = 0

    def add(self, other: "Cost") -> None:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)


@dataclass
class Profile:
    steps: int = 0
    seconds: float = 0.0  # as users run it
    split_seconds: float = 0.0
    traced_seconds: float = 0.0
    counts: Counter[str] = field(default_factory=Counter)
    # By name, phase, source and shape.
    kernels: dict[tuple[str, ...], Cost] = field(default_factory=lambda: defaultdict(Cost))

    def phase(self, *names: str) -> Cost:
        total = Cost()
        for key, cost in self.kernels.items():
            if key[1] in names:
                total.add(cost)
        return total


def profile(description: Any, device: Any, windows: int, steps: int) -> Profile:
    stepper, result, total = Stepper(description, device), Profile(), step_count(description.settings)
    programs: dict[Any, tuple[Any, Any, hlo.Program]] = {}
    for window in range(windows):
        ahead = int((window + 0.5) / windows * total) - stepper.steps_done
        if ahead > 0 and (failure := stepper.advance(ahead).failure):
            print(f"the run stopped at {failure.time:g} s: {failure.status.name}", file=sys.stderr)
            break
        model, rows = stepper._engines[-1].padded, stepper.waypoint_vertices
        with jax.enable_x64(True):
            count = np.int32(min(steps, steps_a_call(model)))
            arguments = model, *jax.device_put((stepper._state, stepper._inputs), device), count, WHOLE
            if model.layout not in programs:
                whole = compiled(record_steps, *arguments, static=(rows,))
                programs[model.layout] = whole, *_in_kernels(rows, arguments)
            _replay(*programs[model.layout], arguments, result)
    return result


def _in_kernels(rows: int, arguments: tuple) -> tuple[Any, hlo.Program]:
    """The same program with its loops left as loops: the CPU may make one kernel of all the steps."""
    options = options_for(arguments)
    if options:
        options["xla_disable_hlo_passes"] += ",small-while-loop-hoisting"
    with lowering_with_barriers(keeps_barriers(options)):
        lowered = jax.jit(partial(record_steps, rows)).lower(*arguments)
    program: Any = lowered.compile(compiler_options=options)
    return program, hlo.Program(program.as_text(), PHASES)


def _replay(program: Any, split: Any, text: hlo.Program, arguments: tuple, result: Profile) -> None:
    def timed(program: Any) -> float:
        began = time.perf_counter()
        jax.block_until_ready(program(*arguments))
        return time.perf_counter() - began

    recording = program(*arguments)
    done = int(recording.done)
    if done < arguments[-2]:  # the step that stalled or filled a list would be timed but not counted
        arguments = (*arguments[:-2], np.int32(done), WHOLE)
    if not done:
        return
    result.steps += done
    result.seconds += min(timed(program), timed(program))
    result.split_seconds += min(timed(split), timed(split))
    for name in _COUNTS:
        result.counts[name] += int(np.asarray(getattr(recording.records.report, name))[:done].sum())

    seconds, spans = _trace(lambda: timed(split))
    result.traced_seconds += seconds
    ran = spans.keys() & text.instructions.keys()
    # A kernel's shapes are fixed, so its median leaves out only interruptions. The quickest kernel
    # does next to nothing, and so shows what it costs to launch and to time one.
    medians = {name: statistics.median(spans[name]) for name in ran}
    overhead = min(medians.values(), default=0.0)
    for name in ran:
        if not text.encloses(name, ran):
            instruction, calls = text.instructions[name], len(spans[name])
            scopes = [part for part in instruction.source.split("/")[1:] if not _is_control(part)]
            key = name, text.phase(name), "/".join(scopes[-3:]), instruction.shape[:48]
            result.kernels[key].add(
                Cost(
                    calls,
                    calls * (medians[name] - overhead),
                    calls * text.traffic(name),
                    calls * text.operations(name),
                )
            )


def _is_control(scope: str) -> bool:
    return scope in ("while", "body", "cond", "closed_call") or scope.startswith("branch_")


def _trace(timed: Callable[[], float]) -> tuple[float, dict[str, list[float]]]:
    """The call's time, and the time of each call of each instruction."""
    settings = jax.profiler.ProfileOptions()
    settings.python_tracer_level, settings.enable_hlo_proto = 0, False
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder, profiler_options=settings):
            seconds = timed()
        data = jax.profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.xplane.pb"))))
    spans = defaultdict(list)
    on_gpu = [plane for plane in data.planes if plane.name.startswith("/device:GPU")]
    events = [event for plane in on_gpu or data.planes for line in plane.lines for event in line.events]
    for name, nanoseconds in _gpu_spans(events) if on_gpu else _cpu_spans(events):
        spans[name].append(nanoseconds * 1e-9)
    return seconds, spans


def _gpu_spans(events: list[Any]) -> list[tuple[str, float]]:
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # from the profiler's types
        return [(dict(event.stats).get("hlo_op", ""), event.duration_ns) for event in events]


def _cpu_spans(events: list[Any]) -> Iterator[tuple[str, float]]:
    """A kernel that is shared among threads outlasts its own event, so another marks its end."""
    began: dict[str, float] = {}
    for start, name in sorted((event.start_ns, event.name) for event in events):
        if not name.startswith(_END):
            began[name] = start
        elif (name := name.removeprefix(_END)) in began:
            yield name, start - began.pop(name)


def phase_table(result: Profile, bandwidth: float, peak: float) -> str:
    everything, rows = (*PHASES, hlo.OTHER), []
    total = result.phase(*everything)
    for name, cost in (*((name, result.phase(name)) for name in everything), ("all kernels", total)):
        moved, computed = (amount / (cost.seconds or 1) for amount in (cost.bytes, cost.operations))
        rows.append(
            (
                name,
                f"{cost.seconds / total.seconds:.1%}",
                figure(1e3 * cost.seconds / result.steps),
                figure(cost.calls / result.steps),
                f"{moved / 1e9:.1f} ({moved / bandwidth:.0%})",
                f"{computed / 1e9:.1f} ({computed / peak:.1%})",
            )
        )
    header = "phase", "share", "ms a step", "kernels a step", "GB/s (of bandwidth)", "GFLOP/s (of peak)"
    return markdown(header, rows)


def kernel_table(result: Profile, count: int) -> str:
    total = sum(cost.seconds for cost in result.kernels.values())
    rows = [
        (
            *key[:3],
            f"{cost.seconds / total:.1%}",
            figure(cost.calls / result.steps),
            figure(1e6 * cost.seconds / cost.calls),
            key[3],
        )
        for key, cost in sorted(result.kernels.items(), key=lambda item: -item[1].seconds)[:count]
    ]
    return markdown(("kernel", "phase", "scope", "share", "calls a step", "µs each", "output"), rows)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.phases", description=__doc__)
    parser.add_argument("scene", metavar="SCENE", help=options.SCENE_HELP)
    options.add_set_option(parser)
    parser.add_argument("--precision", help="mixed (the default) or float64")
    parser.add_argument("--device", default="auto", help="auto, cpu or gpu")
    parser.add_argument(
        "--windows", type=positive, default=4, metavar="N", help="moments of the run to sample"
    )
    parser.add_argument("--steps", type=positive, default=2, metavar="N", help="steps at each moment")
    parser.add_argument(
        "--kernels", type=int, default=0, metavar="N", help="also list the N costliest kernels"
    )
    arguments = parser.parse_args()
    try:
        description, device = options.load(arguments)._describe(), choose_device(arguments.device)
    except SceneError as error:
        parser.error(str(error))

    result = profile(description, device, arguments.windows, arguments.steps)
    if not result.kernels:
        print("no step could be profiled", file=sys.stderr)
        return 1
    bandwidth, peak = host.bandwidth(device), host.float32_peak(device)
    newton, cg, contacts = (figure(result.counts[name] / result.steps) for name in _COUNTS)
    print(
        f"{arguments.scene} on {device.device_kind} ({host.describe()}): "
        f"{bandwidth / 1e9:.1f} GB/s from memory, {peak / 1e9:.0f} GFLOP/s in float32.\n"
        f"Over {result.steps} steps, each takes {figure(1e3 * result.seconds / result.steps)} ms "
        f"({figure(1e3 * result.split_seconds / result.steps)} as separate kernels, "
        f"{figure(1e3 * result.traced_seconds / result.steps)} under the profiler),\n"
        f"with {newton} Newton iterations, {cg} of CG and {contacts} contacts.\n\n"
        f"{phase_table(result, bandwidth, peak)}\n\n"
        "Times are medians, without launches. Bytes and operations are estimated from shapes.\n"
        "Data that stay in cache can pass 100%. `cg` includes applying the preconditioner."
    )
    if arguments.kernels > 0:
        print(f"\n{kernel_table(result, arguments.kernels)}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
