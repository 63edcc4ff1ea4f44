"""Matrix products."""

from collections.abc import Callable
from math import prod

import numpy as np

from tosa_deploy.graph import Tensor
from tosa_deploy.importers.lowerings.arrays.convolution import Bias, Window, convolve
from tosa_deploy.importers.lowerings.arrays.moves import broadcast
from tosa_deploy.importers.lowerings.arrays.reductions import reduce
from tosa_deploy.importers.lowerings.arrays.value import Value

POINT = Window((1, 1), (1, 1), (1, 1), ((0, 0), (0, 0)))


def dense(x: Value, weights: Value, bias: Bias = None) -> Value:
    """[..., K] with the weights [O, K] gives [..., O]. It is a CONV2D, which kernels and NPUs run best."""
    if x.shape[-1:] != weights.shape[1:]:
        raise ValueError(f"a row of {list(x.shape)} does not fit a matrix of {list(weights.shape[::-1])}")
    x, weights = _unshuffled(x, weights)
    order = [*(axis for axis in x.order if axis != x.rank - 1), x.rank - 1]
    rows = x.transpose(order)
    image = rows.reshape((1, 1, -1, x.shape[-1])).transpose((0, 3, 1, 2))
    result = convolve(image, weights.reshape((*weights.shape, 1, 1)), bias, POINT).transpose((0, 2, 3, 1))
    return result.reshape((*rows.shape[:-1], -1)).transpose(np.argsort(order).tolist())


def _unshuffled(x: Value, weights: Value) -> tuple[Value, Value]:
    """Where flattening took a TRANSPOSE, the weights are put in the input's order instead."""
    source = x.merged_from
    if source is None or weights.data is None:
        return x, weights
    first = next((axis for axis in range(source.rank) if prod(source.shape[axis:]) == x.shape[-1]), None)
    if first is None:
        return x, weights
    inner = [axis for axis in source.order if axis >= first]
    columns = np.arange(x.shape[-1]).reshape(source.shape[first:]).transpose([axis - first for axis in inner])
    x = x.like(source.held, source.order).transpose([*range(first), *inner]).reshape(x.shape)
    return x, weights.like(weights.data[:, columns.ravel()])


def matmul(a: Value, b: Value, multiply: Callable[[Tensor, Tensor], Value] | None = None) -> Value:
    """As NumPy's. `multiply` takes the place of a plain MATMUL on tensors of rank 3."""
    if a.rank == 1 or b.rank == 1:
        result = matmul(a.unsqueeze(0) if a.rank == 1 else a, b.unsqueeze(1) if b.rank == 1 else b, multiply)
        return result.squeeze(*(axis for axis, value in ((-2, a), (-1, b)) if value.rank == 1))
    if a.shape[-1] != b.shape[-2]:
        raise ValueError(f"matrices of {list(a.shape)} and {list(b.shape)} cannot be multiplied")
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    shape = (*batch, a.shape[-2], b.shape[-1])
    if not a.size or not b.size:
        return a.full(shape)
    if multiply is None and not a.is_float:
        return reduce("SUM", a.unsqueeze(-1) * b.unsqueeze(-3), [-2]).squeeze(-2)
    if prod(b.shape[:-2]) == 1:
        a, b = a.reshape((1, -1, a.shape[-1])), b.reshape((1, *b.shape[-2:]))
    else:
        a, b = (broadcast(one, (*batch, 1, 1)).reshape((-1, *one.shape[-2:])) for one in (a, b))
    left, right = a.tensor(), b.tensor()
    result = multiply(left, right) if multiply else a.like(a.emitter.emit("MATMUL", left, right))
    return result.reshape(shape)
