"""Control flow, resource variables and custom operators."""

from collections.abc import Sequence

import numpy as np

from tosa_deploy.graph import Tensor
from tosa_deploy.importers.lowerings.arrays import loops
from tosa_deploy.importers.lowerings.arrays.dtypes import BOOL, Unsupported, checked_shape, element_of
from tosa_deploy.importers.lowerings.arrays.value import Value
from tosa_deploy.importers.lowerings.quantization import from_unsigned, to_unsigned
from tosa_deploy.importers.tflite.model import SourceTensor, Subgraph
from tosa_deploy.importers.tflite.operators import ethos_u
from tosa_deploy.importers.tflite.operators.table import ANY, lowers
from tosa_deploy.importers.tflite.site import Handle, Site, dtype_of
from tosa_deploy.importers.tflite.variables import UsedTooEarlyError
from tosa_deploy.spec.elements import Element

_CUSTOM_DOMAIN = "TFL"


def _operands(site: Site) -> list[Value | Handle]:
    return [site.scope.bound(site.source(index)) for index in range(len(site.operator.inputs))]


def _tensors(results: Sequence[Value | Handle]) -> list[Value]:
    values = [result for result in results if isinstance(result, Value)]
    if len(values) < len(results):
        raise Unsupported("which variable a handle means must be known before the model runs")
    return values


def _condition(results: Sequence[Value | Handle]) -> Value:
    values = _tensors(results)
    if len(values) != 1 or values[0].dtype != BOOL or values[0].size != 1:
        raise Unsupported("its condition is not one bool")
    return values[0]


@lowers("IF", ANY, "Both branches must give the same shapes.")
def _if(site: Site) -> list[Value]:
    operands = _operands(site)
    condition = _condition(operands[:1])

    def side(name: str) -> list[Value]:
        return _tensors(site.scope.translation.call(site.options[f"{name}_subgraph"], operands[1:]))

    if condition.data is not None:
        return side("then" if condition.data.item() else "else")
    return loops.branch(condition, lambda: side("then"), lambda: side("else"))


@lowers("WHILE", ANY, "Shapes must stay the same from one step to the next.")
def _while(site: Site) -> list[Value | Handle]:
    """What the body only passes on stays outside the loop, so that weights remain constants."""
    translation = site.scope.translation
    # A pending TRANSPOSE runs once now, and not in every step.
    operands = [
        one.like(one.tensor()) if isinstance(one, Value) and one.data is None else one
        for one in _operands(site)
    ]
    body = translation.model.subgraphs[site.options["body_subgraph"]]
    changing = [n for n, (a, b) in enumerate(zip(body.inputs, body.outputs, strict=True)) if a is not b]
    # A loop that changes only variables still needs one value to carry.
    fillers = 0 if changing else 1

    def all_operands(states: Sequence[Value]) -> list[Value | Handle]:
        current = dict(zip(changing, states, strict=True))
        return [current.get(position, operand) for position, operand in enumerate(operands)]

    def step(states: Sequence[Value]) -> list[Value]:
        results = translation.call(body.index, all_operands(states[fillers:]))
        return [*states[:fillers], *_tensors([results[position] for position in changing])]

    def test(states: Sequence[Value]) -> Value:
        return _condition(translation.call(site.options["cond_subgraph"], all_operands(states[fillers:])))

    filler = [Value.of(site.builder, np.zeros((), np.int32))] * fillers
    first = [*filler, *_tensors([operands[position] for position in changing])]
    return all_operands(loops.repeat_while(first, test, step)[fillers:])


@lowers("CALL_ONCE", ANY, "It runs during the import, and gives variables their initial values.")
def _call_once(site: Site) -> list[Value]:
    translation = site.scope.translation
    subgraph = translation.model.subgraphs[site.options["init_subgraph"]]
    if ethos_u.has_streams(subgraph) or not _gives_initial_values(site, subgraph):
        _run_once(site, subgraph)
    return []


