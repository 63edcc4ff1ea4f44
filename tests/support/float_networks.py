"""Seeded random float layers on small whole numbers, so that their sums are exact in any order."""

import numpy as np

from tests.support.layers import Network
from tosa_deploy import Builder

KINDS = ("convolution", "dense", "depthwise", "pool", "matmul", "binary", "reduction", "residual")
_LARGEST = float(np.finfo(np.float32).max)


class FloatNetwork(Network):
    def __init__(self, seed, shape=None, element="fp32", hybrid=False):
        super().__init__(seed, shape)
        self.builder = type(self.builder)()
        self.op, self.hybrid = self.builder.op, hybrid
        self.tensor = self.builder.input("x", self.tensor.shape, element)

    def values(self, *shape):
        return self.chance.integers(-2, 3, shape).astype(self.tensor.dtype)

    def filter(self, shape, axis=0):
        """Hybrid weights are int8, with a scale for each index along the axis or one for all."""
        if not self.hybrid:
            return self.values(*shape)
        extents = [extent if index == axis else 1 for index, extent in enumerate(shape)]
        scales = self.chance.choice([0.5, 1, 2], self.pick(extents, [1] * len(shape))).astype(np.float32)
        steps = self.builder.constant(self.values(*shape).astype(np.int8))
        return self.op("MUL", self.op("CAST", steps, result="fp32"), scales)

    def limited(self):
        nan_mode = self.pick("PROPAGATE", "PROPAGATE", "IGNORE")
        self.tensor = self.op("CLAMP", self.tensor, min_val=self.pick(0, -3), max_val=4, nan_mode=nan_mode)
        return self

    def activated(self):
        scalar = np.full([1] * len(self.tensor.shape), self.pick(-1, 3), self.tensor.dtype)
        top = min(_LARGEST, float(np.finfo(self.tensor.dtype).max))
        self.tensor = self.pick(
            lambda: self.tensor,
            lambda: self.op("CLAMP", self.tensor, min_val=0, max_val=top),
            lambda: self.op("CLAMP", self.tensor, min_val=0, max_val=top),
            lambda: self.op(self.pick("MAXIMUM", "MINIMUM"), self.tensor, scalar),
            lambda: self.op("MAXIMUM", self.limited().tensor, scalar, nan_mode="IGNORE"),
        )()
        return self

    def biased(self, name, weights, channels, **attrs):
        bias = self.values(channels) + np.array(0.5, self.tensor.dtype)
        is_apart = self.between(0, 3) == 0
        self.tensor = self.op(name, self.tensor, weights, 0 * bias if is_apart else bias, **attrs)
        if is_apart:
            self.tensor = self.op("ADD", self.tensor, bias.reshape(1, 1, 1, -1))
        return self

    def convolution(self, channels=None, kernel=None, stride=None):
        if not kernel and self.between(0, 3) == 0:
            pads = [0, 0, *(self.between(0, 2) for _ in range(4)), 0, 0]
            self.tensor = self.op("PAD", self.tensor, pads, self.pick(0.0, 0.0, 0.5))
        channels, (kernel, attrs) = (
            channels or self.pick(1, 3, 4, 10, 16, 21, 32),
            self.window(kernel, stride),
        )
        return self.biased(
            "CONV2D", self.filter((channels, *kernel, self.tensor.shape[3])), channels, **attrs
        )

    def dense(self):
        rows = self.pick(*(rows for rows in (1, 1, 2, 5) if self.tensor.size % rows == 0))
        depth = min(self.tensor.size // rows, self.pick(7, 130, 300))
        flat = self.op("SLICE", self.op("RESHAPE", self.tensor, [self.tensor.size]), [0], [rows * depth])
        if self.between(0, 1):
            self.tensor = self.op("RESHAPE", flat, [rows, 1, 1, depth])
            return self.convolution(kernel=(1, 1), stride=(1, 1))
        columns = self.between(1, 37)
        product = self.op(
            "MATMUL", self.op("RESHAPE", flat, [1, rows, depth]), self.filter((1, depth, columns), 2)
        )
        self.tensor = self.op("RESHAPE", product, [1, 1, rows, columns])
        return self

    def depthwise(self, kernel=None, stride=None):
        multiplier = 1 if kernel else self.pick(1, 1, 1, 1, 3)
        (kernel, attrs), channels = self.window(kernel, stride), self.tensor.shape[3]
        weights = self.filter((*kernel, channels, multiplier), 2 if multiplier == 1 else None)
        return self.biased("DEPTHWISE_CONV2D", weights, channels * multiplier, **attrs)

    def pool(self, name="MAX_POOL2D"):
        kernel, attrs = self.window(pooling=True)
        attrs = {key: attrs[key] for key in ("pad", "stride")}
        if name == "MAX_POOL2D":
            attrs["nan_mode"] = self.pick("PROPAGATE", "IGNORE")
        self.tensor = self.op(name, self.tensor, kernel=kernel, **attrs)
        return self

    def other(self, *shape):
        return self.builder.input(f"y{self.chance.integers(1 << 30)}", shape, self.tensor.element)

    def matmul(self):
        batch, height, width, depth = self.tensor.shape
        left, columns = self.op("RESHAPE", self.tensor, [batch, height * width, depth]), self.between(3, 37)
        product = self.op("MATMUL", left, self.other(batch, depth, columns))
        self.tensor = self.op("RESHAPE", product, [batch, height, width, columns])
        return self

    def binary(self):
        shape = self.pick(self.tensor.shape, [self.pick(1, extent) for extent in self.tensor.shape])
        other = self.pick(lambda: self.other(*shape), lambda: self.builder.constant(self.values(*shape)))()
        self.tensor = self.op(self.pick("ADD", "SUB", "MUL"), *(self.tensor, other)[:: self.pick(1, -1)])
        return self

    def reduction(self):
        self.tensor = self.op(self.pick("REDUCE_SUM", "REDUCE_MAX"), self.tensor, axis=self.between(0, 3))
        return self

    def residual(self):
        """Wide enough to run in strips."""
        self.tensor = self.op(
            "ADD", self.other(1, self.between(16, 24), self.pick(3, 8), 2), self.values(1, 1, 1, 2)
        )
        skipped = self.convolution(20, (3, 3), (1, 1)).limited().tensor
        self.depthwise((3, 3), (1, 1)).limited()
        self.tensor = self.op("ADD", self.tensor, skipped)
        return self.limited().convolution(4, (1, 1), (1, 1))


def float_graph(seed, kinds, element="fp32", hybrid=False):
    network = FloatNetwork(seed, None, element, hybrid)
    for index, kind in enumerate(kinds):
        getattr(network.limited() if index else network, kind)().activated()
    return network.graph()


def float_inputs(graph, seed):
    chance = np.random.default_rng(seed)
    return {one.name: chance.integers(-3, 4, one.shape).astype(one.dtype) for one in graph.inputs}


def nan_comparisons(element):
    """Every loop that compares floats, and inputs with NaN at each place of a window."""
    builder, inputs = Builder(), {}
    for channels in (1, 5):
        x = builder.input(f"x{channels}", (1, 6, 1, channels), element)
        inputs[x.name] = np.repeat([1, 7, np.nan, -2, 5, -np.inf], channels).reshape(x.shape).astype(x.dtype)
        for mode in ("PROPAGATE", "IGNORE"):
            builder.output(builder.op("MAX_POOL2D", x, kernel=(3, 1), nan_mode=mode))
            builder.output(builder.op("CLAMP", x, min_val=-1.0, max_val=6.0, nan_mode=mode))
            sums = builder.op("REDUCE_SUM", x, axis=2)
            builder.output(builder.op("CLAMP", sums, min_val=0.0, max_val=np.inf, nan_mode=mode))
    return builder.build(), inputs
