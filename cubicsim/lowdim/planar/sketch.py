"""Points in a plane, drawn into shape by soft constraints."""

from typing import NamedTuple

import jax
import numpy as np

from cubicsim.base.errors import SceneError
from cubicsim.lowdim import inputs
from cubicsim.lowdim.planar.settled import History, SketchResult
from cubicsim.lowdim.planar.settling import schedule, settle
from cubicsim.lowdim.planar.strains import ANGLE, DIRECTION, LENGTH, Springs

_MOST_STEPS = 20_000


class Point(inputs.Handle):
    """A point of a Sketch. It indexes `result.points`."""


class Constraint(inputs.Handle):
    """A constraint of a Sketch. It indexes `result.residuals`."""


class _Spring(NamedTuple):
    kind: int
    ends: tuple[int, ...]
    target: float
    stiffness: float
    damping: float  # NaN for the default
    name: str


class Sketch:
    """Point masses joined by damped springs, each of which stands for a constraint."""

    def __init__(self, drag: float | None = None) -> None:
        """`drag`, in 1/s, slows every point. By default it is the softest spring's angular frequency."""
        self._drag = None if drag is None else inputs.not_negative(drag, "drag")
        self._points: list[np.ndarray] = []
        self._masses: list[float] = []  # 0 for a fixed point
        self._names: list[str] = []
        self._springs: list[_Spring] = []
        self._taken: set[str] = set()

    def add_point(
        self, x: float, y: float, *, mass: float = 1.0, fixed: bool = False, name: str | None = None
    ) -> Point:
        """A point that is `fixed`, or has mass 0, stays put."""
        index = len(self._points)
        position = inputs.pair((x, y), f"the position of point {name or index!r}")
        mass = inputs.not_negative(mass, f"the mass of point {name or index!r}")
        self._names.append(inputs.new_name(name, f"p{index}", self._taken))
        self._points.append(position)
        self._masses.append(0.0 if fixed else mass)
        return Point(index, self._names[-1], self)

    def fix(self, point: Point) -> None:
        self._masses[inputs.owned(point, Point, self, "the point to fix").index] = 0.0

    def add_spring(
        self,
        a: Point,
        b: Point,
        length: float | None = None,
        stiffness: float = 1.0,
        *,
        damping: float | None = None,
        name: str | None = None,
    ) -> Constraint:
        """Draws a and b to a distance, by default their starting one. A length of 0 joins them."""
        ends, label = self._line((a, b), "a spring")
        if length is None:
            length = float(np.hypot(*(self._points[b] - self._points[a])))
        length = inputs.not_negative(length, f"the length of {label}")
        return self._add(LENGTH, ends * 2, length, stiffness, damping, name, f"length {label}")

    def add_torsion(
        self,
        a: Point,
        b: Point,
        angle: float,
        stiffness: float = 1.0,
        *,
        damping: float | None = None,
        name: str | None = None,
    ) -> Constraint:
        """Turns the direction from a to b, the short way round, to `angle` radians from the x axis."""
        ends, label = self._line((a, b), "a torsion spring")
        angle = inputs.finite(angle, f"the direction of {label}")
        return self._add(DIRECTION, ends * 2, angle, stiffness, damping, name, f"direction {label}")

    def add_angle(
        self,
        first: tuple[Point, Point],
        second: tuple[Point, Point],
        angle: float,
        stiffness: float = 1.0,
        *,
        damping: float | None = None,
        name: str | None = None,
    ) -> Constraint:
        """Turns two lines until the second points `angle` radians anticlockwise of the first."""
        (base, base_label), (ends, label) = self._line(first, "an angle"), self._line(second, "an angle")
        label = f"angle from {base_label} to {label}"
        return self._add(
            ANGLE, ends + base, inputs.finite(angle, f"the {label}"), stiffness, damping, name, label
        )

    def solve(
        self, steps: int | None = None, *, dt: float | None = None, tolerance: float = 1e-6
    ) -> SketchResult:
        """Lets the points move from their start until they rest, or for exactly `steps` steps."""
        if not self._points:
            raise SceneError("the sketch has no points: call add_point first")
        most = _MOST_STEPS if steps is None else inputs.whole(steps, "steps")
        inputs.check_record_size(most, 6 * len(self._points))
        dt = None if dt is None else inputs.positive(dt, "dt")
        tolerance = inputs.positive(tolerance, "tolerance")
        points, springs = np.array(self._points), self._assemble()
        centred = (points - points.mean(axis=0)).ravel()
        with jax.enable_x64(True):
            dts = schedule(springs, most, dt)
            states, errors, converged = settle(springs, centred, dts, stop_when_settled=steps is None)
        states[:, 0] = points.ravel() + (states[:, 0] - centred)
        times = np.concatenate([[0.0], np.cumsum(dts[: len(states) - 1])])
        history = History(times, *states.reshape(len(states), 3, -1, 2).swapaxes(0, 1))
        residuals = np.where((springs.kinds == LENGTH) & (springs.targets == 0), np.hypot(*errors), errors[0])
        strained = np.abs(residuals) > tolerance
        unmet = tuple(self._springs[index].name for index in np.flatnonzero(strained))
        drawing = ~springs.free[::2], springs.ends.T.reshape(-1, 2), strained.repeat(2)
        return SketchResult(
            history.positions[-1], converged, residuals, unmet, history, tuple(self._names), *drawing
        )

    def _line(self, line: tuple[Point, Point], what: str) -> tuple[tuple[int, ...], str]:
        if not isinstance(line, tuple | list) or len(line) != 2:
            raise SceneError(f"a line of {what} must be two points (a, b), not {line!r}")
        a, b = (inputs.owned(end, Point, self, f"an end of {what}") for end in line)
        if a == b:
            raise SceneError(f"{what} needs two points, but both its ends are {a.name!r}")
        return (a.index, b.index), f"{a.name}-{b.name}"

    def _add(
        self,
        kind: int,
        ends: tuple[int, ...],
        target: float,
        stiffness: float,
        damping: float | None,
        name: str | None,
        label: str,
    ) -> Constraint:
        stiffness = inputs.positive(stiffness, f"the stiffness of the {label}")
        damping = np.nan if damping is None else inputs.not_negative(damping, f"the damping of the {label}")
        if label in self._taken:
            label += f" #{len(self._springs)}"
        name = inputs.new_name(name, label, self._taken)
        self._springs.append(_Spring(kind, ends, target, stiffness, damping, name))
        return Constraint(len(self._springs) - 1, name, self)

    def _assemble(self) -> Springs:
        table = np.array([(s.kind, *s.ends, s.target, s.stiffness, s.damping) for s in self._springs])
        table = table.reshape(-1, 8).T
        kinds, ends, (targets, stiffness, damping) = table[0].astype(int), table[1:5].astype(int), table[5:]
        lengths = targets[(kinds == LENGTH) & (targets > 0)]
        size = float(np.median(lengths) if len(lengths) else np.ptp(self._points, axis=0).max() or 1.0)
        linear = stiffness / np.where(kinds == LENGTH, 1.0, size**2) if len(kinds) else np.ones(1)
        free, mass = np.array(self._masses) > 0, max(self._masses) or 1.0
        masses = np.where(free, self._masses, mass)
        softest, stiffest = float(linear.min()), float(linear.max())
        frequency = (softest / mass) ** 0.5
        # With the default drag, this is the least damping at which no mode overshoots.
        damping = np.where(np.isnan(damping), stiffness / frequency, damping)
        drag = frequency if self._drag is None else self._drag
        return Springs(
            kinds,
            ends,
            targets,
            stiffness,
            damping,
            masses.repeat(2),
            free.repeat(2),
            drag,
            size,
            softest,
            stiffest,
        )
