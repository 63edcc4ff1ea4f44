"""Converts a graph node by node, and gathers everything that must be refused."""

from collections import ChainMap
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import onnx

from tosa_deploy.errors import ReadError, RunError, UsageError
from tosa_deploy.findings import Finding, Location
from tosa_deploy.importers.lowerings.arrays.dtypes import Unsupported, element_of
from tosa_deploy.importers.lowerings.arrays.emitter import Emitter, TooLarge
from tosa_deploy.importers.lowerings.arrays.value import Value
from tosa_deploy.importers.onnx import functions
from tosa_deploy.importers.onnx.model import NEWEST_OPSET, array_of, domain_of, dtype_of, opsets_of, subgraphs
from tosa_deploy.importers.onnx.node import Node
from tosa_deploy.importers.onnx.operators import OPERATORS
from tosa_deploy.importers.onnx.order import needed_nodes
from tosa_deploy.importers.onnx.origins import Computed
from tosa_deploy.importers.onnx.refusals import Refusals, refusal
from tosa_deploy.importers.onnx.scales import Scales
from tosa_deploy.importers.onnx.table import convert
from tosa_deploy.spec.elements import Element

MAX_NESTING = 32
"""Subgraphs and functions within one another."""
MAX_CONVERSIONS = 100_000
"""Of nodes, counting each step of an unrolled loop and each call of a function."""

_NARROW_WEIGHTS = {"float16": Element.FP16, **dict.fromkeys(("int8", "uint8", "int4", "uint4"), Element.INT8)}

UNKNOWN: Any = object()
"""Stands for what a refused operator computes."""

_MALFORMED = (
    ValueError,
    TypeError,
    LookupError,
    ArithmeticError,
    AttributeError,
    StopIteration,
    UsageError,
    RunError,
)
"""What inputs and attributes that break an operator's definition lead to."""


@dataclass(frozen=True)
class _Scope:
    values: MutableMapping[str, Any]
    opsets: Mapping[str, int]
    depth: int = 0


