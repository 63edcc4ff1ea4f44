"""Seeded random graphs with state and control flow, whose results are defined to the last bit.

Tensors have rank 4. An int32 tensor stays within 16 bits, so nothing overflows, and floats meet only
operators that round once.
"""

from itertools import count

import numpy as np

from tosa_deploy.graph.builder import Builder
from tosa_deploy.spec.elements import Element

BOOL, INT8, INT16, INT32, FP32 = Element.BOOL, Element.INT8, Element.INT16, Element.INT32, Element.FP32
_LARGEST = 1500


def random_array(chance, shape, element):
    if element is BOOL:
        return chance.random(shape) < 0.5
    if element is FP32:
        return chance.normal(0, 20, shape).astype(np.float32)
    bound = 128 if element is INT8 else 32768
    return chance.integers(-bound, bound, shape).astype(element.dtype)


def random_inputs(graph, seed):
    chance = np.random.default_rng(seed)
    return {tensor.name: random_array(chance, tensor.shape, tensor.element) for tensor in graph.inputs}


def random_model(seed, moves=14):
    return _Maker(seed).graph(moves)


class _Maker:
    def __init__(self, seed):
        self.chance = np.random.default_rng(seed)
        self.builder = Builder()
        self.op = self.builder.op
        self.scope = []
        self.variables = []
        self.numbers = count()
        self.depth = 0
        self.moves = [getattr(self, name) for name in dir(self) if name.startswith("move_")]

    def graph(self, moves):
        for number in range(self.between(1, 3)):
            shape = (self.between(1, 2), self.between(1, 7), self.between(1, 7), self.between(1, 9))
            self.scope.append(self.builder.input(f"x{number}", shape, self.pick(INT8, INT8, INT32, FP32)))
        self.grow(moves)
        for tensor in dict.fromkeys([*self.scope[-2:], self.pick(*self.scope), self.pick(*self.scope)]):
            self.builder.output(tensor)
        return self.builder.build()

    def grow(self, moves):
        for _ in range(moves):
            result = self.pick(*self.moves)(self.pick(*self.scope, *self.scope[-2:] * 3))
            if result is not None and result.size <= _LARGEST:
                self.scope.append(result)

    def between(self, low, high):
        return int(self.chance.integers(low, high + 1))

    def pick(self, *choices):
        return choices[self.between(0, len(choices) - 1)]

    def values(self, shape, element):
        return random_array(self.chance, shape, element)

    def constant(self, shape, element):
        return self.builder.constant(self.values(shape, element))

    def like(self, model):
        same = [
            tensor for tensor in self.scope if (tensor.shape, tensor.element) == (model.shape, model.element)
        ]
        return self.pick(*same) if same and self.between(0, 7) else self.constant(model.shape, model.element)

    def partner(self, x):
        if self.between(0, 2):
            return self.like(x)
        return self.constant(tuple(self.pick(1, extent) for extent in x.shape), x.element)

    def cast(self, x, element):
        if x.element is element:
            return x
        if FP32 in (x.element, element) and {x.element, element} & {BOOL, INT32}:
            x = self.op("CAST", x, result=INT16)
        return self.op("CAST", x, result=element)

    def requantize(self, x, shift):
        channels = self.pick(1, x.shape[-1])
        multipliers = self.chance.integers(1 << 30, 1 << 31, channels)
        shifts = self.chance.integers(shift - 1, shift + 2, channels)
        rounding = self.pick("SINGLE_ROUND", "DOUBLE_ROUND")
        y = self.op(
            "RESCALE", x, multipliers, shifts, output_zp=self.zero(), rounding_mode=rounding, result=INT8
        )
        return self.pick(lambda y: y, self.move_clamp)(y)

    def zero(self):
        return self.pick(0, -128, self.between(-128, 127))

    def move_reshape(self, x):
        return self.op("RESHAPE", x, self.chance.permutation(x.shape))

    def move_transpose(self, x):
        return self.op("TRANSPOSE", x, perms=self.chance.permutation(4))

    def move_reverse(self, x):
        return self.op("REVERSE", x, axis=self.between(0, 3))

    def move_slice(self, x):
        size = [self.pick(extent, self.between(1, extent)) for extent in x.shape]
        return self.op(
            "SLICE", x, [self.between(0, n - kept) for n, kept in zip(x.shape, size, strict=True)], size
        )

    def move_pad(self, x):
        return self.op("PAD", x, [self.pick(0, 0, 1, 2) for _ in range(8)], self.values((1,), x.element))

    def move_tile(self, x):
        return self.op("TILE", x, [self.pick(1, 1, 2) for _ in range(4)])

    def move_concat(self, x):
        return self.op("CONCAT", x, self.like(x), axis=self.between(0, 3))

    def move_index(self, x):
        x = self.cast(x, INT8) if x.element is BOOL else x
        batches, rows, *rest = x.shape
        values = self.op("RESHAPE", x, [batches, rows, rest[0] * rest[1]])
        indices = np.array(
            [self.chance.permutation(rows)[: (rows + 1) // 2] for _ in range(batches)], np.int32
        )
        picked = self.op("REVERSE", self.op("GATHER", values, indices), axis=1)
        return self.op("RESHAPE", self.op("SCATTER", values, indices, picked), x.shape)

    def move_cast(self, x):
        return self.cast(x, self.pick(BOOL, INT8, INT16, INT32, FP32))

    def move_arithmetic(self, x):
        x = x if x.element is FP32 else self.cast(x, INT32)
        name = self.pick("ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM")
        y = self.op(name, *self.chance.permutation([x, self.partner(x)]))
        if x.element is FP32:
            return self.op("CLAMP", y, min_val=-1e4, max_val=1e4)
        return self.op("ARITHMETIC_RIGHT_SHIFT", y, 15 if name == "MUL" else 1, round=self.pick(False, True))

    def move_bitwise(self, x):
        x = self.cast(x, INT16) if x.element is FP32 else x
        kind = "LOGICAL" if x.element is BOOL else "BITWISE"
        return self.op(f"{kind}_NOT", self.op(f"{kind}_{self.pick('AND', 'OR', 'XOR')}", x, self.partner(x)))

    def move_select(self, x):
        wide = x if x.element is FP32 else self.cast(x, INT32)
        mask = self.op(self.pick("EQUAL", "GREATER", "GREATER_EQUAL"), wide, self.partner(wide))
        return self.op("SELECT", mask, x, self.partner(x))

    def move_clamp(self, x):
        return self.op(
            "CLAMP", self.cast(x, INT8), min_val=self.between(-128, 0), max_val=self.between(0, 127)
        )

    def move_table(self, x):
        return self.op("TABLE", self.cast(x, INT8), self.values((256,), INT8))

    def move_negate(self, x):
        return self.op("NEGATE", self.cast(x, INT8), self.zero(), self.zero())

    def move_reduce(self, x):
        names = ("REDUCE_ALL", "REDUCE_ANY") if x.element is BOOL else ("REDUCE_MAX", "REDUCE_MIN")
        return self.op(self.pick(*names), x, axis=self.between(0, 3))

    def move_quantized_add(self, x):
        x = self.cast(x, INT8)
        terms = [
            self.op("RESCALE", term, self.between(1 << 30, (1 << 31) - 1), 12, self.zero(), result=INT32)
            for term in (x, self.partner(x))
        ]
        return self.requantize(self.op("ADD", *terms), 50)

    def window(self, x, dilation=(1, 1)):
        """A kernel, a stride and a pad that suit x's height and width."""
        kernel, stride, pad = [], [], []
        for extent, spacing in zip(x.shape[1:3], dilation, strict=True):
            kernel.append(self.between(1, min(3, (extent - 1) // spacing + 1)))
            pad += [self.between(0, kernel[-1] - 1), self.between(0, kernel[-1] - 1)]
            travel = extent + sum(pad[-2:]) - (kernel[-1] - 1) * spacing - 1
            stride.append(self.pick(*(step for step in (1, 2, 3) if travel % step == 0)))
        return kernel, {"stride": stride, "pad": pad}

    def move_pool(self, x):
        kernel, attrs = self.window(x)
        if self.between(0, 1):
            return self.op("AVG_POOL2D", self.cast(x, INT8), self.zero(), self.zero(), kernel=kernel, **attrs)
        return self.op("MAX_POOL2D", x if x.element is FP32 else self.cast(x, INT8), kernel=kernel, **attrs)

    def convolve(self, name, x, weights, channels, **attrs):
        operands = self.cast(x, INT8), self.values(weights, INT8), self.values((channels,), INT32)
        return self.requantize(self.op(name, *operands, self.zero(), self.pick(0, 0, 0, 5), **attrs), 40)

    def move_conv(self, x):
        dilation, channels = (self.pick(1, 1, 2), self.pick(1, 1, 2)), self.between(1, 18)
        kernel, attrs = self.window(x, dilation)
        return self.convolve(
            "CONV2D", x, (channels, *kernel, x.shape[3]), channels, dilation=dilation, **attrs
        )

    def move_depthwise(self, x):
        (kernel, attrs), multiplier = self.window(x), self.pick(1, 1, 3)
        weights = (*kernel, x.shape[3], multiplier)
        return self.convolve("DEPTHWISE_CONV2D", x, weights, x.shape[3] * multiplier, **attrs)

    def move_transpose_conv(self, x):
        weights = (self.between(1, 4), self.between(2, 3), self.between(2, 3), x.shape[3])
        attrs = {
            "stride": (self.between(1, 2), 2),
            "out_pad": (self.between(-1, 1), 0, 0, self.between(-1, 1)),
        }
        return self.convolve("TRANSPOSE_CONV2D", x, weights, weights[0], **attrs)

    def move_matmul(self, x):
        x = self.cast(x, INT8)
        batches, height, width, depth = x.shape
        left = self.op("RESHAPE", x, [batches * height, width, depth])
        right = self.op("RESHAPE", self.like(x), [batches * height, depth, width])
        product = self.requantize(self.op("MATMUL", left, right, self.zero(), self.zero()), 40)
        return self.op("RESHAPE", product, [batches, height, width, width])

    def move_resize(self, x):
        mode = self.pick("NEAREST", "BILINEAR")
        result = INT8 if mode == "NEAREST" else INT32
        return self.op("RESIZE", self.cast(x, INT8), [4, 2, 3, 1], [-1, 0], [1, 2], mode=mode, result=result)

    def variable_like(self, x):
        same = [kept for kept in self.variables if (kept.shape, kept.element) == (x.shape, x.element)]
        if not same or not self.between(0, 3):
            initial = self.pick(*[self.values(shape, x.element) for shape in ((), x.shape)], None)
            same = [self.builder.variable(f"v{next(self.numbers)}", x.shape, x.element, initial=initial)]
            if initial is None:
                self.builder.write(same[0], x)
            if initial is not None or not self.depth:  # a region may not run
                self.variables += same
        return self.pick(*same)

    def move_read(self, x):
        return None if x.element is BOOL else self.builder.read(self.variable_like(x))

    def move_write(self, x):
        if x.element is not BOOL:
            self.builder.write(self.variable_like(x), x)

    def move_exchange(self, x):
        old = self.move_read(x)
        self.move_write(self.like(x))
        return old

    def region(self, arguments, results):
        outer, self.scope = self.scope, list(arguments)
        self.depth += 1
        self.grow(self.between(0, 5))
        self.depth -= 1
        values = [self.like(result) for result in results]
        self.scope = outer
        return values

    def move_branch(self, x):
        if self.depth == 2:
            return None
        corner = self.op("SLICE", self.cast(self.pick(*self.scope), INT32), [0] * 4, [1] * 4)
        operands = [x, self.like(x)]

        def branch(*arguments):
            return self.region(arguments, operands)

        first, second = self.builder.cond_if(self.op("GREATER", corner, 0), operands, branch, branch)
        self.scope.append(second)
        return first

    def move_loop(self, x):
        if self.depth == 2:
            return None
        _, first, *others = self.builder.while_loop(
            [self.builder.constant(self.between(0, 3)), x, self.like(x), self.pick(*self.scope)],
            lambda left, *_: self.op("GREATER", left, 0),
            lambda left, *carried: [self.op("SUB", left, 1), *self.region(carried, carried)],
        )
        self.scope += others
        return first
