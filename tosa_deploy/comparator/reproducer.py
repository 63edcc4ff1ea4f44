"""Cuts the first wrong layer out of a graph, so that it can be run alone."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from tosa_deploy.comparator.comparison import compare
from tosa_deploy.comparator.layers import Layer, Layers
from tosa_deploy.comparator.tolerance import Tolerance
from tosa_deploy.comparator.vectors import Values, Vectors
from tosa_deploy.device.base import Device
from tosa_deploy.errors import CheckError
from tosa_deploy.graph import Block, Graph, Operator, Tensor
from tosa_deploy.graph.rewrite import Rewriter, constant_operator, extract, outer_values
from tosa_deploy.spec.cores import Optimize

LAYERS = ("CONV2D", "DEPTHWISE_CONV2D", "TRANSPOSE_CONV2D", "MATMUL", "AVG_POOL2D", "MAX_POOL2D")
_MARGINS = ("PAD", "SLICE")

_Piece = tuple[Operator, ...]


@dataclass(frozen=True)
class Reproducer:
    graph: Graph
    inputs: Values
    operators: tuple[Operator, ...]
    """One, unless the device goes wrong only where it fuses several."""
    reproduces: bool = False
    """Whether the device was seen to get it wrong again."""


def isolate(
    layers: Layers, wrong: Layer, device: Device, optimize: Optimize, tolerance: Tolerance
) -> Reproducer:
    """The smallest piece of a wrong step that the device also gets wrong alone.

    The step reaches back to the last tensors that the device shows, which may be several layers earlier.
    """
    constants = _constant_tensors(layers.graph.main)
    group = _producers(layers, wrong.tensor, lambda tensor: tensor in constants or tensor in layers.seen)

    def fails_alone(piece: _Piece) -> bool:
        reproducer = _cut(layers, piece, constants)
        try:
            model = device.load(reproducer.graph, optimize)
        except CheckError:
            # Firmware built for given models may lack the kernel of an operator that they only use fused.
            return False
        return not compare(model, device.name, Vectors([reproducer.inputs]), tolerance, optimize).agrees

    suspect = next(filter(fails_alone, _runs_of_layers(group)), None)
    operators = suspect or group
    if len(operators) > 1:
        suspect = next(filter(fails_alone, ((one,) for one in operators)), suspect)
    return replace(_cut(layers, suspect or group, constants), reproduces=suspect is not None)


def _runs_of_layers(group: _Piece) -> list[_Piece]:
    """Each layer of the group, then each two in a row, then all."""
    starts, has_layer = [0], False
    for index, operator in enumerate(group):
        if has_layer and operator.name in (*LAYERS, *_MARGINS):
            starts.append(index)
            has_layer = False
        has_layer = has_layer or operator.name in LAYERS
    cuts = [*starts, len(group)]
    runs = (group[start:end] for count in (1, 2) for start, end in zip(cuts, cuts[count:], strict=False))
    return list(dict.fromkeys([*runs, group]))


def _constant_tensors(block: Block) -> set[Tensor]:
    """Constants, and reshaped ones: converters give depthwise weights that way."""
    constants: set[Tensor] = set()
    for operator in block.operators:
        if operator.is_constant or (
            operator.name in ("RESHAPE", "TRANSPOSE") and operator.inputs[0] in constants
        ):
            constants.update(operator.outputs)
    return constants


def _producers(layers: Layers, result: Tensor, is_known: Callable[[Tensor], bool]) -> _Piece:
    """The operators that lead to `result` from tensors that are known to be right."""
    needed = {result}
    group: list[Operator] = []
    for operator in reversed(layers.graph.main.operators):
        if needed.intersection(operator.outputs) and (not group or operator.name != "VARIABLE_READ"):
            group.append(operator)
            needed.update(tensor for tensor in operator.inputs if not is_known(tensor))
    return tuple(reversed(group))


def _cut(layers: Layers, operators: _Piece, constants: set[Tensor]) -> Reproducer:
    freezer = Rewriter()
    outside = [tensor for tensor in outer_values(operators) if tensor in constants]
    for tensor in outside:
        freezer.replace(tensor, replace(tensor, data=layers.values[tensor]))
    body = [*(constant_operator(freezer.current(one)) for one in outside), *map(freezer.copy, operators)]
    variables = [replace(one, initial=layers.state.get(one.name)) for one in layers.graph.variables]
    graph = extract(body, operators[-1].outputs, variables)
    values = {tensor.name: layers.values[tensor].view(tensor.dtype) for tensor in graph.inputs}
    return Reproducer(graph, values, operators)
