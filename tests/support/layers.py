"""Seeded random quantized layers, with scales that keep their outputs spread out and every REQUIRE true."""

from math import ceil, log2

import numpy as np

from tests.support.tuned_layers import TUNED
from tosa_deploy.graph.builder import Builder


class Network:
    """Adds layers one after the other. Whatever a method is not told, it draws."""

    def __init__(self, seed, shape=None, element="int8"):
        self.chance = np.random.default_rng(seed)
        self.builder = Builder()
        self.element = element
        self.limits = np.iinfo(element)
        if shape is None:
            height, width = self.pick((1, 40), (33, 1), *[self.chance.integers(1, 14, 2)] * 5)
            shape = (self.pick(1, 1, 2), height, width, self.pick(1, 2, 3, 4, 5, 7, 8, 12, 16, 19, 36))
        self.tensor = self.builder.input("x", shape, element)
        self.zero_point = self.new_zero_point()
        self.mean = 0

    def pick(self, *choices):
        return choices[self.chance.integers(len(choices))]

    def between(self, low, high):
        return int(self.chance.integers(low, high + 1))

    def new_zero_point(self):
        return (
            self.pick(-128, 127, 0, *self.chance.integers(-128, 128, 3).tolist())
            if self.element == "int8"
            else 0
        )

    def graph(self):
        self.builder.output(self.tensor, "y")
        return self.builder.build()

    def window(self, kernel=None, stride=None, pooling=False):
        """Attributes that suit the tensor, which is first cropped if the strides would not come out even."""
        kernel = kernel or self.pick((1, 1), (3, 3), (self.between(1, 5), self.between(1, 5)))
        strides = stride or self.pick((1, 1), (2, 2), (self.between(1, 4), self.between(1, 4)))
        dilations = (1, 1) if pooling or stride else self.pick((1, 1), (1, 1), (2, 1), (1, 3), (2, 2))
        pads, kept = [], list(self.tensor.shape)
        for axis in (0, 1):
            size, span = kept[1 + axis], (kernel[axis] - 1) * dilations[axis] + 1
            most = span - 1 if pooling or stride else span + 1
            before, after = self.pick(
                (0, 0), (span // 2,) * 2, (self.between(0, most), self.between(0, most))
            )
            if stride:
                before = after = span // 2
            if size + before + after < span:
                before, after = (span - size) // 2, (span - size + 1) // 2
            excess = (size + before + after - span) % strides[axis]
            if after < excess < size + after:
                kept[1 + axis] -= excess - after
                after = 0
            elif excess <= after:
                after -= excess
            else:
                return self.window(kernel, (1, 1), pooling)
            pads += [before, after]
        if kept != list(self.tensor.shape):
            self.tensor = self.builder.op("SLICE", self.tensor, [0, 0, 0, 0], kept)
        return kernel, {"pad": pads, "stride": strides, **({} if pooling else {"dilation": dilations})}

    def weights(self, shape, style=None):
        """Values, and their zero point."""
        style = style or self.pick("usual", "usual", "usual", "tiny", "tiny", "extreme", "full", "offset")
        if style == "extreme":
            return self.chance.choice([-127, 127], shape).astype(np.int8), 0
        low, high = {"usual": (-127, 127), "tiny": (-1, 1), "full": (-128, -126), "offset": (-128, 127)}[
            style
        ]
        values = self.chance.integers(low, high + 1, shape)
        if style == "full":
            values = np.where(self.chance.random(shape) < 0.5, values, ~values)
        return values.astype(np.int8), self.between(-128, 127) if style == "offset" else 0

    def weighted(self, name, weights, weight_zp, attrs, plain):
        filters = weights.astype(np.int64) - weight_zp
        if name == "DEPTHWISE_CONV2D":
            filters = filters.reshape(weights.shape[0] * weights.shape[1], -1).T
        filters = filters.reshape(len(filters), -1)
        spread = np.maximum(np.sqrt((filters**2).sum(axis=1)), 1) * self.limits.max / 2
        offset = (self.zero_point - self.mean) * filters.sum(axis=1)
        spread += np.abs(offset) / 2
        bias = ((offset + spread * self.chance.normal(size=len(filters)) / 2) // 1).astype(np.int64)
        bound = np.abs(filters).sum(axis=1) * 2 * -self.limits.min + np.abs(bias)
        return self.layer(name, (weights, bias, weight_zp), attrs, spread, bound, plain)

    def layer(self, name, constants, attrs, spread, bound, plain):
        weights, bias, weight_zp = constants
        sums = self.builder.op(name, self.tensor, weights, bias.tolist(), self.zero_point, weight_zp, **attrs)
        return self.requantize(sums, spread, bound, plain)

    def requantize(self, sums, spread, bound, plain=False):
        """`spread` is each channel's usual magnitude, and `bound` its greatest."""
        per_channel = plain or self.pick(True, True, False)
        scales = self.limits.max / 3 / spread * self.chance.uniform(0.5, 1.5, len(spread))
        scales, bound = (
            (scales, bound) if per_channel else (scales.min(keepdims=True), bound.max(keepdims=True))
        )
        scale32 = self.element == "int8" and (plain or self.between(0, 9) > 0)
        shifts = np.floor((31 if scale32 else 15) - np.log2(scales) - 1e-9).astype(np.int64)
        oddity = "none" if plain or not scale32 else self.pick(*["none"] * 5, "coarse", "vanishing")
        if oddity == "coarse":
            shifts = self.chance.integers([max(2, ceil(log2(each + 1)) + 1) for each in bound], shifts + 1)
        multipliers = (scales * 2.0**shifts).astype(np.int64)
        if oddity == "vanishing":
            shifts[0] = self.between(50, 62)
        is_double = scale32 and (plain or self.pick(True, True, False))
        self.zero_point = -128 * (self.element == "int8") if plain else self.new_zero_point()
        self.mean = self.zero_point
        self.tensor = self.builder.op(
            "RESCALE",
            *(sums, multipliers.tolist(), shifts.tolist(), 0, self.zero_point),
            result=self.element,
            scale32=scale32,
            per_channel=per_channel,
            rounding_mode="DOUBLE_ROUND" if is_double else "SINGLE_ROUND",
        )
        return self if plain else self.clamp()

    def clamp(self):
        ends = (self.mean + self.between(0, self.limits.max // 2) * sign for sign in (-1, 1))
        narrow = [min(max(end, self.limits.min), self.limits.max) for end in ends]
        if bounds := self.pick(None, None, (self.zero_point, self.limits.max), narrow):
            self.tensor = self.builder.op("CLAMP", self.tensor, min_val=bounds[0], max_val=bounds[1])
        return self

    def pad(self):
        """With the zero point, which a convolution can take over, or with another value."""
        amounts = [0, 0, *(self.between(0, 2) for _ in range(4)), 0, 0]
        self.tensor = self.builder.op(
            "PAD", self.tensor, amounts, self.pick(self.zero_point, self.zero_point, self.limits.min)
        )
        return self

    def convolution(self, channels=None, kernel=None, stride=None, style=None, edit=None):
        """With a stride, it is an ordinary layer: padded to keep its size, and rectified."""
        kernel, attrs = self.window(kernel, stride)
        channels = channels or self.pick(1, 2, 3, 4, 6, 8, 9, 16, 21)
        weights, zero_point = self.weights((channels, *kernel, self.tensor.shape[3]), style)
        if edit:
            edit(weights)
        return self.weighted("CONV2D", weights, zero_point, attrs, plain=bool(stride))

    def depthwise(self, multiplier=None, kernel=None, stride=None, style=None):
        kernel, attrs = self.window(kernel, stride)
        shape = (*kernel, self.tensor.shape[3], multiplier or self.pick(1, 1, 1, 2, 3))
        return self.weighted("DEPTHWISE_CONV2D", *self.weights(shape, style), attrs, plain=bool(stride))

    def transposed_convolution(self):
        kernel, stride = self.chance.integers(1, 5, 2).tolist(), self.chance.integers(1, 4, 2).tolist()
        pads = [self.between(-((extent - 1) // 2), 2) for extent in kernel for _ in range(2)]
        weights = self.weights((self.between(1, 6), *kernel, self.tensor.shape[3]))
        return self.weighted("TRANSPOSE_CONV2D", *weights, {"stride": stride, "out_pad": pads}, plain=False)

    def fully_connected(self, channels=None, style=None):
        batch = self.tensor.shape[0]
        self.tensor = self.builder.op("RESHAPE", self.tensor, [batch, 1, 1, self.tensor.size // batch])
        weights = self.weights((channels or self.between(1, 13), 1, 1, self.tensor.shape[3]), style)
        return self.weighted("CONV2D", *weights, {}, plain=False)

    def pool(self, name=None, kernel=None, stride=None):
        kernel, attrs = self.window(kernel or self.pick(None, None, self.tensor.shape[1:3]), stride, True)
        if (name or self.pick("MAX_POOL2D", "AVG_POOL2D")) == "MAX_POOL2D":
            self.tensor = self.builder.op("MAX_POOL2D", self.tensor, kernel=kernel, **attrs)
        else:
            zero_points = (
                self.zero_point,
                self.pick(self.zero_point, self.zero_point, self.new_zero_point()),
            )
            self.tensor = self.builder.op("AVG_POOL2D", self.tensor, *zero_points, kernel=kernel, **attrs)
            self.zero_point = zero_points[1]
        return self if stride else self.clamp()

    def table(self):
        if self.element == "int8":
            self.tensor = self.builder.op("TABLE", self.tensor, self.chance.permutation(256).astype(np.int8))
            self.mean = 0
        return self

    def largest(self):
        self.tensor = self.builder.op("REDUCE_MAX", self.tensor, axis=self.between(0, 3))
        return self.clamp()

    def matmul(self):
        batch, height, width, depth = self.tensor.shape
        left = self.builder.op("RESHAPE", self.tensor, [batch, height * width, depth])
        shape = (batch, depth, self.between(1, 18))
        values, _ = self.weights(shape, "offset")
        right = self.pick(lambda: values, *[lambda: self.builder.input("right", shape, "int8")] * 2)()
        zero_points = (self.zero_point, self.new_zero_point())
        sums = self.builder.op("MATMUL", left, right, *zero_points)
        spread = 74**2 * depth**0.5 + depth * abs(zero_points[0] * zero_points[1]) / 2
        return self.requantize(sums, np.full(shape[2], spread), np.full(shape[2], 255 * 255 * depth))


def streaming_step(seed):
    """A depthwise layer whose only window is its whole input."""
    taps = 2 + 3 * seed
    network = Network(seed, (1, taps, 1, 5 + 27 * seed))
    weights = network.weights((taps, 1, network.tensor.shape[3], 1), "usual")
    attrs = {"pad": [0] * 4, "stride": (1, 1), "dilation": (1, 1)}
    return network.weighted("DEPTHWISE_CONV2D", *weights, attrs, plain=False)


def _kill_channels(network):
    def edit(weights):
        weights[network.chance.random(len(weights)) < 0.6] = 0
        weights[..., network.chance.random(weights.shape[3]) < 0.2] = 0

    network.convolution(20, style="usual", edit=edit)
    for _ in range(network.between(0, 2)):
        network.pick(network.pool, lambda: network.depthwise(1))()
    network.convolution(14, style="usual", edit=edit)
    return network.pick(network.convolution, lambda: network)()


def _deep(seed, element):
    """More products in one sum than the kernels add up at once."""
    chance = np.random.default_rng(seed)
    network = Network(seed, (1, 1, int(chance.integers(1, 6)), int(chance.integers(500, 700))), element)
    return network.convolution(network.between(1, 5), (1, 1))


def _large_pool(seed, element):
    """More values in a window than a halfword can sum, in one row or in many."""
    height, width = ((17, 17), (1, 300))[seed % 2]
    network = Network(seed, (1, height, width + 2, 4 + seed % 3), element)
    zero_points = (network.zero_point, network.zero_point)
    network.tensor = network.builder.op("AVG_POOL2D", network.tensor, *zero_points, kernel=(height, width))
    return network


def _wide_between_narrow(seed, element):
    """The tensors inside are so much the largest that the layers run in strips."""
    chance = np.random.default_rng(seed)
    rows, columns = chance.integers((24, 9), (48, 18)).tolist() if seed % 5 else (1, 400)
    network = Network(seed, (1, rows, columns, int(chance.integers(1, 5))), element)
    network.convolution(network.pick(24, 32, 36), style="usual")
    network.pick(network.table, lambda: None)()
    for _ in range(network.between(0, 2)):
        kernel = (network.between(1, 4), network.between(1, 3))
        network.pick(
            lambda kernel: network.pool(kernel=kernel),
            lambda kernel: network.pad().depthwise(1, kernel, style="usual"),
        )(kernel)
    return network.convolution(4, style="usual")


def tuned_graph(layer, seed):
    return layer(Network(seed, TUNED[layer](Network(seed)))).graph()


RECIPES = {
    "convolution": lambda seed, element: Network(seed, None, element).convolution(),
    "padded": lambda seed, element: Network(seed, None, element).pad().convolution().pad().depthwise(1),
    "deep": _deep,
    "fully_connected": lambda seed, element: (
        Network(seed, (1 + seed % 5, 1, 1, 1 + 7 * seed), element).fully_connected().fully_connected()
    ),
    "depthwise": lambda seed, element: Network(seed, None, element).depthwise(),
    "transposed": lambda seed, element: Network(seed, None, element).transposed_convolution(),
    "pool": lambda seed, element: Network(seed, None, element).pool(),
    "padded_pool": lambda seed, element: Network(seed, None, element).pad().pool(),
    "large_pool": _large_pool,
    "largest": lambda seed, element: Network(seed, None, element).largest(),
    "matmul": lambda seed, _: Network(seed).matmul(),
    "strips": _wide_between_narrow,
    "dead_channels": lambda seed, element: _kill_channels(Network(seed, None, element)),
}


def layer_inputs(graph, seed):
    """An input of every value, and one of both extremes or, for odd seeds, of a single extreme."""
    chance = np.random.default_rng(seed)
    usual, extreme = {}, {}
    for tensor in graph.inputs:
        limits = np.iinfo(tensor.dtype)
        ends = chance.permutation(np.array([limits.min, limits.max], tensor.dtype))
        usual[tensor.name] = chance.integers(limits.min, limits.max + 1, tensor.shape, tensor.dtype)
        extreme[tensor.name] = chance.choice(ends[seed % 2 :], tensor.shape)
    return usual, extreme
