"""NPU_OP_RESIZE."""

import numpy as np

from tosa_deploy.npu.model.commands import Registers, mode, signed
from tosa_deploy.npu.model.faults import Fault
from tosa_deploy.npu.model.feature_maps import check_size, output_shape
from tosa_deploy.npu.model.memory import Integers, Memory
from tosa_deploy.npu.model.steps import Step
from tosa_deploy.npu.model.u85.operands import operand, scale_of
from tosa_deploy.npu.model.u85.output import kernel_step

_FRACTION_BITS = 16


def resize(registers: Registers, parameter: int) -> Step:
    kind = mode("resize", parameter, {0: "BILINEAR", 1: "REPLICATE", 2: "NEAREST"})
    rows, columns, depth = output_shape(registers)
    # The kernel's registers hold the input's size.
    height, width = registers["KERNEL_HEIGHT_M1"] + 1, registers["KERNEL_WIDTH_M1"] + 1
    if kind == "REPLICATE" and height * width > 1:
        raise Fault(f"the model replicates only a 1x1 input, and this is {height}x{width}")
    check_size("the resized rows", (rows, width, depth))
    ifm, scale = operand(registers, "IFM", (height, width, depth)), scale_of(registers, "OFM")
    axes = [
        _sources(registers, "Y", rows, height, kind == "BILINEAR"),
        _sources(registers, "X", columns, width, kind == "BILINEAR"),
    ]

    def compute(memory: Memory) -> Integers:
        values = ifm.read(memory)
        # Each pass resizes the first axis, and then swaps it with the second.
        for sources in axes:
            blended = sum(values[at] * share[:, None, None] for at, share in sources)
            values = np.asarray(blended).swapaxes(0, 1)
        return scale(values << _FRACTION_BITS)

    return kernel_step(registers, [ifm], [], compute, pointwise=False)


def _sources(
    registers: Registers, axis: str, outputs: int, inputs: int, blend: bool
) -> list[tuple[Integers, Integers]]:
    """For each output, the inputs that it takes and how much of each."""
    numerator, steps = registers[f"RESIZE_{axis}_SCALE_N_M1"] + 1, f"RESIZE_{axis}"
    step = registers.field(steps, 0, 4) * numerator + (registers.word(steps) & 0x7FF)
    places = np.arange(outputs) * step + signed(registers[f"RESIZE_{axis}_OFFSET"], 12)
    whole, part = np.divmod(places, numerator)
    if not blend:
        return [(np.clip(whole + (2 * part >= numerator), 0, inputs - 1), np.ones(outputs, np.int64))]
    return [(np.clip(whole, 0, inputs - 1), numerator - part), (np.clip(whole + 1, 0, inputs - 1), part)]
