"""The specification's precision rules, which bound one operator's results against a float64 reference."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil, pi, prod

import numpy as np

from tosa_deploy.compare.verdict import Verdict, make_verdict
from tosa_deploy.errors import UnpredictableError
from tosa_deploy.graph import Graph, Operator, Tensor
from tosa_deploy.sim import evaluate
from tosa_deploy.sim.numerics import as_unsigned, float_format, integer_range
from tosa_deploy.spec.elements import Array, Element

_FLUSHABLE = (Element.FP32, Element.FP16, Element.BF16)
_RULED = (*_FLUSHABLE, Element.FP8E4M3, Element.FP8E5M2)
_CONSTANTS = ("CONST", "CONST_SHAPE")


def operator_has_rule(operator: Operator) -> bool:
    """Whether a result may be other than exact by a rule here. Those of block-scaled types are not here."""
    if operator.name == "RESCALE":
        return bool(operator.attrs["rounding_mode"] == "INEXACT_ROUND")
    tensors = (*operator.inputs, *operator.outputs)
    floats = [tensor for tensor in tensors if tensor.element.is_float]
    is_plain = not operator.blocks and not operator.name.startswith(("CUSTOM", "VARIABLE", "CONST"))
    return is_plain and bool(floats) and all(one.element in _RULED and not one.scaling for one in floats)


def has_rule(graph: Graph) -> bool:
    """Whether the graph is one such operator, constants aside."""
    operators = _computing(graph)
    return len(operators) == 1 and operators[0].outputs == graph.outputs and operator_has_rule(operators[0])


def judge_graph(graph: Graph, inputs: Mapping[str, Array], outputs: Mapping[str, Array]) -> list[Verdict]:
    (operator,) = _computing(graph)
    operands = [
        inputs[one.name].view(one.element.dtype) if one.data is None else one.data for one in operator.inputs
    ]
    return judge_operator(operator, operands, [outputs[tensor.name] for tensor in operator.outputs])


def judge_operator(operator: Operator, operands: Sequence[Array], results: Sequence[Array]) -> list[Verdict]:
    """One verdict for each result."""
    with np.errstate(all="ignore"):
        if operator.name == "RESCALE":
            return [_judge_inexact_rescale(operator, operands, results[0])]
        wide = [_widened(tensor, array) for tensor, array in zip(operator.inputs, operands, strict=True)]
        flushed = [_flushed(tensor, array) for tensor, array in zip(operator.inputs, wide, strict=True)]
        may_flush = operator.name in _RULES and any(a is not b for a, b in zip(wide, flushed, strict=True))
        verdicts = []
        for position, (tensor, result) in enumerate(zip(operator.outputs, results, strict=True)):
            site, actual = _Site(operator, wide, position), _widened(tensor, result)
            name, rule = _RULES.get(operator.name, _EXACT) if tensor.element.is_float else _EXACT
            acceptable = rule(site, actual)
            if may_flush and not acceptable.all():
                with suppress(UnpredictableError):
                    acceptable = acceptable | rule(_Site(operator, flushed, position), actual)
            verdicts.append(make_verdict(name, acceptable, site.reference, actual))
        return verdicts


def _computing(graph: Graph) -> list[Operator]:
    return [operator for operator in graph.main.operators if operator.name not in _CONSTANTS]


def _widened(tensor: Tensor, array: Array) -> Array:
    return array.astype(np.float64) if tensor.element.is_float else array.view(tensor.element.dtype)


def _flushed(tensor: Tensor, array: Array) -> Array:
    """As a device sees it that takes subnormal operands for zero. The same array if it has none."""
    if tensor.element not in _FLUSHABLE:
        return array
    subnormal = (np.abs(array) < float_format(tensor.element).smallest_normal) & (array != 0)
    return np.where(subnormal, np.copysign(0, array), array) if subnormal.any() else array


@dataclass
class _Site:
    """One result of an operator, with float operands in float64."""

    operator: Operator
    operands: Sequence[Array]
    position: int

    def __post_init__(self) -> None:
        self.element = self.operator.outputs[self.position].element

    @cached_property
    def reference(self) -> Array:
        return self.compute(self.operands)

    @property
    def x(self) -> Array:
        return self.operands[0]

    def compute(self, operands: Sequence[Array]) -> Array:
        def widen(tensors: Sequence[Tensor]) -> list[Tensor]:
            return [
                replace(one, element=Element.FP64 if one.element.is_float else one.element) for one in tensors
            ]

        operator = replace(
            self.operator, inputs=widen(self.operator.inputs), outputs=widen(self.operator.outputs)
        )
        return evaluate(operator, operands)[self.position]

    def bound(
        self, magnitude: Array | float, factor: Array | float, floor: Array | float = 0, divisor: int = 1
    ) -> Array:
        """The specification's calcAbsErrorBound."""
        form = float_format(self.element)
        scaled = np.maximum(np.maximum(np.abs(magnitude), form.smallest_normal) * factor, floor)
        return np.asarray(2 ** (-form.fraction_bits / divisor) * scaled)

    def within(self, actual: Array, below: Array | float, above: Array | float) -> Array:
        """The specification's tosa_reference_check_fp_bnd, with a bound for each side of the magnitude."""
        form, magnitude = float_format(self.element), np.abs(self.reference)
        value = np.where(self.reference < 0, -actual, actual)
        is_infinite = np.isinf(magnitude)
        low, high = (
            np.where(is_infinite, np.inf, magnitude - below),
            np.where(is_infinite, np.inf, magnitude + above),
        )
        high = np.where(high > form.largest, np.inf, high)
        low = np.where(np.abs(low) > form.largest, np.copysign(np.inf, low), low)
        acceptable = ((value >= low) & (value <= high)) | (~np.isfinite(above) & ~is_infinite)
        if self.element in _FLUSHABLE:
            acceptable |= (value == 0) & (low < form.smallest_normal)
        if self.element is Element.FP8E4M3:
            acceptable |= np.isnan(value) & np.isinf(high)  # it has no infinity
        return np.where(np.isnan(magnitude), np.isnan(actual), acceptable)


