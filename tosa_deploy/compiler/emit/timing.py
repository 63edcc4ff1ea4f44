"""Rough cycles of a program, from its sizes alone. `profile` traces the instructions, and comes closer.

The rates are fitted to what `profile` estimates for each kernel. `python -m benchmarks audit` checks them.
"""

from collections.abc import Sequence
from typing import NamedTuple

from tosa_deploy.compiler import abi
from tosa_deploy.compiler.program import Program, Work


class NoEstimateError(Exception):
    """Its text says why."""


class Rate(NamedTuple):
    """The cycles for each of the things that a `Work` counts."""

    product: float = 0
    element: float = 0
    run: float = 0


_CORES = ("cortex-m4", "cortex-m0plus")
_CALL = (300, 500)
_TYPICAL = Rate(3, 25)
_BY_NAME = {
    "copy": (Rate(0, 0.7, 9), Rate(0, 1.8, 29)),
    "gather scatter": (Rate(0, 8), Rate(0, 13)),
    "require_written": (Rate(), Rate()),
    "resize_nearest": (Rate(0, 2), Rate(0, 3.5)),
    "table_int8": (Rate(0, 6), Rate(0, 8.5)),
    "table_int16 fused_sigmoid": (Rate(0, 38), Rate(0, 62)),
    "rescale mul_int": (Rate(0, 25), Rate(0, 105)),
    "exp log sin cos erf rsqrt": (Rate(0, 95), Rate(0, 2900)),
    "sigmoid tanh": (Rate(0, 62), Rate(0, 2900)),
    "reciprocal": (Rate(0, 23), Rate(0, 470)),
    "convolve_int": (Rate(6.8, 280), Rate(10, 500)),
    "convolve_float": (Rate(4.4, 115), Rate(200, 200)),
    "fp32_convolution fp32_matmul": (Rate(3.2, 25), Rate(225)),
    "fp32_dense": (Rate(3.25, 10), Rate(225)),
    "fp32_depthwise": (Rate(7.5), Rate(200)),
    "hybrid_convolution hybrid_depthwise": (Rate(4.3, 17), Rate(200)),
    "hybrid_dense": (Rate(2.8, 40), Rate(25, 400)),
    "float_pool": (Rate(3, 45), Rate(85, 35)),
    "float_binary": (Rate(0, 8), Rate(0, 120)),
    "scalar_convolution": (Rate(3, 40), Rate(5.1, 140)),
    "scalar_depthwise": (Rate(6, 40), Rate(9.8, 140)),
    "fused_convolution": (Rate(4, 40), Rate(7.8, 170)),
    "fused_depthwise": (Rate(9, 40), Rate(14, 170)),
    "fused_matmul": (Rate(5, 40), Rate(9, 100)),
    "fused_products": (Rate(5.7, 26), Rate(9.2, 47)),
    "fused_pool": (Rate(6, 30), Rate(10, 70)),
    "fused_spread": (Rate(0, 6), Rate(0, 9)),
    "fused_binary": (Rate(0, 50), Rate(0, 190)),
    "fused_linear_add": (Rate(0, 13), Rate(0, 30)),
    "fused_sum": (Rate(0, 40, 5), Rate(0, 100, 9)),
    "fused_softmax fused_long_softmax": (Rate(0, 42), Rate(0, 130)),
    "fused_quantize fused_exact_quantize": (Rate(0, 21), Rate(0, 280)),
    "fused_dequantize": (Rate(0, 16), Rate(0, 340)),
    "fused_truncate": (Rate(0, 16), Rate(0, 97)),
    # No Cortex-M0+ runs these. The other DSP kernels work out their own cycles.
    "dsp_binary": (Rate(0, 26), Rate()),
    "dsp_matmul": (Rate(2.8, 49), Rate()),
    "dsp_pool": (Rate(3, 4), Rate()),
    "dsp_products": (Rate(1.4, 31), Rate()),
}
_RATES = {abi.KERNELS[name]: rates for names, rates in _BY_NAME.items() for name in names.split()}
_INTEGER_MAP, _FLOAT_MAP = (Rate(0, 14), Rate(0, 18)), (Rate(0, 14), Rate(0, 130))
_INTEGER_FOLD, _FLOAT_FOLD = (Rate(0, 60, 24), Rate(0, 90, 33)), (Rate(0, 60, 35), Rate(0, 90, 110))


def estimate_cycles(program: Program, core: str | None) -> int:
    """With no flash wait states."""
    if core not in _CORES:
        raise NoEstimateError(f"cycles are known only for {' and '.join(_CORES)}")
    total, column = 0.0, _CORES.index(core)
    for work in (work for step in program.steps for work in step.work):
        if work.kernel.name == "jump":
            raise NoEstimateError("it has a loop or a branch, so its time depends on the inputs")
        if (cycles := _cycles(work, column)) is None:
            raise NoEstimateError(f"the cycles of the kernel {work.kernel.name} are not known")
        total += cycles
    return round(total)


def shares(calls: Sequence[Work]) -> list[float]:
    """Roughly what part of their joint cost each call has, on any core."""
    weights = [_cycles(work, 0) or _at_rate(work, _TYPICAL, 0) for work in calls]
    total = sum(weights)
    return [weight / total for weight in weights]


def has_rate(work: Work) -> bool:
    return _cycles(work, 0) is not None


def _cycles(work: Work, column: int) -> float | None:
    if work.cycles is not None:
        return work.cycles + _CALL[column]
    kernel, is_float = work.kernel, work.kernel.name.endswith(("float", "to_int", "ceil", "floor", "product"))
    if kernel in _RATES:
        rates = _RATES[kernel]
    elif kernel.params is abi.MAP and kernel.name != "pow":
        rates = _FLOAT_MAP if is_float else _INTEGER_MAP
    elif kernel.params is abi.FOLD:
        rates = _FLOAT_FOLD if is_float else _INTEGER_FOLD
    else:
        return None
    return _at_rate(work, rates[column], column)


def _at_rate(work: Work, rate: Rate, column: int) -> float:
    return _CALL[column] + rate.product * work.products + rate.element * work.elements + rate.run * work.runs