class Walker:
    def __init__(self, model: onnx.ModelProto, source: str, emitter: Emitter) -> None:
        self.source = source
        self.emitter = emitter
        self.scales = Scales(emitter)
        self.notes: dict[str, None] = {}
        self.computed: list[Computed] = []
        """The results of the main graph's nodes."""
        self.kinds: dict[Location, str] = {}
        """The operator of the node at each location."""
        self._model = model
        self._functions = {(domain_of(one.domain), one.name, one.overload): one for one in model.functions}
        self._inputs: Mapping[str, Any] = {}
        self._conversions = 0

    def note(self, text: str) -> None:
        self.notes[text] = None

    def run_main(self, inputs: Mapping[str, Any]) -> list[Any]:
        self._inputs = inputs
        self._limit_nodes(self._written_out(self._model.graph.node, {}, 0))
        with self.blamed(Location(self.source)):
            return self._graph(self._model.graph, inputs, _Scope({}, opsets_of(self._model.opset_import)))

    @contextmanager
    def blamed(self, location: Location) -> Iterator[None]:
        """What is added meanwhile comes from there, and so does whatever goes wrong."""
        try:
            with self.emitter.located(location):
                yield
        except TooLarge as error:
            raise ReadError(f"{location}: {error}") from None
        except Unsupported as cause:
            raise Refusals([refusal(str(cause), location)]) from None
        except RecursionError:
            raise ReadError(f"{location}: the chain of operators that leads here is too long") from None
        except _MALFORMED as error:
            raise ReadError(f"{location}: this is not valid ONNX: {error}") from error

    def _graph(self, graph: onnx.GraphProto, inputs: Mapping[str, Any], scope: _Scope) -> list[Any]:
        tensors: dict[str, onnx.TensorProto | onnx.SparseTensorProto] = {
            one.name: one for one in graph.initializer
        }
        tensors |= {one.values.name: one for one in graph.sparse_initializer}
        for name, tensor in tensors.items():
            with self.blamed(Location(self.source, item=f"initializer '{name}'")):
                scope.values[name] = value = Value.of(self.emitter, array_of(tensor))
                self._notice_weights(value)
        scope.values.update(inputs)
        return self._nodes(graph.node, [output.name for output in graph.output], scope)

    def _nodes(self, nodes: Sequence[onnx.NodeProto], outputs: Sequence[str], scope: _Scope) -> list[Any]:
        if scope.depth > MAX_NESTING:
            raise ReadError(
                f"{self.source}: subgraphs and functions nest deeper than the limit of {MAX_NESTING}"
            )
        order, uses = needed_nodes(nodes, outputs)
        refused: list[Finding] = []
        for index in order:
            node, location = nodes[index], self._location(nodes[index], index, scope)
            self._count(node, location)
            results = None
            try:
                with self.blamed(location):
                    results = self._node(node, [bool(uses[name]) for name in node.output], scope)
            except Refusals as refusals:
                refused += refusals.findings
            for position, name in enumerate(node.output):
                if uses[name]:
                    scope.values[name] = value = results[position] if results else self._stand_in(name)
                    if isinstance(value, Value):
                        self._record(node, name, value, uses[name], location, scope)
        if refused:
            raise Refusals(refused)
        return [_look_up(name, scope) for name in outputs]

    def _count(self, node: onnx.NodeProto, location: Location) -> None:
        self.kinds[location] = node.op_type
        self._conversions += 1
        self._limit_nodes(self._conversions)

    def _written_out(self, nodes: Sequence[onnx.NodeProto], sizes: dict[Any, int], depth: int) -> int:
        """Counts the nodes of each call beforehand, since converting that many would take long."""
        total = len(nodes)
        for node in nodes:
            key = domain_of(node.domain), node.op_type, node.overload
            if key in self._functions and key not in sizes and depth <= MAX_NESTING:
                sizes[key] = 0  # a function that calls itself is refused for its depth
                sizes[key] = self._written_out(self._functions[key].node, sizes, depth + 1)
            total += sizes.get(key, 0)
        return total

    def _limit_nodes(self, count: int) -> None:
        if count > MAX_CONVERSIONS:
            raise ReadError(
                f"{self.source}: written out, the model passes the limit of {MAX_CONVERSIONS:,} nodes"
            )

    def _record(
        self, node: onnx.NodeProto, name: str, value: Value, uses: int, location: Location, scope: _Scope
    ) -> None:
        self._notice_weights(value)
        if uses > 1:
            self.scales.folds.pop(value, None)  # folding would compute the layer twice
        if value.data is None and value.dtype.name in ("float16", "bfloat16", "float64"):
            self.note(f"{value.dtype} tensors are computed in float32")
        if not scope.depth:
            self.computed.append(Computed(name, value, str(location.item), node))

    def _notice_weights(self, value: Value) -> None:
        if value.data is not None and value.size > 1 and value.dtype.name in _NARROW_WEIGHTS:
            self.emitter.weight_elements.add(_NARROW_WEIGHTS[value.dtype.name])

    def _location(self, node: onnx.NodeProto, index: int, scope: _Scope) -> Location:
        outer, item = self.emitter.location, f"operator {index} ({node.op_type})"
        if scope.depth:
            return Location(self.source, item=f"{outer.item}, {item}", origin=str(node.name) or outer.origin)
        return Location(self.source, item=item, origin=str(node.name) or None)

    def _node(self, node: onnx.NodeProto, wanted: list[bool], scope: _Scope) -> list[Any] | None:
        """None if it follows a refused one."""
        inputs = [_look_up(name, scope) if name else None for name in node.input]
        domain, name = domain_of(node.domain), _full_name(node)
        if not self._is_known(node):
            raise Unsupported(f"{name} is not supported")
        if any(value is UNKNOWN for value in inputs):
            if lacking := sorted({_full_name(one) for one in _nested(node) if not self._is_known(one)}):
                raise Unsupported(f"{', '.join(lacking)}, in its subgraphs, is not supported")
            return None
        function = self._functions.get((domain, node.op_type, node.overload))
        schema = None if domain or function else _schema(node, scope.opsets[""], inputs)
        if schema and name in functions.EXPANDED:
            function = functions.standard_function(node, schema, inputs)
        if function:
            values = dict.fromkeys(function.input) | dict(zip(function.input, inputs, strict=False))
            inner = _Scope(values, {**scope.opsets, **opsets_of(function.opset_import)}, scope.depth + 1)
            used = [output for output, wants in zip(function.output, wanted, strict=False) if wants]
            found = iter(self._nodes(functions.bound_body(function, node), used, inner))
            return [next(found) if wants else None for wants in wanted[: len(function.output)]]

        def run(graph: onnx.GraphProto, operands: Sequence[Any]) -> list[Any]:
            inner = _Scope(ChainMap({}, scope.values), scope.opsets, scope.depth + 1)
            return self._graph(
                graph, dict(zip((one.name for one in graph.input), operands, strict=True)), inner
            )

        given = Node(name, node, scope.opsets.get(domain, 1), schema, inputs, wanted, self.scales, run)
        results = convert(given, inputs)
        if any(wanted[len(results) :]):
            raise Unsupported(
                f"its output '{node.output[wanted.index(True, len(results))]}' is not supported"
            )
        return results

    def _is_known(self, node: onnx.NodeProto) -> bool:
        name, key = _full_name(node), (domain_of(node.domain), node.op_type, node.overload)
        return name in OPERATORS or name in functions.EXPANDED or key in self._functions

    def _stand_in(self, name: str) -> Any:
        """A value of the right type lets the operators after a refused one be judged too."""
        declared = self._inferred_types.get(name)
        if declared and declared.HasField("shape") and all(one.dim_value > 0 for one in declared.shape.dim):
            with suppress(Unsupported, ValueError):
                dtype, shape = dtype_of(declared.elem_type), [one.dim_value for one in declared.shape.dim]
                return Value.of(
                    self.emitter, self.emitter.custom(name, [], [(shape, element_of(dtype))])[0], dtype
                )
        return UNKNOWN

    @cached_property
    def _inferred_types(self) -> dict[str, onnx.TypeProto.Tensor]:
        model = onnx.ModelProto()
        model.CopyFrom(self._model)
        for port in model.graph.input:
            if isinstance(value := self._inputs.get(port.name), Value):
                port.type.CopyFrom(
                    onnx.helper.make_tensor_type_proto(port.type.tensor_type.elem_type, value.shape)
                )
        with suppress(
            onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError, RuntimeError
        ):
            model = onnx.shape_inference.infer_shapes(model)
        return {one.name: one.type.tensor_type for one in model.graph.value_info}


