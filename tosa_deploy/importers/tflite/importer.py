"""A whole .tflite file as a graph, with its inputs and outputs as the file has them."""

from dataclasses import replace
from functools import cache

from tosa_deploy.errors import ReadError, UsageError
from tosa_deploy.findings import Location
from tosa_deploy.formats.flatbuffer.checked_access import Buffer
from tosa_deploy.formats.limits import MAX_CALL_DEPTH
from tosa_deploy.graph import DYNAMIC, Block, Graph, Quantization, Tensor
from tosa_deploy.graph.model import walk
from tosa_deploy.graph.names import DistinctNames, positional_name
from tosa_deploy.graph.ports import fix_inputs
from tosa_deploy.graph.prepare import resolve_shapes
from tosa_deploy.graph.values import keep_source_type
from tosa_deploy.importers.imported import Counterpart, Imported, ImportOptions
from tosa_deploy.importers.lowerings.arrays.dtypes import Unsupported, checked_shape, element_of, offset_of
from tosa_deploy.importers.lowerings.arrays.emitter import MAX_OPERATORS
from tosa_deploy.importers.lowerings.arrays.value import Value
from tosa_deploy.importers.lowerings.quantization import from_unsigned, to_unsigned
from tosa_deploy.importers.tflite.model import SourceModel, SourceTensor, Subgraph
from tosa_deploy.importers.tflite.reader import read_source_model
from tosa_deploy.importers.tflite.site import dtype_of
from tosa_deploy.importers.tflite.translation import Scope, Translation


def import_tflite(content: Buffer, source: str, options: ImportOptions) -> Imported:
    """Raises ReadError for a broken file. What is refused is in the graph's `defects`, for the checker."""
    model = read_source_model(content, source)
    _refuse_unreadable(model, source)
    subgraph = _entry(model, source, options.entry)
    _check_calls(model, subgraph, source)
    translation = Translation(model, source, options.approximate)
    scope, names = Scope(translation, subgraph, {}), DistinctNames()
    with translation.emitter.located(Location(source)):
        try:
            ports = _add_inputs(scope, names, options)
            scope.run()
            _add_outputs(scope, names, ports)
        except Unsupported as error:
            raise ReadError(f"{source}: {error}") from None
    graph = translation.emitter.build()
    graph.main.name, graph.main.location = options.entry or "main", Location(source)
    if "rounding" in options.approximate:
        _round_once(graph, translation)
    graph = replace(graph, source=source, defects=list(translation.refusals))
    counterparts = [] if subgraph.index else _counterparts(scope, graph.main)
    return Imported(
        graph,
        "tflite",
        bytes(content),
        counterparts,
        list(translation.notes),
        translation.inexact_operators,
        translation.misread_by,
    )


def _refuse_unreadable(model: SourceModel, source: str) -> None:
    if "COMPRESSION_METADATA" in model.metadata:
        raise ReadError(f"{source}: its weights are compressed; use the .tflite file that it was made from")
    if any(one.custom_code == "edgetpu-custom-op" for graph in model.subgraphs for one in graph.operators):
        raise ReadError(
            f"{source}: the Edge TPU compiler has already turned this model's layers into NPU commands; "
            "use the .tflite file that it was made from"
        )


def _entry(model: SourceModel, source: str, entry: str | None) -> Subgraph:
    named = {"main": model.subgraphs[0], **model.signatures}
    if entry is not None and entry not in named:
        raise UsageError(f"{source} has no function '{entry}'; choose with --entry from: {', '.join(named)}")
    return named[entry or "main"]


def _check_calls(model: SourceModel, entry: Subgraph, source: str) -> None:
    """A subgraph is lowered anew for each call, so a small file can ask for endless work."""

    @cache
    def operators(index: int, depth: int) -> int:
        if not 0 <= index < len(model.subgraphs):
            raise ReadError(
                f"{source}: an operator calls subgraph {index}, but there are {len(model.subgraphs)}"
            )
        if depth > MAX_CALL_DEPTH:
            raise ReadError(
                f"{source}: its subgraphs call themselves, or nest past the limit of {MAX_CALL_DEPTH}"
            )
        own = model.subgraphs[index].operators
        called = [number for one in own for name, number in one.options.items() if name.endswith("_subgraph")]
        return len(own) + sum(operators(number, depth + 1) for number in called)

    if (count := operators(entry.index, 0)) > MAX_OPERATORS:
        raise ReadError(
            f"{source}: it would run {count:,} operators, more than the limit of {MAX_OPERATORS:,}"
        )


def _port_quantization(tensor: SourceTensor) -> Quantization | None:
    is_quantized = len(tensor.scales) == 1 and "int" in tensor.type
    return Quantization(tensor.scales[0], tensor.zero_points[0]) if is_quantized else None


