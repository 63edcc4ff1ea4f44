"""run, compare and profile."""

import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from tosa_deploy import api
from tosa_deploy.checker import obstacles_to_running
from tosa_deploy.cli.common import device_from, model_from, target_flags, target_from
from tosa_deploy.cli.output import Output
from tosa_deploy.comparator import comparison
from tosa_deploy.comparator.inputs import DEFAULT_RANDOM
from tosa_deploy.comparator.tolerance import Tolerance
from tosa_deploy.comparator.vectors import Results, execute
from tosa_deploy.errors import CheckError
from tosa_deploy.files import file_name
from tosa_deploy.formats.tensors import Invocations, write_state, write_tensors
from tosa_deploy.graph import Graph
from tosa_deploy.model_file import ModelFile, model_name
from tosa_deploy.regression.failures import Explanation, explain
from tosa_deploy.regression.stimulus import Stimulus
from tosa_deploy.report import render
from tosa_deploy.report.comparison import comparison_document
from tosa_deploy.report.outputs import outputs_text
from tosa_deploy.report.profile import profile_document


def run(options: Namespace) -> int:
    file = _checked_model(options)
    vectors = _stimulus(options).gather(file, default_random=None)
    with device_from(options, options.device) as device:
        results = execute(file.load_on(device, options.optimize), vectors)
    graph, outputs = file.runnable, Invocations(results.outputs, vectors.stacked)
    if options.output:
        write_tensors(options.output, graph.outputs, outputs, dequantize=options.dequantize)
    else:
        sys.stdout.write(outputs_text(graph.outputs, results.outputs, options.dequantize))
    _save_state(options, graph, results)
    if not options.expected_state:
        return 0
    tolerance = Tolerance(options.atol, options.rtol)
    judged = comparison.judge_run(
        graph, device.name, vectors, results, tolerance, file.optimize(options.optimize), with_outputs=False
    )
    sys.stdout.write(render(comparison_document(file.path, judged), "text"))
    return int(not judged.passed)


def compare(options: Namespace) -> int:
    output, file = Output(options), _checked_model(options)
    vectors = replace(_stimulus(options), expected=options.expected).gather(file, DEFAULT_RANDOM)
    with device_from(options, options.device) as device:
        model = file.load_on(device, options.optimize)
        result = file.compare(
            model, device.name, vectors, Tolerance(options.atol, options.rtol), options.optimize
        )
        _save_state(options, file.runnable, result.results)
        explanation = Explanation()
        if output.has_page or not result.agrees:
            folder = Path(options.failures, file_name(model_name(file.path)), file_name(device.name))
            explanation = explain(result, device, model, file.optimize(options.optimize), folder)
    output.show(comparison_document(file.path, result, explanation))
    return int(not result.passed)


def profile(options: Namespace) -> int:
    output, file = Output(options), _checked_model(options)
    vectors = Stimulus(options.inputs, options.random, options.seed, options.quantize).gather(
        file, default_random=1
    )
    with device_from(options, options.device) as device:
        measured = file.load_on(device, options.optimize).profile(vectors.inputs[0])
    output.show(profile_document(file.path, device.name, measured))
    return 0


def _checked_model(options: Namespace) -> ModelFile:
    """Any legal graph that the device takes may run, unless a target is asked for."""
    file = model_from(options)
    if options.target or target_flags(options):
        report = obstacles_to_running(api.check(file.runnable, target_from(options, file, options.target)))
        if not report.ok:
            raise CheckError(report)
    return file


def _stimulus(options: Namespace) -> Stimulus:
    return Stimulus(
        options.inputs,
        options.random,
        options.seed,
        options.quantize,
        options.state,
        expected_state=options.expected_state,
    )


def _save_state(options: Namespace, graph: Graph, results: Results) -> None:
    if options.save_state:
        write_state(options.save_state, graph.variables, Invocations(results.states[-1:], stacked=False))
