"""Newton's forces and matrix for a scene's next step, as the engine assembles them."""

import numpy as np
from lone_kernels import engine_of, run

from cubicsim.engine import stages
from cubicsim.engine.clocks import SUBSTEP
from cubicsim.engine.dofs.vertices import DISPLACEMENT, INERTIA, NODES, SOLVED
from cubicsim.engine.linear import matrix, turning
from cubicsim.engine.program import routine
from cubicsim.engine.scene import TICKS, each_island
from cubicsim.engine.substeps import POSED, Stage
from cubicsim.kernel.tables import real

GIVEN, FOUND = (NODES.table(name, real(3)) for name in ("test_given", "test_found"))


def _multiply():
    def island(own):
        SOLVED.of_island(own, lambda i: matrix.set_vector(i, GIVEN[i]))
        matrix.multiply(own, SUBSTEP.h[own])
        SOLVED.of_island(own, lambda i: FOUND.__setitem__(i, matrix.image(i)))

    each_island(island)


class System:
    """After so many steps. Its vectors are (free nodes, 3), and `free` has those nodes."""

    def __init__(self, scene, steps=0):
        self.engine = engine = engine_of(scene._with({"simulation.precision": "float64"}))
        self.machine, self.nodes = engine.machine, engine.setup.nodes
        self.machine.write(turning.MAY_TURN, np.zeros(self.nodes.meshes))  # it is no part of the Hessian
        if steps:
            engine.take(steps)
        self.machine.write(POSED, Stage(1, TICKS, TICKS, 0))
        self.free = np.zeros(0, int)
        self.forces(0)
        self.free = np.flatnonzero(self.machine.read(INERTIA.mass, self.nodes.count) > 0)

    def write(self, table, vectors):
        rows = np.zeros((self.nodes.count, 3))
        rows[self.free] = vectors
        self.machine.write(table, rows)

    def read(self, table):
        return self.machine.read(table)[self.free]

    def forces(self, displacement):
        """It leaves the matrix and the preconditioner of that pose."""
        self.write(DISPLACEMENT, displacement)
        self.machine.run(routine(stages.on_island, stages.linearise))
        return self.read(matrix.FORCE)

    def applied(self, function, vector):
        """Of a routine from GIVEN to FOUND."""
        self.write(GIVEN, vector)
        run(self.machine, function)
        return self.read(FOUND)

    def dense(self, function=_multiply):
        return np.column_stack([self.applied(function, each).ravel() for each in self._units()])

    def stiffness(self, displacement, h):
        """By central differences of the forces."""
        changes = [self.forces(displacement - x) - self.forces(displacement + x) for x in h * self._units()]
        return np.column_stack([each.ravel() for each in changes]) / (2 * h)

    def _units(self):
        return np.eye(3 * len(self.free)).reshape(-1, len(self.free), 3)
