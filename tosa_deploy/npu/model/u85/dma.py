"""The U85's NPU_OP_DMA_START: strided copies, gathers and scatters."""

import numpy as np

from tosa_deploy.npu.model.commands import Registers, mode
from tosa_deploy.npu.model.faults import Fault
from tosa_deploy.npu.model.feature_maps import check_size
from tosa_deploy.npu.model.memory import TABLES, Memory, Strided
from tosa_deploy.npu.model.steps import Step

_INDEX = np.dtype("<u4")


def transfer(registers: Registers) -> Step:
    rank = mode("DMA0_SRC_REGION's stride mode", registers.field("DMA0_SRC_REGION", 9, 2), {0: 1, 1: 2, 2: 3})
    planes, rows = (registers[f"DMA0_SIZE{axis}"] if axis + 1 < rank else 1 for axis in (1, 0))
    shape = planes, rows, registers.address("DMA0_LEN")
    check_size("the transfer", shape)
    if 0 in shape:
        raise Fault("its length or one of its sizes is 0")
    gathers, scatters = (registers.field(f"DMA0_{side}_REGION", 11) for side in ("SRC", "DST"))
    if gathers and scatters:
        raise Fault("it cannot both gather and scatter")
    source, destination = _side(registers, "SRC", shape), _side(registers, "DST", shape)
    if not gathers and not scatters:

        def copy(memory: Memory) -> None:
            memory.view(destination)[...] = memory.view(source)

        return Step([source.span], [destination.span], copy)

    plane_stride = rows * _INDEX.itemsize + (registers.stride("DMA0_IDX_SKIP1") if planes > 1 else 0)
    place = registers["DMA0_IDX_REGION"], registers.address("DMA0_IDX")
    indices = Strided(*place, (planes, rows), (plane_stride, _INDEX.itemsize), _INDEX)
    largest = registers.word("DMA0_IDX_MAX")

    def copy_indexed(memory: Memory) -> None:
        chosen = np.arange(planes)[:, None], memory.view(indices).astype(np.int64)
        if chosen[1].max() > largest:
            raise Fault(f"an index is {chosen[1].max()}, and DMA0_IDX_MAX is {largest}")
        if gathers:
            memory.view(destination)[...] = memory.view(source)[chosen]
        else:
            memory.view(destination)[chosen] = memory.view(source)

    return Step([source.span, indices.span], [destination.span], copy_indexed)


def _side(registers: Registers, side: str, shape: tuple[int, int, int]) -> Strided:
    """An indexed side has every row that an index may choose."""
    planes, rows, length = shape
    flags = f"DMA0_{side}_REGION"
    if registers.field(flags, 11):
        rows = registers.word("DMA0_IDX_MAX") + 1
    strides = [
        registers.stride(f"DMA0_{side}_STRIDE{axis}") if size > 1 else 0
        for axis, size in ((1, planes), (0, rows))
    ]
    region = TABLES if registers.field(flags, 8) else registers.field(flags, 0, 3)
    return Strided(
        region, registers.address(f"DMA0_{side}"), (planes, rows, length), (*strides, 1), np.dtype("u1")
    )