def _look_up(name: str, scope: _Scope) -> Any:
    if name not in scope.values:
        raise ValueError(f"nothing computes '{name}'")
    return scope.values[name]


def _full_name(node: onnx.NodeProto) -> str:
    return f"{domain}.{node.op_type}" if (domain := domain_of(node.domain)) else str(node.op_type)


def _nested(node: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
    for graph in subgraphs(node):
        for inner in graph.node:
            yield inner
            yield from _nested(inner)


def _schema(node: onnx.NodeProto, opset: int, inputs: Sequence[Any]) -> onnx.defs.OpSchema | None:
    """None for the few that ONNX Runtime has in opsets that lack them."""
    try:
        schema = onnx.defs.get_schema(node.op_type, min(opset, NEWEST_OPSET))
    except onnx.defs.SchemaError:
        return None
    if not schema.min_input <= len(inputs) <= schema.max_input:
        raise ValueError(f"it cannot have {len(inputs)} inputs")
    for formal, value in zip(schema.inputs, inputs, strict=False):
        is_tensor = all(name.startswith("tensor") for name in formal.types)
        if value is None and is_tensor and formal.option == schema.FormalParameterOption.Single:
            raise ValueError(f"its input {formal.name} is missing")
    for attribute in node.attribute:
        if attribute.name not in schema.attributes:
            raise Unsupported(f"its attribute '{attribute.name}' is not supported")
    return schema
