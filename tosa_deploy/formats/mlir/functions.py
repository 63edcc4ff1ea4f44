"""Turns one parsed function into a block of operators."""

from collections.abc import Sequence
from dataclasses import replace

from tosa_deploy.errors import ReadError
from tosa_deploy.findings import Location
from tosa_deploy.formats.limits import MAX_NESTING, MAX_TENSORS
from tosa_deploy.formats.mlir import legacy, names
from tosa_deploy.formats.mlir.attributes import Attributes, Value
from tosa_deploy.formats.mlir.context import Context
from tosa_deploy.formats.mlir.conversions import as_list, as_quantization, as_string, set_attributes
from tosa_deploy.formats.mlir.syntax import CASTS, Operation, Region
from tosa_deploy.formats.mlir.types import Signature, Type, foreign_type
from tosa_deploy.formats.mlir.variables import Variables
from tosa_deploy.graph import Block, Operator, Tensor
from tosa_deploy.graph.captures import pass_captures
from tosa_deploy.spec.elements import Element
from tosa_deploy.spec.operators import OPERATORS

_OPERATOR_NAMES = {f"tosa.{name.lower()}": name for name in OPERATORS} | legacy.RENAMED_OPERATORS
_TERMINATORS = ("func.return", "tosa.yield")
_UNKNOWN = foreign_type("unknown")
"""The type of a result in another dialect's custom syntax, until a use spells it out."""
_MAX_UNTYPED_RESULTS = 64


