"""The NumPy simulator."""

from tosa_deploy.sim.custom import register_custom
from tosa_deploy.sim.simulation import MAX_ITERATIONS, Simulation
from tosa_deploy.sim.walker import Hook, evaluate

__all__ = ["MAX_ITERATIONS", "Hook", "Simulation", "evaluate", "register_custom"]
