"""The two ways in which a request can fail."""


class SceneError(Exception):
    """The input is bad and nothing was simulated (exit status 2)."""


class SimulationError(Exception):
    """The simulation could not go on (exit status 3)."""
