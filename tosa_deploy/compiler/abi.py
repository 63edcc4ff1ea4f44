"""The kernel ABI: every kernel's id, and the named fields of its parameters.

A released id keeps its meaning and its layout. A test holds each structure to its typedef in C.
"""

from dataclasses import dataclass

from tosa_deploy.compiler.structs import F32, I16, I32, U8, U32, Repeated, Struct
from tosa_deploy.spec.cores import BACKENDS, BackendName

KERNEL_ABI = 1


@dataclass(frozen=True, eq=False)
class Kernel:
    """The C object `td_kernel_<name>`."""

    id: int
    name: str
    params: Struct | None
    backends: tuple[BackendName, ...] = BACKENDS
    """The builds that can hold it."""


# ---- Single operators. The host packs a count as i32 where C reads a uint32_t: neither reaches 2^31. ----

CUSTOM = Struct(
    "runtime/td_custom.c", "custom_params",
    type_words=I32, domain_size=I32, operator_size=I32, attributes_size=I32, types=Repeated(I32),
)  # fmt: skip
JUMP = Struct("runtime/td_program.h", "jump_params", target=I32)

_FILE = "kernels/portable/td_move.c"
COPY_AXIS = Struct(_FILE, "copy_axis", extent=I32, strides=Repeated(I32, 2))
COPY = Struct(_FILE, "copy_params", starts=Repeated(I32, 2), run=I32, rank=I32, axes=Repeated(COPY_AXIS))
INDEXED = Struct(_FILE, "index_params", batches=I32, rows=I32, indices=I32, row_bytes=I32)

RESCALE = Struct(
    "kernels/portable/td_quantize.c", "rescale_params",
    input_type=U8, output_type=U8, multiplier_type=U8, double_round=U8,
    input_unsigned=U8, output_unsigned=U8, unused=Repeated(U8, 2), count=I32, channels=I32,
)  # fmt: skip

_FILE = "kernels/portable/td_convolve.c"
CONVOLVE_AXIS = Struct(
    _FILE, "convolve_axis", input=I32, output=I32, kernel=I32, stride=I32, dilation=I32, pad=I32, spread=I32
)
CONVOLVE = Struct(
    _FILE, "convolve_params",
    input_type=U8, weight_type=U8, output_type=U8, bias_step=U8,
    batches=I32, input_channels=I32, output_channels=I32, depth=I32, group_size=I32,
    batch_stride=I32, channel_stride=I32, tap_stride=I32, depth_stride=I32, axes=Repeated(CONVOLVE_AXIS, 3),
)  # fmt: skip

FFT = Struct(
    "kernels/portable/td_fft.c", "fft_params", batches=I32, height=I32, width=I32, period=I32, inverse=I32
)

_FILE = "kernels/portable/td_resize.c"
RESIZE_AXIS = Struct(_FILE, "resize_axis", input=I32, output=I32, numerator=I32, denominator=I32, offset=I32)
RESIZE = Struct(
    _FILE, "resize_params",
    input_type=U8, output_type=U8, unused=Repeated(U8, 2), batches=I32, channels=I32,
    y=RESIZE_AXIS, x=RESIZE_AXIS,
)  # fmt: skip

_FILE = "kernels/portable/td_fold.c"
FOLD_AXIS = Struct(_FILE, "fold_axis", input=I32, output=I32, kernel=I32, stride=I32, pad=I32)
FOLD = Struct(
    _FILE, "fold_params",
    input_type=U8, output_type=U8, ignore_nan=U8, unused=U8, batches=I32, channels=I32,
    y=FOLD_AXIS, x=FOLD_AXIS,
)  # fmt: skip

_FILE = "kernels/portable/td_map.h"
MAP_AXIS = Struct(_FILE, "td_map_axis", extent=I32, strides=Repeated(I32, 3))
MAP = Struct(
    _FILE, "td_map_params",
    input_types=Repeated(U8, 3), output_type=U8, steps=Repeated(U8, 3), option=U8,
    rows=I32, row_length=I32, rank=I32, axes=Repeated(MAP_AXIS),
)  # fmt: skip

# ---- Fused layers, in portable C and on the DSP extension ----

