"""Seeded random ONNX graphs of several operators, grown one node at a time under ONNX Runtime."""

import numpy as np
import onnx
from onnx import helper
from onnxruntime.capi import onnxruntime_pybind11_state as failures

from tests.support.onnx_models import Net, runtime

OPSETS = (8, 9, 10, 11, 12, 13, 15, 17, 18, 19, 21, 23)
_REJECTED = (
    *(failures.Fail, failures.InvalidGraph, failures.InvalidArgument),
    *(failures.NotImplemented, failures.RuntimeException, ValueError),
)


def longs(values):
    return np.array(values, np.int64)


class Grower:
    """Each `step_` method adds nodes after the float tensor `x`. What the runtime rejects is taken back."""

    def __init__(self, seed):
        self.net = Net(OPSETS[seed % len(OPSETS)], seed)
        self.random, self.shapes = self.net.random, {}

    def grow(self, count, steps=None):
        net, rank = self.net, self.pick(1, 2, 3, 3, 4, 4, 4, 4, 5)
        shape = [self.pick(1, 1, 2), *(self.pick(1, 2, 3, 4, 4, 6, 7) for _ in range(rank))][-rank:]
        last = net.input(*shape)
        self.shapes[last] = tuple(shape)
        steps = steps or [name[5:] for name in dir(self) if name.startswith("step_")]
        for _ in range(6 * count):
            x = last if self.random.random() < 0.8 else self.pick(*self.shapes)
            sizes = len(net.nodes), len(net.constants)
            try:
                y = getattr(self, "step_" + self.pick(*steps))(net, x, self.shapes[x])
                values = runtime(net.model(y).SerializeToString(), net.feeds)[y]
                if not 0 < values.size < 4000 or values.ndim > 5 or not np.abs(values).max() < 1e3:
                    raise ValueError
                self.shapes[last := y] = values.shape
            except (*_REJECTED, IndexError):
                del net.nodes[sizes[0] :], net.constants[sizes[1] :]
            if len(self.shapes) > count:
                break
        return net.model(*dict.fromkeys([last, self.pick(*self.shapes)]))

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def some(self, count, *choices):
        return [self.pick(*choices) for _ in range(count)]

    def axis(self, shape):
        return int(self.random.integers(-len(shape) if self.net.opset > 10 else 0, len(shape)))

    def with_axes(self, kind, since, x, axes, **attributes):
        add = getattr(self.net, kind)
        return (
            add(x, longs(axes), **attributes) if self.net.opset >= since else add(x, axes=axes, **attributes)
        )

    def window(self, count, most=2):
        mode = self.pick("NOTSET", "NOTSET", "NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID")
        pads = {"pads": self.some(2 * count, 0, 0, 1, most)} if mode == "NOTSET" else {"auto_pad": mode}
        return pads | {"strides": self.some(count, 1, 1, 2, 3)}

    def step_convolution(self, net, x, shape):
        count, groups = len(shape[2:]), self.pick(1, *(n for n in range(1, 9) if shape[1] % n == 0))
        width, kernel = self.pick(1, 2, 3), self.some(count, 1, 2, 3)
        attributes = self.window(count) | {"group": groups}
        if not count:
            raise ValueError
        if "pads" in attributes:
            attributes["dilations"] = self.some(count, 1, 1, 2)
        bias = self.pick(None, net.normal(groups * width))
        if self.pick(0, 1, 1):
            return net.Conv(x, net.weights(groups * width, shape[1] // groups, *kernel), bias, **attributes)
        attributes["output_padding"] = [self.pick(0, stride - 1) for stride in attributes["strides"]]
        return net.ConvTranspose(x, net.weights(shape[1], width, *kernel), bias, **attributes)

    def step_pool(self, net, x, shape):
        kind, count = (
            self.pick("MaxPool", "AveragePool", "GlobalAveragePool", "GlobalMaxPool"),
            len(shape[2:]),
        )
        if not count:
            raise ValueError
        if kind.startswith("Global"):
            return getattr(net, kind)(x)
        attributes = self.window(count, 1)
        attributes["kernel_shape"] = [
            max(stride, min(extent, self.pick(1, 2, 3)))
            for stride, extent in zip(attributes["strides"], shape[2:], strict=True)
        ]
        attributes |= {"ceil_mode": self.pick(0, 1)} if net.opset >= 10 else {}
        if kind == "AveragePool" and all(np.less_equal(attributes["kernel_shape"], shape[2:])):
            attributes["count_include_pad"] = self.pick(0, 1)
        return getattr(net, kind)(x, **attributes)

    def step_dense(self, net, x, shape):
        if self.pick(0, 1):
            return net.MatMul(x, net.normal(shape[-1], *self.pick((), (3,), (4,))))
        axis, swaps = int(self.random.integers(len(shape) + 1)), self.pick(0, 1)
        weights = net.weights(3, int(np.prod(shape[axis:])))
        bias, alpha = net.normal(*self.pick((), (3,), (1, 3), (1,))), self.pick(1.0, 1.0, -0.5)
        rows = net.Flatten(x, axis=axis)
        return net.Gemm(rows, weights if swaps else weights.T, bias, transB=swaps, alpha=alpha, beta=0.5)

    def step_product(self, net, x, shape):
        swapped = net.Transpose(x, perm=[*range(len(shape) - 2), len(shape) - 1, len(shape) - 2])
        return net.MatMul(*self.pick((x, swapped), (swapped, x), (net.normal(2, shape[-2]), x)))

    def step_activation(self, net, x, shape):
        kinds = "Relu Relu Sigmoid Tanh LeakyRelu Abs Neg Elu HardSigmoid HardSwish Softplus Identity Dropout"
        return getattr(net, self.pick(*kinds.split()))(x)

    def step_clip(self, net, x, shape):
        low, high = self.pick(-1.0, 0.0, 0.25), self.pick(0.5, 6.0)
        return net.Clip(x, min=low, max=high) if net.opset < 11 else net.Clip(x, self.pick(low, None), high)

    def step_binary(self, net, x, shape):
        constant = net.normal(*[self.pick(1, 1, n) for n in shape][self.pick(0, 0, 1, 2) :])
        kind = self.pick("Add", "Add", "Sub", "Mul", "Mul", "Max", "Min", "Sum", "PRelu", "Div")
        if kind in ("PRelu", "Div"):
            return getattr(net, kind)(x, constant)
        other = self.pick(constant, self.pick(*self.shapes))
        return getattr(net, kind)(*self.pick((x, other), (other, x)))

    def step_normalization(self, net, x, shape):
        scale, shift, mean, spread = (net.normal(shape[1]) for _ in range(4))
        return net.BatchNormalization(x, scale, shift, mean, np.abs(spread) + 0.5)

    def step_softmax(self, net, x, shape):
        return getattr(net, self.pick("Softmax", "LogSoftmax"))(x, axis=self.axis(shape))

    def step_transpose(self, net, x, shape):
        return net.Transpose(x, perm=self.random.permutation(len(shape)).tolist())

    def step_reshape(self, net, x, shape):
        rest, extents = int(np.prod(shape)), []
        for _ in range(self.pick(0, 1, 2, 3, 3)):
            extents.append(self.pick(*(n for n in range(1, 13) if rest % n == 0)))
            rest //= extents[-1]
        if self.pick(0, 1):
            return net.Reshape(x, longs(self.random.permutation([*extents, -1])))
        kept = net.Gather(net.Shape(x), longs(self.random.permutation(len(shape))[: self.pick(1, 2, 3)]))
        return net.Reshape(x, net.Concat(kept, longs([-1]), axis=0))

    def step_units(self, net, x, shape):
        return self.with_axes(self.pick("Squeeze", "Unsqueeze"), 13, x, [self.axis(shape or (1,))])

    def step_slice(self, net, x, shape):
        start, end = self.pick(0, 1, 2, -1, -2, -99, 99), self.pick(1, 3, -1, -99, 2**63 - 1, -(2**63))
        axis, step = self.axis(shape), self.pick(1, 1, 2, 3, -1, -2)
        if net.opset < 10:
            return net.Slice(x, starts=[start], ends=[end], axes=[axis])
        part = net.Slice(x, *(longs([one]) for one in (start, end, axis, step)))
        return net.Concat(part, x, axis=axis) if self.pick(0, 1) else part

    def step_concat(self, net, x, shape):
        return net.Concat(x, self.pick(x, net.normal(*shape), *self.shapes), axis=self.axis(shape))

    def step_split(self, net, x, shape):
        count = {"num_outputs": 2} if net.opset >= 18 else {}
        return self.pick(*net.Split(x, axis=self.axis(shape), outputs=2, **count))

    def step_pad(self, net, x, shape):
        mode, filler = self.pick("constant", "constant", "reflect", "edge"), self.pick(0.0, 0.0, 1.5)
        amounts = (0, 1, 2, -1) if mode == "constant" and min(shape) > 2 else (0, 1)
        pads = [self.pick(*amounts) * (axis > 1 or self.pick(0, 0, 1)) for axis in [*range(len(shape))] * 2]
        if net.opset < 11:
            return net.Pad(x, pads=pads, mode=mode, value=filler)
        return net.Pad(x, longs(pads), filler, mode=mode)

    def step_reduce(self, net, x, shape):
        kind = "Reduce" + self.pick("Sum", "Mean", "Mean", "Max", "Min", "L2", "LogSumExp")
        axes = self.random.permutation(len(shape))[: self.pick(1, 1, 2, 5)].tolist()
        return self.with_axes(kind, 13 if kind == "ReduceSum" else 18, x, axes, keepdims=self.pick(0, 1))

    def step_gather(self, net, x, shape):
        axis = self.axis(shape)
        extent = shape[axis]
        indices = self.random.integers(-extent, extent, self.pick((), (1,), (3,), (2, 2)))
        if self.pick(0, 1):
            fresh = f"x{len(net.feeds)}"
            net.feeds[fresh], indices = longs(indices), fresh
        return net.Gather(x, indices if isinstance(indices, str) else longs(indices), axis=axis)

    def step_scatter(self, net, x, shape):
        rows = longs(self.random.permutation(shape[0])[:2, None])
        reduction = {"reduction": self.pick("none", "add", "mul")} if net.opset >= 16 else {}
        return net.ScatterND(x, rows, net.Neg(net.Gather(x, rows[::-1, 0])), **reduction)

    def step_repeat(self, net, x, shape):
        if self.pick(0, 1):
            return net.Tile(x, longs(self.some(len(shape), 1, 1, 2)))
        return net.Expand(
            x, longs([self.pick(1, 3 if n == 1 else n) for n in (1, *shape)][self.pick(0, 1) :])
        )

    def step_where(self, net, x, shape):
        mask = net.normal(*[self.pick(1, n) for n in shape]) > 0
        return net.Where(mask, *self.pick((x, 0.5), (-2.0, x), (x, self.pick(*self.shapes))))

    def step_blocks(self, net, x, shape):
        return self.pick(net.DepthToSpace, net.SpaceToDepth)(x, blocksize=2)

    def step_resize(self, net, x, shape):
        factors = (1, 2, 3, 1.5) if net.opset < 10 else (1, 2, 2, 1.5, 0.5, 0.75)
        scales = np.array([1, 1, *self.some(len(shape) - 2, *factors)], np.float32)
        mode = self.pick("nearest", "linear")
        if net.opset < 9:
            return net.Upsample(x, scales=scales.tolist(), mode=mode)
        if net.opset < 11:
            return (net.Upsample if net.opset == 9 else net.Resize)(x, scales, mode=mode)
        transform = self.pick("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners")
        attributes = {"mode": mode, "coordinate_transformation_mode": transform}
        attributes["nearest_mode"] = self.pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
        empty = np.zeros(0, np.float32)
        if transform != "align_corners" and self.pick(0, 1):
            return net.Resize(x, empty, scales, **attributes)
        return net.Resize(x, empty, empty, longs(np.ceil(scales * shape)), **attributes)

    def step_recurrent(self, net, x, shape):
        (kind, gates), ways = self.pick(("LSTM", 4), ("GRU", 3), ("RNN", 1)), self.pick(1, 2)
        _, batch, width = shape
        weights = [net.weights(ways, 3 * gates, n) for n in (width, 3)]
        bias, state = (
            self.pick(None, net.normal(ways, 6 * gates)),
            self.pick(None, net.normal(ways, batch, 3)),
        )
        lengths = self.pick(None, self.random.integers(1, shape[0] + 1, batch).astype(np.int32))
        attributes = {"direction": "bidirectional" if ways == 2 else self.pick("forward", "reverse")}
        attributes |= {"linear_before_reset": self.pick(0, 1)} if kind == "GRU" else {}
        layer = getattr(net, kind)
        return self.pick(*layer(x, *weights, bias, lengths, state, hidden_size=3, outputs=2, **attributes))

    def body(self, inputs, fill):
        """A subgraph of the nodes that `fill` adds. Dead nodes take their places, to keep names unique."""
        net, start = self.net, len(self.net.nodes)
        outputs = [onnx.ValueInfoProto(name=net.Identity(one)) for one in fill()]
        ports = [helper.make_tensor_value_info(name, kind, shape) for name, kind, shape in inputs]
        graph = helper.make_graph(net.nodes[start:], "body", ports, outputs)
        net.nodes[start:] = [
            helper.make_node("Identity", ["x0"], [f"dead{n}"]) for n in range(start, len(net.nodes))
        ]
        return graph

    def step_branch(self, net, x, shape):
        condition = self.pick(
            np.array(True), np.array(False), net.Greater(net.ReduceMax("x0", keepdims=0), 1.9)
        )
        then, otherwise = self.body([], lambda: [x]), self.body([], lambda: [net.Mul(x, net.normal(*shape))])
        return net.If(condition, then_branch=then, else_branch=otherwise)

    def step_loop(self, net, x, shape):
        number, going, state = (f"{name}{len(net.nodes)}" for name in ("number", "going", "state"))
        ports = [(number, 7, ()), (going, 9, ()), (state, 1, shape)]
        limit, is_early = longs(self.pick(0, 1, 3, 6)), self.pick(0, 1)

        def fill():
            step = net.Cast(number, to=1)
            after = net.Add(net.Tanh(state), net.Mul(x, step))
            return [net.Less(step, 1.5) if is_early else going, after, net.Neg(state)]

        return self.pick(*net.Loop(limit, np.array(True), x, body=self.body(ports, fill), outputs=2))

    def step_scan(self, net, x, shape):
        state, row, axis = f"state{len(net.nodes)}", f"row{len(net.nodes)}", self.axis(shape)
        inner = np.delete(shape, axis).tolist()
        body = self.body([(state, 1, inner), (row, 1, inner)], lambda: [net.Sub(row, state), state])
        attributes = {"scan_input_axes": [axis], "scan_output_axes": [self.axis(shape)]}
        attributes |= {f"scan_{side}_directions": [self.pick(0, 1)] for side in ("input", "output")}
        return self.pick(
            *net.Scan(net.normal(*inner), x, body=body, num_scan_inputs=1, outputs=2, **attributes)
        )
