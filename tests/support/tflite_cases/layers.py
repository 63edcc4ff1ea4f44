import numpy as np

from tests.support.tflite_cases.draw import ACTIVATIONS, case
from tests.support.tflite_files import options


def window(d, dilated=False):
    """An input's sides, a kernel, the result's sides, and the options that they share."""
    padding, kernel, strides = d.pick("SAME", "VALID"), *([d.number(1, n), d.number(1, n)] for n in (4, 3))
    gaps = [d.pick(1, 1, 2, 3) if dilated else 1 for _ in kernel]
    spans = [(size - 1) * gap + 1 for size, gap in zip(kernel, gaps, strict=True)]
    sides = [d.number(span if padding == "VALID" else 1, span + 7) for span in spans]
    reach = [side - (span - 1) * (padding == "VALID") for side, span in zip(sides, spans, strict=True)]
    fields = {
        "padding": padding,
        "stride_h": strides[0],
        "stride_w": strides[1],
        "activation": d.pick(*ACTIVATIONS),
    }
    if dilated:
        fields |= {"dilation_h_factor": gaps[0], "dilation_w_factor": gaps[1]}
    return sides, kernel, [-(-n // stride) for n, stride in zip(reach, strides, strict=True)], fields


def weighted(d, shape, axis, source, narrow=True, bias_types=("int64",)):
    """The weights and the bias, which may be left out."""
    count, has_bias = shape[axis], d.number(0, 3) > 0 or d.type == "uint8"
    if d.type == "float32":
        return [d.constant(d.values(shape) / 9, d.type), *[d.constant(d.values([count]), d.type)] * has_bias]
    type_ = (
        "uint8"
        if d.type == "uint8"
        else d.pick("int8", "int8", "int4")
        if narrow and d.type == "int8"
        else "int8"
    )
    most, is_dense = 7 if type_ == "int4" else 127, d.name == "FULLY_CONNECTED"
    per_channel = type_ != "uint8" and d.flag() and not (is_dense and type_ == "int4")
    scales = [d.real(0.1, 0.5) / most for _ in range(count if per_channel else 1)]
    values, zero = d.rng.integers(-most - (type_ == "int4"), most + 1, shape), 0
    if type_ == "uint8":
        values, zero = values + 128, d.number(100, 150)
    bias_type = d.pick(*bias_types) if d.type == "int16" else "int32"
    bias = d.rng.integers(-3000, 3000, count) * (100 if d.type == "int16" and bias_type != "int16" else 1)
    return [
        d.constant(values, type_, (scales, zero, axis)),
        *[d.constant(bias, bias_type, (np.multiply(scales, source[0]), 0))] * has_bias,
    ]


@case("CONV_2D", "int8 int16 float32", "uint8")
def convolution(d):
    (sides, kernel, outs, fields), batch, source = window(d, dilated=True), d.number(1, 2), d.quantization()
    groups = d.pick(1, 1, 2, 3)
    depth, count = d.number(1, 4), groups * d.number(1, 4)
    weights = weighted(d, [count, *kernel, depth], 0, source, bias_types=("int64", "int32"))
    table = options(
        "Conv2D", quantized_bias_type=d.pick("float32", "int32") if len(weights) == 1 else "float32", **fields
    )
    d.finish(
        [d.fed([batch, *sides, groups * depth], source), *weights],
        [batch, *outs, count],
        d.quantization(),
        table,
    )


@case("DEPTHWISE_CONV_2D", "int8 int16 float32", "uint8")
def depthwise(d):
    (sides, kernel, outs, fields), batch, source = window(d, dilated=True), d.number(1, 2), d.quantization()
    depth, multiplier = d.number(1, 5), d.pick(1, 1, 2, 3)
    inputs = [
        d.fed([batch, *sides, depth], source),
        *weighted(d, [1, *kernel, depth * multiplier], 3, source),
    ]
    table = options("DepthwiseConv2D", depth_multiplier=multiplier, **fields)
    d.finish(inputs, [batch, *outs, depth * multiplier], d.quantization(), table)


@case("TRANSPOSE_CONV", "int8 int16 float32", "uint8")
def transposed(d):
    (outs, kernel, sides, fields), batch, source = window(d), d.number(1, 2), d.quantization()
    depth, shape = d.number(1, 4), [batch, *outs, d.number(1, 4)]
    weights, *bias = weighted(d, [shape[3], *kernel, depth], 0, source, False, ("int64", "int16"))
    inputs = [d.constant(shape), weights, d.fed([batch, *sides, depth], source), *bias]
    d.finish(inputs, shape, d.quantization(), options("TransposeConv", **fields))


@case("FULLY_CONNECTED", "int8 int16 float32", "uint8")
def dense(d):
    rows, depth, count, source, keeps = (
        d.shape(1, 3),
        d.number(1, 20),
        d.number(1, 9),
        d.quantization(),
        d.flag(),
    )
    weights, *bias = weighted(d, [count, depth], 0, source, bias_types=("int64", "int32"))
    table = options("FullyConnected", activation=d.pick(*ACTIVATIONS), keep_num_dims=keeps)
    shape = [*rows, count] if keeps else [np.prod(rows), count]
    d.finish([d.fed([*rows, depth], source), weights, *(bias or [None])], shape, d.quantization(), table)


@case("BATCH_MATMUL", "int8 int16 float32")
def product(d):
    first, second, batch = (shape[-3:] for shape in d.broadcasting())
    first, second, batch = d.pick((first, second, batch), (batch, [], batch))
    (rows, depth, columns), flips = d.shape(3, 3), (d.flag(), d.flag())
    left, right = [rows, depth][:: 1 - 2 * flips[0]], [depth, columns][:: 1 - 2 * flips[1]]
    inputs = [d.operand(shape, d.quantization()) for shape in ([*first, *left], [*second, *right])]
    table = options("BatchMatMul", adj_x=flips[0], adj_y=flips[1])
    d.finish(inputs, [*batch, rows, columns], d.quantization(span=90), table)


@case("AVERAGE_POOL_2D MAX_POOL_2D", "int8 int16 float32", "uint8")
@case("L2_POOL_2D", "float32")
def pool(d):
    (sides, kernel, outs, fields), batch, own = window(d), d.number(1, 2), d.quantization()
    table = options("Pool2D", filter_height=kernel[0], filter_width=kernel[1], **fields)
    d.finish([d.fed([batch, *sides, 7], own)], [batch, *outs, 7], own, table)


@case("AVERAGE_POOL_2D", "int16")
def wide_pool(d):
    """Sums that lie next to a half, in a window too large for a 30-bit reciprocal to tell them from it."""
    own, (height, width) = d.quantization(), (129, 2 * d.number(70, 99) + 1)
    table = options(
        "Pool2D", filter_height=height, filter_width=width, padding="VALID", stride_h=1, stride_w=1
    )
    near_half = np.arange(height * width).reshape(1, height, width, 1) < height * width // 2 + np.array(
        [0, 1]
    )
    d.finish(
        [d.fed(near_half.shape, own, make=lambda: (32766 + near_half) * d.pick(1, -1))],
        [1, 1, 1, 2],
        own,
        table,
    )


@case("MEAN SUM", "int8 int16 float32", "int32")
@case("MEAN", "", "uint8")
@case("REDUCE_MAX REDUCE_MIN", "int8 float32", "int16 int32 uint8")
@case("REDUCE_ALL", "bool")
@case("REDUCE_ANY", "", "bool")
@case("REDUCE_PROD", "", "float32")
def reduction(d):
    shape, keeps, own = d.shape(), d.flag(), d.quantization()
    axes = [d.number(-len(shape), len(shape) - 1) for _ in range(d.number(1, 3))]
    result = np.zeros(shape).sum(tuple({axis % len(shape) for axis in axes}), keepdims=keeps).shape
    to = d.pick(own, d.quantization()) if d.name in ("MEAN", "SUM") else own
    d.finish([d.fed(shape, own), d.constant(axes)], result, to, options("Reducer", keep_dims=keeps))


@case("ARG_MAX ARG_MIN", "int8 float32", "uint8 int32")
def position(d):
    shape = d.shape(2)
    axis, table = (
        d.number(-len(shape), len(shape) - 1),
        options(d.name.title().replace("_", ""), output_type="int32"),
    )
    x = d.fed(
        shape, d.quantization(), make=lambda: d.values(shape) // 100 * 100 if d.flag() else d.values(shape)
    )
    d.finish([x, d.constant([axis])], np.delete(shape, axis), table=table, type_="int32")


@case("CUMSUM", "int8 float32", "int32")
def running_sum(d):
    shape, table = d.shape(), options("Cumsum", exclusive=d.flag(), reverse=d.flag())
    axis = d.constant(d.number(-len(shape), len(shape) - 1))
    d.finish([d.fed(shape, d.quantization()), axis], shape, d.quantization(span=30), table)


@case("SOFTMAX", "int8 int16 float32", "uint8")
def softmax(d):
    shape, result = [d.number(20, 40), d.pick(1, 2, 4, 12, 100, 600)], d.pick(d.type, d.type, "int16")
    result = result if d.type == "int8" else d.type
    wide = (2**-16, -32768) if d.type == "int8" else (2**-15, 0)
    to = {"int8": (1 / 256, -128), "uint8": (1 / 256, 0), "int16": wide}.get(result)
    x = d.fed(shape, d.quantization(span=d.pick(3, 10, 100)))
    d.finish([x], shape, to, options("Softmax", beta=d.pick(1.0, 1.0, 0.7, 2.5)), result)


@case("LOG_SOFTMAX", "int8 float32")
def log_softmax(d):
    shape = [d.number(20, 40), d.pick(1, 2, 12, 100)]
    d.finish(
        [d.fed(shape, d.quantization(span=d.pick(1, 10, 100)))],
        shape,
        (1 / 16, 127) if d.type == "int8" else None,
    )


@case("L2_NORMALIZATION", "int8 float32", "uint8")
def normalization(d):
    shape, own = [60, d.pick(1, 2, 5, 70)], d.quantization()
    zero, shrinks = own[1] if own else 0, 2 ** d.rng.integers(0, 9, (60, 1))
    x = d.fed(shape, own, make=lambda: zero + (d.values(shape).astype(float) - zero) / shrinks)
    d.finish([x], shape, own and (1 / 128, 128 * (d.type == "uint8")), options("L2Norm"))


@case("RESIZE_NEAREST_NEIGHBOR", "int8 int16 float32", "uint8")
@case("RESIZE_BILINEAR", "int8 float32", "uint8")
def resize(d):
    sides, own = [d.pick(1, 2, 3, 4, 7, 14, 40) for _ in "hw"], d.quantization()
    outs = [d.pick(1, 2, 2 * side, 2 * side, 3 * side, d.number(1, 50)) for side in sides]
    corners, centres = d.pick((False, False), (True, False), (False, True))
    table = options(d.name.title().replace("_", ""), align_corners=corners, half_pixel_centers=centres)
    d.slack = int(d.name == "RESIZE_BILINEAR" and d.type == "uint8")
    d.finish([d.fed([2, *sides, 3], own), d.constant(outs)], [2, *outs, 3], own, table)
