"""Pictures of how far a device's results are from the expected ones, and of where that arises."""

from collections.abc import Iterator, Sequence

import numpy as np

from tosa_deploy.comparator.comparison import Comparison, TensorCheck
from tosa_deploy.comparator.layers import Layer
from tosa_deploy.report.charts import Box, chart
from tosa_deploy.report.document import Picture, short_name
from tosa_deploy.report.steps import operator_names
from tosa_deploy.spec.elements import Array

_MOST_TENSORS = 4
_MOST_BARS = 250


def mismatch_pictures(comparison: Comparison) -> Iterator[Picture]:
    """For the first wrong tensors whose expected values were given."""
    for check in [one for one in comparison.checks if not one.passed][:_MOST_TENSORS]:
        errors = _errors(comparison, check)
        if check.invocation not in errors or check.verdict.worst is None:
            continue
        subject = f"{check.role} '{short_name(check.name)}' from {check.against}"
        caption = f"The distance of {subject}, in invocation {check.invocation}. Red ones are wrong."
        yield _picture(caption, "element", errors[check.invocation].ravel(), check.verdict.wrong_at)
        if len(errors) > 1:
            largest = np.zeros(max(errors) + 1)
            largest[list(errors)] = [one.max() for one in errors.values()]
            caption = f"The largest distance of {subject}, in each invocation. Red ones are wrong."
            yield _picture(caption, "invocation", largest, check.wrong)


def _errors(comparison: Comparison, check: TensorCheck) -> dict[int, Array]:
    """By invocation. Where only one side is NaN or infinite, so is the error."""
    vectors, results, is_output = comparison.vectors, comparison.results, check.role == "output"
    given, runs = (vectors.outputs, results.outputs) if is_output else (vectors.states, results.states[1:])
    errors = {}
    for index, values in given.values.items() if given else ():
        if check.name in values and check.name in runs[index]:
            expected, actual = (one[check.name].astype(np.float64) for one in (values, runs[index]))
            is_same = (expected == actual) | (np.isnan(expected) & np.isnan(actual))
            with np.errstate(all="ignore"):
                errors[index] = np.where(is_same, 0, np.abs(actual - expected))
    return errors


def _picture(caption: str, across: str, errors: Array, wrong: Sequence[int] | Array) -> Picture:
    each, is_finite = -(-len(errors) // _MOST_BARS), np.isfinite(errors)
    top, red = float(errors[is_finite].max(initial=0)) or 1, set(np.unique(np.asarray(wrong) // each))
    if not is_finite.all():
        top *= 2  # so that they stand above every number
    boxes = []
    for first in range(0, len(errors), each):
        last, error = min(first + each, len(errors)) - 1, float(errors[first : first + each].max())
        label = f"{across} {first}{f' to {last}' if last > first else ''}: {error:.4g}"
        if error:
            height, lines = (error, ()) if error <= top else (top, (str(error),))
            boxes.append(Box(first, last, 0, height, label, bad=first // each in red, lines=lines))
    if each > 1:
        caption += f" Each bar is the largest of {each:,}."
    if not is_finite.all():
        caption += " NaN and infinity are drawn at full height."
    return Picture(caption, chart(f"Error of each {across}", boxes, len(errors), "error", across))


def drift_picture(layers: Sequence[Layer]) -> Picture | None:
    """None if there is nothing to draw."""
    if not any(layer.drift or not layer.verdict.passed for layer in layers):
        return None
    boxes = [
        Box(
            layer.step,
            layer.step,
            0,
            layer.drift,
            f"step {layer.step}, {operator_names(layer.operators)}: {layer.drift:.3g}",
            bad=not layer.verdict.passed,
        )
        for layer in layers
    ]
    caption = (
        "Drift: each step's largest difference from the simulator. A red step is wrong on its own operands."
    )
    return Picture(caption, chart("Error of each step", boxes, max(one.step for one in layers) + 1, "drift"))
