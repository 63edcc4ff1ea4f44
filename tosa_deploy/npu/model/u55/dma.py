"""NPU_OP_DMA_START: copies between regions, and of look-up tables into the SHRAM."""

import numpy as np

from tosa_deploy.npu.model.commands import Registers, mode
from tosa_deploy.npu.model.configurations import Configuration
from tosa_deploy.npu.model.faults import Fault
from tosa_deploy.npu.model.feature_maps import check_size
from tosa_deploy.npu.model.memory import TABLE_BYTES, TABLES, Memory, Strided
from tosa_deploy.npu.model.steps import Step


def transfer(registers: Registers, configuration: Configuration) -> Step:
    is_u65 = configuration.family == "u65"
    modes = {0: 1, 1: 2, 2: 3} if is_u65 else {0: 1}
    ranks = {
        side: mode(f"DMA0_{side}_REGION's stride mode", registers.field(f"DMA0_{side}_REGION", 9, 2), modes)
        for side in ("SRC", "DST")
    }
    sizes = [registers[f"DMA0_SIZE{axis}"] for axis in range(max(ranks.values()) - 1)]
    shape = (*reversed(sizes), registers.address("DMA0_LEN"))
    check_size("the transfer", shape)
    if 0 in shape:
        raise Fault("its length or one of its sizes is 0")
    source, destination = (_side(registers, configuration, side, shape, rank) for side, rank in ranks.items())
    if source.region == TABLES:
        raise Fault("the model cannot copy out of the SHRAM")
    # The U55 moves whole 16-byte words. The U65 needs that only for the SHRAM.
    if not is_u65 or destination.region == TABLES:
        sides = (destination,) if is_u65 else (source, destination)
        if shape[-1] % 16 or any(side.offset % 16 for side in sides):
            raise Fault(f"it copies {source.span} to {destination.span}, which is not in whole 16-byte words")

    def execute(memory: Memory) -> None:
        memory.view(destination)[...] = memory.view(source)

    return Step([source.span], [destination.span], execute)


def _side(
    registers: Registers, configuration: Configuration, side: str, shape: tuple[int, ...], rank: int
) -> Strided:
    region, offset = registers.field(f"DMA0_{side}_REGION", 0, 3), registers.address(f"DMA0_{side}")
    if registers.field(f"DMA0_{side}_REGION", 8):
        # For the SHRAM, the region's number is a mask of cores.
        if side == "DST" and ~region & (1 << configuration.cores) - 1:
            raise Fault("it loads a table into the SHRAM of only some cores")
        region, offset = TABLES, offset - (1024 * configuration.shram_kib - TABLE_BYTES)
    # Each skip follows a run of its own axis. Vela writes SKIP1 as a plane's stride less its packed size.
    strides, packed = [1], 1
    for axis, size in enumerate(reversed(shape[1:])):
        packed *= size
        strides.insert(0, packed + (registers.stride(f"DMA0_SKIP{axis}") if axis + 1 < rank else 0))
    return Strided(region, offset, shape, tuple(strides), np.dtype(np.uint8))
