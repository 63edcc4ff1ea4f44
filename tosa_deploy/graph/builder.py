"""Builds graphs in Python, working out result types and the operands that are usually zero."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from tosa_deploy.errors import UsageError
from tosa_deploy.findings import Location
from tosa_deploy.graph.captures import pass_captures
from tosa_deploy.graph.defaults import (
    ElementLike,
    as_array,
    as_element,
    as_quantization,
    choose_types,
    complete_attributes,
    default_operand,
    new_tensor,
)
from tosa_deploy.graph.model import DYNAMIC, Block, Graph, Operator, Quantization, Tensor, Variable
from tosa_deploy.graph.rewrite import constant_operator
from tosa_deploy.graph.shapes import infer_shapes
from tosa_deploy.graph.site import RuleError, Shape, Site, type_name, zero_point_type
from tosa_deploy.graph.uids import assign_uids
from tosa_deploy.spec.elements import Element
from tosa_deploy.spec.operators import OPERATORS, Operand, OperatorSpec

Value = Tensor | ArrayLike
"""A tensor of the graph, or the values of a new constant."""
Region = Callable[..., Tensor | Sequence[Tensor]]
"""Takes one tensor for each operand, adds operators to the builder, and returns the region's results."""


class Builder:
    """Adds operators in the order in which they run. An illegal one raises UsageError at once.

        builder = Builder()
        x = builder.input("x", (1, 4), "int32")
        total = builder.variable("total", (1, 4), "int32", initial=0)
        y = builder.op("ADD", builder.read(total), x)
        builder.write(total, y)
        builder.output(y, "y")
        graph = builder.build()

    An element type is an `Element`, its name (`int8`, `fp32`), MLIR's spelling (`i8`) or a NumPy type.
    """

    def __init__(self, name: str = "main") -> None:
        self._function = self._block = Block(name)
        self._variables: dict[Variable, int | None] = {}
        self._shape_values: dict[Tensor, Shape] = {}
        self._names: set[str] = set()
        self._interface: set[Tensor] = set()
        self._location = Location()

    @contextmanager
    def located(self, where: str | Location) -> Iterator[None]:
        """What is added meanwhile comes from this layer of a source model. Findings and reports name it."""
        outer = self._location
        self._location = replace(outer, origin=where) if isinstance(where, str) else where
        try:
            yield
        finally:
            self._location = outer

    def set_quantization(
        self, tensor: Tensor, scale: ArrayLike, zero_point: ArrayLike = 0, axis: int | None = None
    ) -> Tensor:
        """Says what an integer tensor stands for, and returns it. With `axis`, each channel has its own."""
        given = as_quantization(tensor, scale, zero_point, axis)
        tensor.quantization, tensor.channel_quantization = (
            (given, None) if isinstance(given, Quantization) else (None, given)
        )
        return tensor

    def input(self, name: str, shape: Sequence[int | None], element: ElementLike) -> Tensor:
        """None stands for a dynamic dimension."""
        extents = tuple(DYNAMIC if extent is None else int(extent) for extent in shape)
        tensor = new_tensor(self._claim(name), extents, element)
        tensor.location = self._location
        self._function.inputs.append(tensor)
        self._interface.add(tensor)
        return tensor

    def output(self, tensor: Tensor, name: str | None = None) -> Tensor:
        if name is not None and name != tensor.name:
            if tensor in self._interface:
                tensor = self.op("IDENTITY", tensor)
            tensor.name = self._claim(name)
        self._function.outputs.append(tensor)
        self._interface.add(tensor)
        return tensor

    def constant(self, values: ArrayLike, element: ElementLike | None = None) -> Tensor:
        """Without `element`, an array keeps its type; Python's numbers become int32 or fp32."""
        array, element = as_array(values, element)
        stem = "const_shape" if element is Element.SHAPE else "const"
        tensor = new_tensor(self._fresh(stem), array.shape, element)
        tensor.data = array.view(tensor.element.dtype)
        return self._append(constant_operator(tensor))[0]

    def op(self, name: str, /, *operands: Value, result: ElementLike | None = None, **named: Any) -> Tensor:
        """An operator with one result. See `op_results`."""
        with self._undone_on_error():
            results = self.op_results(name, *operands, result=result, **named)
            if len(results) != 1:
                raise UsageError(f"{name} has {len(results)} results: use op_results")
        return results[0]

    def op_results(
        self, name: str, /, *operands: Value, result: ElementLike | None = None, **named: Any
    ) -> list[Tensor]:
        """Any operator whose results follow from its operands, by the specification's names.

        Operands go by position or name, attributes by name. Numbers and arrays become constants of the type
        that the operator needs. Zero points, biases, shifts and pads default to 0, strides and dilations
        to 1. `result` is the result's element type, where the operands leave a choice (CAST, RESCALE).
        """
        spec = OPERATORS.get(name.upper())
        if spec is None or spec.shape_rule is None:
            raise UsageError(f"{name!r} is not an operator whose results follow from its operands")
        try:
            with self._undone_on_error():
                return self._apply(spec, _by_name(spec, operands, named), result, named)
        except RuleError as error:
            place = f"{self._location}: " if str(self._location) else ""
            raise UsageError(f"{place}{spec.name}: {error}") from None

    def custom(
        self,
        name: str,
        operands: Sequence[Tensor],
        results: Sequence[tuple[Sequence[int], ElementLike]],
        domain: str = "",
        options: bytes = b"",
    ) -> list[Tensor]:
        """A CUSTOM operator. `results` holds each result's shape and element type."""
        outputs = [new_tensor(self._fresh("CUSTOM"), tuple(shape), element) for shape, element in results]
        attrs = {"operator_name": name, "domain_name": domain, "implementation_attrs": options}
        return self._append(Operator("CUSTOM", list(operands), outputs, attrs))

    def variable(
        self,
        name: str,
        var_shape: Sequence[int],
        element: ElementLike,
        *,
        uid: int | None = None,
        initial: ArrayLike | None = None,
    ) -> Variable:
        """A single number as `initial` fills the variable. A missing uid is assigned by `build`."""
        shape, element = tuple(map(int, var_shape)), as_element(element)
        values = None if initial is None else as_array(initial, element, shape)[0]
        variable = Variable(name, 0 if uid is None else uid, shape, element, values, self._location)
        self._variables[variable] = uid
        return variable

    def read(self, variable: Variable) -> Tensor:
        tensor = Tensor(self._fresh("read"), variable.shape, variable.element)
        return self._append(Operator("VARIABLE_READ", [], [tensor], {"name": variable.name}))[0]

    def write(self, variable: Variable, value: Tensor) -> None:
        self._append(Operator("VARIABLE_WRITE", [value], [], {"name": variable.name}))

    def cond_if(
        self, condition: Value, operands: Sequence[Value], then: Region, otherwise: Region
    ) -> list[Tensor]:
        """The regions may also use any tensor made before them."""
        inputs = self._tensors([condition, *operands])
        blocks = [self._region("then", inputs[1:], then), self._region("else", inputs[1:], otherwise)]
        results = self._like(blocks[0].outputs, "COND_IF")
        return self._append(Operator("COND_IF", inputs, results, blocks=blocks))

    def while_loop(self, operands: Sequence[Value], condition: Region, body: Region) -> list[Tensor]:
        """The regions may also use any tensor made before them."""
        inputs = self._tensors(operands)
        blocks = [self._region("cond", inputs, condition), self._region("body", inputs, body)]
        results = self._like(inputs, "WHILE_LOOP")
        return self._append(Operator("WHILE_LOOP", inputs, results, blocks=blocks))

    def build(self) -> Graph:
        for variable, uid in zip(self._variables, assign_uids(list(self._variables.values())), strict=True):
            variable.uid = uid
        function, _ = pass_captures(self._function)
        # Copies of the lists, so that the builder can go on without changing this graph.
        copy = Block(function.name, [*function.inputs], [*function.operators], [*function.outputs])
        return Graph([copy], list(self._variables))

    def _tensors(self, values: Sequence[Value]) -> list[Tensor]:
        return [value if isinstance(value, Tensor) else self.constant(value) for value in values]

    @contextmanager
    def _undone_on_error(self) -> Iterator[None]:
        count = len(self._block.operators)
        try:
            yield
        except (UsageError, RuleError):
            del self._block.operators[count:]
            raise

    def _apply(
        self,
        spec: OperatorSpec,
        given: dict[str, list[Value]],
        result: ElementLike | None,
        named: dict[str, Any],
    ) -> list[Tensor]:
        types = choose_types(spec, given, result, named)
        tensors = [value for values in given.values() for value in values if isinstance(value, Tensor)]
        rank = len(tensors[0].shape) if tensors else 0
        inputs: dict[str, list[Tensor]] = {}
        for operand in spec.inputs:
            values = given.get(operand.name)
            values = [default_operand(operand)] if values is None else values
            inputs[operand.name] = [
                self._operand(operand, position, value, types, rank) for position, value in enumerate(values)
            ]
        attrs = complete_attributes(spec, inputs, types, named)
        operator = Operator(spec.name, [tensor for group in inputs.values() for tensor in group], [], attrs)
        site = Site(operator, self._shape_values, with_results=False)
        shapes = infer_shapes(site)
        if shapes is None:
            raise UsageError(f"{spec.name}: an operand has no rank")
        for position, shape in enumerate(shapes):
            column = spec.outputs[min(position, len(spec.outputs) - 1)].type_at(position) or ""
            operator.outputs.append(new_tensor(self._fresh(spec.name), shape, types.get(column, column)))
        if site.value is not None:
            self._shape_values[operator.outputs[0]] = site.value
        return self._append(operator)

    def _operand(
        self, operand: Operand, position: int, value: Value, types: dict[str, str], rank: int
    ) -> Tensor:
        """A lone number takes the rank that its operand declares, or else the operator's `rank`."""
        if isinstance(value, Tensor):
            return value
        column = operand.type_at(position) or ""
        name = types.get(column, column)
        array, element = as_array(value, zero_point_type(name) if operand.zero_point else name)
        if array.ndim == 0:
            array = array.reshape((1,) * (len(operand.dims or ()) or (1 if name == "shape" else rank)))
        return self.constant(array, element)

    def _region(self, name: str, operands: Sequence[Tensor], fill: Region) -> Block:
        outer, block = self._block, Block(self._fresh(name), self._like(operands, "argument"))
        self._block = block
        try:
            results = fill(*block.inputs)
        finally:
            self._block = outer
        block.outputs = [results] if isinstance(results, Tensor) else list(results)
        return block

    def _append(self, operator: Operator) -> list[Tensor]:
        operator.location = self._location
        for tensor in operator.outputs:
            tensor.location = self._location
        self._block.operators.append(operator)
        return list(operator.outputs)

    def _like(self, tensors: Sequence[Tensor], stem: str) -> list[Tensor]:
        return [new_tensor(self._fresh(stem), tensor.shape, type_name(tensor)) for tensor in tensors]

    def _claim(self, name: str) -> str:
        if name in self._names:
            raise UsageError(f"the graph already has a tensor named {name!r}")
        self._names.add(name)
        return name

    def _fresh(self, stem: str) -> str:
        name = f"{stem.lower()}.{len(self._names)}"
        while name in self._names:
            name += "_"
        return self._claim(name)


def _by_name(spec: OperatorSpec, operands: Sequence[Value], named: dict[str, Any]) -> dict[str, list[Value]]:
    """Sorts the operands out, taking those given by name out of `named`."""
    given: dict[str, list[Value]] = {}
    rest = list(operands)
    for index, operand in enumerate(spec.inputs):
        if operand.name in named:
            value = named.pop(operand.name)
            given[operand.name] = list(value) if operand.variadic else [value]
        elif rest:
            later = sum(other.name not in named for other in spec.inputs[index + 1 :])
            count = len(rest) - later if operand.variadic else 1
            given[operand.name], rest = rest[:count], rest[count:]
    if rest:
        raise RuleError("arity", f"too many operands; it takes {', '.join(o.name for o in spec.inputs)}")
    return given
