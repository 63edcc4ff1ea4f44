"""Makes a graph as tools write it into one that a device can take. Nothing here changes its argument.

What cannot be repaired or resolved is left for the checker, so check the result.
"""

import logging
from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from tosa_deploy.errors import UsageError
from tosa_deploy.findings import Location
from tosa_deploy.graph.captures import pass_captures
from tosa_deploy.graph.inference import Inference, shape_constant
from tosa_deploy.graph.model import DYNAMIC, Block, Graph, Operator, Tensor
from tosa_deploy.graph.names import positional_name
from tosa_deploy.graph.rewrite import Rewriter, Uses, constant_operator, rewrite, without_dead_code
from tosa_deploy.graph.shapes import infer_shapes
from tosa_deploy.graph.site import RuleError, Shape, Site, shape_text, shapes_differ, type_name
from tosa_deploy.spec.operators import OPERATORS
from tosa_deploy.wording import quoted

log = logging.getLogger(__name__)

_SHAPE_OPERATORS = {name for name in OPERATORS if name == "DIM" or name.endswith("_SHAPE")} - {"CONST_SHAPE"}


def prepare(graph: Graph, shapes: Mapping[str, Sequence[int]] | None = None) -> Graph:
    """The entry function alone, with static shapes, repaired."""
    return repair(resolve_shapes(keep_entry(graph), shapes))


def require_graph(given: object) -> None:
    """`compare` and `pack` take a path, so users also give one to functions that take only a graph."""
    if not isinstance(given, Graph):
        raise UsageError(f"this needs a Graph, from `load` or `Builder.build`, not {type(given).__name__}")


def keep_entry(graph: Graph) -> Graph:
    """The other functions go, with their defects and the variables that they declared for themselves."""
    entry = graph.main
    if len(graph.functions) == 1:
        return graph
    functions = sorted(graph.functions, key=lambda function: _position(function.location))
    starts = [_position(function.location) for function in functions]

    def is_elsewhere(location: Location) -> bool:
        index = bisect_right(starts, _position(location)) - 1
        if index < 0 or (function := functions[index]) is entry or function.end is None:
            return False
        return _position(location) <= _position(function.end)

    used = {operator.attrs.get("name") for operator in entry.walk() if operator.is_variable_access}
    variables = [one for one in graph.variables if one.name in used or not is_elsewhere(one.location)]
    kept = {variable.location for variable in variables}
    defects = [one for one in graph.defects if one.location in kept or not is_elsewhere(one.location)]
    nonstandard = [one for one in graph.nonstandard if not is_elsewhere(one.location)]
    return replace(graph, functions=[entry], variables=variables, defects=defects, nonstandard=nonstandard)


def _position(location: Location) -> tuple[int, int]:
    return location.line or 0, location.column or 0


def resolve_shapes(graph: Graph, shapes: Mapping[str, Sequence[int]] | None = None) -> Graph:
    """Gives the entry function's inputs the named shapes, or else a batch of 1, and infers the rest.

    Shape operators become the constants that they compute.
    """
    entry = graph.main
    input_shapes = _input_shapes(entry, shapes or {})
    if not input_shapes and all(map(_is_resolved, entry.walk())):
        return graph
    inference = Inference(graph.variables)
    for tensor, shape in input_shapes.items():
        inference.refine(tensor, shape)
    resolved = _without_orphans(inference.block(entry), entry)
    defects = list(dict.fromkeys([*graph.defects, *inference.unresolved]))
    return replace(graph.with_entry(resolved), defects=defects)


def repair(graph: Graph) -> Graph:
    """Rewrites as standard TOSA, in every function, each nonstandard form whose meaning is clear."""
    functions = [_repair_function(function) for function in graph.functions]
    if functions == graph.functions and not graph.nonstandard:
        return graph
    return replace(graph, functions=functions, nonstandard=[])


def _is_resolved(operator: Operator) -> bool:
    return (
        operator.name not in _SHAPE_OPERATORS
        and all(tensor.is_static for tensor in operator.outputs)
        and all(tensor.is_static for block in operator.blocks for tensor in block.inputs)
    )


