"""NPU_OP_CONV and NPU_OP_DEPTHWISE."""

from tosa_deploy.npu.model.commands import Registers
from tosa_deploy.npu.model.faults import Fault
from tosa_deploy.npu.model.feature_maps import check_size, feature_map
from tosa_deploy.npu.model.memory import Integers, Memory
from tosa_deploy.npu.model.steps import Step
from tosa_deploy.npu.model.u55.accumulators import accumulators
from tosa_deploy.npu.model.u55.output import kernel_step, output_stage
from tosa_deploy.npu.model.u55.weights import Traversal, WeightOrder, core_streams, read_weights
from tosa_deploy.npu.model.windows import weighted_sums, window_of


def convolution(registers: Registers, depthwise: bool, micro_block: int, cores: int) -> Step:
    output = output_stage(registers)
    channels = output.ofm.shape[2]
    window = window_of(registers, output.ofm.shape)
    depth = channels if depthwise else registers["IFM_DEPTH_M1"] + 1
    ifm = feature_map(registers, "IFM", window.input_shape(depth))
    if ifm.dtype.itemsize > 2:
        raise Fault("a convolution takes 8-bit or 16-bit inputs, and the IFM has 32 bits")
    traversal = Traversal.PART_KERNEL_FIRST if registers.field("KERNEL_STRIDE", 2) else Traversal.DEPTH_FIRST
    order = WeightOrder(
        traversal=Traversal.DEPTHWISE if depthwise else traversal,
        kernel=(window.y.taps, window.x.taps),
        sub_kernel=window.sub_kernel(registers),
        inputs=1 if depthwise else depth,
        outputs=channels,
        input_bits=8 * ifm.dtype.itemsize,
        block=registers["OFM_BLK_DEPTH_M1"] + 1,
        micro_block=micro_block,
    )
    check_size("the weights", (*order.kernel, order.inputs, channels))
    streams = core_streams(registers, "WEIGHT", cores, channels)
    totals = accumulators(registers, output, cores)

    def compute(memory: Memory) -> Integers:
        weights = read_weights(memory, streams, order, cores)
        return totals.drain(memory, weighted_sums(window, ifm.read(memory), weights, depthwise))

    return kernel_step([ifm], streams + totals.streams, compute, output, depthwise and window.is_pointwise)
