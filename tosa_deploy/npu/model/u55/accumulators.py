"""What convolutions and sums share: the accumulators' width, and the scaling of their totals."""

from dataclasses import dataclass

from tosa_deploy.npu.model.commands import Registers, mode
from tosa_deploy.npu.model.memory import Integers, Memory, Span
from tosa_deploy.npu.model.scaling import Rounding, check_accumulators, scaled
from tosa_deploy.npu.model.u55.output import Output, global_scale, has_global_scale
from tosa_deploy.npu.model.u55.weights import core_streams, read_scales


@dataclass(frozen=True)
class Accumulators:
    bits: int
    rounding: Rounding
    scale: tuple[int, int] | None
    """For all channels. Without it, `streams` has a bias, scale and shift for each."""
    streams: tuple[Span, ...]

    def drain(self, memory: Memory, totals: Integers) -> Integers:
        check_accumulators(totals, self.bits)
        if self.scale:
            return scaled(totals, *self.scale, self.rounding)
        bias, scale, shift = read_scales(memory, self.streams, totals.shape[2])
        return scaled(totals + bias, scale, shift, self.rounding)


def accumulators(registers: Registers, output: Output, cores: int) -> Accumulators:
    bits = mode("ACC_FORMAT", registers["ACC_FORMAT"], {0: 32, 1: 40})
    if has_global_scale(registers):
        return Accumulators(bits, output.rounding, global_scale(registers, wide=False), ())
    return Accumulators(
        bits, output.rounding, None, core_streams(registers, "SCALE", cores, output.ofm.shape[2])
    )
