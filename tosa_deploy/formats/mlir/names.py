"""Gives the tensors of one function their names and scales."""

import re
from dataclasses import replace

from tosa_deploy.formats.mlir import dialect
from tosa_deploy.formats.mlir.attributes import Attributes, Value
from tosa_deploy.formats.mlir.conversions import as_channel_quantization, as_list, as_quantization, as_string
from tosa_deploy.graph import Block, Operator, Tensor
from tosa_deploy.graph.names import DistinctNames, positional_name
from tosa_deploy.spec.elements import Element

_NUMBERED = re.compile(r"%(?:arg)?\d+(?:#\d+)?")


class TensorNames:
    def __init__(self) -> None:
        self._stated: set[Tensor] = set()
        """Those with a name that the file states, or that users will know them by."""
        self._numbered: set[Tensor] = set()
        """Those whose value a printer named, not a person."""

    def after_value(self, tensor: Tensor, value: str) -> None:
        """`%sum` is `sum`, `%3` is `t3`, and `%3#1` is `t3_1`."""
        tensor.name = ("t" if value[1].isdigit() else "") + value[1:].replace("#", "_")
        if _NUMBERED.fullmatch(value):
            self._numbered.add(tensor)

    def annotate(self, operator: Operator, attributes: Attributes) -> None:
        """Takes what our writer adds to an operator."""
        self._annotate(operator.outputs, attributes, dialect.TENSOR_NAME, dialect.QUANTIZATION)
        if operator.blocks:
            arguments = [tensor for block in operator.blocks for tensor in block.inputs]
            self._annotate(arguments, attributes, dialect.ARGUMENT_NAMES, dialect.ARGUMENT_QUANTIZATION)
            regions = as_list(attributes.get(dialect.REGION_NAMES))
            for block, name in zip(operator.blocks, regions, strict=False):
                block.name = as_string(name) or block.name

    def finish(self, function: Block, attributes: Attributes) -> None:
        entry = attributes.get("tf.entry_function")
        entry = entry if isinstance(entry, dict) else {}
        inputs = _read_boundary(function.inputs, attributes.get("arg_attrs"), entry.get("inputs"))
        for index, (tensor, name) in enumerate(zip(function.inputs, inputs, strict=True)):
            self._state(
                tensor, self._implied(tensor, positional_name("input", index)) if name is None else name
            )
        outputs = _read_boundary(function.outputs, attributes.get("res_attrs"), entry.get("outputs"))
        self._name_outputs(function, outputs)
        self._make_unique(function)

    def _annotate(self, tensors: list[Tensor], attributes: Attributes, names: str, scales: str) -> None:
        if names in attributes:
            for tensor, given in zip(tensors, as_list(attributes[names]), strict=False):
                if (name := as_string(given)) is not None:
                    self._state(tensor, name)
        if scales in attributes:
            for tensor, given in zip(tensors, as_list(attributes[scales]), strict=False):
                tensor.quantization = as_quantization(given)
                tensor.channel_quantization = as_channel_quantization(given)

    def _state(self, tensor: Tensor, name: str) -> None:
        tensor.name = name
        self._stated.add(tensor)

    def _implied(self, tensor: Tensor, positional: str) -> str:
        return positional if tensor in self._numbered and tensor not in self._stated else tensor.name

    def _name_outputs(self, function: Block, given: list[str | None]) -> None:
        """A tensor has one name, so a result that needs another one gets a copy."""
        seen: set[Tensor] = set()
        for index, (tensor, name) in enumerate(zip(function.outputs, given, strict=True)):
            if name is None:
                positional = positional_name("output", index)
                name = positional if tensor in seen else self._implied(tensor, positional)
            seen.add(tensor)
            if tensor in self._stated and name != tensor.name and tensor.element is not Element.SHAPE:
                function.outputs[index] = copy = replace(tensor, data=None, scale_data=None)
                function.operators.append(Operator("IDENTITY", [tensor], [copy], location=tensor.location))
            self._state(function.outputs[index], name)

    def _make_unique(self, block: Block) -> None:
        """Within each block. Its inputs and outputs choose first, then the other stated names."""
        results = [tensor for operator in block.operators for tensor in operator.outputs]
        defined = dict.fromkeys(block.inputs + results)
        boundary = [tensor for tensor in block.inputs + block.outputs if tensor in defined]
        stated = [tensor for tensor in (*boundary, *defined) if tensor in self._stated]
        unique = DistinctNames()
        for tensor in dict.fromkeys([*stated, *defined]):
            tensor.name = unique.take(tensor.name)
        for operator in block.operators:
            for inner in operator.blocks:
                self._make_unique(inner)


def _read_boundary(tensors: list[Tensor], each: Value | None, joined: Value | None) -> list[str | None]:
    """Sets the scales of a function's arguments or results, and gives the names that are stated for them.

    `each` has a dictionary for each tensor. `joined` is the converter's list of names, joined by commas.
    """
    given: list[str | None] = [name or None for name in (as_string(joined) or "").split(",")]
    if len(given) != len(tensors):
        given = [None] * len(tensors)
    for index, (tensor, entries) in enumerate(zip(tensors, as_list(each), strict=False)):
        if isinstance(entries, dict):
            if dialect.TENSOR_NAME in entries:
                given[index] = as_string(entries[dialect.TENSOR_NAME])
            scales = entries.get(dialect.QUANTIZATION)
            tensor.quantization = as_quantization(scales) or tensor.quantization
            tensor.channel_quantization = as_channel_quantization(scales) or tensor.channel_quantization
    return given
