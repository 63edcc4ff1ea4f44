"""Makes the graph that a plan describes: layers that share tensors, inside state and control flow."""

from dataclasses import replace
from math import prod

import numpy as np

from tests.support import scales
from tests.support.expressions import Expression
from tests.support.memory_moves import MemoryMoves
from tests.support.products import dense_sums, filter_sums
from tests.support.tangles import Tangle
from tests.support.tuned_layers import TUNED, small_depthwise
from tosa_deploy.graph import Quantization
from tosa_deploy.importers.lowerings.quantization import quantize
from tosa_deploy.importers.lowerings.sigmoids import Sigmoid
from tosa_deploy.spec.elements import Element

MOVES = {
    "table": 3,
    "binary": 7,
    "residual": 2,
    "convolution": 6,
    "depthwise": 6,
    "pool": 4,
    "fully_connected": 2,
    "matmul": 3,
    "transposed": 2,
    "largest": 1,
    "mean": 3,
    "softmax": 2,
    "rescale": 2,
    "expression": 3,
    "reshape": 2,
    "margins": 4,
    "rearrange": 2,
    "floats": 2,
    "fork": 4,
    "tap": 2,
    "dead_channels": 3,
    "strips": 2,
    "residual_strips": 2,
    "split": 2,
    "branches": 1,
    "long": 2,
    "delay": 2,
    "history": 3,
    "mixed_depthwise": 1,
    "tuned": 5,
    "products": 3,
    "feedback": 2,
    "branch": 2,
    "loop": 2,
}
"""How often each comes, simplest first. The last three wrap the moves after them."""

_LARGEST = 2000
"""Elements that a move starts from or that an output has. Sending them is most of a test's time."""


