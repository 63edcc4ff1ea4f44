"""Whether a stream's results depend on the NPU's timing.

The NPU's DMA runs beside its kernel operations, and only DMA_WAIT and KERNEL_WAIT order the two. The model
runs each command to its end, which gives the NPU's results only if no wait is missing.
"""

from collections import deque

import numpy as np

from tosa_deploy.npu.model.faults import Fault
from tosa_deploy.npu.model.feature_maps import FeatureMap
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


def check_overlap(ifm: FeatureMap, ofm: FeatureMap, pointwise: bool) -> None:
    """The NPU writes one block while it reads the next, and the model reads everything first. They are sure
    to agree only if an output replaces nothing but its own input, and depends on no other: `pointwise`."""
    if not any(read.overlaps(written) for read in ifm.spans for written in ofm.spans):
        return
    reads, writes = ifm.addresses(), ofm.addresses()
    if pointwise and ifm.dtype.itemsize == ofm.dtype.itemsize and np.array_equal(reads, writes):
        return
    # Elements are aligned, so two share a byte only if they share a cell of the larger size.
    cell = max(ifm.dtype.itemsize, ofm.dtype.itemsize)
    if np.isin(reads // cell, writes // cell).any():
        raise Fault(f"the OFM overwrites parts of the {ifm.name} that the NPU may not have read yet")
