"""From a float model to a quantized package, or to the quantized source model."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from tosa_deploy.device.base import Device
from tosa_deploy.device.registry import open_device
from tosa_deploy.errors import Error, UsageError
from tosa_deploy.evaluation.assessment import Assessment, Trial, require_share
from tosa_deploy.evaluation.feeding import Reading
from tosa_deploy.files import PathLike, write_file
from tosa_deploy.importers.source_link import SourceLink
from tosa_deploy.jobs.arguments import RunOptions, TargetLike, Tensors, as_model, require_output_path
from tosa_deploy.jobs.evaluate import EvaluateResult, LabelsLike, assess_on, data_set
from tosa_deploy.jobs.pack import pack
from tosa_deploy.jobs.results import PackResult
from tosa_deploy.model_file import ModelFile, model_name, open_content
from tosa_deploy.model_options import ModelOptions, in_own_names, split_options
from tosa_deploy.quantizers.driver import quantizable_source, quantized_content
from tosa_deploy.report.document import Document
from tosa_deploy.spec.cores import CORES, Optimize
from tosa_deploy.spec.target import Target
from tosa_deploy.wording import listed

log = logging.getLogger(__name__)

_ACTIVATION_BITS = {"int8": 8, "int16": 16}
_GOLDEN_INVOCATIONS = 4
_OPERATORS_SHOWN = 8
_USUAL_BOARD = "qemu:cortex-m4"


class QuantizeResult(EvaluateResult):
    """The float model's figures, with the quantized model's in `other`."""

    def __init__(
        self,
        assessment: Assessment,
        min_accuracy: float | None,
        content: bytes,
        package: PackResult | None,
        paths: Sequence[Path],
    ) -> None:
        super().__init__(assessment, None, min_accuracy)
        self.content: bytes = content
        self.package: PackResult | None = package
        self.paths: list[Path] = list(paths)

    def document(self) -> Document:
        document = super().document()
        assert document.verdict
        ending = f"; wrote {self.paths[0]}" if self.paths else ""
        verdict = replace(document.verdict, text=document.verdict.text + ending)
        return replace(document, verdict=verdict, data={**document.data, "written": [*map(str, self.paths)]})


def quantize(
    model: PathLike,
    output: PathLike | None = None,
    target: TargetLike | None = None,
    *,
    inputs: Tensors,
    activations: str = "int8",
    float_io: bool = False,
    keep_float: Sequence[str] = (),
    labels: LabelsLike | None = None,
    device: str | Device | None = None,
    task: str | None = None,
    classes: Sequence[str] = (),
    min_accuracy: float | None = None,
    stream: bool | None = None,
    raw_type: str | None = None,
    optimize: Optimize | None = None,
    vela_options: Sequence[str] = (),
    source_check: bool = True,
    **options: Unpack[RunOptions],
) -> QuantizeResult:
    """Quantize a float .onnx or .tflite model with the ranges that it has on `inputs`, and compare the two.

    `output` is a package, unless it has the model's own suffix. Below `min_accuracy`, nothing is written.
    """
    for_model, for_device = split_options(options)
    if (bits := _ACTIVATION_BITS.get(str(activations).lower())) is None:
        raise UsageError(f"activations cannot be '{activations}'; choose from {', '.join(_ACTIVATION_BITS)}")
    require_share(min_accuracy)
    data = data_set(inputs, labels, Reading(False, raw_type), task, classes, stream)
    original = as_model(model, **for_model)
    link = quantizable_source(original.runnable)
    is_package = _is_package(output, link)
    if not is_package and (vela_options or not source_check):
        option = "--vela-option" if vela_options else "--no-source-check"
        raise UsageError(f"{option} is only for a package, and {output} is the quantized model")
    original.protect(output)
    resolved, alone = original.target(target, to_pack=True), data.bind([original])
    if min_accuracy is not None:
        alone.require_classes()

    names = [keep_float] if isinstance(keep_float, str) else list(keep_float)
    content = quantized_content(original.runnable, alone.feeds[0], alone.stream, bits, float_io, names)
    name = f"{model_name(original.path)}_{activations}" if output is None else os.fspath(output)
    quantized = open_content(name, content, **_still_needed(for_model, link))
    if link.imported.format == "tflite":  # The ONNX importer says so itself.
        _note_floats(quantized)
    # The samples are real values, whatever their type: the float model took them as they are.
    trial = replace(data, reading=Reading(True, raw_type)).bind([original, quantized])
    package = None
    if is_package:
        goldens = {key: one[:_GOLDEN_INVOCATIONS] for key, one in trial.feeds[1].consecutive().items()}
        package = pack(
            quantized,
            None,
            resolved,
            inputs=goldens,
            optimize=optimize,
            vela_options=vela_options,
            source_check=source_check,
        )
        trial = replace(trial, files=[original, replace(quantized, package=package.file.package)])
    assessment = assess_on(trial, "sim" if device is None else device, resolved, optimize, for_device, target)
    if device is None:
        assessment = _with_costs(assessment, trial, resolved, optimize)
    paths = [Path(output)] if output is not None and assessment.reaches(min_accuracy) else []
    for path in paths:
        write_file(path, package.content if package else content)
    return QuantizeResult(assessment, min_accuracy, content, package, paths)


def _is_package(output: PathLike | None, link: SourceLink) -> bool:
    require_output_path(output)
    suffix, own = Path(output or "").suffix.lower(), f".{link.imported.format}"
    if suffix != own and suffix in (".onnx", ".tflite", ".tosa", ".mlir", ".c", ".h"):
        raise UsageError(
            f"{output}: quantize writes a package or {own}, from which `convert` or `pack` can go on"
        )
    return suffix != own


def _note_floats(file: ModelFile) -> None:
    graph = file.runnable
    floats = {
        one.name for operator in graph.main.operators for one in operator.outputs if one.element.is_float
    }
    counterparts = file.imported.counterparts if file.imported else ()
    left = [one.operator for one in counterparts if one.name in floats and "QUANTIZE" not in one.operator]
    if left := list(dict.fromkeys(left)):
        log.info("%s: these stay in float: %s", file.path, listed(left, _OPERATORS_SHOWN))


def _still_needed(options: ModelOptions, link: SourceLink) -> ModelOptions:
    """The quantized file has lost its fixed inputs, and so names are safer than places."""
    own, graph = in_own_names(options), link.imported.graph
    inputs, outputs = (
        dict(zip(names, tensors, strict=True))
        for names, tensors in ((link.inputs, graph.inputs), (link.outputs, graph.outputs))
    )
    return {
        **own,
        "fix": None,
        "shapes": {one.name: one.shape for one in graph.inputs} if own.get("shapes") else None,
        "state_pairs": {inputs[pair.input.name].name: outputs[pair.output.name].name for pair in link.pairs},
    }


def _with_costs(
    assessment: Assessment, trial: Trial, target: Target, optimize: Optimize | None
) -> Assessment:
    """Counted on an emulated board with the target's core, where this machine can run one."""
    board = (CORES[target.core].board if target.core else None) or _USUAL_BOARD
    try:
        with open_device(board) as device:
            for index in (1, 0):  # The float model may be too large for the board.
                file = replace(trial.files[index], package=None)
                assessment.models[index].costs.update(trial.measure(index, file.load_on(device, optimize)))
                assessment = replace(assessment, cost_device=board)
    except Error as error:
        log.info("not every cost was measured on %s: %s", board, str(error).splitlines()[0])
    return assessment
