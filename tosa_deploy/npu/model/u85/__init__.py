"""The command set of the Ethos-U85."""

from tosa_deploy.npu.model import commands
from tosa_deploy.npu.model.commands import LONG, Registers, numbered
from tosa_deploy.npu.model.configurations import Configuration
from tosa_deploy.npu.model.steps import CommandSet, Step
from tosa_deploy.npu.model.u85.accumulating import convolution, pooling
from tosa_deploy.npu.model.u85.dma import transfer
from tosa_deploy.npu.model.u85.elementwise import elementwise
from tosa_deploy.npu.model.u85.operands import result_flag
from tosa_deploy.npu.model.u85.resize import resize

__all__ = ["COMMAND_SET", "result_flag"]

_OPERATIONS = {0x007: "RESIZE", LONG | 0x100: "BRANCH"}
_REGISTERS = {
    0x108: "IFM_BROADCAST",
    **numbered(0x12A, "RESIZE_", "X_SCALE_N_M1 Y_SCALE_N_M1 X_OFFSET Y_OFFSET"),
    0x12E: "WEIGHT_FORMAT",
    0x134: "DMA0_IDX_REGION",
    **numbered(LONG | 0x25, "", "IFM_SCALE IFM2_SCALE OP_SCALAR"),
    **numbered(LONG | 0x33, "DMA0_", "SRC_STRIDE0 SRC_STRIDE1 DST_STRIDE0 DST_STRIDE1 IDX IDX_MAX IDX_SKIP1"),
    **numbered(LONG | 0x92, "", "WEIGHT2_BASE WEIGHT2_LENGTH WEIGHT3_BASE WEIGHT3_LENGTH RESIZE_X RESIZE_Y"),
}
_DEFINED_BITS = {
    "IFM_PRECISION": 0xC0CD,
    "IFM2_PRECISION": 0xC0CD,
    "OFM_PRECISION": 0xFFC7,
    "ACC_FORMAT": 0x0773,
    "ACTIVATION": 0x10FF,
    "WEIGHT_FORMAT": 0x11,
    "DMA0_SRC_REGION": 0x0F07,
    "DMA0_DST_REGION": 0x0907,
    "DMA0_IDX_REGION": 7,
    "OFM_BLK_DEPTH_M1": 0x3FF,
    "OFM_SCALE": 0xE7FF,
    "IFM_SCALE": 0x27FF,
    "IFM2_SCALE": 0x27FF,
    "CONV": 1,
    "BRANCH": 1,
}


def _step(name: str, parameter: int, registers: Registers, npu: Configuration) -> Step:
    if name == "DMA_START":
        return transfer(registers)
    if name in ("CONV", "DEPTHWISE"):
        return convolution(registers, name == "DEPTHWISE", bool(parameter), npu)
    return {"POOL": pooling, "ELEMENTWISE": elementwise, "RESIZE": resize}[name](registers, parameter)


COMMAND_SET = CommandSet(
    commands.OPERATIONS | _OPERATIONS,
    commands.REGISTERS | _REGISTERS,
    commands.DEFINED_BITS | _DEFINED_BITS,
    _step,
)
