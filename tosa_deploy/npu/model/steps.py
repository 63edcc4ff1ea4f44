"""A decoded operation: what it touches, which is known before it runs, and how to run it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tosa_deploy.npu.model.faults import Fault
from tosa_deploy.npu.model.feature_maps import FeatureMap
from tosa_deploy.npu.model.memory import Integers, Memory, Span
from tosa_deploy.npu.model.output import Output


@dataclass(frozen=True)
class Step:
    reads: Sequence[Span]
    writes: Sequence[Span]
    execute: Callable[[Memory], None]


def kernel_step(
    inputs: Sequence[FeatureMap],
    streams: Sequence[Span],
    compute: Callable[[Memory], Integers],
    output: Output,
    pointwise: bool,
) -> Step:
    """`pointwise` says that each output depends only on the inputs at its own place."""
    for ifm in inputs:
        _check_overlap(ifm, output.ofm, pointwise)
    reads = [span for ifm in inputs for span in ifm.spans] + list(streams)
    if output.table:
        reads.append(output.table)
    return Step(reads, output.ofm.spans, lambda memory: output.store(memory, compute(memory)))


def _check_overlap(ifm: FeatureMap, ofm: FeatureMap, pointwise: bool) -> None:
    """The NPU writes one block while it reads the next, and the model reads everything first. They are sure to
    agree only if an output replaces nothing but its own input."""
    if not any(read.overlaps(written) for read in ifm.spans for written in ofm.spans):
        return
    reads, writes = ifm.addresses(), ofm.addresses()
    if pointwise and ifm.dtype.itemsize == ofm.dtype.itemsize and np.array_equal(reads, writes):
        return
    # Elements are aligned, so two share a byte only if they share a cell of the larger size.
    cell = max(ifm.dtype.itemsize, ofm.dtype.itemsize)
    if np.isin(reads // cell, writes // cell).any():
        raise Fault(f"the OFM overwrites parts of the {ifm.name} that the NPU may not have read yet")
