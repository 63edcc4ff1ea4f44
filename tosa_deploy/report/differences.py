"""How a second model differs from a first."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, fields

import numpy as np

from tosa_deploy.evaluation.assessment import Assessment
from tosa_deploy.evaluation.changes import Agreement
from tosa_deploy.evaluation.layer_errors import LayerError
from tosa_deploy.evaluation.scores import Classification, Errors
from tosa_deploy.report.charts import Box, chart
from tosa_deploy.report.document import Cell, Details, Heading, Json, Note, Part, Picture, Table, counted
from tosa_deploy.report.steps import operator_names, short_place

_COST_TITLES = {
    "arena_bytes": "RAM (arena bytes)",
    "program_bytes": "flash (program bytes)",
    "macs": "MACs",
    "npu_cycles": "NPU cycles (Vela's estimate)",
}
_WORST_SHOWN = 5
_LEAST_ERROR = 1e-5
"""A smaller error may be only the rounding of floats."""


def snr_text(decibels: float) -> str:
    return "exact" if decibels == math.inf else f"{decibels:.1f} dB"


def errors_data(errors: Errors | None) -> Json:
    """JSON has no NaN or infinity, so those are null."""
    values = asdict(errors) if errors else {one.name: math.nan for one in fields(Errors)}
    return {name: value if math.isfinite(value) else None for name, value in values.items()}


def change_data(assessment: Assessment) -> Json:
    flips = _flips(assessment)
    return {
        "agreement": [
            {"output": one.name, "same_class": one.same_class, **errors_data(one.errors)}
            for one in assessment.agreements
        ],
        "newly_wrong": flips and flips[0],
        "newly_right": flips and flips[1],
        "interface_changes": list(map(asdict, assessment.interface)),
        "cost_device": assessment.cost_device,
        "layers": [
            {
                "tensor": one.tensor.name,
                "source": one.operators[-1].location.origin,
                "operators": [operator.name for operator in one.operators],
                "error": one.error,
                "added": one.added,
                "scale_fitted": one.is_fitted,
            }
            for one in assessment.layers
        ],
    }


def change_parts(assessment: Assessment, names: Sequence[str]) -> Iterator[Part]:
    yield Heading(f"The outputs of {names[1]} against those of {names[0]}")
    columns = ("output", "same class", "RMSE", "max error", "SNR")
    yield Table(columns, [_agreement_row(one) for one in assessment.agreements], right_from=1)
    if not assessment.agreements:
        yield Note("No two outputs have the same size.")
    if flips := _flips(assessment):
        yield Note(f"{counted(flips[0], 'answer')} became wrong, and {flips[1]:,} became right.")
    yield Heading("Interface")
    rows = [(one.role, one.before or "none", one.after or "none") for one in assessment.interface]
    yield Table(("", *names), rows) if rows else Note("The inputs, outputs and variables are the same.")
    yield Heading("Size and cost")
    yield Table(("", *names, "change"), list(_cost_rows(assessment)), right_from=1)
    if not assessment.cost_device:
        yield Note("With a board as the --device, such as qemu:cortex-m4, the cost is measured too.")
    yield Heading("Where the error grows")
    yield from _layer_parts(assessment.layers)


def agreement_text(assessment: Assessment, names: Sequence[str]) -> str | None:
    """For the output that agrees least."""
    ratios = [one.errors.snr_db for one in assessment.agreements if one.errors]
    if not ratios:
        return None
    worst = float(np.min(ratios))
    return f"{names[1]} against {names[0]}: " + (
        "the same outputs" if worst == math.inf else f"SNR {worst:.1f} dB"
    )


def _flips(assessment: Assessment) -> tuple[int, int] | None:
    scores = [one.score.ranks == 0 for one in assessment.models if isinstance(one.score, Classification)]
    if len(scores) < 2 or scores[0].shape != scores[1].shape:
        return None
    return int(np.count_nonzero(scores[0] & ~scores[1])), int(np.count_nonzero(scores[1] & ~scores[0]))


def _agreement_row(agreement: Agreement) -> list[Cell]:
    errors, same = agreement.errors, "" if agreement.same_class is None else f"{agreement.same_class:.2%}"
    if errors is None:
        return [agreement.name, same, "", "", "needs --scale"]
    return [agreement.name, same, f"{errors.rmse:.4g}", f"{errors.max_error:.4g}", snr_text(errors.snr_db)]


def _cost_rows(assessment: Assessment) -> Iterator[list[Cell]]:
    first, second = (one.costs for one in assessment.models)
    for name in {**first, **second}:
        before, after = first.get(name), second.get(name)
        change = f"{after / before - 1:+.1%}" if before and after is not None else ""
        title = _COST_TITLES.get(name) or f"{name.replace('_', ' ')} on {assessment.cost_device}"
        yield [title, "" if before is None else before, "" if after is None else after, change]


def _layer_parts(layers: Sequence[LayerError]) -> Iterator[Part]:
    growing = sorted((one for one in layers if one.added > _LEAST_ERROR), key=lambda one: -one.added)
    if not growing:
        yield Note(
            f"Nowhere, in {counted(len(layers), 'layer')}." if layers else "No tensors could be matched."
        )
        return
    worst, columns = growing[:_WORST_SHOWN], ("layer", "source", "operators", "error", "added here")
    cells: dict[int, list[Cell]] = {
        id(one): [
            index,
            short_place(one.operators[-1:]) or one.tensor.name,
            operator_names(one.operators),
            f"{one.error:.2%}",
            f"{one.added:+.2%}",
        ]
        for index, one in enumerate(layers)
    }
    yield Table(columns, [cells[id(one)] for one in worst], right_from=3)
    yield Note(
        f"Of {counted(len(layers), 'matched layer')}, these add most."
        " An error is RMS, as a share of the RMS value."
    )
    boxes = [
        Box(index, index, 0, 100 * one.error, f"{cells[id(one)][1]}: {one.error:.2%}", bad=one in worst)
        for index, one in enumerate(layers)
    ]
    caption = "The error after each layer, in percent. The red layers add most."
    yield Picture(caption, chart("Error of each layer", boxes, len(layers), "error, %", "layer"))
    yield Details("Every matched layer", [Table(columns, list(cells.values()), right_from=3)])