def _note_type(scope: Scope, tensor: SourceTensor, port: Tensor) -> None:
    keep_source_type(port, tensor.type)
    if port.dtype.name != tensor.type:
        note = f"'{port.name}' is {tensor.type} in the file, and {port.dtype.name} here"
        scope.translation.notes[note] = None


def _open_shape(tensor: SourceTensor) -> tuple[int, ...]:
    """Past the batch, a stored extent other than 1 was chosen on purpose, and is the default."""
    return tuple(
        DYNAMIC if allowed < 0 and (axis == 0 or extent == 1) else extent
        for axis, (extent, allowed) in enumerate(
            zip(tensor.shape, tensor.signature or tensor.shape, strict=True)
        )
    )


def _add_inputs(scope: Scope, names: DistinctNames, options: ImportOptions) -> dict[SourceTensor, Tensor]:
    emitter, sources, ports = scope.translation.emitter, scope.subgraph.inputs, []
    for position, tensor in enumerate(sources):
        name = names.take(tensor.name or positional_name("input", position))
        is_given = name in options.shapes or positional_name("input", position) in options.shapes
        shape = tuple(max(extent, DYNAMIC) for extent in tensor.signature) if is_given else ()
        element = element_of(dtype_of(tensor))
        ports.append(Tensor(name, shape or _open_shape(tensor), element, unsigned=tensor.type == "uint8"))
    # A graph that only passes its inputs on takes the options as any other graph does.
    passing = resolve_shapes(Graph([Block("main", ports, [], ports)]), options.shapes)
    added = {}
    for tensor, port in zip(sources, fix_inputs(passing, options.fixed).outputs, strict=True):
        scope.translation.is_resized |= checked_shape(port.shape) != tensor.shape
        if port.data is not None:
            scope.known[tensor] = Value.of(emitter, port.data.view(port.dtype), dtype_of(tensor))
            continue
        given = added[tensor] = emitter.input(port.name, port.shape, port.dtype)
        given.quantization = _port_quantization(tensor)
        _note_type(scope, tensor, given)
        held = from_unsigned(emitter, given) if port.unsigned else given
        scope.known[tensor] = Value.of(emitter, held, dtype_of(tensor))
    return added


def _add_outputs(scope: Scope, names: DistinctNames, ports: dict[SourceTensor, Tensor]) -> None:
    """`ports` has the inputs, which may be outputs too, unless an operator overwrites them."""
    emitter, inputs = scope.translation.emitter, set(ports.values())
    written = {tensor for operator in scope.subgraph.operators for tensor in operator.outputs}
    ports = {one: port for one, port in ports.items() if one not in written and not one.is_variable}
    for position, tensor in enumerate(scope.subgraph.outputs):
        if tensor in scope.lost:
            continue
        if tensor not in ports:
            value = scope.value(tensor)
            if not value.size:
                raise Unsupported(f"output '{tensor.name}' is empty")
            held = to_unsigned(emitter, value.tensor()) if tensor.type == "uint8" else value.tensor()
            if held.data is not None or held in inputs or held in ports.values():
                held = emitter.op("IDENTITY", held)
            emitter.rename(held, names.take(tensor.name or positional_name("output", position)))
            held.quantization = _port_quantization(tensor)
            _note_type(scope, tensor, held)
            ports[tensor] = held
        emitter.output(ports[tensor])


def _round_once(graph: Graph, translation: Translation) -> None:
    for outer in graph.main.operators:
        for operator in walk([outer]):
            if operator.attrs.get("rounding_mode") == "DOUBLE_ROUND":
                operator.attrs["rounding_mode"] = "SINGLE_ROUND"
                translation.notes["approximate rounding: each RESCALE rounds once, and can be off by 1"] = (
                    None
                )
                translation.inexact_operators.add(str(outer.location.item))


def _counterparts(scope: Scope, function: Block) -> list[Counterpart]:
    """A view that nothing reads is gone from the graph, and so is whatever was folded."""
    names = {tensor.name for operator in function.operators for tensor in operator.outputs}
    found = []
    for operator in scope.subgraph.operators:
        for tensor in operator.outputs:
            value = scope.known.get(tensor)
            if not isinstance(value, Value) or not isinstance(held := value.held, Tensor):
                continue
            axes = tuple(map(value.order.index, range(value.rank)))
            long_axes = [axis for axis in value.order if value.shape[axis] > 1]
            in_order = long_axes == sorted(long_axes)
            if held.name not in names and in_order:
                held = scope.translation.emitter.unreshaped(held)
            if held.name in names:
                offset = offset_of(value.dtype)
                found.append(
                    Counterpart(held.name, str(operator), tensor.index, None if in_order else axes, offset)
                )
    return found