class FunctionReader:
    def __init__(self, context: Context, variables: Variables) -> None:
        self._context = context
        self._variables = variables
        self._values: dict[str, tuple[Tensor, Type, int]] = {}
        """Each visible `%name`, with the depth of the region that defines it."""
        self._hidden: list[list[tuple[str, tuple[Tensor, Type, int] | None]]] = []
        """For each open region: the names that it defines, and what each meant outside."""
        self._named: set[Tensor] = set()
        """Tensors whose name the file states, rather than implies."""
        self._unnamed: set[Tensor] = set()
        self._count = 0

    def function(self, operation: Operation, name: str) -> Block:
        attributes = operation.attributes
        region = operation.regions[0]
        block = Block(name, location=self._context.location(operation))
        self._read_region(block, region)
        declared = attributes.get("function_type")
        if isinstance(declared, Signature):
            self._compare_signature(block, region, declared)
        entry = attributes.get("tf.entry_function")
        entry = entry if isinstance(entry, dict) else {}
        self._name_inputs(block, _boundary(block.inputs, attributes.get("arg_attrs"), entry.get("inputs")))
        self._name_outputs(block, _boundary(block.outputs, attributes.get("res_attrs"), entry.get("outputs")))
        self._make_names_unique(block)
        return _with_explicit_operands(block)

    def _error(self, cause: str, position: int) -> ReadError:
        return self._context.scanner.error(cause, position)

    def _read_region(self, block: Block, region: Region) -> None:
        self._hidden.append([])
        for argument in region.arguments:
            if not argument.name:
                raise self._error("the argument needs a name, such as %arg0", argument.position)
            line, column = self._context.scanner.line_and_column(argument.position)
            location = Location(self._context.scanner.source, line, column)
            block.inputs.append(self._new_tensor(argument.name, argument.type, location, argument.position))
        for operation in region.operations:
            if operation.name in _TERMINATORS and operation is region.operations[-1]:
                block.outputs = self._operands(operation)
            elif operation.name == "tosa.variable":
                self._variables.declare(operation, self._context.location(operation))
            else:
                self._read_operator(block, operation)
        for name, outer in reversed(self._hidden.pop()):
            if outer:
                self._values[name] = outer
            else:
                del self._values[name]

    def _read_operator(self, block: Block, operation: Operation) -> None:
        location = self._context.location(operation)
        name = _OPERATOR_NAMES.get(operation.name, operation.name)
        operator = Operator(name, self._operands(operation), [], location=location)
        results = self._results(operation)
        if name in CASTS and len(operator.inputs) == len(results) == 1:
            _, source, _ = self._values[_canonical(operation.operands[0])]
            value, result = results[0]
            if source == result:
                self._define(value, operator.inputs[0], result, operation.position)
                return
            if source.holds_same_bits(result):
                operator.name = "IDENTITY"
        elif name in OPERATORS and name == operation.name:
            operator.name = f'"{name}"'
        if operator.name in OPERATORS and OPERATORS[operator.name].regions:
            if len(self._hidden) > MAX_NESTING:
                raise self._context.scanner.too_deep(operation.position)
            for region, role in zip(operation.regions, OPERATORS[operator.name].regions, strict=False):
                operator.blocks.append(Block(role, location=location))
                self._read_region(operator.blocks[-1], region)
            self._finish_regions(operator, operation)
        operator.outputs = [self._new_tensor(*result, location, operation.position) for result in results]
        self._annotate(operator.outputs, operation.attributes, names.TENSOR_NAME, names.QUANTIZATION)
        for constant in legacy.upgrade(operator, operation, self._context):
            block.operators.append(_constant_operator(constant))
        self._set_attributes(operator, operation)
        block.operators.append(operator)

    def _set_attributes(self, operator: Operator, operation: Operation) -> None:
        attributes = operation.attributes
        if operator.name in ("CONST", "CONST_SHAPE") and len(operator.outputs) == 1:
            self._context.fill(operator.outputs[0], attributes.get("values", attributes.get("value")))
        elif operator.name in ("VARIABLE_READ", "VARIABLE_WRITE"):
            if (variable := self._variables.name(operation)) is not None:
                operator.attrs["name"] = variable
        elif operator.name in OPERATORS:
            set_attributes(operator, operation, self._context)

    def _finish_regions(self, operator: Operator, operation: Operation) -> None:
        if len(operation.regions) > len(operator.blocks):
            raise self._error(f"{operation.name} has too many regions", operation.position)
        for block, name in zip(
            operator.blocks, as_list(operation.attributes.get(names.REGION_NAMES)), strict=False
        ):
            block.name = as_string(name) or block.name
        arguments = [tensor for block in operator.blocks for tensor in block.inputs]
        self._annotate(arguments, operation.attributes, names.ARGUMENT_NAMES, names.ARGUMENT_QUANTIZATION)

    def _operands(self, operation: Operation) -> list[Tensor]:
        if operation.signature is None:
            known = (self._values.get(_canonical(use)) for use in operation.operands)
            return [value[0] for value in known if value]
        types = operation.signature.inputs
        untyped_condition = not types and operation.name == "tosa.cond_if" and len(operation.operands) == 1
        if len(types) != len(operation.operands) and not untyped_condition:
            cause = f"{operation.name} has {len(operation.operands)} operands, but types for {len(types)}"
            raise self._error(cause, operation.position)
        return [
            self._use(use, types[index] if types else None, operation)
            for index, use in enumerate(operation.operands)
        ]

    def _use(self, use: str, stated: Type | None, operation: Operation) -> Tensor:
        name = _canonical(use)
        if name not in self._values:
            raise self._error(f"{use} is not defined before this use", operation.position)
        tensor, defined, depth = self._values[name]
        if stated and defined is _UNKNOWN:
            typed = stated.tensor(tensor.name, tensor.location)
            tensor.shape, tensor.element, tensor.ranked = typed.shape, typed.element, typed.ranked
            tensor.unsigned, tensor.scaling, tensor.foreign_type = (
                typed.unsigned,
                typed.scaling,
                typed.foreign_type,
            )
            self._values[name] = tensor, stated, depth
        elif stated and not defined.holds_same_bits(stated):
            raise self._error(f"{use} is {defined}, but is used here as {stated}", operation.position)
        return tensor

    def _results(self, operation: Operation) -> list[tuple[str, Type]]:
        count = sum(size for _, size in operation.results)
        if operation.signature is None:
            types = [_UNKNOWN] * min(count, _MAX_UNTYPED_RESULTS)
        else:
            types = operation.signature.results
        if not operation.results:
            return [(f"%unused.{operation.position}#{index + 1}", type_) for index, type_ in enumerate(types)]
        if count != len(types):
            raise self._error(
                f"{operation.name} names {count} results, but has {len(types)}", operation.position
            )
        values = [
            f"{name}#{index}" if index else name for name, size in operation.results for index in range(size)
        ]
        return list(zip(values, types, strict=True))

    def _new_tensor(self, value: str, type_: Type, location: Location, position: int) -> Tensor:
        self._count += 1
        if self._count > MAX_TENSORS:
            raise self._error(f"the function has more tensors than the limit of {MAX_TENSORS:,}", position)
        tensor = type_.tensor(names.tensor_name(value), location)
        if names.is_unnamed(value):
            self._unnamed.add(tensor)
        self._define(value, tensor, type_, position)
        return tensor

    def _define(self, value: str, tensor: Tensor, type_: Type, position: int) -> None:
        depth = len(self._hidden)
        outer = self._values.get(value)
        if outer and outer[2] == depth:
            raise self._error(f"{value} is defined twice", position)
        self._hidden[-1].append((value, outer))
        self._values[value] = tensor, type_, depth

    def _annotate(
        self, tensors: list[Tensor], attributes: Attributes, names_key: str, scales_key: str
    ) -> None:
        if not attributes:
            return
        for tensor, given in zip(tensors, as_list(attributes.get(names_key)), strict=False):
            if (name := as_string(given)) is not None:
                self._rename(tensor, name)
        for tensor, given in zip(tensors, as_list(attributes.get(scales_key)), strict=False):
            tensor.quantization = as_quantization(given)

    def _rename(self, tensor: Tensor, name: str) -> None:
        tensor.name = name
        self._named.add(tensor)

    def _compare_signature(self, block: Block, region: Region, declared: Signature) -> None:
        last = region.operations[-1] if region.operations else None
        location = self._context.location(last) if last else block.location
        returned = last.signature.inputs if last and last.signature and last.name in _TERMINATORS else []
        arguments = [argument.type for argument in region.arguments]
        for verb, wanted, found in (
            ("take", declared.inputs, arguments),
            ("return", declared.results, returned),
        ):
            if len(wanted) != len(found) or not all(map(Type.holds_same_bits, wanted, found)):
                message = (
                    f"'{block.name}' is declared to {verb} {_listed(wanted)}, but {verb}s {_listed(found)}"
                )
                self._context.defect("function-result", message, location)

    def _name_inputs(self, block: Block, given: list[str | None]) -> None:
        for index, (tensor, name) in enumerate(zip(block.inputs, given, strict=True)):
            if name is None:
                name = f"TosaInput_{index}" if tensor in self._unnamed else tensor.name
            self._rename(tensor, name)

    def _name_outputs(self, block: Block, given: list[str | None]) -> None:
        """A tensor has one name, so a result that needs another one gets a copy."""
        results: set[Tensor] = set()
        for index, (tensor, name) in enumerate(zip(block.outputs, given, strict=True)):
            plain = f"TosaOutput_{index}"
            if name is None and tensor in results:
                name = plain
            elif name is None:
                name = plain if tensor in self._unnamed and tensor not in self._named else tensor.name
            results.add(tensor)
            if tensor in self._named and name != tensor.name and tensor.element is not Element.SHAPE:
                block.outputs[index] = replace(tensor, data=None, scale_data=None)
                block.operators.append(
                    Operator("IDENTITY", [tensor], [block.outputs[index]], location=tensor.location)
                )
            self._rename(block.outputs[index], name)

    def _make_names_unique(self, block: Block) -> None:
        """Within each block. Its inputs and outputs choose first, then the names that the file states."""
        defined = dict.fromkeys(block.inputs + [tensor for op in block.operators for tensor in op.outputs])
        boundary = [tensor for tensor in block.inputs + block.outputs if tensor in defined]
        stated = [tensor for tensor in (*boundary, *defined) if tensor in self._named]
        unique = names.UniqueNames()
        for tensor in dict.fromkeys([*stated, *defined]):
            tensor.name = unique.claim(tensor.name)
        for operator in block.operators:
            for inner in operator.blocks:
                self._make_names_unique(inner)