_Rule = tuple[str, Callable[[_Site, Array], Array]]


def _exact(site: _Site, actual: Array) -> Array:
    return np.asarray((actual == site.reference) | ((actual != actual) & (site.reference != site.reference)))


def _ulps(count: float) -> _Rule:
    def rule(site: _Site, actual: Array) -> Array:
        bound = count * _ulp(site)
        return site.within(actual, bound, bound)

    return f"{count:g} ulp" if count else "exact", rule


def _ulp(site: _Site) -> Array:
    return np.where(site.reference == 0, 0, float_format(site.element).ulp(site.reference))


def _absolute(bound_of: Callable[[_Site], Array]) -> _Rule:
    def rule(site: _Site, actual: Array) -> Array:
        bound = bound_of(site)
        if site.operator.name in ("SIGMOID", "TANH", "EXP"):
            bound = np.where(
                np.isinf(site.x), 0, bound
            )  # their results there are in the specification's tables
        return site.within(actual, bound, bound)

    return "absolute error bound", rule


def _exp_ulps(site: _Site, exponent: Array) -> Array:
    return np.asarray((3 if site.element is Element.FP32 else 1) + 2 * np.abs(exponent))


def _pow_bound(site: _Site) -> Array:
    x, y = site.operands
    exponent = y * np.log(x)
    product_error = site.bound(exponent, 5.5, np.abs(0.55 * y))
    bound = site.reference * np.expm1(product_error) + site.bound(
        site.reference, _exp_ulps(site, exponent + product_error)
    )
    return np.where((x == 0) | (y == 0), 0, bound)


def _product_bound(site: _Site) -> Array:
    form, count = float_format(site.element), site.x.shape[site.operator.attrs["axis"]]
    growth = np.expm1(count * np.log1p(2.0 ** (-form.fraction_bits - 1)))
    return np.asarray(np.maximum(np.abs(site.reference), form.smallest_normal) * growth)


def _resize_bound(site: _Site) -> Array:
    largest = np.nanmax(np.abs(site.x), initial=0)
    return np.asarray(np.maximum(site.bound(largest, 20), 0.006 * largest))


def _cast(site: _Site, actual: Array) -> Array:
    """Between floats, rounding towards zero is allowed too."""
    ulp = _ulp(site)
    return site.within(actual, ulp if site.operator.inputs[0].element.is_float else ulp / 2, ulp / 2)


def _dot_product(site: _Site, actual: Array) -> Array:
    form, attrs = float_format(site.element), site.operator.attrs
    magnitudes, length, has_bias = _dot_magnitudes(site)
    accumulator = attrs.get("acc_type", Element.FP32 if site.element is Element.BF16 else site.element)
    spare_bits = float_format(accumulator).fraction_bits - form.fraction_bits
    roundings = ceil(length / 2 ** (spare_bits / 2)) + has_bias
    half_ulp = 2.0 ** (-1 - form.fraction_bits)
    # Where the sum of magnitudes may overflow, any result is allowed.
    is_open = ~(magnitudes * (1 + 2 * roundings * half_ulp) <= form.largest)
    is_nan = np.isnan(site.reference)
    errors = (actual - site.reference) / np.maximum(magnitudes * half_ulp, form.smallest_normal)
    errors = np.where(is_open | is_nan, 0, errors)
    acceptable = np.where(is_nan, np.isnan(actual), np.abs(errors) <= 2 * roundings)
    variance = 1.6 * roundings
    if acceptable.all() and np.mean(errors**2) > variance:
        return np.asarray(errors**2 <= variance)
    return acceptable


