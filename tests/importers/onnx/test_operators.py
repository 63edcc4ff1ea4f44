"""Operators on seeded random attributes, shapes and orders of axes, against ONNX Runtime."""

import os

import numpy as np
import pytest
from onnx import TensorProto

from tests.support.onnx_models import Net, assert_agrees

TRIALS = 200 if os.environ.get("TOSA_DEPLOY_ONNX_FULL") else 8
CASES = []


def case(function):
    CASES.append(function)
    return function


def pick(net, *choices):
    return choices[net.random.integers(len(choices))]


def numbers(net, low, high, count):
    return net.random.integers(low, high + 1, count).tolist()


def source(net, *shape, values=None):
    """A tensor that is held in a random order of axes, or now and then a constant."""
    values = net.normal(*shape) if values is None else values
    if net.random.random() < 0.15:
        return net.Identity(values)
    perm = net.random.permutation(values.ndim)
    x = net.input(values=values.transpose(np.argsort(perm)).copy())
    return net.Transpose(x, perm=perm.tolist()) if values.ndim else x


def window(net, rank, dilated=True):
    kernel = numbers(net, 1, 3, rank)
    attributes = {"kernel_shape": kernel, "strides": numbers(net, 1, 3, rank)}
    mode = pick(net, "NOTSET", "NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    if mode == "NOTSET":
        attributes["pads"] = [int(net.random.integers(size)) for size in kernel * 2]
        attributes["dilations"] = numbers(net, 1, 2 if dilated else 1, rank)
    elif mode != "VALID":  # ONNX Runtime crops where a stride is longer than the kernel
        attributes["strides"] = np.minimum(attributes["strides"], kernel).tolist()
    return attributes | {"auto_pad": mode}


@case
def convolution(net):
    rank, groups, (inputs, outputs) = pick(net, 1, 2, 2, 3), pick(net, 1, 2, 5), numbers(net, 1, 3, 2)
    attributes, x = (
        window(net, rank),
        source(net, pick(net, 1, 2), groups * inputs, *numbers(net, 5, 8, rank)),
    )
    if pick(net, True, False):
        x = net.Pad(
            x, [0, 0, *numbers(net, 0, 2, rank), 0, 0, *numbers(net, 0, 2, rank)], pick(net, 0.0, 0.0, 1.0)
        )
    weights = source(net, groups * outputs, inputs, *attributes["kernel_shape"])
    return net.Conv(x, weights, *pick(net, [], [net.normal(groups * outputs)]), group=groups, **attributes)


@case
def transposed_convolution(net):
    rank, groups, (inputs, outputs) = pick(net, 1, 2, 2, 3), pick(net, 1, 2, 5), numbers(net, 1, 3, 2)
    attributes, x = (
        window(net, rank),
        source(net, pick(net, 1, 2), groups * inputs, *numbers(net, 4, 6, rank)),
    )
    if attributes["auto_pad"] == "NOTSET":
        attributes["output_padding"] = [int(net.random.integers(step)) for step in attributes["strides"]]
    weights = source(net, groups * inputs, outputs, *attributes["kernel_shape"])
    return net.ConvTranspose(x, weights, net.normal(groups * outputs), group=groups, **attributes)


@case
def pool(net):
    rank, kind = pick(net, 1, 2, 2, 3), pick(net, "MaxPool", "AveragePool")
    attributes, x = window(net, rank), source(net, pick(net, 1, 2), 3, *numbers(net, 5, 9, rank))
    if attributes["auto_pad"] == "NOTSET":
        attributes["ceil_mode"] = pick(net, 0, 1)
    if kind == "AveragePool":
        return net.AveragePool(x, count_include_pad=pick(net, 0, 1), **attributes)
    return net.MaxPool(x, outputs=2, storage_order=pick(net, 0, 1), **attributes)


@case
def resize(net):
    mode = pick(net, "nearest", "linear", "cubic")
    shape = (
        [1, 2, *numbers(net, 2, 7, 2)] if mode == "cubic" else [1, 2, *numbers(net, 2, 7, pick(net, 1, 2))]
    )
    transform = pick(net, "half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners")
    attributes = {"mode": mode, "coordinate_transformation_mode": transform}
    attributes["nearest_mode"] = pick(net, "floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
    if transform != "align_corners" and pick(net, True, False):
        scales = np.float32([1, 1, *(pick(net, 0.5, 1, 1.5, 2, 3) for _ in shape[2:])])
        return net.Resize(source(net, *shape), None, scales, **attributes)
    return net.Resize(
        source(net, *shape), None, None, [1, 2, *numbers(net, 2, 14, len(shape) - 2)], **attributes
    )


@case
def old_resize(net):
    net.opset, x = pick(net, 8, 9, 10), source(net, 1, 2, 3, 4)
    scales, mode = [1.0, 1.0, pick(net, 1.0, 2.0, 2.5), pick(net, 2.0, 3.0)], pick(net, "nearest", "linear")
    if net.opset == 8:
        return net.Upsample(x, scales=scales, mode=mode)
    return (net.Upsample if net.opset == 9 else net.Resize)(x, np.float32(scales), mode=mode)


@case
def grid_sample(net):
    net.opset, mode = 20, pick(net, "linear", "nearest", "cubic")
    padding, rank = pick(net, "zeros", "border", "reflection"), 2 if mode == "cubic" else pick(net, 2, 3)
    x, grid = source(net, 2, 3, *numbers(net, 2, 5, rank)), source(net, 2, *[3] * rank, rank)
    return net.GridSample(x, grid, mode=mode, padding_mode=padding, align_corners=pick(net, 0, 1))


@case
def reshapes(net):
    x = source(net, 2, 1, 6, 4)
    for _ in range(3):
        shape = [1] * int(net.random.integers(1, 6))
        for factor in (2, 2, 2, 2, 3):
            shape[net.random.integers(len(shape))] *= factor
        x = net.Transpose(net.Tanh(net.Reshape(x, shape)), perm=net.random.permutation(len(shape)).tolist())
    return net.MatMul(net.Reshape(x, [-1, shape_end := pick(net, 48, 24, 12, 4)]), net.weights(shape_end, 3))


@case
def slices(net):
    shape, steps = numbers(net, 3, 9, 3), [pick(net, 1, 1, 2, 3, -1, -2) for _ in range(3)]
    bounds = [(pick(net, 0, 1, -20), pick(net, 99, -1, 2**63 - 1)) for _ in steps]
    bounds = [
        pair if step > 0 else (pick(net, -1, 99, 2), pick(net, 0, -(2**63)))
        for pair, step in zip(bounds, steps, strict=True)
    ]
    return net.Slice(source(net, *shape), *map(list, zip(*bounds, strict=True)), [-1, 0, 1], steps)


@case
def pad(net):
    mode = pick(net, "constant", "reflect", "edge", "wrap")
    pads = numbers(net, -1 if mode == "constant" else 0, 3, 6)
    return net.Pad(source(net, 4, 5, 4), pads, source(net), mode=mode)


@case
def gather(net):
    indices = net.random.integers(-4, 4, numbers(net, 1, 4, pick(net, 0, 1, 2)))
    return net.Gather(
        source(net, 4, 5, 6), pick(net, indices, net.input(values=indices)), axis=pick(net, 0, 1, -1)
    )


@case
def assignment(net):
    """As PyTorch exports x[a:b, c:d] = y."""
    ranges = [np.arange(*sorted(net.random.choice(5, 2, replace=False))) for _ in range(pick(net, 1, 2, 3))]
    indices = np.stack(np.meshgrid(*ranges, indexing="ij"), -1)
    updates = source(net, *indices.shape[:-1], *[4] * (3 - len(ranges)))
    reduction = pick(net, "none", "none", "add", "max")
    return net.ScatterND(
        source(net, 4, 4, 4), pick(net, indices, source(net, values=indices)), updates, reduction=reduction
    )


@case
def broadcasting(net):
    x, y, z = (
        source(net, *(pick(net, 1, extent) for extent in (2, 3, 4, 5)[pick(net, 0, 0, 2, 4) :]))
        for _ in range(3)
    )
    kind = pick(net, "Add", "Sub", "Mul", "Div", "Max", "Min")
    return net.Expand(net.Where(net.Less(x, z), getattr(net, kind)(x, y), z), [3, 1, 1])


@case
def reduction(net):
    net.opset, axes = pick(net, 11, 18), net.random.permutation(4)[: pick(net, 1, 2, 4)].tolist()
    kind = getattr(net, "Reduce" + pick(net, "Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "LogSumExp"))
    x, keep = source(net, 2, 3, 1, 4), pick(net, 0, 1)
    return kind(x, axes, keepdims=keep) if net.opset == 18 else kind(x, axes=axes, keepdims=keep)


@case
def softmax(net):
    net.opset = pick(net, 9, 11, 13)
    return getattr(net, pick(net, "Softmax", "LogSoftmax", "Hardmax"))(
        source(net, 2, 3, 4), **pick(net, {}, {"axis": 1}, {"axis": 0})
    )


@case
def product(net):
    first, second = pick(net, [], [3], [2, 3], [2, 1, 3]), pick(net, [4], [4, 5], [1, 4, 5], [2, 4, 5])
    return net.MatMul(source(net, *first, 4), source(net, *second))


@case
def einsum(net):
    equation = pick(
        net, "bij,bjk->bik", "ij,kj", "bhid,bhjd->bhij", "i,j->ji", "...i,...i->...", "iij,jk,k->i"
    )
    sizes = dict(zip("bhijkd.", numbers(net, 1, 4, 7), strict=True))
    terms = equation.split("->")[0].replace("...", ".").split(",")
    return net.Einsum(*(source(net, *map(sizes.get, term)) for term in terms), equation=equation)


@case
def recurrent(net):
    kind, gates = pick(net, ("RNN", 1), ("GRU", 3), ("LSTM", 4))
    direction, steps = pick(net, "forward", "reverse", "bidirectional"), pick(net, 1, 3, 7)
    count, attributes = 1 + (direction == "bidirectional"), pick(net, {}, {"clip": 0.7})
    lengths = np.int32([steps, net.random.integers(1, steps + 1)])
    inputs = [source(net, steps, 2, 3), net.weights(count, gates * 4, 3), net.weights(count, gates * 4, 4)]
    inputs += [
        pick(net, None, net.normal(count, gates * 8)),
        pick(net, None, lengths, net.input(values=lengths)),
    ]
    inputs += [pick(net, None, source(net, count, 2, 4)) for _ in range(1 + (kind == "LSTM"))]
    if kind == "LSTM":
        inputs.append(pick(net, None, net.normal(count, 12)))
        attributes["input_forget"] = pick(net, 0, 0, 1)
    if kind == "GRU":
        attributes["linear_before_reset"] = pick(net, 0, 1)
    if kind != "RNN" and pick(net, True, False):
        attributes["activations"] = ["HardSigmoid", "Softsign", "Relu"][: gates - 1] * count
        attributes |= {"activation_alpha": [0.3] * count, "activation_beta": [0.4] * count}
    return getattr(net, kind)(
        *inputs, outputs=2 + (kind == "LSTM"), direction=direction, hidden_size=4, **attributes
    )


@case
def integers(net):
    dtype = pick(net, np.int32, np.int64)
    x, y = (
        source(
            net, values=(net.random.integers(1, 9, (3, 4)) * net.random.choice([-1, 1], (3, 4))).astype(dtype)
        )
        for _ in range(2)
    )
    results = [net.Div(x, y), net.Mod(x, y), net.Mod(x, y, fmod=1), net.Pow(x, net.Abs(y)), net.Sign(x)]
    return [
        *results,
        net.CumSum(x, 1),
        net.ArgMin(net.Cast(x, to=TensorProto.INT32), axis=1),
        net.Min(x, np.iinfo(dtype).max + dtype(0)),
    ]


@case
def rounded_quotients(net):
    y = net.random.integers(1, 200, 64).astype(np.float32)
    quotient = net.Div(
        net.input(values=y * net.random.integers(-50, 50, 64).astype(np.float32)), source(net, values=y)
    )
    return [net.Floor(quotient), net.Ceil(quotient), net.Cast(quotient, to=TensorProto.INT64)]


@case
def functions(net):
    x = source(net, values=np.float32([0, 1e-6, -1e-3, 1, -1, 30, -30, 0.5, 2.5, *net.normal(8, scale=3)]))
    kinds = (
        "Atan",
        "Asinh",
        "Asin",
        "Acos",
        "Softplus",
        "Mish",
        "Elu",
        "Round",
        "Sqrt",
        "Softsign",
        "HardSwish",
    )
    return [
        getattr(net, pick(net, *kinds))(x),
        net.Pow(x, pick(net, 3.0, -2.0, 0.3, 0.0, 17.0, net.Round(x))),
    ]


@pytest.mark.parametrize("make", CASES, ids=lambda make: make.__name__)
def test_agrees_with_onnx_runtime(make):
    for seed in range(TRIALS):
        net = Net(seed=seed)
        outputs = make(net)
        try:
            assert_agrees(net.model(*np.atleast_1d(outputs).tolist()), net.feeds)
        except Exception as error:
            error.add_note(f"seed {seed}: {net.nodes[-1]}")
            raise