def _canonical(use: str) -> str:
    return use.removesuffix("#0")


def _listed(types: Sequence[Type]) -> str:
    return f"({', '.join(map(str, types))})"


def _constant_operator(tensor: Tensor) -> Operator:
    name = "CONST_SHAPE" if tensor.element is Element.SHAPE else "CONST"
    return Operator(name, [], [tensor], location=tensor.location)


def _boundary(
    tensors: list[Tensor], attributes: Value | None, converter_names: Value | None
) -> list[str | None]:
    """Sets the quantization of a function's arguments or results, and gives the names stated for them."""
    listed = (as_string(converter_names) or "").split(",")
    given: list[str | None] = [name or None for name in listed]
    if len(given) != len(tensors):
        given = [None] * len(tensors)
    for index, (tensor, entries) in enumerate(zip(tensors, as_list(attributes), strict=False)):
        if isinstance(entries, dict):
            if names.TENSOR_NAME in entries:
                given[index] = as_string(entries[names.TENSOR_NAME])
            tensor.quantization = as_quantization(entries.get(names.QUANTIZATION)) or tensor.quantization
    return given


def _lacks_arguments(operator: Operator) -> bool:
    return operator.name == "COND_IF" and not any(block.inputs for block in operator.blocks)


def _with_explicit_operands(function: Block) -> Block:
    """The older `cond_if` has no block arguments: the outer values that it uses are its input list.

    Any other capture is illegal, and the function is then left as it is for the checker to report.
    """
    if not any(map(_lacks_arguments, function.walk())):
        return function
    explicit, capturing = pass_captures(function)
    return explicit if all(map(_lacks_arguments, capturing)) else function
