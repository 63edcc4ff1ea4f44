"""NPU_OP_POOL. Vela also copies, transposes, resizes and rescales with it."""

from collections.abc import Callable, Sequence

import numpy as np

from tosa_deploy.npu.model.commands import Registers, mode
from tosa_deploy.npu.model.faults import Fault
from tosa_deploy.npu.model.feature_maps import feature_map
from tosa_deploy.npu.model.memory import Integers, Memory, Span
from tosa_deploy.npu.model.scaling import Rounding, divided
from tosa_deploy.npu.model.steps import Step
from tosa_deploy.npu.model.u55.accumulators import accumulators
from tosa_deploy.npu.model.u55.output import kernel_step, output_stage
from tosa_deploy.npu.model.windows import BEYOND_ANY_INPUT, window_of


def pooling(registers: Registers, parameter: int, cores: int) -> Step:
    kind = mode("pooling", parameter, {0: "MAX", 1: "AVERAGE", 2: "REDUCE_SUM"})
    output = output_stage(registers)
    window = window_of(registers, output.ofm.shape)
    depth = output.ofm.shape[2]
    if kind == "REDUCE_SUM":
        if depth != 1:
            raise Fault(f"REDUCE_SUM gives one channel, and the OFM has {depth}")
        depth = registers["IFM_DEPTH_M1"] + 1
    ifm = feature_map(registers, "IFM", window.input_shape(depth))
    if kind != "REDUCE_SUM" and ifm.dtype.itemsize > 2:
        raise Fault(f"{kind} pooling takes 8-bit or 16-bit inputs, and the IFM has 32 bits")

    def largest(memory: Memory) -> Integers:
        return np.asarray(window.patches(ifm.read(memory), -BEYOND_ANY_INPUT).max(axis=(2, 3)))

    def sums(memory: Memory) -> Integers:
        totals = window.patches(ifm.read(memory), 0).sum(axis=(2, 3))
        return np.asarray(totals.sum(axis=2, keepdims=True) if kind == "REDUCE_SUM" else totals)

    def step(compute: Callable[[Memory], Integers], streams: Sequence[Span] = ()) -> Step:
        return kernel_step([ifm], streams, compute, output, window.is_pointwise)

    if kind == "MAX":
        return step(largest)
    if kind == "AVERAGE" and window.is_padded:
        # With padding, the NPU ignores the scale and divides by the number of real inputs in each window.
        if output.rounding is Rounding.TRUNCATE:
            raise Fault("the model has no truncating average with padding")
        counts = window.inputs_under()
        return step(lambda memory: divided(sums(memory), counts))
    totals = accumulators(registers, output, cores)
    return step(lambda memory: totals.drain(memory, sums(memory)), totals.streams)
