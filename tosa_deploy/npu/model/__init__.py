"""A functional model of the Ethos-U55, U65 and U85. It executes command streams, and counts no cycles.

It sees no graph and shares no arithmetic with the simulator or the compiler, so it is an oracle for both.
"""

from tosa_deploy.npu.model.configurations import CONFIGURATIONS
from tosa_deploy.npu.model.faults import StreamError
from tosa_deploy.npu.model.machine import run

__all__ = ["CONFIGURATIONS", "StreamError", "run"]
