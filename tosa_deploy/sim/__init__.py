"""The NumPy simulator."""

from tosa_deploy.sim.custom import register_custom
from tosa_deploy.sim.plan import Hook, evaluate
from tosa_deploy.sim.simulation import Simulation

__all__ = ["Hook", "Simulation", "evaluate", "register_custom"]
