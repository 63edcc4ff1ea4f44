"""Turns one parsed function into a block of operators."""

from tosa_deploy.findings import Location
from tosa_deploy.formats.limits import MAX_NESTING
from tosa_deploy.formats.mlir.attributes import Attributes, Dense
from tosa_deploy.formats.mlir.context import Context
from tosa_deploy.formats.mlir.conversions import set_attributes
from tosa_deploy.formats.mlir.legacy import OLD_NAMES, RENAMED_OPERATORS, Upgrader
from tosa_deploy.formats.mlir.names import TensorNames
from tosa_deploy.formats.mlir.scope import Scope
from tosa_deploy.formats.mlir.syntax import CASTS, Operation, Region
from tosa_deploy.formats.mlir.types import Signature, Type
from tosa_deploy.formats.mlir.variables import Variables
from tosa_deploy.graph import Block, Operator, Tensor
from tosa_deploy.graph.site import shapes_differ
from tosa_deploy.spec.operators import OPERATORS

_OPERATOR_NAMES = {f"tosa.{name.lower()}": name for name in OPERATORS} | RENAMED_OPERATORS
_TERMINATORS = ("func.return", "tosa.yield")


class FunctionReader:
    def __init__(self, context: Context, variables: Variables) -> None:
        self._context = context
        self._scanner = context.scanner
        self._variables = variables
        self._scope = Scope(context.scanner)
        self._names = TensorNames()
        self._upgrader = Upgrader(context)

    def read(self, operation: Operation, name: str) -> Block:
        function = Block(name, location=self._context.location(operation))
        self._read_region(function, operation.regions[0])
        if statements := operation.regions[0].operations:
            function.end = self._context.location(statements[-1])
        self._variables.end_function()
        self._compare_signature(function, operation)
        self._names.finish(function, operation.attributes)
        return self._upgrader.finish(function)

    def _read_region(self, block: Block, region: Region) -> None:
        self._scope.enter_region()
        for argument in region.arguments:
            if not argument.name:
                raise self._scanner.error("the argument needs a name, such as %arg0", argument.position)
            location = Location(self._scanner.source, *self._scanner.line_and_column(argument.position))
            block.inputs.append(self._new_tensor(argument.name, argument.type, location, argument.position))
        for operation in region.operations:
            if operation.name in _TERMINATORS and operation is region.operations[-1]:
                block.outputs = self._scope.operands(operation)
                if operation.name == "func.return" and self._scope.depth > 1:
                    message = (
                        f"the region '{block.name}' ends in a return, but TOSA cannot leave a function early"
                    )
                    location = self._context.location(operation)
                    self._context.defect("region-signature", message, location, "end it with tosa.yield")
            elif operation.name == "tosa.variable":
                self._variables.declare(operation, in_function=True)
            else:
                self._read_operator(block, operation)
        self._scope.leave_region()

    def _read_operator(self, block: Block, operation: Operation) -> None:
        inputs, results = self._scope.operands(operation), self._scope.results(operation)
        name = _OPERATOR_NAMES.get(operation.name, operation.name)
        location = self._context.location(operation)
        if operation.spelling in OLD_NAMES:
            self._context.tolerate(
                f"{operation.spelling} is the name from before TOSA 1.0 of {name}", location
            )
        if cast := _harmless_cast(operation):
            source, result = cast
            name = self._read_as("IDENTITY", operation, location, noted=not source.holds_same_bits(result))
            if source == result:
                self._scope.define(results[0][0], inputs[0], result, operation.position)
                return
        elif _is_tensor_constant(operation):
            name = self._read_as("CONST", operation, location)
        operator = Operator(name, inputs, [], location=location)
        for region, role in zip(operation.regions, self._region_roles(name, operation), strict=False):
            operator.blocks.append(Block(role, location=location))
            self._read_region(operator.blocks[-1], region)
        inherited = (
            any(one.of.is_any_quantized for one in operation.signature.inputs)
            if operation.signature
            else False
        )
        operator.outputs = [
            self._new_tensor(*result, location, operation.position, inherited) for result in results
        ]
        if cast:
            _keep_known_extents(inputs[0], operator.outputs[0])
        self._names.annotate(operator, operation.attributes)
        before, after = self._upgrader.upgrade(operator, operation)
        self._set_attributes(operator, operation.attributes)
        block.operators += [*before, operator, *after]

    def _read_as(self, name: str, operation: Operation, location: Location, noted: bool = True) -> str:
        self._context.tolerate(
            f"{operation.name} is not a TOSA operator, though it means {name} here", location
        )
        if noted:
            self._context.rewritten[operation.name] = name
        return name

    def _region_roles(self, name: str, operation: Operation) -> tuple[str, ...]:
        """The regions of a foreign operator are not read."""
        if not operation.regions or name not in OPERATORS:
            return ()
        if self._scope.depth > MAX_NESTING:
            raise self._scanner.too_deep(operation.position)
        if len(operation.regions) > len(OPERATORS[name].regions):
            raise self._scanner.error(f"{operation.name} has too many regions", operation.position)
        return OPERATORS[name].regions

    def _new_tensor(
        self, value: str, type_: Type, location: Location, position: int, inherited: bool = False
    ) -> Tensor:
        """An odd type that is `inherited` from an operand has been reported there."""
        tensor = type_.tensor(value, location)
        if type_.of.is_any_quantized and not inherited:
            message = f"{value} is of a !quant.any type, which TOSA lacks; it is read as {tensor.type_text}"
            self._context.tolerate(message, location)
        self._names.after_value(tensor, value)
        self._scope.define(value, tensor, type_, position)
        return tensor

    def _set_attributes(self, operator: Operator, attributes: Attributes) -> None:
        if operator.is_constant and len(operator.outputs) == 1:
            self._context.fill(operator.outputs[0], attributes.get("values", attributes.get("value")))
        elif operator.is_variable_access:
            if (variable := self._variables.name(attributes)) is not None:
                operator.attrs["name"] = variable
        elif operator.name in OPERATORS:
            set_attributes(operator, attributes, self._context)

    def _compare_signature(self, function: Block, operation: Operation) -> None:
        declared, region = operation.attributes.get("function_type"), operation.regions[0]
        if not isinstance(declared, Signature):
            return
        location, returned = function.location, []
        if region.operations and (last := region.operations[-1]).name in _TERMINATORS and last.signature:
            location, returned = self._context.location(last), last.signature.inputs
        taken = [argument.type for argument in region.arguments]
        for verb, wanted, found in (("take", declared.inputs, taken), ("return", declared.results, returned)):
            if len(wanted) != len(found) or not all(map(Type.holds_same_bits, wanted, found)):
                said, done = (", ".join(map(str, types)) or "nothing" for types in (wanted, found))
                message = f"'{function.name}' is declared to {verb} {said}, but {verb}s {done}"
                self._context.defect("function-result", message, location)


def _harmless_cast(operation: Operation) -> tuple[Type, Type] | None:
    """The two types of one of MLIR's own casts, if it leaves the bits and their shape as they are."""
    if operation.name not in CASTS or operation.signature is None:
        return None
    match operation.signature:
        case [source], [result] if source._replace(shape=result.shape, ranked=result.ranked).holds_same_bits(
            result
        ):
            if not (source.ranked and result.ranked and shapes_differ(source.shape, result.shape)):
                return source, result
    return None


def _keep_known_extents(source: Tensor, result: Tensor) -> None:
    """A cast that forgets extents does not make a model dynamic."""
    if source.ranked and not (result.ranked and shapes_differ(source.shape, result.shape)):
        result.shape = tuple(map(max, source.shape, result.shape)) if result.ranked else source.shape
        result.ranked = True


def _is_tensor_constant(operation: Operation) -> bool:
    if operation.name != "arith.constant" or operation.operands or operation.signature is None:
        return False
    results = operation.signature.results
    return (
        isinstance(operation.attributes.get("value"), Dense)
        and len(results) == 1
        and not results[0].is_scalar
    )