def _dot_magnitudes(site: _Site) -> tuple[Array, int, bool]:
    """Each result's sum of its terms' magnitudes, the number of terms, and whether there is a bias."""
    operator, name = site.operator, site.operator.name
    count = 3 if "CONV" in name else 2 if name in ("MATMUL", "MATMUL_T", "FFT2D") else 1
    operands = [
        np.maximum(np.abs(array), float_format(tensor.element).smallest_normal)
        for tensor, array in zip(operator.inputs, site.operands[:count], strict=False)
    ]
    if not operator.attrs.get("local_bound", True):
        inputs = 2 if name == "FFT2D" else 1
        operands[:inputs] = [np.full(site.x.shape, np.max(operands[:inputs]))] * inputs
    if name.endswith("FFT2D"):
        # Each coefficient is taken as 1: their true magnitudes would cost a transform in quadratic time.
        return sum(operands, np.zeros(())).sum((1, 2), keepdims=True), count * prod(site.x.shape[1:]), False
    magnitudes = site.compute([*operands, *site.operands[count:]])
    if "CONV" in name:
        weights = operands[1]
        weights = (
            weights.reshape(-1, prod(weights.shape[2:])).T
            if name.startswith("DEPTHWISE")
            else weights.reshape(len(weights), -1)
        )
        # A device may multiply the padding's zeros by an infinite weight.
        return (
            np.where(np.isfinite(weights).all(1), magnitudes, np.nan),
            weights.shape[1],
            bool(site.operands[2].any()),
        )
    if name.startswith("AVG_POOL2D"):
        return magnitudes, prod(operator.attrs.get("kernel") or site.operands[3].tolist()), False
    return magnitudes, site.x.shape[operator.attrs.get("axis", -1)], False


def _judge_inexact_rescale(operator: Operator, operands: Sequence[Array], result: Array) -> Verdict:
    def read(array: Array, side: str) -> Array:
        return as_unsigned(array) if operator.attrs[f"{side}_unsigned"] else array.view(f"i{array.itemsize}")

    x, multiplier, shift, input_zp, output_zp = operands
    zero = read(output_zp, "output").item()
    scaled = (read(x, "input").astype(np.float64) - read(input_zp, "input").item()) * np.squeeze(
        multiplier * np.exp2(-shift.astype(np.float64))
    )
    bound = 0.5 + (3 * np.abs(scaled) + np.abs(scaled + zero)) * 2.0**-24
    limits = integer_range(operator.outputs[0].element, operator.attrs["output_unsigned"])
    low, high = (
        np.clip(np.ceil(scaled + zero - bound), *limits),
        np.clip(np.floor(scaled + zero + bound), *limits),
    )
    actual = read(result, "output")
    return make_verdict(
        "inexact rounding", (actual >= low) & (actual <= high), np.clip(scaled + zero, *limits), actual
    )


_EXACT: _Rule = ("exact", _exact)
_RULES: dict[str, _Rule] = {
    **dict.fromkeys(("ARGMAX", "ARGMIN", "EQUAL", "GREATER", "GREATER_EQUAL"), _EXACT),
    **dict.fromkeys(
        (
            "ABS",
            "NEGATE",
            "CLAMP",
            "MAXIMUM",
            "MINIMUM",
            "REDUCE_MAX",
            "REDUCE_MIN",
            "MAX_POOL2D",
            "MAX_POOL2D_ADAPTIVE",
        ),
        _ulps(0),
    ),
    **dict.fromkeys(("ADD", "SUB", "MUL", "CEIL", "FLOOR"), _ulps(0.5)),
    "RECIPROCAL": _ulps(1),
    "RSQRT": _ulps(2),
    "ERF": _ulps(5),
    "SIGMOID": _absolute(lambda site: site.bound(site.reference, 2 * (1 + np.abs(site.x)))),
    "TANH": _absolute(lambda site: site.bound(site.reference, 4 * _exp_ulps(site, site.x), 0.5)),
    "EXP": _absolute(lambda site: site.bound(site.reference, _exp_ulps(site, site.x))),
    "LOG": _absolute(lambda site: site.bound(site.reference, 5, 0.5)),
    "COS": _absolute(lambda site: site.bound(1 + np.abs(site.x), 1, divisor=2)),
    "SIN": _absolute(
        lambda site: np.maximum(
            site.bound(site.x, 2, divisor=2), pi * float_format(site.element).smallest_normal
        )
    ),
    "POW": _absolute(_pow_bound),
    "REDUCE_PRODUCT": _absolute(_product_bound),
    "RESIZE": _absolute(_resize_bound),
    "CAST": ("cast rounding", _cast),
    **dict.fromkeys(
        (
            "CONV2D",
            "CONV3D",
            "DEPTHWISE_CONV2D",
            "TRANSPOSE_CONV2D",
            "MATMUL",
            "MATMUL_T",
            "AVG_POOL2D",
            "AVG_POOL2D_ADAPTIVE",
            "REDUCE_SUM",
            "FFT2D",
            "RFFT2D",
        ),
        ("dot product", _dot_product),
    ),
}
