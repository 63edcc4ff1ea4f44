"""Carries the inputs' shapes through a function, and evaluates its shape operators on the way."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tosa_deploy.findings import Finding
from tosa_deploy.graph.model import Operator, Tensor, Variable
from tosa_deploy.graph.rewrite import Rewriter, constant_operator
from tosa_deploy.graph.shapes import infer_shapes
from tosa_deploy.graph.site import RuleError, Shape, Site, shapes_differ
from tosa_deploy.spec.elements import Element
from tosa_deploy.spec.operators import OPERATORS


class Inference(Rewriter):
    """An illegal operator keeps its declared types, for the checker to report."""

    def __init__(self, variables: Sequence[Variable]) -> None:
        super().__init__()
        self.unresolved: list[Finding] = []
        self._variables = {variable.name: variable.shape for variable in variables}

    def refine(self, tensor: Tensor, shape: Shape | None) -> Tensor:
        """From now on the value has what `shape` adds to its own."""
        if shape is None or tensor.is_static or (tensor.ranked and shapes_differ(tensor.shape, shape)):
            return tensor
        merged = tuple(map(max, tensor.shape, shape)) if tensor.ranked else shape
        self.replace(tensor, replace(tensor, shape=merged, ranked=True))
        return self.current(tensor)

    def visit(self, original: Operator) -> None:
        operator = self.copy(original)
        if operator.blocks:
            self._set_results(operator, self._control_flow(operator))
        is_plain = operator.name in OPERATORS and not operator.blocks
        self.emit(*(self._inferred(operator) if is_plain else [operator]))

    def _inferred(self, operator: Operator) -> list[Operator]:
        declared = operator.outputs
        try:
            site = Site(operator, {})
            shapes = infer_shapes(site)
        except RuleError:
            return [operator]
        if operator.name == "VARIABLE_READ" and operator.attrs["name"] in self._variables:
            shapes = [self._variables[operator.attrs["name"]]]
        self._set_results(operator, shapes or ())
        if site.value is not None and operator.outputs[0].shape == (len(site.value),):
            value = shape_constant(operator.outputs[0].name, site.value)
            self.replace(declared[0], value)
            return [constant_operator(value, operator.location)]
        # A shape that is still unknown here has a fault behind it, which the checker reports.
        if all(tensor.data is not None for tensor in operator.inputs if tensor.element is Element.SHAPE):
            if operator.name == "ASSERT_EQUAL_SHAPE":
                return []
            self._note_unresolved(operator)
        return [operator]

    def _control_flow(self, operator: Operator) -> list[Shape | None]:
        passed = operator.inputs[1:] if operator.name == "COND_IF" else operator.inputs
        for index, block in enumerate(operator.blocks):
            for argument, tensor in zip(block.inputs, passed, strict=False):
                self.refine(argument, tensor.shape if tensor.ranked else None)
            operator.blocks[index] = self.block(block)
        sources = operator.blocks[0].outputs if operator.name == "COND_IF" else passed
        return [tensor.shape if tensor.ranked else None for tensor in sources]

    def _set_results(self, operator: Operator, shapes: Sequence[Shape | None]) -> None:
        if len(shapes) == len(operator.outputs):
            operator.outputs = list(map(self.refine, operator.outputs, shapes))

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