_FILE = "kernels/fused/td_layer.h"
AXIS = Struct(_FILE, "td_axis", size=U32, out=U32, kernel=U32, stride=U32, dilation=U32, pad=U32)
WINDOW = Struct(_FILE, "td_window", rows=AXIS, columns=AXIS, batch=U32, channels=U32, width=U32)
FACTOR = Struct(_FILE, "td_factor", multiplier=I32, shift=I32)
REQUANTIZER = Struct(
    _FILE,
    "td_requantizer",
    factor=FACTOR,
    nudge=I32,
    zero_point=I16,
    minimum=I16,
    maximum=I16,
    per_channel=I16,
)
LAYER = Struct(
    _FILE, "td_layer",
    window=WINDOW, requantizer=REQUANTIZER, out_channels=U32, input_zero_point=I16, option=I16,
)  # fmt: skip
MATMUL = Struct(
    "kernels/fused/td_fused_matmul.h", "td_matmul",
    requantizer=REQUANTIZER, batch=U32, rows=U32, depth=U32, columns=U32,
    left_zero_point=I16, right_zero_point=I16,
)  # fmt: skip
SPREAD = Struct(
    "kernels/fused/td_fused_spread.c", "spread_params", pixels=U32, in_channels=U32, out_channels=U32
)
PRODUCTS = Struct(
    "kernels/fused/td_fused_products.h",
    "td_products",
    rows=U32,
    channels=U32,
    depth=U32,
    width=U32,
    own_inputs=U32,
    packed=U32,
)
GATHERED = Struct(
    "kernels/dsp/td_dsp_gathered.c", "gathered_params",
    layer=LAYER, quads=U32, singles=U32, tiles=U32, staged_rows=U32,
)  # fmt: skip
STEPWISE = Struct(
    "kernels/dsp/td_dsp_stepwise.c", "stepwise_params", layer=LAYER, tile_rows=U32, weight_offset=I32
)

# ---- Fused element-wise groups ----

_FILE = "kernels/fused/td_binary.h"
SCALE = Struct(_FILE, "td_scale", multiplier=I32, right=U32, doubled=U32, rounding=Repeated(U32, 2))
WIDENING = Struct(_FILE, "td_widening", factor=U32, offset=U32, scaled=U32, scale=SCALE)
NARROWING = Struct(_FILE, "td_narrowing", left=U32, scale=SCALE, zero_point=I32, minimum=I32, maximum=I32)
BINARY_AXIS = Struct(_FILE, "td_binary_axis", extent=I32, strides=Repeated(I32, 2))
BINARY = Struct(
    _FILE, "td_binary",
    axes=Repeated(BINARY_AXIS, 4), width=I32, operation=I32, inputs=Repeated(WIDENING, 2), output=NARROWING,
)  # fmt: skip
SUM = Struct(
    "kernels/fused/td_unary.h", "sum_params",
    outer=I32, count=I32, inner=I32, width=I32, input=WIDENING, output=NARROWING,
)  # fmt: skip
SIGMOID = Struct(
    "kernels/fused/td_unary.h", "sigmoid_params", multiplier=U32, shift=U32, reach=U32, logistic=U32
)
SOFTMAX = Struct("kernels/fused/td_fused_softmax.c", "softmax_params", rows=I32, length=I32, zero_point=I32)

_FILE = "kernels/fused/td_unary.h"
QUANTIZE = Struct(_FILE, "quantize_params", width=U32, scale=F32, zero_point=I32, minimum=I32, maximum=I32)
EXACT_QUANTIZE = Struct(_FILE, "exact_quantize_params", width=U32, scale=F32, zero_point=I32, to_even=U32)
DEQUANTIZE = Struct(_FILE, "dequantize_params", width=U32, scale=F32, zero_point=F32)

NPU = Struct("kernels/fused/td_npu.c", "npu_params", fast_bytes=U32, tensor_offsets=Repeated(U32))

# ---- Fused floats ----

