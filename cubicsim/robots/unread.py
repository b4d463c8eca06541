"""What an MJCF file states and no run has. An attribute that is not listed here is named in a note."""

from collections import defaultdict
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from cubicsim.robots.document import Document

# Whole elements: MuJoCo's compiler has applied them, they are the scene's business, or another note has them.
PASSED = {
    *("compiler", "size", "statistic", "visual", "custom", "default", "include", "attach", "model"),
    *("light", "camera", "sensor", "extension", "plugin", "flex", "flexcomp", "hfield"),
    *("composite", "replicate", "frame", "mujoco", "mujocoinclude", "texture", "flexstrain"),
}
_FRAME = "pos quat axisangle euler xyaxes zaxis"
_PASSIVE = "stiffness damping range limited actuatorfrclimited actuatorfrcrange"
_SOLVER = (
    "timestep integrator solver cone jacobian impratio iterations tolerance ls_iterations ls_tolerance "
    "noslip_iterations noslip_tolerance ccd_iterations ccd_tolerance sdf_iterations sdf_initpoints"
)
_SOLVER_FLAGS = (
    "autoreset diagexact energy eulerdamp fwdinv invdiscrete ipc island midphase multiccd nativeccd "
    "primalnoslip refsafe sensor speculative warmstart"
)
EVERYWHERE = "name class childclass group user"
ACCOUNTED = {
    "option": f"gravity fricmix o_friction actuatorgroupdisable magnetic {_SOLVER}",
    "flag": "actuation clampctrl constraint contact damper equality filterparent frictionloss gravity limit "
    f"override spring {_SOLVER_FLAGS}",
    "mesh": "builtin content_type face file inertia material maxhullvert normal params refpos refquat scale "
    "smoothnormal vertex",
    "material": "rgba",
    "body": f"gravcomp mocap fuse simple {_FRAME}",
    "inertial": f"mass diaginertia fullinertia {_FRAME}",
    "joint": f"type pos axis ref springref springdamper armature frictionloss {_PASSIVE} "
    "joint coef joint1 joint2 polycoef active",
    "freejoint": "align",
    "geom": "type size fromto mesh hfield fitscale mass density shellinertia contype conaffinity condim "
    f"priority friction material rgba castshadow geom sidesite turns {_FRAME}",
    "site": f"type size fromto mesh material rgba site {_FRAME}",
    "pair": "geom1 geom2 condim friction",
    "exclude": "body1 body2",
    "spatial": f"springlength material rgba width {_PASSIVE}",
    "fixed": f"springlength {_PASSIVE}",
    "pulley": "divisor",
    "tendon": f"springlength material rgba width {_PASSIVE} tendon1 tendon2 polycoef active",
    "equality": "active",
    "connect": "active anchor body1 body2 site1 site2",
    "weld": "active anchor body1 body2 site1 site2 relpose torquescale",
    "key": "qpos qvel ctrl act mpos mquat",
}
# Each of these is read whole, or has a note of its own.
ACTUATORS = {
    *("general", "motor", "position", "velocity", "intvelocity", "orientation", "pid", "damper"),
    *("cylinder", "muscle", "adhesion", "dcmotor"),
}
_CONTAINERS = ("mujoco", "mujocoinclude", "default", "frame", "replicate")


def unread(documents: list[Document]) -> list[str]:
    found: dict[str, dict[str, None]] = defaultdict(dict)
    for element in (each for own in documents for each in _elements(own.root)):
        known = f"{EVERYWHERE} {ACCOUNTED.get(element.tag, '')}".split()
        for key, text in element.items():
            if key not in known and any(word.strip("+-0.") for word in text.split()):
                found[element.tag][key] = None
    return [f"{', '.join(keys)} of <{tag}>" for tag, keys in found.items()]


def _elements(element: Element) -> Iterator[Element]:
    if element.tag not in PASSED | ACTUATORS:
        yield element
    if element.tag not in PASSED or element.tag in _CONTAINERS:
        for child in element:
            yield from _elements(child)
