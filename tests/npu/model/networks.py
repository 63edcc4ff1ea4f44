"""Seeded .tflite models, one kind for each operator that Vela puts on an NPU, sized to span its blocks."""

from dataclasses import dataclass

import numpy as np

from tests.support.tflite_files import Net, options

SAME, VALID = "same", "valid"


@dataclass
class Value:
    index: int
    shape: tuple
    dtype: str
    scale: float
    zero: int


class Network:
    def __init__(self, seed, dtype, binary_scales=False):
        self.binary_scales = binary_scales
        self.rng = np.random.default_rng(seed)
        self.dtype = dtype
        self.samples = []
        self.file = Net()

    def between(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def pick(self, *choices):
        return choices[self.between(0, len(choices) - 1)]

    def image(self, side=12, depth=40):
        return 1, self.between(1, side), self.between(1, side), self.between(1, depth)

    def random(self, shape, dtype):
        limits = np.iinfo(dtype)
        return self.rng.integers(limits.min, limits.max + 1, shape).astype(dtype)

    def tensor(self, shape, dtype, scale=None, zero=0, data=None, axis=0):
        quantization = None if scale is None else (scale, zero, axis)
        if data is None:
            index = self.file.tensor(shape, dtype, quantization)
        else:
            index = self.file.constant(np.reshape(data, shape), dtype, quantization)
        return Value(index, tuple(map(int, shape)), dtype, scale, zero)

    def activation(self, shape, reach=1.0, dtype=None, zero=None, data=None):
        """A tensor whose real values run to about `reach` on each side of zero."""
        dtype = dtype or self.dtype
        if zero is None:
            zero = {"int8": self.between(-40, 40), "uint8": self.between(88, 168), "int16": 0}[dtype]
        scale = reach * self.rng.uniform(0.7, 1.4) / (32768 if dtype == "int16" else 128)
        return self.tensor(
            shape, dtype, 2 ** np.round(np.log2(scale)) if self.binary_scales else scale, zero, data
        )

    def like(self, value, shape=None, data=None):
        return self.tensor(
            value.shape if shape is None else shape, value.dtype, value.scale, value.zero, data
        )

    def integers(self, values):
        return self.tensor(np.shape(values), "int32", data=values)

    def feed(self, value, lowest=None):
        self.file.graph.inputs.append(value.index)
        samples = self.random((2, *value.shape), value.dtype)
        self.samples.append(samples if lowest is None else np.maximum(samples, lowest).astype(value.dtype))
        return value

    def input(self, shape=None, reach=1.0):
        return self.feed(self.activation(shape or self.image(), reach))

    def add(self, name, inputs, output, kind=None, **fields):
        """The last operator's result is the model's."""
        self.file.op(name, [value.index for value in inputs], output.index, kind and options(kind, **fields))
        self.file.graph.outputs = [output.index]
        return output

    @property
    def invocations(self):
        return [list(inputs) for inputs in zip(*self.samples, strict=True)]


def weights_and_bias(net, x, shape, axis, fan_in, per_channel=True):
    """Scaled so that outputs keep the inputs' spread, and drawn so that every mode of compression occurs."""
    values = np.maximum(net.random(shape, "int8"), -127)
    values = net.pick(
        values,
        np.clip(net.rng.laplace(0, net.pick(2, 20), shape), -127, 127).round(),
        values * (net.rng.random(shape) < net.pick(0.03, 0.2, 0.5)),
        net.rng.choice(values.ravel()[: net.pick(2, 5, 16, 30)], shape),
        values * ((np.arange(shape[-1]) + net.between(0, 3)) % 4 < 2),
    )
    spread = np.sqrt(fan_in * max(np.mean(np.square(values, dtype=float)), 1))
    scales = net.rng.uniform(0.4, 0.9, shape[axis] if per_channel else 1) / spread
    weights = net.tensor(shape, "int8", scales, data=values, axis=axis)
    bias = net.rng.normal(0, 0.1, shape[axis]) / (scales * x.scale)
    bias_type = "int64" if x.dtype == "int16" else "int32"
    return weights, net.tensor([shape[axis]], bias_type, scales * x.scale, data=bias)


def windowed(net, x, kernel, strides, dilations=(1, 1), padding=None):
    """The output's height and width, and the options that say so."""
    reaches = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]
    fits = all(reach <= size for reach, size in zip(reaches, x.shape[1:3], strict=True))
    padding = net.pick(SAME, VALID if fits else SAME) if padding is None else padding
    sizes = [
        -(-(size - (reach - 1) * (padding == VALID)) // stride)
        for size, reach, stride in zip(x.shape[1:3], reaches, strides, strict=True)
    ]
    activation = net.pick("none", "none", "relu", "relu_n1_to_1")
    return sizes, {"padding": padding, "strideH": strides[0], "strideW": strides[1], "activation": activation}


def conv(net, x=None, depthwise=False, largest=11, depth=70, strides=(1, 1, 2, 3)):
    x = x or net.input(net.image(16, depth))
    kernel = [net.pick(1, 3, net.between(1, largest)) for _ in range(2)]
    dilations = [net.pick(1, 1, 2) for _ in range(2)]
    sizes, fields = windowed(net, x, kernel, [net.pick(*strides) for _ in range(2)], dilations)
    fields.update(dilationHFactor=dilations[0], dilationWFactor=dilations[1])
    depth = x.shape[3] if depthwise else net.between(1, depth)
    output = net.activation((1, *sizes, depth))
    if depthwise:
        constants = weights_and_bias(net, x, (1, *kernel, depth), 3, np.prod(kernel))
        return net.add(
            "DEPTHWISE_CONV_2D", [x, *constants], output, "DepthwiseConv2D", depthMultiplier=1, **fields
        )
    constants = weights_and_bias(net, x, (depth, *kernel, x.shape[3]), 0, np.prod(kernel) * x.shape[3])
    return net.add("CONV_2D", [x, *constants], output, "Conv2D", **fields)


def fully_connected(net):
    rows, inputs, outputs = net.pick(1, 1, 4, 7), net.between(1, 400), net.between(1, 300)
    x = net.input((rows, inputs))
    constants = weights_and_bias(net, x, (outputs, inputs), 0, inputs, per_channel=False)
    net.add("FULLY_CONNECTED", [x, *constants], net.activation((rows, outputs)), "FullyConnected")


def transpose_conv(net):
    x = net.input(net.image(8, 20))
    stride, padding, depth = net.pick(1, 2, 2), net.pick(SAME, VALID), net.between(1, 20)
    kernel = [net.between(stride, 5) for _ in range(2)]
    sizes = [
        size * stride + (reach - stride) * (padding == VALID)
        for size, reach in zip(x.shape[1:3], kernel, strict=True)
    ]
    weights, bias = weights_and_bias(net, x, (depth, *kernel, x.shape[3]), 0, np.prod(kernel) * x.shape[3])
    output = net.activation((1, *sizes, depth))
    inputs = [net.integers(output.shape), weights, x, bias]
    net.add(
        "TRANSPOSE_CONV", inputs, output, "TransposeConv", padding=padding, strideH=stride, strideW=stride
    )


def pool(net, name, x=None):
    x = x or net.input()
    kernel = [net.between(1, 5) for _ in range(2)]
    sizes, fields = windowed(net, x, kernel, [net.between(1, 3) for _ in range(2)])
    output = net.like(x, (1, *sizes, x.shape[3]))
    return net.add(name, [x], output, "Pool2D", filterHeight=kernel[0], filterWidth=kernel[1], **fields)


def cascade(net):
    """Tall enough that Vela, short of memory, computes it in stripes through rolling buffers."""
    x = net.input((1, net.between(40, 70), net.between(16, 30), net.between(1, 4)))
    for depthwise in (False, True, False):
        x = conv(net, x, depthwise, largest=5, depth=48, strides=(1, 1, 1, 2))
    conv(net, pool(net, "MAX_POOL_2D", x), largest=3, depth=4)


def chain(net):
    """The U85 passes these element-wise results on without storing them."""
    x = conv(net, largest=3)
    total = net.add("ADD", [net.input(x.shape), x], net.activation(x.shape, 2), "Add")
    bent = net.add("LEAKY_RELU", [total], net.like(total), "LeakyRelu", alpha=0.25)
    net.add("SUB", [bent, net.input((1, 1, 1, x.shape[3]))], net.activation(x.shape, 2), "Sub")


def binary(net, name, kind, reach=2.0, alike=False):
    first = net.input()
    shape = net.pick(first.shape, (1, 1, 1, 1), tuple(net.pick(1, size) for size in first.shape))
    data = net.pick(None, net.random(shape, net.dtype))
    second = net.like(first, shape, data) if alike or net.pick(0, 0, 1) else net.activation(shape, data=data)
    if data is None:
        net.feed(second)
    output = net.like(first) if alike else net.activation(first.shape, reach)
    net.add(name, net.pick([first, second], [second, first]), output, kind)


def unary(net, name, reach=1.0, output_reach=1.0, kind=None, **fields):
    x = net.input(reach=reach)
    net.add(name, [x], net.activation(x.shape, output_reach), kind, **fields)


def bounded(net, name, kind=None, **fields):
    """The operators whose output scale TensorFlow Lite fixes."""
    x = net.input(reach=net.pick(3, 8, 12))
    if net.dtype == "int16" and name != "SOFTMAX" and net.pick(0, 1):
        net.file.graph.tensors[x.index].quantization.scale[0] = 2**-12
    scale, zero = (2**-15, 0) if net.dtype == "int16" else (2**-7, 0) if name == "TANH" else (2**-8, -128)
    net.add(name, [x], net.tensor(x.shape, net.dtype, scale, zero), kind, **fields)


def prelu(net):
    x = net.input()
    shape = (1, 1, x.shape[3])
    net.add("PRELU", [x, net.activation(shape, data=net.random(shape, net.dtype))], net.activation(x.shape))


def quantize(net):
    x = net.input()
    net.add("QUANTIZE", [x], net.activation(x.shape, dtype=net.pick("int8", "int16")))


def unsigned(net):
    x = net.feed(net.activation(net.image(), dtype="uint8"))
    x = net.add("QUANTIZE", [x], net.activation(x.shape))
    net.add("QUANTIZE", [x], net.activation(x.shape, dtype="uint8"))


def reduce(net, name, reach=None):
    x = net.input()
    axes = net.pick([1], [2], [3], [1, 2] if name != "SUM" else [1])
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    output = net.activation(shape, reach) if reach else net.like(x, shape)
    net.add(name, [x, net.integers(axes)], output, "Reducer", keepDims=True)


def arg_max(net):
    x = net.input()
    net.add("ARG_MAX", [x, net.integers(3)], net.tensor(x.shape[:3], "int32"), "ArgMax", outputType="int32")


def batch_matmul(net):
    batches, rows, inner, columns = (net.between(1, limit) for limit in (3, 8, 30, 8))
    inputs = [net.input((batches, rows, inner)), net.input((batches, inner, columns))]
    net.add("BATCH_MATMUL", inputs, net.activation((batches, rows, columns), inner**0.5), "BatchMatMul")


def resize(net, name, kind):
    x = net.input((1, net.between(2, 6), net.between(2, 6), net.between(1, 20)))
    factor, corners, centres = net.pick((2, 0, 0), (4, 0, 0), (2, 1, 0), (4, 1, 0), (2, 0, 1))
    sizes = [(size - corners) * factor + corners for size in x.shape[1:3]]
    output = net.like(x, (1, *sizes, x.shape[3]))
    net.add(name, [x, net.integers(sizes)], output, kind, alignCorners=corners, halfPixelCenters=centres)


def pad(net, name, kind):
    x = net.input()
    amounts = [[net.between(0, min(size - 1, 2)) for _ in range(2)] for size in x.shape]
    amounts[3] = [0, 0] if name == "MIRROR_PAD" else amounts[3]
    net.add(name, [x, net.integers(amounts)], net.like(x, np.add(x.shape, np.sum(amounts, axis=1))), kind)


def concatenation(net):
    first, axis = net.input(), net.between(1, 3)
    extra = np.eye(4, dtype=int)[axis] * net.between(0, 9)
    second = net.feed(net.like(first, first.shape + extra))
    shape = np.add(first.shape, np.eye(4, dtype=int)[axis] * second.shape)
    net.add("CONCATENATION", [first, second], net.like(first, shape), "Concatenation", axis=axis)


def strided_slice(net):
    x = net.input()
    begin, steps = [net.between(0, size // 2) for size in x.shape], [1, net.pick(1, 2), net.pick(1, 2), 1]
    shape = [len(range(*bounds)) for bounds in zip(begin, x.shape, steps, strict=True)]
    net.add(
        "STRIDED_SLICE", [x, *map(net.integers, (begin, x.shape, steps))], net.like(x, shape), "StridedSlice"
    )


def transpose(net):
    x = net.input(net.image(7, 20))
    order = [0, *net.rng.permutation([1, 2, 3])]
    net.add("TRANSPOSE", [x, net.integers(order)], net.like(x, np.take(x.shape, order)), "Transpose")


def rsqrt(net):
    x = net.feed(net.activation(net.image(), zero=0), lowest=2)
    net.add("RSQRT", [x], net.activation(x.shape, 8))


BOTH, INT8 = ("int8", "int16"), ("int8",)
KINDS = {
    "conv": (BOTH, conv),
    "depthwise": (BOTH, lambda net: conv(net, depthwise=True)),
    "fully_connected": (BOTH, fully_connected),
    "transpose_conv": (BOTH, transpose_conv),
    "cascade": (BOTH, cascade),
    "chain": (BOTH, chain),
    "max_pool": (BOTH, lambda net: pool(net, "MAX_POOL_2D")),
    "average_pool": (BOTH, lambda net: pool(net, "AVERAGE_POOL_2D")),
    "add": (BOTH, lambda net: binary(net, "ADD", "Add")),
    "sub": (BOTH, lambda net: binary(net, "SUB", "Sub")),
    "mul": (BOTH, lambda net: binary(net, "MUL", "Mul", reach=1)),
    "minimum": (BOTH, lambda net: binary(net, "MINIMUM", "MaximumMinimum", alike=True)),
    "maximum": (BOTH, lambda net: binary(net, "MAXIMUM", "MaximumMinimum", alike=True)),
    "squared_difference": (BOTH, lambda net: binary(net, "SQUARED_DIFFERENCE", "SquaredDifference", reach=4)),
    "abs": (BOTH, lambda net: unary(net, "ABS")),
    "relu": (BOTH, lambda net: unary(net, "RELU")),
    "leaky_relu": (
        BOTH,
        lambda net: unary(net, "LEAKY_RELU", kind="LeakyRelu", alpha=net.pick(0.1, 0.3, 1.5)),
    ),
    "prelu": (INT8, prelu),
    "hard_swish": (INT8, lambda net: unary(net, "HARD_SWISH", 5, 5)),
    "exp": (BOTH, lambda net: unary(net, "EXP", 2, 10)),
    "rsqrt": (INT8, rsqrt),
    "tanh": (BOTH, lambda net: bounded(net, "TANH")),
    "logistic": (BOTH, lambda net: bounded(net, "LOGISTIC")),
    "softmax": (BOTH, lambda net: bounded(net, "SOFTMAX", "Softmax", beta=1.0)),
    "quantize": (BOTH, quantize),
    "unsigned": (INT8, unsigned),
    "mean": (BOTH, lambda net: reduce(net, "MEAN", 0.7)),
    "sum": (BOTH, lambda net: reduce(net, "SUM", 8)),
    "reduce_max": (INT8, lambda net: reduce(net, "REDUCE_MAX")),
    "arg_max": (INT8, arg_max),
    "batch_matmul": (INT8, batch_matmul),
    "resize_nearest": (BOTH, lambda net: resize(net, "RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor")),
    "resize_bilinear": (INT8, lambda net: resize(net, "RESIZE_BILINEAR", "ResizeBilinear")),
    "pad": (BOTH, lambda net: pad(net, "PAD", "Pad")),
    "mirror_pad": (INT8, lambda net: pad(net, "MIRROR_PAD", "MirrorPad")),
    "concatenation": (BOTH, concatenation),
    "strided_slice": (BOTH, strided_slice),
    "transpose": (BOTH, transpose),
}


def network(kind, dtype, seed, binary_scales=False):
    net = Network([seed, *kind.encode()], dtype, binary_scales)
    KINDS[kind][1](net)
    return net
