"""Asks a quantizer, in a process of its own: they print, take over logging, and some crash."""

import logging
from collections.abc import Sequence
from contextlib import closing
from importlib import util

import numpy as np

from tosa_deploy.comparator.vectors import Values, set_state
from tosa_deploy.device.simulator import SimulatorModel
from tosa_deploy.device.source.process import ChildProcess
from tosa_deploy.errors import DeviceError, InputError, UsageError
from tosa_deploy.evaluation.feeding import Feed
from tosa_deploy.graph import Graph
from tosa_deploy.graph.macs import operator_macs
from tosa_deploy.importers.source_link import SourceLink
from tosa_deploy.quantizers.request import Request
from tosa_deploy.spec.elements import Element

log = logging.getLogger(__name__)

_QUANTIZERS = {
    "onnx": ("ONNX Runtime's quantizer", "onnxruntime"),
    "tflite": ("ai-edge-quantizer", "ai_edge_quantizer"),
}


def quantizable_source(graph: Graph) -> SourceLink:
    """Refuses what no quantizer takes."""
    name, link = graph.source or "the graph", graph.origin
    if not isinstance(link, SourceLink):
        raise UsageError(f"{name}: only a float .onnx or .tflite model can be quantized, and this is neither")
    if graph.main.name != "main" or link.fixed:
        raise UsageError(f"{name}: only a file's first function can be quantized, with `fix` as it is loaded")
    operators = list(graph.main.walk())
    has_floats = any(tensor.element.is_float for one in operators for tensor in one.outputs)
    if not has_floats or any(
        operator_macs(one) and one.inputs[1].element is Element.INT8 for one in operators
    ):
        raise UsageError(f"{name} is already quantized; give the float model that it was made from")
    title, module = _QUANTIZERS[link.imported.format]
    if util.find_spec(module) is None:
        raise UsageError(f"{name}: this needs {title}: pip install 'tosa-deploy[quantize]'")
    return link


def quantized_content(
    graph: Graph, feed: Feed, stream: bool, bits: int, float_io: bool, keep_float: Sequence[str]
) -> bytes:
    """The source model, quantized."""
    link = quantizable_source(graph)
    title, _ = _QUANTIZERS[link.imported.format]
    for name, values in feed.arrays.items():
        if not (finite := np.isfinite(values).reshape(len(values), -1).all(axis=1)).all():
            raise InputError(
                f"input '{name}': sample {finite.argmin() * feed.batch} is not finite, so it has no range"
            )
        if values.dtype.kind == "f" and values.size > 1 and values.min() == values.max():
            log.warning(
                "input '%s' is %g in every sample, so calibration shows nothing of its range;"
                " give real samples, or use --fix for a constant and --state-pair for state",
                name,
                values.flat[0],
            )
    calibration = [
        [values[name] for name in link.inputs] for values in _with_states(graph, link, feed, stream)
    ]
    pairs = [
        (link.inputs.index(pair.input.name), link.outputs.index(pair.output.name)) for pair in link.pairs
    ]
    request = Request(link.imported.content, calibration, link.folded, pairs, bits, float_io, keep_float)
    with closing(
        ChildProcess(title, ["-m", "tosa_deploy.quantizers.worker", link.imported.format])
    ) as process:
        try:
            refusal, content = process.ask(request)
        except DeviceError as error:
            raise UsageError(f"{graph.source}: {error}") from None
    if refusal:
        raise UsageError(f"{graph.source}: {refusal}")
    return bytes(content)


def _with_states(graph: Graph, link: SourceLink, feed: Feed, stream: bool) -> list[Values]:
    """Each invocation's inputs, and the paired state that the float model has by then."""
    if not link.pairs:
        return [inputs for run in range(feed.runs) for inputs in feed.invocations(run)]
    model, invocations = SimulatorModel(graph), []
    for run in range(feed.runs):
        if not stream:
            set_state(model, {})
        for inputs in feed.invocations(run):
            invocations.append(
                {**inputs, **{pair.input.name: model.state[pair.input.name] for pair in link.pairs}}
            )
            model.run(inputs)
    return invocations
