"""What Vela's .tflite file should give: the results of the file that it was made from."""

import logging
from contextlib import ExitStack, closing
from dataclasses import replace

from tosa_deploy.comparator.vectors import Expectation, Values, Vectors, execute
from tosa_deploy.device.base import Model
from tosa_deploy.device.simulator import SimulatorModel
from tosa_deploy.device.source.model import SourceModel
from tosa_deploy.device.source.process import NoRuntimeError
from tosa_deploy.errors import InputError
from tosa_deploy.graph import Graph, Tensor
from tosa_deploy.graph.values import describe
from tosa_deploy.wording import listed

log = logging.getLogger(__name__)


def expecting_original(original: Graph, compiled: Graph, vectors: Vectors) -> Vectors:
    """Vela keeps the order of the inputs and outputs. The original runs in its own runtime, if it has one."""
    for role, ours, theirs in (
        ("inputs", compiled.inputs, original.inputs),
        ("outputs", compiled.outputs, original.outputs),
    ):
        if _types(ours) != _types(theirs):
            raise InputError(
                f"{original.source} cannot be what {compiled.source} was made from: "
                f"its {role} are {_types(theirs)}, not {_types(ours)}"
            )
    inputs = [_renamed(one, compiled.inputs, original.inputs) for one in vectors.inputs]
    with ExitStack() as stack:
        source = _source_of(original)
        model: Model = stack.enter_context(closing(source)) if source else SimulatorModel(original)
        results = execute(model, Vectors(inputs)).outputs
    outputs = [_renamed(one, original.outputs, compiled.outputs) for one in results]
    origin = f"{original.source} in {source.runtime.title if source else 'the simulator'}"
    return replace(vectors, outputs=Expectation(origin, dict(enumerate(outputs))))


def _source_of(graph: Graph) -> SourceModel | None:
    try:
        return SourceModel(graph) if graph.origin else None
    except NoRuntimeError as error:
        log.info("%s. The simulator runs it instead", error)
        return None


def _types(ports: list[Tensor]) -> str:
    return listed(describe(port.dtype, port.shape) for port in ports)


def _renamed(values: Values, old: list[Tensor], new: list[Tensor]) -> Values:
    return {after.name: values[before.name] for before, after in zip(old, new, strict=True)}