BOUNDS = Struct("kernels/fused/td_quad.h", "td_bounds", minimum=F32, maximum=F32, mode=U32)
FLOAT_LAYER = Struct(
    "kernels/fused/td_float.h", "td_float_layer", window=WINDOW, out_channels=U32, bounds=BOUNDS, option=U32
)
FLOAT_MATMUL = Struct(
    "kernels/fused/td_float_convolution.c", "float_matmul_params",
    batch=U32, rows=U32, depth=U32, columns=U32, bounds=BOUNDS,
)  # fmt: skip
FLOAT_DENSE = Struct(
    "kernels/fused/td_float_dense.c", "float_dense_params", rows=U32, depth=U32, channels=U32, bounds=BOUNDS
)
FLOAT_BINARY = Struct(
    "kernels/fused/td_float_binary.c", "float_binary_params",
    axes=Repeated(BINARY_AXIS, 4), width=I32, operation=I32, bounds=BOUNDS,
)  # fmt: skip

# ---- Helium ----

_FILE = "kernels/helium/td_mve_window.h"
MVE_AXIS = Struct(_FILE, "td_mve_axis", size=I32, outputs=I32, kernel=I32, stride=I32, dilation=I32, pad=I32)
MVE_WINDOW = Struct(
    _FILE,
    "td_mve_window",
    batch=I32,
    y=MVE_AXIS,
    x=MVE_AXIS,
    in_channels=I32,
    out_channels=I32,
    pad_value=I32,
)
MVE_RESCALE = Struct(
    "kernels/helium/td_mve_rescale.h", "td_mve_rescale",
    rounding=I32, per_channel=I32, width=I32, zero_point=I32, min=I32, max=I32,
)  # fmt: skip
MVE_CONVOLUTION = Struct(
    "kernels/helium/td_mve_patches.h", "td_mve_convolution", window=MVE_WINDOW, rescale=MVE_RESCALE, chunk=I32
)
MVE_DENSE = Struct(
    "kernels/helium/td_mve_dense.c",
    "parameters",
    rescale=MVE_RESCALE,
    depth=I32,
    channels=I32,
    width=I32,
)
MVE_DEPTHWISE = Struct(
    "kernels/helium/td_mve_tiles.h", "td_mve_depthwise",
    window=MVE_WINDOW, rescale=MVE_RESCALE, rows=I32, columns=I32,
)  # fmt: skip
MVE_DIRECT = Struct(
    "kernels/helium/td_mve_depthwise_direct.c", "parameters", window=MVE_WINDOW, rescale=MVE_RESCALE
)
MVE_POOL = Struct("kernels/helium/td_mve_pool.c", "parameters", window=MVE_WINDOW, rescale=MVE_RESCALE)
MVE_MATMUL = Struct(
    "kernels/helium/td_mve_matmul.c", "parameters",
    rescale=MVE_RESCALE, batch=I32, rows=I32, depth=I32, columns=I32, a_zero_point=I32, b_zero_point=I32,
)  # fmt: skip
MVE_STEP = Struct(
    "kernels/helium/td_mve_depthwise_step.c", "step_params",
    rescale=MVE_RESCALE, taps=U32, tap_step=U32, channels=U32,
)  # fmt: skip
MVE_PRODUCTS = Struct(
    "kernels/helium/td_mve_products.c", "products_params", rows=U32, depth=U32, channels=U32
)
MVE_LONE_RESCALE = Struct(
    "kernels/helium/td_mve_lone_rescale.c", "lone_rescale_params",
    rows=U32, length=U32, per_channel=U32, double_round=U32, input_width=U32, output_width=U32,
    input_zero_point=I32, output_zero_point=I32,
)  # fmt: skip

# ---- The kernels ----

_DSP: tuple[BackendName, ...] = ("dsp",)
_HELIUM: tuple[BackendName, ...] = ("helium",)