class Weaver(MemoryMoves, Tangle):
    def __init__(self, seed, shape, element):
        while prod(shape) > _LARGEST // 2:
            shape = (shape[0], *(max(side - 1, 1) for side in shape[1:3]), shape[3])
        super().__init__(seed, shape, element)
        self.seed, self.depth = seed, 0
        self.scope, self.outputs, self.waiting = [self.tensor], [], []
        self.made = []
        plain_op = self.builder.op

        def recording_op(*operands, **named):
            self.made.append(plain_op(*operands, **named))
            return self.made[-1]

        self.builder.op = recording_op

    def weave(self, moves):
        self.follow(moves)
        for tensor in dict.fromkeys([*self.outputs, self.small(self.tensor)]):
            self.builder.output(tensor)
        return self.builder.build()

    def follow(self, moves):
        outer, self.waiting = self.waiting, list(moves)
        while self.waiting:
            self.make(self.waiting.pop(0))
        self.waiting = outer
        return self.tensor

    def make(self, move):
        self.chance, self.style = np.random.default_rng([self.seed, move.seed]), move.style
        self.rounding = self.pick("DOUBLE_ROUND", "DOUBLE_ROUND", "SINGLE_ROUND", None)
        source = self.scope[max(len(self.scope) - 1 - move.back, 0)]
        if source is not self.tensor:
            if not self.one_in(8):  # or else it may be dead code
                self.expose(self.tensor)
            self.focus(source)
        first = len(self.made)
        self.tensor = self.small(self.tensor)
        getattr(self, f"move_{move.kind}")()
        inside = [tensor for tensor in self.made[first:] if tensor is not self.tensor]
        for tensor in (*inside, self.tensor):
            self.zero_points.setdefault(tensor, self.zero_point)
        self.scope += [tensor for tensor in inside if tensor.element.value in ("int8", "int16")]
        self.scope.append(self.tensor)
        for _ in range(move.exposed):
            self.expose(self.pick(*inside, self.tensor))

    def expose(self, tensor):
        """Inside a region, that takes a variable."""
        if tensor.element.value == "int4" or (self.depth and tensor.dtype.name not in ("int8", "int16")):
            return
        tensor = self.small(tensor) if tensor.dtype != np.int64 else tensor
        if self.depth:
            self.builder.write(self.new_variable(np.zeros(tensor.shape, tensor.dtype)), tensor)
        else:
            self.outputs.append(tensor)

    def small(self, tensor):
        """Halves of an integer tensor are laid over each other, so that a wrong element still shows."""
        while tensor.size > _LARGEST:
            half = np.array(tensor.shape)
            half[half.argmax()] = (half.max() + 1) // 2
            head, tail = (self.op("SLICE", tensor, start, half) for start in (0 * half, tensor.shape - half))
            tensor = self.op("BITWISE_XOR", head, tail) if tensor.dtype.kind == "i" else tail
        return tensor

    def fitted(self, tensor, shape, element):
        """Its values, repeated or cut short to that shape."""
        if tensor.dtype.name != element:
            tensor = self.op("CAST", tensor, result=element)
        size = prod(shape)
        if tensor.size != size:
            tensor = self.op("RESHAPE", tensor, [tensor.size])
            tensor = self.op("TILE", tensor, [-(-size // tensor.size)]) if tensor.size < size else tensor
            tensor = self.op("SLICE", tensor, [0], [size])
        return tensor if tensor.shape == tuple(shape) else self.op("RESHAPE", tensor, list(shape))

    def reshape_to(self, *shape):
        self.tensor = self.fitted(self.tensor, shape, self.element)
        return self

    def as_image(self, most_channels=48):
        *pixels, channels = self.tensor.shape or (1,)
        if channels > most_channels:
            channels = self.pick(*(part for part in range(1, most_channels) if channels % part == 0))
        elif len(pixels) == 3:
            return self
        line = [self.tensor.size // channels, 1][:: self.pick(1, -1)]
        return self.reshape_to(1, *line, channels)

    def as_bytes(self):
        if self.element != "int8":
            self.focus(self.rescale(self.tensor, 1 / 200, self.span, "int8"))
        return self

    def with_an_axis(self):
        return self if self.tensor.shape else self.reshape_to(1)

    def partner(self):
        """A tensor that the graph has already, a new input or a constant, maybe broadcast."""
        shape = self.pick(*[self.tensor.shape] * 3, tuple(self.pick(1, n) for n in self.tensor.shape))
        others = [each for each in self.scope if each is not self.tensor]
        same = [each for each in others if (each.shape, each.dtype) == (shape, self.tensor.dtype)]
        return self.pick(
            *[lambda: self.pick(*same)] * (4 if same else 0),
            *[lambda: self.new_input(shape)] * 5,
            lambda: self.fitted(self.pick(*self.scope), shape, self.element),
            lambda: self.builder.constant(self.values(shape)),
            lambda: self.builder.constant(np.full(shape, self.values(()))),
        )()

    def move_table(self):
        self.as_bytes().chain()

    def move_binary(self):
        self.binary(self.pick("ADD", "ADD", "ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE"))

    def move_residual(self):
        """A sum that is long enough for the compiler to search for a line."""
        if self.tensor.size < 256:
            self.reshape_to(1, self.between(1, 4), self.between(16, 20), self.between(16, 19))
        self.binary(self.pick("ADD", "ADD", "SUB"))

    def move_convolution(self):
        self.as_image().convolution()

    def move_depthwise(self):
        large = (self.between(1, 9), self.between(1, 9))
        self.as_image().depthwise(kernel=self.pick(None, None, None, large))

    def move_tuned(self):
        layer = self.pick(*TUNED, small_depthwise)
        layer(self.as_bytes().reshape_to(*TUNED[layer](self)))

    def move_products(self):
        add_sums = self.pick(dense_sums, filter_sums)
        rows, depth = self.pick(1, 1, 2, 3), self.between(1, 30)
        if add_sums is dense_sums:
            self.as_bytes().reshape_to(1, rows, depth)
        else:
            self.reshape_to(rows, 2 * self.between(1, 6), depth)
        sums = add_sums(self)
        self.expose(sums)
        self.focus(self.op("CAST", sums, result=self.pick("int8", "int16")))

    def move_pool(self):
        self.as_image().pool()

    def move_fully_connected(self):
        rows = self.pick(1, 1, *(rows for rows in range(2, 7) if self.tensor.size % rows == 0))
        self.reshape_to(rows, min(self.tensor.size // rows, 300)).fully_connected()

    def move_matmul(self):
        batch, height, width, depth = self.as_bytes().as_image().tensor.shape
        left = self.op("RESHAPE", self.tensor, [batch, height * width, depth])
        shape = (batch, depth, self.between(1, 18))
        right = self.pick(
            lambda: self.values(shape),
            lambda: self.new_input(shape),
            lambda: self.fitted(self.pick(*self.scope), shape, "int8"),
            lambda: (
                self.op("TRANSPOSE", left, perms=[0, 2, 1]) if height * width < 40 else self.values(shape)
            ),
        )()
        zero_points = (self.zero_point, self.pick(0, self.new_zero_point()))
        sums = self.op("MATMUL", left, right, *zero_points)
        offsets = [abs(zero_points[0] - self.mean), abs(zero_points[1])]
        spread = (60 + offsets[0]) * (60 + offsets[1]) * depth**0.5 + depth * prod(offsets)
        self.requantize(sums, np.full(sums.shape[2], spread), np.full(sums.shape[2], 255 * 255 * depth))

    def move_transposed(self):
        self.as_image().transposed_convolution()

    def move_largest(self):
        rank = len(self.with_an_axis().tensor.shape)
        self.tensor = self.op("REDUCE_MAX", self.tensor, axis=self.between(0, rank - 1))
        self.clamp()

    def move_mean(self):
        self.with_an_axis().average()

    def move_softmax(self):
        """Or a recurrent cell's int16 sigmoid."""
        if self.one_in(3):
            wide = self.fitted(self.with_an_axis().tensor, self.tensor.shape, "int16")
            curve = Sigmoid(self.one_in(2), *self.pick((3, 0), (25000, 12), (200, 1)))
            self.focus(curve.exact(self.builder, wide))
            return
        rank = len(self.as_bytes().with_an_axis().tensor.shape)
        self.softmax(axis=self.between(0, rank - 1) if self.one_in(8) else None)
        self.zero_point = -128

    def move_rescale(self):
        """Between any two narrow types, of which one may be unsigned."""
        element, unsigned = self.pick("int8", "int16"), self.pick(None, None, "input", "output")
        zero_points = [
            self.between(-128, 127) if name == "int8" else self.pick(0, -32768) * (unsigned == side)
            for name, side in ((self.element, "input"), (element, "output"))
        ]
        bits = scales.multiplier_bits(self.chance, self.style)
        scale = np.iinfo(element).max / self.limits.max * self.chance.uniform(0.3, 1.2)
        factor = scales.fixed_point(self.chance, self.style, scale, self.span, bits)
        signs = {f"{unsigned}_unsigned": True} if unsigned else {}
        result = self.scaled(self.tensor, [factor], bits, element, *zero_points, **signs)
        self.focus(result, zero_points[1]).clamp()

    def move_expression(self):
        """Of the tensor, or of a constant that is then mixed into it."""
        is_constant = self.one_in(4)
        source = self.builder.constant(self.values(self.tensor.shape)) if is_constant else self.tensor
        term, _ = Expression(self, *self.widen(source, self.zero_point, 0)).grow(self.between(1, 5))
        # The top bits of an odd multiple depend on every bit.
        mixed = self.op("LOGICAL_RIGHT_SHIFT", self.op("MUL", term, 0x2545F491), 32 - self.limits.bits)
        result = self.op("CAST", mixed, result=self.element)
        self.focus(self.op("BITWISE_XOR", result, self.tensor) if is_constant else result)

    def move_reshape(self):
        self.tensor = self.reshaped(self.tensor)

    def margin(self):
        """A PAD or a SLICE, mostly one that a window can take over."""
        shape = self.tensor.shape
        odd = [self.one_in(10) for _ in shape]
        if self.one_in(2):
            amounts = [self.between(0, 3) * (axis in (1, 2) or odd[axis]) for axis in range(4) for _ in "ab"]
            filler = self.pick(self.zero_point, self.zero_point, self.limits.min, self.values(()).item())
            self.tensor = self.op("PAD", self.tensor, amounts, filler)
        else:
            sizes = [
                max(n - self.between(0, 2) * (axis in (1, 2) or odd[axis]), 1) for axis, n in enumerate(shape)
            ]
            starts = [(n - size) * is_odd for n, size, is_odd in zip(shape, sizes, odd, strict=True)]
            self.tensor = self.op("SLICE", self.tensor, starts, sizes)
        return self

    def move_margins(self):
        self.as_image()
        for _ in range(self.pick(1, 1, 2, 3)):
            self.margin()
        self.pick(self.convolution, self.depthwise, self.pool, lambda: self.pool("MAX_POOL2D"))()

    def move_rearrange(self):
        x = self.with_an_axis().tensor
        axis, rank = self.between(0, len(x.shape) - 1), len(x.shape)
        self.tensor = self.pick(
            lambda: self.op("TRANSPOSE", x, perms=self.chance.permutation(rank)),
            lambda: self.op("REVERSE", x, axis=axis),
            lambda: self.op("TILE", x, [1 + (each == axis) for each in range(rank)]),
            lambda: self.op(
                "CONCAT", x, self.fitted(self.pick(*self.scope), x.shape, self.element), axis=axis
            ),
        )()

    def move_floats(self):
        """Dequantizes the tensor or takes a float input, and quantizes that."""
        step = self.pick(0.5, 0.125, self.chance.uniform(0.001, 2), -0.3)

        def scalar(value):
            return np.full([1] * len(self.tensor.shape), value, np.float32)

        real = self.op("CAST", self.tensor, result="fp32")
        if self.one_in(2):
            real = self.op("SUB", real, scalar(self.pick(self.zero_point, 0.5)))
        real = self.op("MUL", real, scalar(step))
        if self.one_in(2):
            self.expose(real)
            real, step = self.new_input(self.tensor.shape, "fp32"), 128 / self.limits.max
        if self.one_in(4):
            scale = Quantization(float(np.float32(abs(step) * self.pick(2, 0.7))), self.between(-128, 127))
            self.focus(quantize(self.builder, real, scale, Element.INT8, self.pick("away", "even")))
            return
        real = self.op("MUL", real, scalar(self.pick(1, 0.5, 1.5, self.chance.uniform(0.3, 3)) / step))
        if self.one_in(2):
            real = self.op("ADD", self.op("CAST", real, result="int32"), self.between(-128, 127))
        self.focus(self.op("CAST", real, result=self.element))

    def widened_chain(self):
        wide, bound = self.widen(self.tensor, self.zero_point, 0)
        factor = self.between(1, 9)
        self.narrow(self.op(self.pick("MUL", "ADD", "MAXIMUM"), wide, factor), bound * 2, bound * factor + 9)

    def move_fork(self):
        """Several groups read one tensor, which may end a group itself, and share its rescales."""
        self.pick(*[lambda: None] * 2, self.move_binary, self.move_binary, self.move_mean, self.move_floats)()
        source, zero_point = self.tensor, self.zero_point
        groups = [self.widened_chain, self.move_binary, self.move_mean] * 2
        groups += [self.move_softmax, self.move_expression, self.move_table, self.move_convolution]
        for is_last in [False] * self.between(1, 2) + [True]:
            self.focus(source, zero_point)
            self.pick(*groups)()
            if not is_last:
                self.expose(self.tensor)

    def move_tap(self):
        """Narrows some int32 tensor again, from inside any earlier layer or group."""
        if self.bounds:
            self.expose(self.tensor)
            wide, bound = self.pick(*list(self.bounds.items())[-4:])
            self.narrow(wide, bound / 8, bound)

    def dead_convolution(self, kernel=None, share=None):
        def edit(weights):
            weights[1:][self.chance.random(len(weights) - 1) < (share or self.pick(0, 0.5, 0.8))] = 0
            weights[..., 1:][..., self.chance.random(weights.shape[3] - 1) < self.pick(0, 0.3)] = 0

        kernel = kernel or self.pick((1, 1), (1, 1), (2, 2), (3, 1), (3, 3))
        return self.as_image().convolution(self.between(5, 20), kernel, style="usual", edit=edit)

    def move_dead_channels(self):
        self.as_image(12).dead_convolution()
        for _ in range(self.between(0, 2)):
            self.as_image().pick(self.pool, lambda: self.depthwise(1), self.move_largest, self.margin)()
        ends = [self.dead_convolution] * 3 + [lambda: self.dead_convolution((3, 3), 0.8)] * 3
        self.pick(*ends, self.move_transposed, self.move_fully_connected)()

    def move_strips(self):
        """The tensors inside are so much the largest that the layers run in strips."""
        rows, columns = self.pick(*[(self.between(16, 40), self.between(4, 10))] * 4, (1, 250), (250, 1))
        self.reshape_to(1, rows, columns, self.between(1, 3))
        self.convolution(self.pick(24, 32, 36), self.strip_window()[0], (1, 1), "usual")
        for _ in range(self.between(0, 3)):
            self.as_image().pick(
                self.table,
                self.margin,
                lambda: self.pool(None, *self.strip_window()),
                lambda: self.depthwise(1, *self.strip_window(), style="usual"),
            )()
        self.as_image().convolution(4, *self.strip_window(), style="usual")

    def strip_window(self):
        return (self.between(1, 4), self.between(1, 3)), self.pick(None, (1, 1), (1, 1), (2, 2), (3, 1))

    def move_long(self):
        """Past what kernels sum or hold at once: in depth, in width, in channels or in a window."""
        few, many = self.between(1, 5), self.between(250, 290)
        self.pick(
            lambda: self.reshape_to(1, 1, few, self.between(500, 700)).convolution(
                self.between(1, 5), (1, 1)
            ),
            lambda: self.reshape_to(1, 1, few, 8).convolution(many, (1, 1)),
            lambda: self.reshape_to(1, self.between(1, 40)).fully_connected(many),
            lambda: self.reshape_to(1, few, 75, 3).pick(self.convolution, self.depthwise)(),
            lambda: self.reshape_to(1, few, 1, many).pick(self.pool, lambda: self.depthwise(1, (few, 1)))(),
            lambda: self.reshape_to(1, 17, 19, few).pool(kernel=(17, 17)),
            lambda: self.reshape_to(1, 1, many + 3, few).pool(kernel=(1, many)),
            lambda: self.reshape_to(few, 5, many).move_binary(),
        )()

    def move_delay(self):
        """A streaming layer's buffer, or a variable that gives what the last invocation stored."""
        x = self.as_image().tensor
        variable = self.new_variable(self.values((x.shape[0], self.pick(x.shape[1], 1, 2), *x.shape[2:])))
        old = self.builder.read(variable)
        if old.shape == x.shape and self.one_in(2):
            self.builder.write(variable, x)
            self.tensor = self.op("BITWISE_XOR", old, self.pick(x, self.builder.read(variable)))
        else:
            self.tensor = self.op("CONCAT", old, x, axis=1)
            self.builder.write(variable, self.op("SLICE", self.tensor, [0, x.shape[1], 0, 0], old.shape))

    def wrapped_moves(self):
        count = self.between(1, 2)
        moves, self.waiting = self.waiting[:count], self.waiting[count:]
        return moves

    def move_feedback(self):
        """The next moves start from a variable and end in it. Its old value stays in scope."""
        shape, element, moves = self.tensor.shape, self.element, self.wrapped_moves()
        variable = self.new_variable(self.values(shape))
        old = self.builder.read(variable)
        self.scope.append(old)
        self.tensor = self.pick(old, self.op("BITWISE_XOR", old, self.tensor))
        self.scope.append(self.tensor)
        self.builder.write(variable, self.fitted(self.follow(moves), shape, element))
        self.focus(self.pick(self.tensor, self.tensor, self.builder.read(variable), old))

    def region(self, moves, argument, like=None):
        """It may use any tensor from outside. What it makes stays inside."""
        widenings = {tensor: dict(known) for tensor, known in self.widenings.items()}
        outer = self.tensor, self.zero_point, self.scope, self.made, self.bounds, self.widenings
        self.scope, self.made, self.bounds = [*self.scope, argument], [], dict(self.bounds)
        self.widenings, self.depth = widenings, self.depth + 1
        result = self.small(self.focus(argument, self.zero_point).follow(moves))
        result = self.fitted(result, like.shape, like.dtype.name) if like else result
        tensor, zero_point, self.scope, self.made, self.bounds, self.widenings = outer
        self.focus(tensor, zero_point).depth -= 1
        return result

    def move_branch(self):
        moves, results = self.wrapped_moves(), []
        others = self.pick([], [replace(move, seed=move.seed + 1) for move in moves])
        deciding = self.op("CAST", self.fitted(self.tensor, (1,), self.element), result="int32")

        def then(x):
            results.append(self.region(moves, x))
            return results

        condition = self.op("EQUAL", self.op("BITWISE_AND", deciding, 1), self.between(0, 1))
        self.focus(
            *self.builder.cond_if(condition, [self.tensor], then, lambda x: self.region(others, x, *results))
        )

    def move_loop(self):
        moves = self.wrapped_moves()
        _, result = self.builder.while_loop(
            [self.builder.constant(self.pick(2, 2, 1, 3, 0)), self.tensor],
            lambda left, _: self.builder.op_results("GREATER", left, 0),
            lambda left, x: [*self.builder.op_results("SUB", left, 1), self.region(moves, x, x)],
        )
        self.focus(result)
