"""The numbers that describe a body. A potential declares those that only it reads in its own file."""

from dataclasses import dataclass
from typing import Literal

ELASTIC = ("springs", "solid", "shell", "rod")
MOVING = (*ELASTIC, "rigid", "grains")
EVERY_KIND = (*MOVING, "collider")
UNSET = -1.0  # what a model holds for a number that has no default and was not given

Range = Literal["positive", "non-negative", "any", "poisson", "fraction"]


@dataclass(frozen=True)
class Parameter:
    """A key of a body in scene files, in `Scene.add_…` and in `Model.with_values`."""

    name: str
    unit: str
    default: float | None
    kinds: tuple[str, ...]  # of the bodies that it applies to
    range: Range
    help: str
    switches: bool = False  # whether giving it is what adds the potential, so that only then can it change
    uniform: bool = False  # whether it is one number for a whole body, and so takes no array


DENSITY = Parameter("density", "kg/m³", 1000.0, MOVING, "positive", "Mass for each unit of volume.")
YOUNG = Parameter("young", "Pa", 1e6, ELASTIC, "positive", "Young's modulus.")
POISSON = Parameter("poisson", "", 0.3, ELASTIC, "poisson", "Poisson's ratio.")
DAMPING = Parameter("damping", "s", 0.0, ELASTIC, "non-negative", "Damping, in proportion to stiffness.")
THICKNESS = Parameter("thickness", "m", 0.0, EVERY_KIND, "positive", "Of a sheet.", switches=True)
RADIUS = Parameter("radius", "m", 0.0, EVERY_KIND, "positive", "Of a line, or of each grain.", switches=True)
FRICTION = Parameter("friction", "", None, EVERY_KIND, "non-negative", "Coulomb's coefficient.")

ROLLING = Parameter(
    "rolling_resistance",
    "",
    0.1,
    ("grains",),
    "non-negative",
    "The most torque, over load times radius.",
    uniform=True,
)
RESTITUTION = Parameter(
    "restitution",
    "",
    None,
    EVERY_KIND,
    "fraction",
    "The speed of a rebound over that of the impact.",
    uniform=True,
)

OF_CONTACT = (ROLLING, RESTITUTION)  # which no potential of elements declares
COMMON = (DENSITY, YOUNG, POISSON, DAMPING, THICKNESS, RADIUS, FRICTION)
