"""Reads one block's operators, and turns copies from and to variables into reads and writes."""

from collections import ChainMap
from functools import cache

from flatbuffers import packer

from tosa_deploy.findings import Location
from tosa_deploy.formats.flatbuffer import names
from tosa_deploy.formats.flatbuffer.attributes import read_attributes
from tosa_deploy.formats.flatbuffer.checked_access import Malformed, Table
from tosa_deploy.formats.flatbuffer.read_tensors import Declaration, Variables, read_shape, read_tensor
from tosa_deploy.formats.flatbuffer.schema import OpLocation, TosaBasicBlock, TosaOperator
from tosa_deploy.graph import Block, Operator, Tensor
from tosa_deploy.spec.elements import Element
from tosa_deploy.spec.operators import OPERATORS, OperatorSpec

BY_OPCODE = {spec.opcode: spec for spec in OPERATORS.values()}
_COPIES = ("IDENTITY", "VARIABLE_READ", "VARIABLE_WRITE")


class Context:
    """What the blocks of one file share."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.variables = Variables(source)
        # Operators may share one long string, which is then parsed once.
        self.origin = cache(names.location_origin)


def _attribute_table(table: Table, spec: OperatorSpec) -> Table | None:
    tag = table.number(TosaOperator.attribute_type, packer.uint8)
    if tag and tag != spec.opcode:
        raise Malformed(f"it has the attributes of {BY_OPCODE[tag].name if tag in BY_OPCODE else tag}")
    return table.table(TosaOperator.attribute) if tag else None


def region_names(table: Table, spec: OperatorSpec) -> list[str]:
    attributes = _attribute_table(table, spec) if spec.regions else None
    return [attributes.string(slot) for slot in range(len(spec.regions))] if attributes else []


class BlockReader:
    """Fills in `block`, with its operators in the file's order. The blocks in `nested` are left empty."""

    def __init__(self, context: Context, block: Block, table: Table, outer: ChainMap[str, Tensor]) -> None:
        self.block = block
        self.nested: list[Block] = []
        self.scope = outer.new_child()
        self._context = context
        self._table = table
        self._declared: dict[str, Declaration] = {}
        self._variables: dict[str, str] = {}
        """The variable that each variable tensor stands for."""

    def read(self) -> None:
        block, stored = self.block, self._table
        self._declare(TosaBasicBlock.tensors, "tensor")
        self._declare(TosaBasicBlock.shapes, "shape")
        block.location = Location(self._context.source, item=block.name)
        block.inputs = [self._define(name) for name in stored.strings(TosaBasicBlock.inputs)]
        # Results come first: an operand may be the result of a later operator.
        heads = [
            self._head(index, table) for index, table in enumerate(stored.tables(TosaBasicBlock.operators))
        ]
        for index, (table, spec, results) in enumerate(heads):
            place = f"operator {index} ({spec.name})"
            try:
                self._read_operator(table, spec, results, self._location(table, place))
            except Malformed as error:
                raise error.at(place) from None
        for tensor in block.inputs:
            if tensor.name in self._variables:
                raise Malformed(f"'{tensor.name}' is both an input and a variable")
        block.outputs = [self._use(name, block.location) for name in stored.strings(TosaBasicBlock.outputs)]

    def _declare(self, slot: int, kind: str) -> None:
        read = read_shape if kind == "shape" else read_tensor
        index = 0
        try:
            for table in self._table.tables(slot):
                declaration = read(table, self._context.source)
                name = declaration.tensor.name
                if self._declared.setdefault(name, declaration) is not declaration:
                    raise Malformed(f"the name '{name}' is declared twice")
                if declaration.is_variable:
                    self._variables[name] = self._context.variables.declare(declaration)
                index += 1
        except Malformed as error:
            raise error.at(f"{kind} {index}") from None

    def _head(self, index: int, table: Table) -> tuple[Table, OperatorSpec, list[str]]:
        try:
            opcode = table.number(TosaOperator.op)
            if opcode not in BY_OPCODE:
                raise Malformed(f"opcode {opcode} is unknown; the file is corrupt or from a newer TOSA")
            spec, results = BY_OPCODE[opcode], table.strings(TosaOperator.outputs)
            if spec.name == "VARIABLE":
                self._declare_by_opcode(results or table.strings(TosaOperator.inputs))
            for name in results:
                self._define(name)
            return table, spec, results
        except Malformed as error:
            raise error.at(f"operator {index}") from None

    def _declare_by_opcode(self, tensor_names: list[str]) -> None:
        for name in tensor_names:
            if name not in self._declared or self._declared[name].is_shape_table:
                raise Malformed(f"VARIABLE names '{name}', which is not a tensor of this block")
            self._variables[name] = self._context.variables.declare(self._declared[name])

    def _location(self, table: Table, place: str) -> Location:
        stored = table.table(TosaOperator.location)
        origin = self._context.origin(stored.string(OpLocation.text)) if stored else None
        return Location(self._context.source, item=f"{self.block.name}: {place}", origin=origin)

    def _define(self, name: str) -> Tensor:
        self.scope[name] = tensor = self.scope.maps[0].get(name) or self._declared_tensor(name)
        return tensor

    def _declared_tensor(self, name: str) -> Tensor:
        if name in self._declared:
            return self._declared[name].tensor
        location = Location(self._context.source, item=f"tensor '{name}'")
        return Tensor(name, (), Element.FOREIGN, ranked=False, foreign_type="undeclared", location=location)

    def _use(self, name: str, location: Location) -> Tensor:
        """An operand. A variable that is used directly is read first."""
        if name in self._variables:
            value = self._value_of(name)
            self._access("VARIABLE_READ", name, [], [value], location)
            return value
        return self.scope.get(name) or self._declared_tensor(name)

    def _value_of(self, variable_tensor: str) -> Tensor:
        tensor = self._declared[variable_tensor].tensor
        return Tensor(
            self._variables[variable_tensor], tensor.shape, tensor.element, location=tensor.location
        )

    def _access(
        self, operator: str, variable: str, inputs: list[Tensor], outputs: list[Tensor], location: Location
    ) -> None:
        attrs = {"name": self._variables.get(variable, variable)}
        self.block.operators.append(Operator(operator, inputs, outputs, attrs, location=location))

    def _read_operator(
        self, table: Table, spec: OperatorSpec, results: list[str], location: Location
    ) -> None:
        operands = table.strings(TosaOperator.inputs)
        if spec.name == "VARIABLE" or (
            spec.name in _COPIES and self._read_access(spec, operands, results, location)
        ):
            return
        if spec.name == "CONST" and results and all(name in self._variables for name in results):
            return  # It gives the variable its initial value, and does nothing at run time.
        inputs = [self._use(name, location) for name in operands]
        outputs = [self._value_of(name) if name in self._variables else self.scope[name] for name in results]
        attrs = read_attributes(_attribute_table(table, spec), spec, inputs) if spec.attributes else {}
        blocks = [Block(name) for name in region_names(table, spec)]
        self.nested += blocks
        self.block.operators.append(Operator(spec.name, inputs, outputs, attrs, blocks, location))
        for name, tensor in zip(results, outputs, strict=True):
            if name in self._variables:
                self._access("VARIABLE_WRITE", name, [tensor], [], location)
            elif spec.name in ("CONST", "CONST_SHAPE") and name in self._declared and tensor.data is None:
                self._declared[name].load_constant()

    def _read_access(
        self, spec: OperatorSpec, operands: list[str], results: list[str], location: Location
    ) -> bool:
        """Take a copy from or to a variable as a read or a write. False for a plain IDENTITY."""
        both = operands + results
        if len(both) != 2 or (spec.name != "VARIABLE_WRITE" and len(operands) != 1):
            if spec.name == "IDENTITY":
                return False
            raise Malformed(f"it must name one variable and one value, but names {len(both)} tensors")
        # VARIABLE_WRITE may also have its variable as the first of two operands.
        source, target = both[::-1] if not results and both[0] in self._variables else both
        if spec.name == "VARIABLE_WRITE" or target in self._variables:
            self._access("VARIABLE_WRITE", target, [self._use(source, location)], [], location)
        elif spec.name == "VARIABLE_READ" or source in self._variables:
            if target != names.anchor_name(source):
                self._access("VARIABLE_READ", source, [], [self.scope[target]], location)
        else:
            return False
        return True