def _input_shapes(function: Block, given: Mapping[str, Sequence[int]]) -> dict[Tensor, Shape]:
    """A static shape for each input that lacks one."""
    inputs = {positional_name("input", index): tensor for index, tensor in enumerate(function.inputs)}
    inputs |= {tensor.name: tensor for tensor in function.inputs}
    if not isinstance(given, Mapping):
        raise UsageError(f"`shapes` must be a dict of shapes by input name, not {type(given).__name__}")
    shapes = {}
    for name, extents in given.items():
        if name not in inputs:
            names = quoted(tensor.name for tensor in function.inputs)
            raise UsageError(f"a shape is given for '{name}', but the graph's inputs are: {names}")
        try:
            tensor, shape = inputs[name], tuple(map(int, extents))
        except (TypeError, ValueError):
            raise UsageError(f"the shape for '{name}' must be a list of numbers, not {extents!r}") from None
        if min(shape, default=1) < 1 or (tensor.ranked and shapes_differ(tensor.shape, shape)):
            raise UsageError(
                f"input '{name}' is {tensor.type_text}, so it cannot have the shape {list(shape)}"
            )
        shapes[tensor] = shape
    return {
        tensor: shapes[tensor] if tensor in shapes else _with_batch_of_one(tensor)
        for tensor in function.inputs
        if not tensor.is_static
    }


def _with_batch_of_one(tensor: Tensor) -> Shape:
    if not tensor.ranked or DYNAMIC in tensor.shape[1:]:
        example = "x".join("1" if extent == DYNAMIC else str(extent) for extent in tensor.shape) or "1x8"
        advice = f"give its shape, as in --shape {tensor.name}={example}"
        raise UsageError(f"input '{tensor.name}' is {tensor.type_text}: {advice}")
    shape = (1, *tensor.shape[1:])
    log.info(
        "input '%s' has a dynamic batch, now set to 1: %s; --shape sets another",
        tensor.name,
        shape_text(shape),
    )
    return shape


def _repair_function(original: Block) -> Block:
    function, capturing = pass_captures(original)
    for operator in capturing:
        place = f"{operator.location}: " if str(operator.location) else ""
        log.info("%s%s captured outer values, and now takes them as operands", place, operator.name)
    if not any(_is_idle_cast(operator) or _closed_extents(operator) for operator in function.walk()):
        return function
    repairs: Counter[str] = Counter()

    def repaired(operator: Operator, _: Rewriter) -> list[Operator] | None:
        if _is_idle_cast(operator):
            repairs["a CAST to the same type is now an IDENTITY"] += 1
            return [replace(operator, name="IDENTITY", attrs={})]
        if shape := _closed_extents(operator):
            repairs[f"a {operator.name}'s extent of -1 is now a number"] += 1
            operator.inputs[-1] = constant = shape_constant(f"{operator.outputs[0].name}.shape", shape)
            return [constant_operator(constant, operator.location), operator]
        return None

    rewritten = _without_orphans(rewrite(function, repaired), function)
    for description, count in repairs.items():
        log.info("%s: %s (%d in all)", function.name, description, count)
    return rewritten


def _is_idle_cast(operator: Operator) -> bool:
    return (
        operator.name == "CAST"
        and len(operator.inputs) == len(operator.outputs) == 1
        and type_name(operator.inputs[0]) == type_name(operator.outputs[0])
    )


def _closed_extents(operator: Operator) -> Shape | None:
    """The shape that a RESHAPE or SLICE with an extent of -1 makes, where that is known."""
    if operator.name not in ("RESHAPE", "SLICE"):
        return None
    try:
        site = Site(operator, {})
        if DYNAMIC not in (site.values_of(operator.inputs[-1]) or ()):
            return None
        shapes = infer_shapes(site)
    except RuleError:
        return None
    return shapes[0] if shapes and DYNAMIC not in shapes[0] else None


def _without_orphans(rewritten: Block, original: Block) -> Block:
    """Drops the constants whose every use the rewriting took away."""
    uses = Uses(original)
    results = [tensor for operator in original.walk() for tensor in operator.outputs]
    # By name, since a value that was refined or computed is another tensor now.
    never_used = {one.name for one in results} - {one.name for one in results if uses.is_used(one)}

    def keep(operator: Operator) -> bool:
        return (
            not operator.is_constant or len(operator.outputs) != 1 or operator.outputs[0].name in never_used
        )

    return without_dead_code(rewritten, keep)
