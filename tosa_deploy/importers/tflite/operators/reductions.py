"""Operators that combine the values along axes."""

import numpy as np

from tosa_deploy.importers.lowerings import fixed_point, quantized_arithmetic, quantized_softmax
from tosa_deploy.importers.lowerings.arrays import activations, arithmetic, reductions
from tosa_deploy.importers.lowerings.arrays.dtypes import INT8
from tosa_deploy.importers.lowerings.arrays.value import Value
from tosa_deploy.importers.lowerings.scaling import narrow, widen
from tosa_deploy.importers.lowerings.words import Words
from tosa_deploy.importers.tflite.operators.arithmetic import centred_term, narrowed_sum
from tosa_deploy.importers.tflite.operators.fused import require_no_activation
from tosa_deploy.importers.tflite.operators.table import BOOL, BYTES, FLOAT, NUMBERS, QUANTIZED, WHOLE, lowers
from tosa_deploy.importers.tflite.site import LITERT, Site, dtype_of
from tosa_deploy.spec.elements import Element

_KINDS = {
    "REDUCE_MAX": "MAX",
    "REDUCE_MIN": "MIN",
    "REDUCE_ANY": "MAX",
    "REDUCE_ALL": "MIN",
    "REDUCE_PROD": "PRODUCT",
}
_LEAST_NORM = 1e-6


def _axes(site: Site, x: Value) -> list[int]:
    return sorted({x.axis(axis) for axis in site.integers(1)}) if x.rank else []


def _kept(site: Site, result: Value, axes: list[int]) -> Value:
    return result if site.options["keep_dims"] else result.squeeze(*axes)


@lowers("MEAN SUM", NUMBERS)
def _sum(site: Site) -> Value:
    x, is_mean = site.input(), site.operator.name == "MEAN"
    axes = _axes(site, x)
    if site.source().type not in QUANTIZED:
        return _kept(site, reductions.mean(x, axes) if is_mean else reductions.reduce("SUM", x, axes), axes)
    if not is_mean and site.source().type != "uint8":  # its reference kernel takes the bytes for uint8
        site.misread_by(LITERT, f"a SUM of {x.dtype}")
    total, held = (
        quantized_arithmetic.mean if is_mean else quantized_arithmetic.total,
        list(map(x.order.index, axes)),
    )
    return _kept(
        site, site.mapped(lambda one: total(site.builder, one, held, site.quantization(), site.to)), axes
    )


@lowers("REDUCE_MAX REDUCE_MIN", NUMBERS)
@lowers("REDUCE_ANY REDUCE_ALL", BOOL)
@lowers("REDUCE_PROD", (*FLOAT, *WHOLE))
def _reduce(site: Site) -> Value:
    x = site.input()
    return _kept(site, reductions.reduce(_KINDS[site.operator.name], x, _axes(site, x)), _axes(site, x))


@lowers("ARG_MAX ARG_MIN", (*FLOAT, *QUANTIZED, "int32"))
def _position(site: Site) -> Value:
    x, axis = site.input(), site.integer(1)
    if site.operator.name == "ARG_MIN":
        x = -x if x.is_float else ~x
    if x.is_float:  # TFLite passes over NaN
        x = x.apply("CLAMP", min_val=-np.inf, max_val=np.inf, nan_mode="IGNORE")
    return arithmetic.cast(reductions.argmax(x, axis).squeeze(axis), dtype_of(site.result))


@lowers(
    "CUMSUM", (*FLOAT, "int8", *WHOLE), "Like TFLite Micro, it takes an int8 zero point off once too often."
)
def _running_sum(site: Site) -> Value:
    x = site.input()
    axis, is_quantized = x.axis(site.integer(1)), x.dtype == INT8
    terms = centred_term(site, x) if is_quantized else x
    sums = reductions.cumulative(
        Value.__add__, 0, terms, axis, site.options["exclusive"], site.options["reverse"]
    )
    return narrowed_sum(site, sums) if is_quantized else sums


@lowers("SOFTMAX", (*FLOAT, *QUANTIZED), "Also from int8 to int16.")
def _softmax(site: Site) -> Value:
    x, beta = site.input(), site.options["beta"]
    if x.is_float:
        return activations.softmax(x * beta, -1)
    if site.result.type != "int16":
        site.require_result_like()
    step = site.quantization().scale * beta
    return site.produced(quantized_softmax.softmax(site.builder, x.tensor(), step, site.element))


@lowers("LOG_SOFTMAX", (*FLOAT, "int8"))
def _log_softmax(site: Site) -> Value:
    x = site.input()
    if x.is_float:
        return activations.log_softmax(x, -1)
    return x.like(quantized_softmax.log_softmax(site.builder, x.tensor(), site.quantization().scale))


@lowers("L2_NORMALIZATION", (*FLOAT, *BYTES))
def _normalize(site: Site) -> Value:
    x, builder = site.input(), site.builder
    require_no_activation(site)
    if x.is_float:
        return x * arithmetic.clamp(reductions.reduce("SUM", x * x, [-1]), _LEAST_NORM**2).apply("RSQRT")
    steps = widen(builder, x.tensor(), site.quantization().zero_point)
    squares = Words(builder.op("REDUCE_SUM", (steps * steps).tensor, axis=x.rank - 1), builder)
    multipliers, shifts = fixed_point.inverse_root(squares)
    # The result has 7 bits of fraction. The uint8 kernel shifts by all of them first.
    left = (7 - shifts).at_least(0) if x.dtype == INT8 else (shifts & 0) + 7
    result = fixed_point.divide_by_power((steps << left).times(multipliers), shifts + left - 7)
    return x.like(narrow(result, Element.INT8))
