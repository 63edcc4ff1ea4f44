"""The rule for every result that is a sum of products."""

from math import ceil, prod, sqrt

import numpy as np

from tosa_deploy.comparator.precision.data_sets import is_balanced_data_set
from tosa_deploy.comparator.precision.fourier import fourier_magnitudes
from tosa_deploy.comparator.precision.reference import ResultSite
from tosa_deploy.graph import Tensor
from tosa_deploy.sim.numerics import float_format, widen
from tosa_deploy.spec.elements import Array, Element

DOT_PRODUCTS = {
    **dict.fromkeys(("AVG_POOL2D", "AVG_POOL2D_ADAPTIVE", "REDUCE_SUM", "RFFT2D"), (0,)),
    **dict.fromkeys(("CONV2D", "CONV3D", "DEPTHWISE_CONV2D", "TRANSPOSE_CONV2D"), (0, 1)),
    **dict.fromkeys(("MATMUL", "MATMUL_T", "FFT2D"), (0, 1)),
    **dict.fromkeys(("CONV2D_BLOCK_SCALED", "MATMUL_T_BLOCK_SCALED"), (0, 2)),
}
"""The positions of the operands that hold each operator's factors."""

_MIN_DOT_PRODUCTS = 1000
"""The specification's data sets give at least this many results, so that their sum means something."""

_COARSE_TERMS, _COARSE_BITS = 64, 10
"""TOSA 1.1 lets a device sum this many products of narrow types with this many bits less than fp32 has."""


def dot_product(site: ResultSite, actual: Array) -> Array:
    form, magnitudes = float_format(site.element), _magnitudes(site)
    limit, variance = _limits(site)
    half_ulp = 2.0 ** (-1 - form.fraction_bits)
    # Where the sum of magnitudes may overflow, any result is allowed.
    is_open = ~(magnitudes * (1 + limit * half_ulp) <= form.largest)
    is_nan = np.isnan(site.reference)
    errors = (actual - site.reference) / np.maximum(magnitudes * half_ulp, form.smallest_normal)
    errors = np.where(is_open | is_nan, 0, errors)
    acceptable = np.where(is_nan, np.isnan(actual), np.abs(errors) <= limit)
    if not acceptable.all():
        return acceptable
    if np.mean(errors**2) > variance:
        return np.asarray(errors**2 <= variance)
    is_biased = errors.size >= _MIN_DOT_PRODUCTS and abs(errors.sum()) > sqrt(10 * variance * errors.size)
    if is_biased and is_balanced_data_set(site.x):
        return np.asarray(errors * errors.sum() <= 0)  # Those that lean with the sum are to blame.
    return acceptable


def _limits(site: ResultSite) -> tuple[float, float]:
    """The specification's ABS_BOUND and VARIANCE_ERROR_BOUND."""
    operator = site.operator
    sums_in_fp32 = operator.name == "REDUCE_SUM" and site.element is Element.BF16
    accumulator = operator.attrs.get("acc_type", Element.FP32 if sums_in_fp32 else site.element)
    spare_bits = float_format(accumulator).fraction_bits - float_format(site.element).fraction_bits
    has_bias = any(site.operands[position].any() for position in _bias(site))
    roundings = ceil(_length(site) / 2 ** (spare_bits / 2)) + has_bias
    is_narrow = all(operator.inputs[position].element.bits <= 8 for position in DOT_PRODUCTS[operator.name])
    coarse = min(roundings, _COARSE_TERMS) if is_narrow and accumulator is Element.FP32 else 0
    return 2 * max(roundings, coarse << _COARSE_BITS), 1.6 * max(roundings, coarse << 2 * _COARSE_BITS)


def _bias(site: ResultSite) -> tuple[int, ...]:
    """Its position, if there is one."""
    name = site.operator.name
    return (4,) if name == "CONV2D_BLOCK_SCALED" else (2,) if "CONV" in name else ()


def _length(site: ResultSite) -> int:
    """The number of terms."""
    name, attrs = site.operator.name, site.operator.attrs
    if "CONV" in name:
        return len(_by_channel(site, site.operands[DOT_PRODUCTS[name][1]])[0])
    if name.endswith("FFT2D"):
        return len(DOT_PRODUCTS[name]) * prod(site.x.shape[1:])
    if name.startswith("AVG_POOL2D"):
        return int(prod(attrs.get("kernel") or site.operands[3].tolist()))
    return int(site.x.shape[attrs.get("axis", -1)])


def _by_channel(site: ResultSite, weights: Array) -> Array:
    """A row of weights for each output channel."""
    if site.operator.name == "DEPTHWISE_CONV2D":
        return weights.reshape(-1, prod(weights.shape[2:])).T
    return weights.reshape(len(weights), -1)


def _magnitudes(site: ResultSite) -> Array:
    """Each result's sum of its terms' magnitudes."""
    operator, operands = site.operator, list(site.operands)
    factors = DOT_PRODUCTS[operator.name]
    for position in (*factors, *_bias(site)):
        operands[position] = _magnitude(operator.inputs[position], site.stored[position])
    if not operator.attrs.get("local_bound", True):
        count = 2 if operator.name == "FFT2D" else 1
        operands[:count] = [np.full(site.x.shape, np.max(operands[:count]))] * count
    if operator.name.endswith("FFT2D"):
        return fourier_magnitudes(operands, site.position)
    magnitudes = site.compute(operands)
    if "CONV" in operator.name:  # A device may multiply the padding's zeros by an infinite weight.
        for weights in operands[factors[1] : _bias(site)[0]]:
            magnitudes = np.where(np.isfinite(_by_channel(site, weights)).all(1), magnitudes, np.nan)
    return magnitudes


def _magnitude(tensor: Tensor, stored: Array) -> Array:
    """No value counts for less than its type's smallest normal number; if block-scaled, fp32's."""
    least = float_format(Element.FP32 if tensor.scaling else tensor.element).smallest_normal
    return np.asarray(np.maximum(np.abs(widen(stored)), least))