_TABLE = (
    # 1-92: one operator each.
    Kernel(1, "custom", CUSTOM),
    Kernel(2, "jump", JUMP),
    Kernel(3, "require_written", None),
    Kernel(4, "copy", COPY),
    Kernel(5, "gather", INDEXED),
    Kernel(6, "scatter", INDEXED),
    Kernel(7, "rescale", RESCALE),
    Kernel(8, "table_int8", None),
    Kernel(9, "table_int16", None),
    Kernel(10, "convolve_int", CONVOLVE),
    Kernel(11, "convolve_float", CONVOLVE),
    Kernel(12, "fft", FFT),
    Kernel(13, "resize_nearest", RESIZE),
    Kernel(14, "resize_bilinear_int", RESIZE),
    Kernel(15, "resize_bilinear_float", RESIZE),
    Kernel(16, "fold_max_int", FOLD),
    Kernel(17, "fold_min_int", FOLD),
    Kernel(18, "fold_sum_int", FOLD),
    Kernel(19, "average_int", FOLD),
    Kernel(20, "argmax_int", FOLD),
    Kernel(21, "fold_max_float", FOLD),
    Kernel(22, "fold_min_float", FOLD),
    Kernel(23, "fold_sum_float", FOLD),
    Kernel(24, "fold_product", FOLD),
    Kernel(25, "average_float", FOLD),
    Kernel(26, "argmax_float", FOLD),
    Kernel(27, "add_int", MAP),
    Kernel(28, "sub_int", MAP),
    Kernel(29, "mul_int", MAP),
    Kernel(30, "intdiv", MAP),
    Kernel(31, "maximum_int", MAP),
    Kernel(32, "minimum_int", MAP),
    Kernel(33, "clamp_int", MAP),
    Kernel(34, "abs_int", MAP),
    Kernel(35, "negate_int", MAP),
    Kernel(36, "and", MAP),
    Kernel(37, "or", MAP),
    Kernel(38, "xor", MAP),
    Kernel(39, "bitwise_not", MAP),
    Kernel(40, "logical_not", MAP),
    Kernel(41, "clz", MAP),
    Kernel(42, "left_shift", MAP),
    Kernel(43, "logical_right_shift", MAP),
    Kernel(44, "arithmetic_right_shift", MAP),
    Kernel(45, "equal_int", MAP),
    Kernel(46, "greater_int", MAP),
    Kernel(47, "greater_equal_int", MAP),
    Kernel(48, "select", MAP),
    Kernel(49, "cast_int", MAP),
    Kernel(50, "add_float", MAP),
    Kernel(51, "sub_float", MAP),
    Kernel(52, "mul_float", MAP),
    Kernel(53, "pow", MAP),
    Kernel(54, "maximum_float", MAP),
    Kernel(55, "minimum_float", MAP),
    Kernel(56, "clamp_float", MAP),
    Kernel(57, "abs_float", MAP),
    Kernel(58, "negate_float", MAP),
    Kernel(59, "ceil", MAP),
    Kernel(60, "floor", MAP),
    Kernel(61, "reciprocal", MAP),
    Kernel(62, "rsqrt", MAP),
    Kernel(63, "exp", MAP),
    Kernel(64, "log", MAP),
    Kernel(65, "sin", MAP),
    Kernel(66, "cos", MAP),
    Kernel(67, "erf", MAP),
    Kernel(68, "sigmoid", MAP),
    Kernel(69, "tanh", MAP),
    Kernel(70, "equal_float", MAP),
    Kernel(71, "greater_float", MAP),
    Kernel(72, "greater_equal_float", MAP),
    Kernel(73, "cast_float", MAP),
    Kernel(74, "cast_to_int", MAP),
    Kernel(75, "cast_to_float", MAP),
    Kernel(76, "dft", FFT),
    # 93-95: fused element-wise groups.
    Kernel(93, "fused_truncate", None),
    Kernel(94, "fused_exact_quantize", EXACT_QUANTIZE),
    Kernel(95, "fused_sigmoid", SIGMOID),
    # 96-127: fused floats.
    Kernel(96, "fp32_convolution", FLOAT_LAYER),
    Kernel(97, "hybrid_convolution", FLOAT_LAYER),
    Kernel(98, "fp16_convolution", FLOAT_LAYER),
    Kernel(99, "fp32_depthwise", FLOAT_LAYER),
    Kernel(100, "hybrid_depthwise", FLOAT_LAYER),
    Kernel(101, "fp16_depthwise", FLOAT_LAYER),
    Kernel(102, "fp32_matmul", FLOAT_MATMUL),
    Kernel(103, "fp16_matmul", FLOAT_MATMUL),
    Kernel(104, "float_pool", FLOAT_LAYER),
    Kernel(105, "float_binary", FLOAT_BINARY),
    Kernel(106, "hybrid_dense", FLOAT_LAYER),
    Kernel(107, "fp32_dense", FLOAT_DENSE),
    # 128-191: fused integer layers and element-wise groups, and the NPU's call.
    Kernel(128, "fused_convolution", LAYER),
    Kernel(129, "fused_depthwise", LAYER),
    Kernel(130, "fused_pool", LAYER),
    Kernel(131, "fused_matmul", MATMUL),
    Kernel(132, "fused_spread", SPREAD),
    Kernel(133, "scalar_convolution", LAYER),
    Kernel(134, "scalar_depthwise", LAYER),
    Kernel(136, "dsp_convolution", LAYER, _DSP),
    Kernel(137, "dsp_depthwise", LAYER, _DSP),
    Kernel(138, "dsp_pool", LAYER, _DSP),
    Kernel(139, "dsp_matmul", MATMUL, _DSP),
    Kernel(140, "dsp_planar_depthwise", LAYER, _DSP),
    Kernel(141, "dsp_gathered_convolution", GATHERED, _DSP),
    Kernel(142, "dsp_stepwise_convolution", STEPWISE, _DSP),
    Kernel(143, "dsp_winograd", LAYER, _DSP),
    Kernel(144, "dsp_buffered_convolution", LAYER, _DSP),
    Kernel(145, "dsp_binary", BINARY, _DSP),
    Kernel(146, "dsp_products", PRODUCTS, _DSP),
    Kernel(160, "fused_binary", BINARY),
    Kernel(161, "fused_linear_add", BINARY),
    Kernel(162, "fused_sum", SUM),
    Kernel(163, "npu", NPU),
    Kernel(164, "fused_quantize", QUANTIZE),
    Kernel(165, "fused_dequantize", DEQUANTIZE),
    Kernel(170, "fused_softmax", SOFTMAX),
    Kernel(171, "fused_products", PRODUCTS),
    Kernel(172, "fused_long_softmax", SOFTMAX),
    # 192-255: Helium only.
    Kernel(192, "helium_convolve", MVE_CONVOLUTION, _HELIUM),
    Kernel(193, "helium_dense", MVE_DENSE, _HELIUM),
    Kernel(194, "helium_depthwise", MVE_DEPTHWISE, _HELIUM),
    Kernel(195, "helium_depthwise_direct", MVE_DIRECT, _HELIUM),
    Kernel(196, "helium_average_pool", MVE_POOL, _HELIUM),
    Kernel(197, "helium_max_pool", MVE_POOL, _HELIUM),
    Kernel(198, "helium_matmul", MVE_MATMUL, _HELIUM),
    Kernel(199, "helium_binary", BINARY, _HELIUM),
    Kernel(200, "helium_linear_add", BINARY, _HELIUM),
    Kernel(201, "helium_table", None, _HELIUM),
    Kernel(202, "helium_convolve_wide", MVE_CONVOLUTION, _HELIUM),
    Kernel(203, "helium_depthwise_small", MVE_DEPTHWISE, _HELIUM),
    Kernel(204, "helium_convolve_band", MVE_CONVOLUTION, _HELIUM),
    Kernel(205, "helium_quantize", QUANTIZE, _HELIUM),
    Kernel(206, "helium_exact_quantize", EXACT_QUANTIZE, _HELIUM),
    Kernel(207, "helium_dequantize", DEQUANTIZE, _HELIUM),
    Kernel(208, "helium_sum", SUM, _HELIUM),
    Kernel(209, "helium_depthwise_step", MVE_STEP, _HELIUM),
    Kernel(210, "helium_rescale", MVE_LONE_RESCALE, _HELIUM),
    Kernel(211, "helium_map", MAP, _HELIUM),
    Kernel(212, "helium_products", MVE_PRODUCTS, _HELIUM),
    Kernel(213, "helium_sigmoid", SIGMOID, _HELIUM),
)

KERNELS = {kernel.name: kernel for kernel in _TABLE}
