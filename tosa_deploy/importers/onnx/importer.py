"""The steps of an import, in order."""

from mmap import mmap

import numpy as np

from tosa_deploy.errors import CheckError
from tosa_deploy.findings import Finding, Location, Report
from tosa_deploy.graph import Graph
from tosa_deploy.importers.imported import Imported, ImportOptions
from tosa_deploy.importers.lowerings.arrays.emitter import Emitter
from tosa_deploy.importers.onnx.model import read_model
from tosa_deploy.importers.onnx.origins import counterparts, float_note
from tosa_deploy.importers.onnx.ports import Ports
from tosa_deploy.importers.onnx.refusals import Refusals, refusal
from tosa_deploy.importers.onnx.walker import Walker
from tosa_deploy.spec.features import LEVELS


def import_model(content: bytes | mmap, source: str, options: ImportOptions) -> Imported:
    model, whole = read_model(content, source)
    emitter = Emitter([port.name for port in (*model.graph.input, *model.graph.output)], len(whole))
    walker = Walker(model, source, emitter)
    ports = Ports(model.graph, walker)
    with np.errstate(all="ignore"), emitter.located(Location(source)):
        inputs = ports.inputs(options)
        try:
            ports.outputs(walker.run_main(inputs))
        except Refusals as refusals:
            ports.refusals += refusals.findings
    graph = emitter.build()
    if findings := ports.refusals or _too_many_axes(graph):
        raise CheckError(Report(list(dict.fromkeys(findings))))
    graph.source = source
    notes = [*walker.notes, *(float_note(graph, walker.kinds) if walker.scales.is_quantized else ())]
    return Imported(graph, "onnx", whole, counterparts(graph, emitter, walker.computed), notes)


def _too_many_axes(graph: Graph) -> list[Finding]:
    """Only now, since a tensor that is merely reshaped on the way leaves no trace."""
    most = LEVELS["8k"]["max_rank"]
    tensors = [*graph.inputs, *(tensor for operator in graph.main.walk() for tensor in operator.outputs)]
    message = f"it needs a tensor of more than {most} dimensions"
    return [refusal(message, tensor.location) for tensor in tensors if len(tensor.shape) > most]
