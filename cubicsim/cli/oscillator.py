"""Integrate a mass on a spring with a classic method, and plot its phase plane and energy.

Writes oscillator-NAME.csv for each integrator, and one plot.
"""

import argparse
from typing import TYPE_CHECKING

from cubicsim.base.errors import SimulationError
from cubicsim.cli import exits, options
from cubicsim.cli.output import print_json

if TYPE_CHECKING:
    from cubicsim.ode import System

_NUMBERS = {
    "mass": (1.0, "kg"),
    "stiffness": (1.0, "N/m"),
    "damping": (0.0, "N·s/m"),
    "position": (1.0, "m from rest, at the start"),
    "velocity": (0.0, "m/s, at the start"),
    "dt": (0.05, "s"),
    "duration": (20.0, "s"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "integrator",
        nargs="?",
        default="fe",
        choices=("fe", "rk", "be", "se", "all"),
        help="forward Euler (the default), RK4, backward Euler, symplectic Euler, or all side by side",
    )
    for name, (default, unit) in _NUMBERS.items():
        parser.add_argument(f"--{name}", type=float, default=default, help=f"{unit} (default {default:g})")
    parser.add_argument("--out", metavar="DIR", help="the folder to write to (default runs/oscillator)")
    parser.add_argument("--view", action="store_true", help="also play the spring and its phase plane")
    parser.add_argument("--quiet", action="store_true", help="show no summary")
    options.add_json_option(parser)


def execute(arguments: argparse.Namespace) -> int:
    from cubicsim.lowdim.errors import RunStoppedError
    from cubicsim.lowdim.integrators import TITLES
    from cubicsim.lowdim.ode.drawing import plot_traces, spring_film
    from cubicsim.plot.animation import play, require_window

    folder, system = options.out_folder(arguments, "oscillator"), _build(arguments)
    if arguments.view:
        require_window()
    records, failures = [], []
    for name in TITLES if arguments.integrator == "all" else [arguments.integrator]:
        try:
            records.append(system.run(arguments.dt, arguments.duration, name))
        except RunStoppedError as error:
            records.append(error.record)
            failures.append(str(error))
    traces = [record._trace() for record in records]
    files = [record.to_csv(folder / f"oscillator-{record.integrator}.csv") for record in records]
    files.append(plot_traces(traces, folder / f"oscillator-{arguments.integrator}.png"))
    energies = {record.integrator: record.energy[[0, -1]].tolist() for record in records}
    if not arguments.quiet:
        for name, (first, last) in energies.items():
            print(f"{TITLES[name]:<16}  energy {first:.6g} J -> {last:.6g} J")
        print("wrote", *files)
    if failures:
        raise SimulationError("\n".join(failures))
    print_json(arguments, {"status": "ok", "energy": energies, "files": [str(file) for file in files]})
    if arguments.view:
        play(spring_film(traces))
    return exits.DONE


def _build(arguments: argparse.Namespace) -> "System":
    from cubicsim.lowdim import inputs
    from cubicsim.ode import System

    for name in ("mass", "dt", "duration"):
        inputs.positive(getattr(arguments, name), f"--{name}")
    for name in ("stiffness", "damping"):
        inputs.not_negative(getattr(arguments, name), f"--{name}")
    system = System()
    body = system.add_body(arguments.mass, arguments.position, arguments.velocity, name="mass")
    wall = system.add_body(mass=0, name="wall")
    system.add_spring(wall, body, arguments.stiffness, rest_length=0)
    system.add_damper(wall, body, arguments.damping)
    return system
