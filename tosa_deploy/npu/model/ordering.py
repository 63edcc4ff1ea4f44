"""Whether a stream's results depend on the NPU's timing.

The NPU's DMA runs beside its kernel operations, and only DMA_WAIT and KERNEL_WAIT order the two. The model
runs each command to its end, which gives the NPU's results only if no wait is missing.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tosa_deploy.npu.model.commands import Registers
from tosa_deploy.npu.model.faults import Fault
from tosa_deploy.npu.model.feature_maps import FeatureMap
from tosa_deploy.npu.model.memory import Memory
from tosa_deploy.npu.model.steps import Step

_KERNELS_IN_FLIGHT = 2


class Ordering:
    def __init__(self, transfers_in_flight: int) -> None:
        self._running: dict[str, deque[tuple[str, Step]]] = {
            "DMA_WAIT": deque(maxlen=transfers_in_flight),
            "KERNEL_WAIT": deque(maxlen=_KERNELS_IN_FLIGHT),
        }

    def wait(self, command: str, at_most: int) -> None:
        while len(self._running[command]) > at_most:
            self._running[command].popleft()

    def start(self, place: str, step: Step, is_transfer: bool) -> None:
        own, other = ("DMA_WAIT", "KERNEL_WAIT") if is_transfer else ("KERNEL_WAIT", "DMA_WAIT")
        for earlier_place, earlier in self._running[other]:
            for mine, theirs in (
                (step.reads, earlier.writes),
                (step.writes, [*earlier.reads, *earlier.writes]),
            ):
                for span in mine:
                    if any(span.overlaps(used) for used in theirs):
                        raise Fault(f"it races with {earlier_place} for {span}: an NPU_OP_{other} is missing")
        self._running[own].append((place, step))


def is_one_block(registers: Registers) -> bool:
    """The NPU reads all of a block's input before it writes the block."""
    sides = ("HEIGHT", "WIDTH", "DEPTH")
    return all(registers[f"OFM_{side}_M1"] <= registers[f"OFM_BLK_{side}_M1"] for side in sides)


def overlapping(step: Step, inputs: Sequence[FeatureMap], ofm: FeatureMap, pointwise: bool) -> Step:
    """The step, with whatever its output may overwrite too early spoiled before it is read.

    The NPU writes one block while it reads the next, and the model reads everything first. They are sure to
    agree only where the operation is `pointwise` and an output replaces its own input. Any other overlap is
    not refused, because Vela has some in channels that nothing reads afterwards.
    """
    clashes = [
        found for ifm in inputs if (found := _clashes(ifm, ofm, pointwise)) is not None and found.any()
    ]
    if not clashes:
        return step
    spoiled = np.logical_or.reduce(clashes)

    def execute(memory: Memory) -> None:
        values = ofm.read(memory) + ofm.zero_point
        ofm.write(memory, np.where(spoiled, ~values, values))
        step.execute(memory)

    warning = "its output overlaps its input; what depends on that is unpredictable, and wrong on this model"
    return replace(step, execute=execute, warning=warning)


def _clashes(ifm: FeatureMap, ofm: FeatureMap, pointwise: bool) -> NDArray[np.bool_] | None:
    if not any(read.overlaps(written) for read in ifm.spans for written in ofm.spans):
        return None
    reads, writes = ifm.addresses(), ofm.addresses()
    if pointwise and ifm.dtype.itemsize == ofm.dtype.itemsize and np.array_equal(reads, writes):
        return None
    # Elements are aligned, so two share a byte only if they share a cell of the larger size.
    cell = max(ifm.dtype.itemsize, ofm.dtype.itemsize)
    return np.isin(writes // cell, reads // cell)
