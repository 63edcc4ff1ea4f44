"""Makes a source model look like the graph that was imported from it: its ports, constants and state."""

import logging
from collections.abc import Sequence
from typing import Any
from weakref import WeakSet, finalize

import numpy as np

from tosa_deploy.device.base import Device, Model
from tosa_deploy.device.fit import require_no_streams
from tosa_deploy.device.source.process import RUNTIMES, ChildProcess, NoRuntimeError, Runtime
from tosa_deploy.errors import DeviceError, UsageError
from tosa_deploy.graph import Graph, Tensor, Variable
from tosa_deploy.graph.names import positional_name
from tosa_deploy.graph.ports import fixed_value
from tosa_deploy.graph.values import bind_values, slots
from tosa_deploy.importers.imported import Counterpart, Imported
from tosa_deploy.importers.source_link import SourceLink
from tosa_deploy.spec.cores import Optimize
from tosa_deploy.spec.elements import Array

log = logging.getLogger(__name__)

_WORKER = "tosa_deploy.device.source.worker"


class SourceModel(Model):
    """Close it after use. The state that is inside the runtime can only be reset."""

    def __init__(self, graph: Graph) -> None:
        require_no_streams(graph, "the model's own runtime")
        super().__init__(graph)
        self.link = link = _link_of(graph)
        self._candidates = _usable_runtimes(link.imported)
        self._pairs = {pair.input.name: pair for pair in link.pairs}
        self._carried = {name: pair.zero for name, pair in self._pairs.items()}
        self.hidden_variables = frozenset(one.name for one in graph.variables) - self._pairs.keys()
        self._process: ChildProcess | None = None
        self._ports: list[tuple[str, list[int], Any]] | None = None
        """The runtime's inputs, once it has the model open."""
        self._traced: Sequence[Counterpart] = ()
        self._has_run = False

    @property
    def runtime(self) -> Runtime:
        """Until an invocation has worked, another may yet take its place."""
        return self._candidates[0]

    def close(self) -> None:
        if self._process:
            self._stop()
        self._process = self._ports = None

    def watch(self, counterparts: Sequence[Counterpart]) -> None:
        """From now on, `run_watched` shows these. The runtime's own state starts afresh."""
        self._traced, self._ports = counterparts, None

    def run_watched(self, inputs: dict[str, Array]) -> tuple[list[Array], list[Array]]:
        """The graph's outputs, and the source's value of each counterpart."""
        return self._run(bind_values(self.graph.inputs, inputs, "input"))

    def _invoke(self, inputs: Sequence[Array]) -> list[Array]:
        return self._run(inputs)[0]

    def _run(self, inputs: Sequence[Array]) -> tuple[list[Array], list[Array]]:
        given = {
            one.name: array.view(one.dtype)
            for one, array in zip(slots(self.graph.inputs), inputs, strict=True)
        }
        failures = []
        while True:
            try:
                outputs, traced = self._ask({**given, **self._carried})
                break
            except DeviceError as error:
                self.close()
                failures.append(str(error))
                if self._has_run or len(self._candidates) == 1:
                    raise DeviceError(f"{self.graph.source}: {'. '.join(failures)}") from None
                del self._candidates[0]
        for failure in failures:
            log.info("%s: %s. %s runs it instead", self.graph.source, failure, self.runtime.title)
        self._has_run = True
        ports = zip(self.link.outputs, self.link.imported.graph.outputs, outputs, strict=True)
        results = {name: self._as_port(tensor, values) for name, tensor, values in ports}
        for name, pair in self._pairs.items():
            self._carried[name] = pair.carried(results[pair.output.name]).reshape(pair.input.shape)
        return [results[one.name].view(one.element.dtype) for one in self.graph.outputs], traced

    def _ask(self, given: dict[str, Array]) -> Any:
        if self._process is None:
            self._process = ChildProcess(self.runtime.title, ["-m", _WORKER, self.runtime.distribution])
            self._stop = finalize(self, self._process.close)
        if self._ports is None:
            sources = [one.source for one in self._traced]
            self._ports = self._process.ask("open", self.link.imported.content, sources)
        return self._process.ask("run", self._source_inputs(self._ports, given))

    def _source_inputs(
        self, ports: Sequence[tuple[str, list[int], Any]], given: dict[str, Array]
    ) -> list[Any]:
        """In the source's order and types. An ONNX input that is left to its default is None."""
        link, arrays = self.link, list[Array | None]()
        kept = zip(link.inputs, link.imported.graph.inputs, strict=True)
        for position, (name, shape, dtype) in enumerate(ports):
            value = link.folded.get(name, link.folded.get(positional_name("input", position)))
            if value is not None:
                own = value.shape if value.ndim == len(shape) else (1,) * len(shape)
                extents = [extent if extent > 0 else other for extent, other in zip(shape, own, strict=True)]
                arrays.append(
                    fixed_value(name, value, link.shapes.get(name, extents), np.dtype(dtype)).copy()
                )
            elif port := next(kept, None):
                key, tensor = port
                value = (
                    given[key]
                    if key in given
                    else fixed_value(key, link.fixed[key], tensor.shape, tensor.dtype)
                )
                arrays.append(value.astype(dtype, order="C"))
            else:
                arrays.append(None)
        return arrays

    def _as_port(self, tensor: Tensor, values: Array) -> Array:
        if values.size != tensor.size:
            raise DeviceError(
                f"{self.graph.source}: {self.runtime.title} gives output '{tensor.name}' the shape"
                f" {list(values.shape)}, but it was imported as {tensor.type_text}"
            )
        return values.astype(tensor.dtype).reshape(tensor.shape)

    def _read_variable(self, variable: Variable) -> Array:
        self._require_shown(variable)
        return self._carried[variable.name].view(variable.dtype).copy()

    def _write_variable(self, variable: Variable, value: Array) -> None:
        self._require_shown(variable)
        self._carried[variable.name] = value.view(self._pairs[variable.name].input.dtype).copy()

    def _reset_variables(self, variables: Sequence[Variable]) -> None:
        names = {variable.name for variable in variables}
        if self.hidden_variables & names:
            if not self.hidden_variables <= names:
                raise UsageError(
                    f"{self.runtime.title} can only reset all of the model's own variables at once"
                )
            self._ports = None
        self._carried |= {name: pair.zero for name, pair in self._pairs.items() if name in names}

    def _require_shown(self, variable: Variable) -> None:
        if variable.name in self.hidden_variables:
            raise UsageError(f"{self.runtime.title} lets nobody read or set the variable '{variable.name}'")


