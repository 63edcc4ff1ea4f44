"""The command set of the Ethos-U55 and U65."""

from tosa_deploy.npu.model import commands
from tosa_deploy.npu.model.commands import LONG, Registers, numbered
from tosa_deploy.npu.model.configurations import Configuration
from tosa_deploy.npu.model.steps import CommandSet, Step
from tosa_deploy.npu.model.u55.convolution import convolution
from tosa_deploy.npu.model.u55.dma import transfer
from tosa_deploy.npu.model.u55.elementwise import elementwise
from tosa_deploy.npu.model.u55.pooling import pooling

_REGISTERS = {
    0x10D: "IFM_IB_END",
    0x123: "PARALLEL_MODE",
    0x12D: "AB_START",
    0x181: "IFM2_SCALAR",
    0x18D: "IFM2_IB_START",
    **numbered(LONG | 0x25, "", "OPA_SCALE OPB_SCALE"),
    **numbered(LONG | 0x33, "DMA0_", "SKIP0 SKIP1"),
    **numbered(LONG | 0x92, "SCALE1_", "BASE LENGTH"),
}
_DEFINED_BITS = {
    "IFM_PRECISION": 0xC3CD,
    "IFM2_PRECISION": 0x00CD,
    "OFM_PRECISION": 0xC1C7,
    "ACTIVATION": 0x701F,
    "IFM2_BROADCAST": 0x00C7,
    "DMA0_SRC_REGION": 0x0707,
    "DMA0_DST_REGION": 0x0707,
    "OFM_BLK_DEPTH_M1": 0x7F,
    "OFM_SCALE": 0x3F,
    "OPA_SCALE": 0x3F,
    "PARALLEL_MODE": 1,
    "CONV": 0,
}


def _step(name: str, parameter: int, registers: Registers, npu: Configuration) -> Step:
    if name == "DMA_START":
        return transfer(registers, npu)
    if name == "ELEMENTWISE":
        return elementwise(registers, parameter)
    cores = registers["PARALLEL_MODE"] + 1 if npu.cores > 1 else 1
    if name == "POOL":
        return pooling(registers, parameter, cores)
    return convolution(registers, name == "DEPTHWISE", 4 if npu.macs == 32 else 8, cores)


COMMAND_SET = CommandSet(
    commands.OPERATIONS, commands.REGISTERS | _REGISTERS, commands.DEFINED_BITS | _DEFINED_BITS, _step
)
