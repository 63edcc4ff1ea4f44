"""Carries the inputs' shapes through a function, and evaluates its shape operators on the way."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from tosa_deploy.findings import Finding
from tosa_deploy.graph.model import Block, Operator, Tensor, Variable
from tosa_deploy.graph.shapes import infer_shapes
from tosa_deploy.graph.site import RuleError, Shape, Site, shapes_differ
from tosa_deploy.spec.elements import Element
from tosa_deploy.spec.operators import OPERATORS


class Inference:
    """Copies what it changes. An illegal operator keeps its declared types, for the checker to report."""

    def __init__(self, variables: Sequence[Variable]) -> None:
        self.unresolved: list[Finding] = []
        self._variables = {variable.name: variable.shape for variable in variables}
        self._refined: dict[Tensor, Tensor] = {}

    def block(self, block: Block, input_shapes: Mapping[Tensor, Shape | None]) -> Block:
        inputs = [self._refine(tensor, input_shapes.get(tensor)) for tensor in block.inputs]
        operators = []
        for operator in block.operators:
            operators += self._operator(operator)
        return replace(block, inputs=inputs, operators=operators, outputs=self._current(block.outputs))

    def _current(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        return [self._refined.get(tensor, tensor) for tensor in tensors]

    def _refine(self, tensor: Tensor, shape: Shape | None) -> Tensor:
        if shape is None or tensor.is_static or (tensor.ranked and shapes_differ(tensor.shape, shape)):
            return tensor
        merged = tuple(map(max, tensor.shape, shape)) if tensor.ranked else shape
        self._refined[tensor] = replace(tensor, shape=merged, ranked=True)
        return self._refined[tensor]

    def _operator(self, original: Operator) -> list[Operator]:
        operator = replace(original, inputs=self._current(original.inputs))
        if operator.blocks:
            self._set_results(operator, self._control_flow(operator))
            return [operator]
        if operator.name not in OPERATORS:
            return [operator]
        try:
            site = Site(operator, {})
            shapes = infer_shapes(site)
        except RuleError:
            return [operator]
        if operator.name == "VARIABLE_READ" and operator.attrs["name"] in self._variables:
            shapes = [self._variables[operator.attrs["name"]]]
        self._set_results(operator, shapes or ())
        if site.value is not None and operator.outputs[0].shape == (len(site.value),):
            self._refined[original.outputs[0]] = value = shape_constant(operator.outputs[0].name, site.value)
            return [Operator("CONST_SHAPE", [], [value], location=operator.location)]
        # A shape that is still unknown here has a fault behind it, which the checker reports.
        if all(tensor.data is not None for tensor in operator.inputs if tensor.element is Element.SHAPE):
            if operator.name == "ASSERT_EQUAL_SHAPE":
                return []
            self._note_unresolved(operator)
        return [operator]

    def _control_flow(self, operator: Operator) -> list[Shape | None]:
        passed = operator.inputs[1:] if operator.name == "COND_IF" else operator.inputs
        shapes = [tensor.shape if tensor.ranked else None for tensor in passed]
        operator.blocks = [
            self.block(block, dict(zip(block.inputs, shapes, strict=False))) for block in operator.blocks
        ]
        sources = operator.blocks[0].outputs if operator.name == "COND_IF" else passed
        return [tensor.shape if tensor.ranked else None for tensor in sources]

    def _set_results(self, operator: Operator, shapes: Sequence[Shape | None]) -> None:
        if len(shapes) == len(operator.outputs):
            operator.outputs = list(map(self._refine, operator.outputs, shapes))

    def _note_unresolved(self, operator: Operator) -> None:
        if operator.name in ("CONST", "VARIABLE_READ") or not all(one.is_static for one in operator.inputs):
            return
        for tensor in operator.outputs:
            if not tensor.is_static:
                message = f"the inputs' shapes do not decide {operator.name}'s result {tensor.type_text}"
                fix = "declare the result with a static shape"
                self.unresolved.append(
                    Finding("unresolved-shape", "error", message, operator.location, fix=fix)
                )


def shape_constant(name: str, value: Shape) -> Tensor:
    return Tensor(name, (len(value),), Element.SHAPE, np.array(value, Element.SHAPE.dtype))


def replace_shape_operand(operator: Operator, value: Shape) -> Operator:
    """Gives the operator a new last operand, and returns the constant to put before it."""
    constant = shape_constant(f"{operator.outputs[0].name}.shape", value)
    operator.inputs = [*operator.inputs[:-1], constant]
    return Operator("CONST_SHAPE", [], [constant], location=operator.location)