def _usable_runtimes(imported: Imported) -> list[Runtime]:
    """The installed runtimes that run the model rightly, the best first."""
    runtimes, misread = RUNTIMES[imported.format], imported.misread_by
    fit = [one for one in runtimes if one.distribution not in misread]
    if installed := [one for one in fit if one.is_installed]:
        return installed
    causes = [f"{one.title} cannot judge {misread[one.distribution]}" for one in runtimes if one not in fit]
    if fit:
        titles = " or ".join(one.title for one in fit)
        causes.append(f"{titles} is not installed: pip install 'tosa-deploy[{imported.format}]'")
    raise NoRuntimeError(f"{imported.graph.source}: {', and '.join(causes)}")


def _link_of(graph: Graph) -> SourceLink:
    name = graph.source or "the graph"
    if not isinstance(graph.origin, SourceLink):
        raise NoRuntimeError(
            f"{name} has no runtime of its own; give the .tflite or .onnx file that it came from"
        )
    if graph.origin.imported.format == "tflite" and graph.main.name != "main":
        raise NoRuntimeError(
            f"{name}: its own runtime is given only the model's first function, not {graph.main.name}"
        )
    return graph.origin


class SourceDevice(Device):
    name = "source"

    def __init__(self) -> None:
        self._models: WeakSet[SourceModel] = WeakSet()

    def _load(self, graph: Graph, optimize: Optimize) -> SourceModel:
        self._models.add(model := SourceModel(graph))
        return model

    def close(self) -> None:
        for model in self._models:
            model.close()
