"""The weaver's moves for the passes that save memory and copies."""

from tests.support import scales


def broadcasts(tensor):
    _, rows, columns, channels = tensor.shape
    return (1, 1, 1, 1), (1, 1, 1, channels), (1, 1, columns, channels), (1, rows, 1, 1), tensor.shape


class MemoryMoves:
    def move_residual_strips(self):
        """Wide tensors of one shape, each made from one or two of those before it, and then a narrow one."""
        rows, columns = self.pick(*[(self.between(16, 30), self.between(4, 8))] * 4, (1, 150))
        self.reshape_to(1, rows, columns, self.between(1, 4))
        channels = self.pick(16, 20)
        wide = [self.same_convolution(channels).tensor]
        for _ in range(self.between(1, 4)):
            self.focus(self.pick(wide[-1], *wide))
            if self.one_in(2):
                self.same_convolution(channels)
            other = self.pick(
                *wide, *wide, self.builder.constant(self.values(self.pick(*broadcasts(wide[0]))))
            )
            wide.append(self.combine(self.pick("ADD", "ADD", "SUB", "MAXIMUM"), other).tensor)
        self.convolution(4, *self.strip_window(), style="usual")

    def same_convolution(self, channels):
        """Only a plain RESCALE follows it, so the shape stays."""
        shape = (channels, self.between(1, 4), self.between(1, 3), self.tensor.shape[3])
        pad = [self.between(0, shape[1] - 1), self.between(0, shape[2] - 1)]
        pad = [pad[0], shape[1] - 1 - pad[0], pad[1], shape[2] - 1 - pad[1]]
        return self.plain_layer("CONV2D", self.values(shape, "int8"), channels, pad=pad)

    def plain_layer(self, name, weights, channels, zero_point=None, **attrs):
        sums = self.op(
            name, self.tensor, weights, self.values(channels, "int8").tolist(), self.zero_point, 0, **attrs
        )
        depth, bits = weights.size // channels, 31 if self.element == "int8" else 15
        factors = [
            scales.fixed_point(
                self.chance, "usual", scale / 200 / depth**0.5, depth * self.span * 128 + 128, bits
            )
            for scale in self.chance.uniform(0.5, 1.5, channels)
        ]
        zero_point = self.new_zero_point() // 2 if zero_point is None else zero_point
        result = self.scaled(sums, factors, bits, self.element, 0, zero_point, True)
        self.zero_points[result] = zero_point
        return self.focus(result)

    def combine(self, name, other):
        left = 11 * (self.element == "int8")
        operands = [(self.tensor, self.zero_point), (other, self.zero_points.get(other, 0))]
        wide = [
            self.rescale(x, self.chance.uniform(0.3, 0.9) * 2**left, self.span, input_zp=zp)
            for x, zp in operands
        ]
        total = self.op(name, *wide[:: self.pick(1, -1)])
        return self.focus(self.rescale(total, 0.8 / 2**left, self.span << left + 1, self.element))

    def cut(self, tensor, axis, start, size):
        corner, shape = [0] * len(tensor.shape), list(tensor.shape)
        corner[axis], shape[axis] = start, size
        return self.op("SLICE", tensor, corner, shape)

    def move_split(self):
        """Equal parts of the tensor, as a recurrent cell's gates are, meet again."""
        count, size = self.between(2, 4), self.pick(4, 8, 12, 32, 6, 5)
        whole = self.reshape_to(self.pick(1, 1, 1, 2), count * size).tensor
        result = self.cut(whole, 1, 0, size)
        for index in range(1, count):
            part = self.cut(self.cut(whole, 1, size, (count - 1) * size), 1, (index - 1) * size, size)
            part = self.pick(part, self.op("BITWISE_NOT", part))
            result = (
                self.op("BITWISE_XOR", result, part)
                if self.one_in(2)
                else self.focus(result).combine("ADD", part).tensor
            )
            result = self.fitted(result, part.shape, whole.dtype.name)
        self.focus(result)

    def move_branches(self):
        """Each branch grows and then shrinks, and they are written in the order that needs most memory."""
        source = self.reshape_to(1, self.between(50, 200)).tensor
        grown = [self.op("TILE", source, [self.between(2, 9), 1]) for _ in range(self.between(2, 4))]
        shrunk = [
            self.op(self.pick("REDUCE_MAX", "REDUCE_MIN"), self.op("REVERSE", x, axis=1), axis=0)
            for x in grown
        ]
        self.focus(self.op("CONCAT", *shrunk, source, axis=0))

    def move_history(self):
        """A variable keeps the end of a window, or all of it, along any axis."""
        x = self.as_image().tensor
        axis = self.pick(1, 1, 1, 0, 2, 3)
        parts = [x, self.op("BITWISE_NOT", x)][: self.pick(1, 1, 1, 2)]
        new, kept = x.shape[axis] * len(parts), self.between(1, 5) * x.shape[axis]
        length = kept + self.pick(0, 0, new, new, self.between(0, new))
        variable = self.new_variable(self.values((*x.shape[:axis], length, *x.shape[axis + 1 :])))
        old = self.builder.read(variable)
        self.scope.append(old)
        if length > kept:
            old = self.cut(old, axis, self.pick(*[length - kept] * 7, 0), kept)
        window = end = self.op("CONCAT", old, *parts, axis=axis)
        if length < kept + new:
            end = self.cut(window, axis, self.pick(*[kept + new - length] * 7, 0), length)
        self.builder.write(variable, end)
        self.zero_points[window] = self.zero_point
        self.focus(window)

    def move_mixed_depthwise(self):
        """Groups of channels, each with a kernel of its own size, over the newest rows."""
        rows, groups = self.between(6, 12), [self.pick(4, 8, 5) for _ in range(self.between(2, 3))]
        source, zero_point = self.reshape_to(1, rows, self.between(1, 2), sum(groups)).tensor, self.zero_point
        results, out_rows, result_zero_point = [], self.pick(1, 1, 2), self.new_zero_point() // 2
        for index, channels in enumerate(groups):
            size = rows - self.between(0, 2)
            part = self.cut(
                self.cut(source, 3, sum(groups[:index]), channels), 1, self.between(0, rows - size), size
            )
            weights = self.values((size + 1 - out_rows, 1, channels, 1), "int8")
            self.focus(part, zero_point).plain_layer("DEPTHWISE_CONV2D", weights, channels, result_zero_point)
            results.append(self.tensor)
        self.focus(self.op("CONCAT", *results[:: self.pick(1, 1, 1, -1)], axis=3), result_zero_point)
