"""Arranges a graph as a .tosa file holds it: flat regions, and one distinct name for each tensor."""

import logging
import re
from collections import deque
from dataclasses import dataclass, field, replace

from tosa_deploy.formats.flatbuffer import names
from tosa_deploy.graph import Block, Graph, Operator, Tensor
from tosa_deploy.graph.names import DistinctNames

log = logging.getLogger(__name__)

_UNUSABLE = re.compile("[,\0\ud800-\udfff]")
"""Arm's reference model takes its lists of names as comma-separated C strings."""


@dataclass
class Region:
    name: str
    inputs: list[Tensor]
    outputs: list[Tensor] = field(default_factory=list)
    operators: list[Operator] = field(default_factory=list)


class Layout:
    """`regions[0]` is the entry function. Reads and writes have their variable's tensor as an operand."""

    def __init__(self, graph: Graph) -> None:
        self.regions: list[Region] = []
        self.held: dict[Operator, list[str]] = {}
        """The names of the regions of each COND_IF and WHILE_LOOP."""
        self.variables = {variable: variable.as_tensor() for variable in graph.variables}
        self._by_name = {variable.name: tensor for variable, tensor in self.variables.items()}
        self._names: dict[Tensor, str] = {}
        self._tensor_names = DistinctNames()
        self._region_names = DistinctNames()
        self._anchors = [
            self._name_variable(tensor, variable.uid) for variable, tensor in self.variables.items()
        ]
        # Arm's tools look for a block called main, in the first region.
        entry = _entry_function(graph)
        functions = [entry, *(function for function in graph.functions if function is not entry)]
        self._waiting: deque[tuple[Block, str]] = deque()
        for function in functions:
            self._enqueue(function, "main" if function is entry else function.name)
        while self._waiting:
            self._add_region(*self._waiting.popleft())

    def name(self, tensor: Tensor) -> str:
        if tensor not in self._names:
            self._names[tensor] = self._tensor_names.take(_UNUSABLE.sub("_", tensor.name) or "tensor")
        return self._names[tensor]

    def _name_variable(self, tensor: Tensor, uid: int) -> Operator:
        """Returns the read that stands in for a use of it, should the main block have none."""
        tensor.name = names.variable_tensor_name(tensor.name, uid)
        anchor = replace(tensor, name=names.anchor_name(self.name(tensor)))
        self.name(anchor)
        return Operator("VARIABLE_READ", [tensor], [anchor])

    def _enqueue(self, block: Block, wanted_name: str) -> str:
        name = self._region_names.take(_UNUSABLE.sub("_", wanted_name) or "region")
        self._waiting.append((block, name))
        return name

    def _add_region(self, block: Block, name: str) -> None:
        region = Region(name, block.inputs)
        self.regions.append(region)
        copies = _copy_outputs(block, region)
        for tensor in (*region.inputs, *region.outputs):
            if self.name(tensor) != tensor.name and region is self.regions[0]:
                log.info("'%s' is called '%s' in the .tosa file", tensor.name, self.name(tensor))
        region.operators = [*map(self._arrange, block.operators), *copies]
        if region is self.regions[0]:
            used = {tensor for operator in region.operators for tensor in operator.inputs + operator.outputs}
            region.operators += [anchor for anchor in self._anchors if anchor.inputs[0] not in used]

    def _arrange(self, operator: Operator) -> Operator:
        if operator.name == "VARIABLE_READ":
            return replace(operator, inputs=[self._by_name[operator.attrs["name"]]])
        if operator.name == "VARIABLE_WRITE":
            return replace(operator, outputs=[self._by_name[operator.attrs["name"]]])
        if operator.blocks:
            self.held[operator] = [self._enqueue(block, block.name) for block in operator.blocks]
        return operator


def _entry_function(graph: Graph) -> Block:
    """A module of several functions need not have chosen one."""
    chosen = graph.entry or any(function.name == "main" for function in graph.functions)
    return graph.main if chosen or not graph.functions else graph.functions[0]


def _copy_outputs(block: Block, region: Region) -> list[Operator]:
    """Arm's tools need each output to be a result of its own: not an input, and not listed twice."""
    unclaimed = {tensor for operator in block.operators for tensor in operator.outputs}
    copies = []
    for tensor in block.outputs:
        if tensor in unclaimed:
            unclaimed.remove(tensor)
            region.outputs.append(tensor)
        else:
            region.outputs.append(replace(tensor, data=None, scale_data=None))
            copies.append(Operator("IDENTITY", [tensor], [region.outputs[-1]]))
    return copies
