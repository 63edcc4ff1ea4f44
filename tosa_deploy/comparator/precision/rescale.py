"""The rule for RESCALE's INEXACT_ROUND, the only one that leaves an integer open."""

from collections.abc import Sequence

import numpy as np

from tosa_deploy.comparator.verdict import Verdict, make_verdict
from tosa_deploy.graph import Operator
from tosa_deploy.sim.numerics import as_unsigned, integer_range
from tosa_deploy.spec.elements import Array


def judge_inexact_rescale(operator: Operator, operands: Sequence[Array], result: Array) -> Verdict:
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
