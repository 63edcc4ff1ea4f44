"""Seeded random element-wise groups, spelled as the TFLite converter and ExecuTorch spell them."""

from math import frexp, prod

import numpy as np

from tests.support.layers import Network


class Group(Network):
    """Every scale keeps the specification's REQUIREs true for any input."""

    def __init__(self, seed, shape=None, element="int8"):
        chance = np.random.default_rng([seed, 1])
        if shape is None:
            shape = chance.choice([1, 2, 3, 5, 8, 17], chance.integers(0, 4)).tolist()
            shape += [int(chance.choice([1, 3, 4, 31, 64, 150]))][: 1 if seed % 11 else 0]
        super().__init__(seed, shape, element)
        self.rounding = self.pick("DOUBLE_ROUND", "DOUBLE_ROUND", "SINGLE_ROUND", None)
        self.span = 2 * -int(self.limits.min)

    def rescale(self, tensor, scale, bound, result="int32", input_zp=0, output_zp=0):
        """`bound` is the greatest magnitude of the tensor less its zero point."""
        fraction, exponent = frexp(scale)
        multiplier, shift = int(fraction * 2**31), 31 - exponent
        if self.between(0, 4) == 0:
            coarser = self.between(0, max(min(shift - int(bound).bit_length() - 1, 24), 0))
            multiplier, shift = multiplier >> coarser, shift - coarser
        rounding = self.rounding or self.pick("DOUBLE_ROUND", "SINGLE_ROUND")
        operands = (tensor, [multiplier], [shift], input_zp, output_zp)
        return self.builder.op("RESCALE", *operands, result=result, scale32=True, rounding_mode=rounding)

    def widen(self, tensor, zero_point, left):
        """The int32 tensor, and its greatest magnitude."""
        scale, bound = self.chance.uniform(0.2, 0.99), self.span << left
        style = self.pick("exact", "at once", "in two", "shifted") if left else "exact"
        if style == "shifted":
            tensor = self.builder.op("CAST", tensor, result="int32")
            tensor = self.builder.op("LOGICAL_LEFT_SHIFT", tensor, left)
        else:
            first = 2.0**left * (scale if style == "at once" else 1)
            tensor = self.rescale(tensor, first, self.span, input_zp=zero_point)
        return (self.rescale(tensor, scale, bound) if style in ("in two", "shifted") else tensor), bound

    def narrow(self, tensor, usual, bound):
        """`usual` is the magnitude that should about fill the output's range."""
        scale = min(self.limits.max / usual * self.chance.uniform(0.7, 2), 2**28 / bound)
        self.zero_point = self.pick(0, self.new_zero_point())
        self.tensor = self.rescale(tensor, scale, bound, self.element, output_zp=self.zero_point)
        return self.clamp()

    def partner(self):
        """Another input, a constant or the tensor itself, maybe broadcast."""
        shape = self.tensor.shape
        shape = self.pick(shape, shape, [self.pick(extent, 1) for extent in shape], [1] * len(shape))
        kind = self.pick("input", "input", "input", "constant", "itself")
        if kind == "constant":
            values = self.chance.integers(self.limits.min, self.limits.max + 1, shape)
            return self.builder.constant(values.astype(self.element))
        return self.builder.input("other", shape, self.element) if kind == "input" else self.tensor

    def binary(self, name):
        is_product = name in ("MUL", "SQUARED_DIFFERENCE")
        left = self.pick(0, 0, 5) if is_product else self.pick(0, 11, 20)
        left = max(left - 8, 0) if self.element == "int16" else left
        operands = [(self.tensor, self.zero_point), (self.partner(), self.new_zero_point())]
        (a, bound), (b, _) = (self.widen(*operand, left) for operand in operands[:: self.pick(1, -1)])
        if name == "SQUARED_DIFFERENCE":
            if self.element == "int16":
                a, b, bound = self.rescale(a, 0.2, bound), self.rescale(b, 0.3, bound), bound // 4
            a = b = self.builder.op("SUB", a, b)
            name, bound = "MUL", 2 * bound
        bound = min(bound**2, 2**30) if is_product else 2 * bound
        return self.narrow(self.builder.op(name, a, b), bound / (8 if is_product else 3), bound)

    def average(self):
        rank = len(self.tensor.shape)
        first = self.between(0, rank - 1)
        axes = self.chance.permutation(range(first, self.between(first + 1, rank))).tolist()
        count = prod(self.tensor.shape[axis] for axis in axes)
        tensor, bound = self.widen(self.tensor, self.zero_point, self.pick(0, 0, 3))
        for axis in axes:
            tensor = self.builder.op("REDUCE_SUM", tensor, axis=axis)
        return self.narrow(tensor, bound * count / 2, bound * count)

    def chain(self):
        """Operators that depend on the one int8 tensor alone."""
        op = self.builder.op
        for _ in range(self.between(1, 4)):
            kind = self.pick("table", "negate", "rescale", "leaky", "select", "reshape")
            if kind == "table":
                self.tensor = op("TABLE", self.tensor, self.chance.permutation(256).astype(np.int8))
            elif kind == "negate":
                self.tensor = op("NEGATE", self.tensor, self.zero_point, self.new_zero_point())
            elif kind == "rescale":
                scale = self.chance.uniform(0.5, 1.5)
                self.tensor = self.rescale(self.tensor, scale, 256, "int8", self.new_zero_point() // 4)
            elif kind == "reshape":
                self.tensor = op("BITWISE_NOT", op("RESHAPE", self.tensor, [self.tensor.size]))
            else:
                (a, bound), (b, _) = (self.widen(self.tensor, 3, left) for left in (11, 9))
                larger = op("MAXIMUM", a, b) if kind == "leaky" else op("SELECT", op("GREATER", a, 0), b, a)
                self.narrow(larger, bound / 2, bound)
        return self

    def less_zero_point(self):
        return self.builder.op("RESCALE", self.tensor, [1 << 30], [30], self.zero_point, 0, result="int32")

    def exponentials(self):
        distances = np.minimum(np.arange(-256, 257), 0)
        return (32767 * np.exp(distances * self.chance.uniform(0.005, 0.1))).astype(np.int16)

    def softmax(self, newton_steps=3, axis=None):
        op, axis = self.builder.op, len(self.tensor.shape) - 1 if axis is None else axis
        values = self.less_zero_point()
        distances = op("SUB", values, op("REDUCE_MAX", values, axis=axis))
        indices = op("RESCALE", distances, [1 << 30], [23], result="int16")
        exponentials = op("LOGICAL_LEFT_SHIFT", op("TABLE", indices, self.exponentials()), 9)
        total = op("REDUCE_SUM", op("ARITHMETIC_RIGHT_SHIFT", exponentials, 12, round=True), axis=axis)
        zeros, ones = op("CLZ", total), np.ones(total.shape, np.int32)
        total = op("LOGICAL_LEFT_SHIFT", total, op("SUB", zeros, 1))
        scale = op("ADD", op("MUL", total, -1010580540, 31), 1515870810)
        for _ in range(newton_steps):
            error = op("SUB", ones << 29, op("MUL", scale, total, 31))
            scale = op("ADD", scale, op("MUL", op("MUL", scale, error, 31), 4))
        shares = op("MUL", exponentials, scale, 30)
        shares = op("ARITHMETIC_RIGHT_SHIFT", shares, op("SUB", ones * 35, zeros), round=True)
        self.tensor = op("RESCALE", shares, [1 << 30], [30], 0, -128, result="int8")
        return self


def _binary(name):
    return lambda seed, element: Group(seed, None, element).binary(name)


RECIPES = {
    **{name.lower(): _binary(name) for name in ("ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM")},
    "squared_difference": _binary("SQUARED_DIFFERENCE"),
    "long_add": lambda seed, element: Group(seed, (1 + seed % 2, 3, 1500 + seed), element).binary("ADD"),
    "mean": lambda seed, element: Group(seed, (2, 1 + seed % 7, 5, 1 + seed), element).average(),
    "chain": lambda seed, _: Group(seed, (3, 7 + 20 * seed)).chain(),
    "softmax": lambda seed, _: Group(seed, (1 + seed % 3, 2 + 7 * seed % 200)).softmax(),
}
