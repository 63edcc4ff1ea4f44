"""The fused recurrent layers. The tensors in which they keep their state become variables."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from tosa_deploy.graph import Quantization
from tosa_deploy.importers.lowerings.arrays import activations, arithmetic, moves, products, reductions
from tosa_deploy.importers.lowerings.arrays.dtypes import INT16, INT32, DType, Unsupported, element_of
from tosa_deploy.importers.lowerings.arrays.loops import Values
from tosa_deploy.importers.lowerings.arrays.recurrent import Cell, lstm_step, run_cell
from tosa_deploy.importers.lowerings.arrays.value import Value, binary
from tosa_deploy.importers.lowerings.scaling import Scale, narrow, rescale, widen
from tosa_deploy.importers.lowerings.sigmoids import Sigmoid
from tosa_deploy.importers.tflite.operators.activations import apply_sigmoid
from tosa_deploy.importers.tflite.operators.fused import activated
from tosa_deploy.importers.tflite.operators.layers import bias_of, integer_sums, product_scale, weights_for
from tosa_deploy.importers.tflite.operators.table import FLOAT, lowers
from tosa_deploy.importers.tflite.site import LITERT, Site
from tosa_deploy.spec.elements import Element

_INPUT_WEIGHTS, _RECURRENT_WEIGHTS, _BIASES, _HIDDEN, _CELL = 1, 5, 12, 18, 19
_GATES = (0, 3, 1, 2)
"""Where the input, output and forget gates and the candidate stand among each kind of operand."""
_VARIANTS = {"peepholes": (9, 10, 11), "a projection": (16, 17), "layer normalization": (20, 21, 22, 23)}
_GATE_SUMS = Quantization(2.0**-12, 0)
_GATE_STEP = 2.0**-15


def _state(site: Site, index: int, shape: Sequence[int]) -> Value:
    tensor = site.source(index)
    if not tensor.is_variable:
        raise Unsupported(f"'{tensor.name}' holds its state, but is not marked as a variable")
    return site.input(index).reshape(shape)


def _keep(site: Site, index: int, value: Value) -> None:
    site.scope.bind(site.source(index), value.reshape(site.source(index).shape))


@lowers(
    "UNIDIRECTIONAL_SEQUENCE_LSTM",
    (*FLOAT, "int8", "int16"),
    "As in TFLite Micro: with all four gates, and no peepholes, projection or layer normalization.",
)
def _lstm(site: Site) -> Value:
    variants = [name for name, indices in _VARIANTS.items() if any(map(site.has, indices))]
    if not site.has(_INPUT_WEIGHTS):
        variants.append("coupled gates")
    if site.options["diagonal"]:
        variants.append("diagonal weights")
    if site.options["activation"] != "TANH":
        variants.append(f"the activation {site.options['activation']}")
    if variants:
        raise Unsupported(f"an LSTM with {' and '.join(variants)} cannot be imported")
    order = (0, 1, 2) if site.options["time_major"] else (1, 0, 2)
    x = site.input().transpose(order)
    states = [_state(site, index, (x.shape[1], -1)) for index in (_HIDDEN, _CELL)]
    cell = _float_cell(site) if x.is_float else _integer_cell(site)
    last, results = run_cell(cell, x, states, backwards=False, lengths=None, collect=True)
    for index, value in zip((_HIDDEN, _CELL), last, strict=True):
        _keep(site, index, value)
    assert results
    return results.transpose(order)


def _joined(site: Site, first: int) -> Value:
    """The weights or biases of all four gates."""
    if first == _BIASES:
        return moves.concat([site.input(first + gate) for gate in _GATES], 0)
    return moves.concat([weights_for(site, first + gate, site.source()) for gate in _GATES], 0)


def _float_cell(site: Site) -> Cell:
    weights, recurrent, bias = (
        _joined(site, first) for first in (_INPUT_WEIGHTS, _RECURRENT_WEIGHTS, _BIASES)
    )
    clip = site.options["cell_clip"]

    def clipped(cell: Value) -> Value:
        return arithmetic.clamp(cell, -clip, clip) if clip > 0 else cell

    def step(x: Value, states: Values) -> Values:
        sums = products.dense(x, weights, bias) + products.dense(states[0], recurrent)
        functions = activations.sigmoid, activations.tanh, lambda cell: activations.tanh(clipped(cell))
        hidden, cell = lstm_step(sums, states[1], functions)
        return hidden, clipped(cell)

    return step


def _gate_sums(site: Site, operand: int, first: int) -> Callable[[Value], Value]:
    """All four gates' products with the input or the hidden state, in int16."""
    source, weights = site.quantization(operand), _joined(site, first)
    own = [site.quantization(first + gate) for gate in _GATES]
    if any(one.zero_point for one in own):
        raise Unsupported("its weights have zero points")
    scales = [product_scale(source, one, _GATE_SUMS) for one in own]
    repeated = [scale for scale in scales for _ in range(weights.shape[0] // 4)]
    bias = (
        np.concatenate([site.array(_BIASES + gate) for gate in _GATES]) if first == _INPUT_WEIGHTS else None
    )
    sums = integer_sums(site, (source.zero_point, 0), bias, repeated, _GATE_SUMS, INT16)
    return lambda x: products.dense(x, weights, sums)


def _integer_cell(site: Site) -> Cell:
    builder, hidden, cell_step = site.builder, site.quantization(_HIDDEN), site.quantization(_CELL).scale
    site.misread_by(LITERT, "a quantized LSTM")  # it rounds otherwise, and that adds up over the steps
    from_input, from_hidden = (
        _gate_sums(site, 0, _INPUT_WEIGHTS),
        _gate_sums(site, _HIDDEN, _RECURRENT_WEIGHTS),
    )
    power = round(math.log2(cell_step)) + 12
    cell_tanh = Sigmoid(True, 3 << max(power, 0), max(-power, 0))
    clip = int(min(site.options["cell_clip"] / cell_step, 32767))

    def add(a: Value, b: Value) -> Value:
        return a.like(narrow(widen(builder, a.tensor()) + widen(builder, b.tensor()), Element.INT16))

    def multiply(a: Value, b: Value, scale: float, dtype: DType = INT16, zero_point: int = 0) -> Value:
        product = (widen(builder, a.tensor()) * widen(builder, b.tensor())).tensor
        return Value.of(builder, rescale(builder, product, Scale.of(scale), element_of(dtype), 0, zero_point))

    def curve(x: Value, sigmoid: Sigmoid) -> Value:
        return x.like(apply_sigmoid(site, x.tensor(), sigmoid))

    def step(x: Value, states: Values) -> Values:
        size = states[1].shape[1]
        gates, candidate = moves.split(add(from_input(x), from_hidden(states[0])), 1, [3 * size, size])
        input_gate, output_gate, forget_gate = moves.chunks(curve(gates, Sigmoid(False, 3, 0)), 1, 3)
        addend = multiply(input_gate, curve(candidate, Sigmoid(True, 3, 0)), _GATE_STEP**2 / cell_step)
        cell = add(multiply(forget_gate, states[1], _GATE_STEP), addend)
        if site.options["cell_clip"] > 0:
            cell = arithmetic.clamp(cell, -clip, clip)
        scale = _GATE_STEP**2 / hidden.scale
        return multiply(curve(cell, cell_tanh), output_gate, scale, x.dtype, hidden.zero_point), cell

    return step


@lowers("SVDF", (*FLOAT, "int8"), "Like TFLite Micro, it ignores an activation on int8.")
def _svdf(site: Site) -> Value:
    x, features = site.input(), weights_for(site, 1, site.source())
    times = weights_for(site, 2, site.source()) if x.is_float else site.input(2)
    (filters, memory), rank = times.shape, site.options["rank"]
    state = _state(site, 4, (x.shape[0], filters, memory))
    if site.source(4).type == "int8":
        site.misread_by(LITERT, "an SVDF with an int8 state")
    newest = products.dense(x, features) if x.is_float else _integer_features(site, x, features, state.dtype)
    state = moves.concat([moves.section(state, 2, range(1, memory)), newest.unsqueeze(2)], 2)
    _keep(site, 4, state)
    if not x.is_float:
        state, times = (
            arithmetic.cast(state, INT32) - site.quantization(4).zero_point,
            arithmetic.cast(times, INT32),
        )
    terms = (state * times).reshape((x.shape[0], -1, rank * memory))
    bias = bias_of(site, 3, filters // rank) or terms.full((filters // rank,))
    sums = _wrapped_sum(terms, bias) if _can_overflow(site, times, bias) else _row_sums(terms) + bias
    if x.is_float:
        return activations.tanh(sums) if site.options["activation"] == "TANH" else activated(site, sums)
    scale = product_scale(site.quantization(4), site.quantization(2), site.to)
    return site.produced(rescale(site.builder, sums.tensor(), scale, Element.INT8, 0, site.to.zero_point))


def _integer_features(site: Site, x: Value, features: Value, dtype: DType) -> Value:
    """TFLite adds the state's zero point after it saturates, so that the sum can wrap."""
    source, state = site.quantization(), site.quantization(4)
    scale = product_scale(source, site.quantization(1), state)
    sums = integer_sums(site, (source.zero_point, 0), None, [scale], Quantization(state.scale, 0), dtype)
    return products.dense(x, features, sums) + state.zero_point


def _row_sums(terms: Value) -> Value:
    return reductions.reduce("SUM", terms, [-1]).squeeze(-1)


def _can_overflow(site: Site, times: Value, bias: Value) -> bool:
    if times.is_float or times.data is None or bias.data is None:
        return not times.is_float
    weights = np.abs(times.data.astype(np.int64)).reshape(bias.size, -1).sum(1)
    reach = 255 if site.source(4).type == "int8" else 32768 + abs(site.quantization(4).zero_point)
    return bool((weights * reach + np.abs(bias.data.astype(np.int64)) >= 1 << 31).any())


def _wrapped_sum(terms: Value, bias: Value) -> Value:
    """TFLite's int32 sums wrap, and TOSA's must not. So each half of the words has a sum of its own."""

    def high(x: Value) -> Value:
        return binary("ARITHMETIC_RIGHT_SHIFT", x, 16)

    def low(x: Value) -> Value:
        return x & x.constant(0xFFFF)

    lows = _row_sums(low(terms)) + low(bias)
    return binary("LOGICAL_LEFT_SHIFT", _row_sums(high(terms)) + high(bias) + high(lows), 16) | low(lows)
