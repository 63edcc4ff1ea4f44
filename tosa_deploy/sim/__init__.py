"""The NumPy simulator."""

from tosa_deploy.sim.custom import register_custom
from tosa_deploy.sim.simulation import Simulation
from tosa_deploy.sim.walker import Hook, evaluate

__all__ = ["Hook", "Simulation", "evaluate", "register_custom"]
