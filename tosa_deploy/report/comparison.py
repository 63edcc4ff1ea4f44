"""A device's results against the expected ones."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict

from tosa_deploy.comparator.caveats import Caveat
from tosa_deploy.comparator.comparison import Comparison, TensorCheck
from tosa_deploy.comparator.layers import Layer
from tosa_deploy.comparator.verdict import Difference, Verdict
from tosa_deploy.graph import Operator
from tosa_deploy.regression.failures import Explanation
from tosa_deploy.report.document import (
    Case,
    Cell,
    Details,
    Document,
    Facts,
    Heading,
    Json,
    Mark,
    Note,
    Part,
    Table,
    counted,
    verdict_mark,
)
from tosa_deploy.report.error_charts import drift_picture, mismatch_pictures
from tosa_deploy.report.steps import operator_names, short_place

_REFERENCES_SHOWN = 4


def comparison_document(
    model: str, comparison: Comparison, explanation: Explanation | None = None
) -> Document:
    explanation = explanation or Explanation()
    subject, caveats = f"{model} on {comparison.device}", caveats_text(comparison.caveats)
    wrong = sum(not check.passed for check in comparison.checks)
    tensors = counted(len(comparison.checks), "tensor")
    invocations = counted(len(comparison.vectors.inputs), "invocation")
    if wrong:
        summary = f"{subject}: {wrong} of {tensors} wrong over {invocations}"
    elif not comparison.passed:
        summary = f"{subject}: {caveats}"
    else:
        summary = (
            f"{subject}: {tensors} right over {invocations}, against {references_text(comparison.checks)}"
        )
        summary += f"; but {caveats}" if caveats else ""
    cases = [
        Case(subject, f"{check.role} {check.name}", "passed" if check.passed else "failure", _mismatch(check))
        for check in comparison.checks
    ]
    if comparison.agrees and not comparison.proven:
        cases.append(Case(subject, "proof", "skipped" if comparison.passed else "failure", caveats))
    data: Json = {"model": model, "device": comparison.device, **comparison_data(comparison, explanation)}
    parts = list(comparison_parts(comparison, explanation))
    title = f"Comparison of {subject}"
    return Document(
        title, parts, data, Note(summary, verdict_mark(comparison.passed, comparison.proven)), cases
    )


def references_text(checks: Iterable[TensorCheck]) -> str:
    """What the tensors were held against."""
    *others, last = dict.fromkeys(check.against for check in checks)
    if len(others) >= _REFERENCES_SHOWN:
        others, last = others[: _REFERENCES_SHOWN - 1], f"{len(others) + 2 - _REFERENCES_SHOWN} more"
    return f"{', '.join(others)} and {last}" if others else last


def caveats_text(caveats: Iterable[Caveat]) -> str:
    return "; ".join(dict.fromkeys(caveat.message for caveat in caveats))


def comparison_data(comparison: Comparison, explanation: Explanation) -> Json:
    tensors = [
        {
            "role": check.role,
            "name": check.name,
            "against": check.against,
            "invocation": check.invocation,
            "wrong_invocations": check.wrong_invocations,
            **_verdict_data(check.verdict),
        }
        for check in comparison.checks
    ]
    wrong, reproducer = explanation.layers and explanation.layers.first_wrong, None
    if explanation.folder:
        reproducer = {"folder": str(explanation.folder), "command": explanation.command}
    return {
        "ok": comparison.passed,
        "proven": comparison.proven,
        "caveats": list(map(asdict, comparison.caveats)),
        "invocations": len(comparison.vectors.inputs),
        "tensors": tensors,
        "first_wrong_layer": _layer_data(wrong, explanation.culprits(wrong)) if wrong else None,
        "first_wrong_source_operator": explanation.source_operator(comparison),
        "reproducer": reproducer,
    }


def comparison_parts(comparison: Comparison, explanation: Explanation) -> Iterator[Part]:
    yield Table(
        ("", "tensor", "", "against", "rule", "max error"), [_check_row(check) for check in comparison.checks]
    )
    yield from mismatch_parts(comparison, explanation)
    yield from mismatch_pictures(comparison)
    if explanation.layers and (layers := explanation.layers.layers):
        if picture := drift_picture(layers):
            yield picture
        columns = ("step", "operators", "", "rule", "wrong", "max error", "drift", "source")
        yield Details("Error by layer", [Table(columns, [_layer_row(layer) for layer in layers])])


def mismatch_parts(comparison: Comparison, explanation: Explanation) -> Iterator[Part]:
    if comparison.agrees:
        return
    yield from (Note(_mismatch(check)) for check in comparison.checks if not check.passed)
    if difference := comparison.source_difference:
        yield Heading(f"First source operator that differs, in invocation {difference.invocation}")
        facts = [("operator", difference.operator), ("result", f"'{difference.tensor}'")]
        yield Facts([*facts, ("error", _statistics(difference.verdict))])
    if explanation.layers and (wrong := explanation.layers.first_wrong):
        source = None if difference else explanation.source_operator(comparison)
        operators = explanation.culprits(wrong)
        yield Heading(f"First wrong layer, in invocation {comparison.first_wrong_invocation}")
        part = []
        if wrong.npu_part is not None:
            part = [("first wrong part", f"NPU part {wrong.npu_part}, of {len(wrong.operators):,} operators")]
            operators = (
                operators if explanation.reproducer else [*dict.fromkeys((operators[0], operators[-1]))]
            )
        yield Facts(
            [
                *part,
                *((operator.name, str(operator.location)) for operator in operators),
                *([("in the source", source)] if source else ()),
                ("result", f"'{wrong.tensor.name}' {wrong.tensor.type_text}, at step {wrong.step}"),
                ("error", _statistics(wrong.verdict)),
            ]
        )
    elif difference:
        yield Note("The simulator gives that from the source's own operands, so the import is what differs.")
    elif explanation.layers:
        yield Note(
            "Layer by layer, the device agrees with the simulator. So the expected values are wrong,\n"
            "or small errors add up past the tolerance, or the fault is in keeping state or is intermittent."
        )
    if explanation.command:
        yield Note(f"To reproduce it: {explanation.command}")


def _mismatch(check: TensorCheck) -> str:
    others = f" and {check.wrong_invocations - 1:,} more" if check.wrong_invocations > 1 else ""
    return (
        f"{check.role} '{check.name}' differs from {check.against} in invocation {check.invocation}{others}: "
        f"{_statistics(check.verdict)}"
    )


def _statistics(verdict: Verdict) -> str:
    text = f"{verdict.wrong:,} of {counted(verdict.total, 'element')} wrong ({verdict.rule})"
    if verdict.first and verdict.worst:
        text += f"; first at {verdict.first}"
        if verdict.worst.index != verdict.first.index:
            text += f"; worst at {verdict.worst}"
        if not verdict.is_unbounded:
            text += f"; max error {verdict.max_error:.4g}, mean {verdict.mean_error:.4g}"
    return text


def _error_text(verdict: Verdict, largest: float) -> str:
    if not verdict.passed and not verdict.worst:  # it has no value
        return ""
    return "not finite" if verdict.is_unbounded else f"{largest:.3g}"


def _mark(verdict: Verdict) -> Mark:
    return Mark("ok", "good") if verdict.passed else Mark("wrong", "bad")


def _check_row(check: TensorCheck) -> list[Cell]:
    verdict, error = check.verdict, _error_text(check.verdict, check.largest_error)
    return [check.role, check.name, _mark(verdict), check.against, verdict.rule, error]


def _layer_row(layer: Layer) -> list[Cell]:
    verdict, names = layer.verdict, operator_names(layer.operators)
    errors = (_error_text(verdict, verdict.max_error), f"{layer.drift:.3g}")
    return [
        layer.step,
        names,
        _mark(verdict),
        verdict.rule,
        verdict.wrong,
        *errors,
        short_place(layer.operators),
    ]


def _layer_data(layer: Layer, operators: Sequence[Operator]) -> Json:
    return {
        "step": layer.step,
        "npu_part": layer.npu_part,
        "operators": [{"name": operator.name, "location": str(operator.location)} for operator in operators],
        "tensor": layer.tensor.name,
        **_verdict_data(layer.verdict),
    }


def _verdict_data(verdict: Verdict) -> Json:
    return {
        "ok": verdict.passed,
        "rule": verdict.rule,
        "wrong_elements": verdict.wrong,
        "elements": verdict.total,
        "first": _difference_data(verdict.first),
        "worst": _difference_data(verdict.worst),
        "max_error": verdict.max_error,
        "mean_error": verdict.mean_error,
    }


def _difference_data(difference: Difference | None) -> Json | None:
    if difference is None:
        return None
    # JSON has no NaN or infinity.
    expected, actual = (
        one if math.isfinite(one) else str(one) for one in (difference.expected, difference.actual)
    )
    return {"index": list(difference.index), "expected": expected, "actual": actual}