def _gives_initial_values(site: Site, subgraph: Subgraph) -> bool:
    """Runs it now. False if that comes too late: Vela moves reads of variables ahead of CALL_ONCE."""
    translation = site.scope.translation
    if translation.depth and not translation.variables.is_initializing:
        raise Unsupported("it is inside a branch or a loop, so it cannot give initial values")
    outer, translation.variables.is_initializing = translation.variables.is_initializing, True
    try:
        translation.call(subgraph.index, [])
    except UsedTooEarlyError:
        if outer:
            raise
        return False
    finally:
        translation.variables.is_initializing = outer
    return True


def _run_once(site: Site, subgraph: Subgraph) -> None:
    """In the first invocation, which a variable of its own records."""
    translation = site.scope.translation
    flag = SourceTensor(-1, f"subgraph_{subgraph.index}_has_run", (1,), "int8")
    has_run, one = translation.variables.read(flag, flag), Value.of(site.builder, np.ones(1, np.int8))

    def first_time() -> list[Value]:
        translation.call(subgraph.index, [])
        return [one]

    condition = Value.of(site.builder, site.builder.op("CAST", has_run.tensor(), result=Element.BOOL))
    translation.variables.write(flag, flag, loops.branch(condition, lambda: [has_run], first_time)[0])


@lowers("VAR_HANDLE", ANY)
def _handle(site: Site) -> Handle:
    return Handle(site.options["container"], site.options["shared_name"])


def _variable(site: Site) -> Handle:
    if not isinstance(handle := site.scope.bound(site.source()), Handle):
        raise Unsupported(f"'{site.source().name}' is not a variable's handle")
    return handle


@lowers("READ_VARIABLE", ANY)
def _read(site: Site) -> Value:
    return site.scope.translation.variables.read(_variable(site), site.result)


@lowers("ASSIGN_VARIABLE", ANY)
def _assign(site: Site) -> list[Value]:
    site.scope.translation.variables.write(_variable(site), site.source(1), site.input(1))
    return []


@lowers(
    "CUSTOM",
    ANY,
    f"It becomes TOSA's CUSTOM, with its name and options, in the domain `{_CUSTOM_DOMAIN}`. "
    "Vela's `ethos-u` becomes [a call of the NPU](npu-model.md#velas-tflite-files).",
)
def _custom(site: Site) -> list[Value]:
    operator, builder = site.operator, site.builder
    if operator.custom_code == ethos_u.CUSTOM_CODE:
        return ethos_u.command_stream(site)
    operands = [_custom_operand(site, tensor) for tensor in operator.inputs if tensor]
    if site.scope.translation.is_resized:
        raise Unsupported("a custom operator's results are known only for the shapes in the file")
    types = [(checked_shape(one.shape), element_of(dtype_of(one))) for one in operator.outputs]
    results = builder.custom(operator.custom_code, operands, types, _CUSTOM_DOMAIN, operator.custom_options)
    return [
        Value.of(
            builder, from_unsigned(builder, result) if tensor.type == "uint8" else result, dtype_of(tensor)
        )
        for tensor, result in zip(operator.outputs, results, strict=True)
    ]


def _custom_operand(site: Site, tensor: SourceTensor) -> Tensor:
    """With the bits that TFLite would pass. Memory that only this operator uses is zeros."""
    builder, dtype = site.builder, dtype_of(tensor)
    if tensor.is_variable:
        raise Unsupported(f"a custom operator cannot change the variable '{tensor.name}'")
    if tensor.type in ("int4", "int64", "float16"):
        raise Unsupported(f"'{tensor.name}' is {tensor.type}, which a custom operator cannot be given")
    if site.scope.is_unwritten(tensor) and not tensor.unreadable:
        shape = checked_shape([max(extent, 1) for extent in tensor.shape])
        return builder.constant(np.broadcast_to(np.zeros((), element_of(dtype).dtype), shape))
    value = site.scope.value(tensor)
    if tensor.type != "uint8":
        return value.tensor()
    if value.data is not None:
        return builder.constant(value.data.view(np.int8))
    bits = to_unsigned(builder, value.tensor())
    bits.unsigned = False
    return bits
