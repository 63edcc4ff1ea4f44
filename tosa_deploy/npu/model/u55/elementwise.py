"""NPU_OP_ELEMENTWISE."""

from collections.abc import Callable

import numpy as np

from tosa_deploy.npu.model.commands import Registers, mode
from tosa_deploy.npu.model.faults import Fault
from tosa_deploy.npu.model.feature_maps import (
    FeatureMap,
    broadcast_shape,
    element_type,
    feature_map,
    zero_point,
)
from tosa_deploy.npu.model.memory import Integers, Memory
from tosa_deploy.npu.model.scaling import leading_zeros, scaled
from tosa_deploy.npu.model.steps import Step
from tosa_deploy.npu.model.u55.output import (
    Output,
    global_scale,
    has_global_scale,
    kernel_step,
    output_stage,
    rounding_of,
)

Unary = Callable[[Integers], Integers]
Binary = Callable[[Integers, Integers], Integers]

_KINDS = dict(enumerate(("MUL", "ADD", "SUB", "MIN", "MAX", "LRELU", "ABS", "CLZ", "SHR", "SHL")))


def elementwise(registers: Registers, parameter: int) -> Step:
    kind = mode("element-wise operation", parameter, _KINDS)
    mode("for an element-wise operation, IFM_UPSCALE", registers["IFM_UPSCALE"], {0: None})
    output = output_stage(registers)
    ifm = feature_map(registers, "IFM", output.ofm.shape)
    if kind in ("CLZ", "SHR", "SHL") and ifm.dtype.itemsize < 4:
        raise Fault(f"{kind} takes int32, and the IFM is {ifm.dtype}")
    if ifm.dtype.itemsize == 4 and ifm.zero_point:
        raise Fault(f"a 32-bit IFM has no zero point, and IFM_ZERO_POINT is {ifm.zero_point}")
    if kind in ("LRELU", "ABS", "CLZ"):
        unary = _unary(registers, kind, ifm, output)
        return kernel_step([ifm], [], lambda memory: unary(ifm.read(memory)), output, pointwise=True)
    binary = _binary(registers, kind, ifm, output)
    maps, read_second = _second_input(registers, ifm)
    reverse = registers.field("IFM2_BROADCAST", 6)

    def compute(memory: Memory) -> Integers:
        first, second = ifm.read(memory), read_second(memory)
        return binary(second, first) if reverse else binary(first, second)

    return kernel_step([ifm, *maps], [], compute, output, pointwise=True)


def _second_input(
    registers: Registers, ifm: FeatureMap
) -> tuple[list[FeatureMap], Callable[[Memory], Integers]]:
    dtype = element_type(registers, "IFM2")
    if dtype != ifm.dtype:
        raise Fault(f"the IFM is {ifm.dtype} and the IFM2 is {dtype}; they must be alike")
    if registers.field("IFM2_BROADCAST", 7):
        scalar = registers.value("IFM2_SCALAR", dtype.kind == "i") - zero_point(registers, "IFM2")
        return [], lambda _: np.full((1, 1, 1), scalar, np.int64)
    ifm2 = feature_map(registers, "IFM2", broadcast_shape(ifm.shape, registers["IFM2_BROADCAST"]))
    return [ifm2], ifm2.read


def _output_scaling(registers: Registers, output: Output, wide: bool) -> Unary:
    if not has_global_scale(registers):
        raise Fault("OFM_PRECISION asks for a scale for each channel, which element-wise operations lack")
    scale, shift = global_scale(registers, wide)
    return lambda values: scaled(values, scale, shift, output.rounding)


def _unary(registers: Registers, kind: str, ifm: FeatureMap, output: Output) -> Unary:
    if kind == "CLZ":
        return leading_zeros
    rescale = _output_scaling(registers, output, wide=ifm.dtype.itemsize == 4)
    if kind == "ABS":
        return lambda values: rescale(np.abs(values))
    return lambda values: np.where(values < 0, rescale(values), values)


def _binary(registers: Registers, kind: str, ifm: FeatureMap, output: Output) -> Binary:
    if kind in ("MIN", "MAX"):
        return np.minimum if kind == "MIN" else np.maximum
    if kind == "SHR":
        return lambda a, b: scaled(a, 1, b & 63, output.rounding)
    if kind == "SHL":
        return lambda a, b: (a << (b & 63)).astype(np.int32).astype(np.int64)
    wide = ifm.dtype.itemsize == 4
    if kind == "MUL":
        rescale_product = _output_scaling(registers, output, wide or output.clipped.itemsize == 4)
        return lambda a, b: rescale_product(a * b)
    rescale = _output_scaling(registers, output, wide)
    scale_a, scale_b = _operand_scaling(registers, ifm)
    combine = np.add if kind == "ADD" else np.subtract
    return lambda a, b: rescale(combine(scale_a(a), scale_b(b)))


def _operand_scaling(registers: Registers, ifm: FeatureMap) -> tuple[Unary, Unary]:
    """What ADD and SUB do to operands A and B, which are the inputs after any reversal."""
    finely = mode(
        "IFM_PRECISION's scale mode", registers.field("IFM_PRECISION", 8, 2), {0: "", 1: "A", 2: "B"}
    )
    if ifm.dtype.itemsize == 4:
        if finely:
            raise Fault(f"it scales operand {finely}, but 32-bit inputs cannot be scaled")
        return (lambda a: a), (lambda b: b)
    scale = registers.word("OPA_SCALE")
    if not finely:
        scale_a, scale_b = scale & 0xFFFF, registers.word("OPB_SCALE") & 0xFFFF
        return (lambda a: a * scale_a), (lambda b: b * scale_b)
    # As in TensorFlow Lite, both move left for headroom. Then one is scaled, and the other halved.
    headroom = 20 if ifm.dtype.itemsize == 1 else 15
    shift, rounding = registers["OPA_SCALE"], rounding_of(registers, "IFM_PRECISION")

    def fine(values: Integers) -> Integers:
        return scaled(values, scale, shift, rounding, headroom)

    def halved(values: Integers) -> Integers:
        return values << headroom - 1

    return (fine, halved) if finely == "A" else (halved, fine)
