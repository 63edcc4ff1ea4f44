"""Reads a .tosa file into a graph. Whether that graph is legal is for the checker to say."""

from collections import ChainMap
from functools import cache
from itertools import count

from flatbuffers import packer

from tosa_deploy.errors import ReadError
from tosa_deploy.findings import Location
from tosa_deploy.formats.flatbuffer import names
from tosa_deploy.formats.flatbuffer.attributes import read_attributes
from tosa_deploy.formats.flatbuffer.order import run_order
from tosa_deploy.formats.flatbuffer.read_tensors import Declaration, read_shape, read_tensor
from tosa_deploy.formats.flatbuffer.schema import (
    IDENTIFIER,
    NEWEST_VERSION,
    Feature,
    OpLocation,
    SerializationCompatibility,
    TosaBasicBlock,
    TosaGraph,
    TosaOperator,
    TosaRegion,
    TosaTensor,
    Version,
)
from tosa_deploy.formats.flatbuffer.tables import Buffer, FlatBuffer, Malformed, Table
from tosa_deploy.formats.limits import MAX_NESTING, MAX_OPERATORS, MAX_TENSORS
from tosa_deploy.graph import Block, Graph, Operator, Tensor, Variable
from tosa_deploy.spec.elements import Element
from tosa_deploy.spec.operators import OPERATORS, OperatorSpec

_BY_OPCODE = {spec.opcode: spec for spec in OPERATORS.values()}
_COPIES = ("IDENTITY", "VARIABLE_READ", "VARIABLE_WRITE")


def read_tosa(buffer: Buffer, source: str = "<bytes>") -> Graph:
    """The graph in a .tosa file's bytes. Its constants share their memory."""
    try:
        file = FlatBuffer(buffer)
        if file.bytes[4:8] != IDENTIFIER:
            raise Malformed("not a .tosa file: bytes 4 to 7 are not 'TOSA'")
        root = file.root()
        version = _read_version(root)
        reader = _GraphReader(root, source)
        return Graph(reader.read_functions(), reader.variables(), source=source, version=version)
    except Malformed as error:
        raise ReadError(f"{source}: {error}") from None


def _read_version(root: Table) -> str:
    table = root.table(TosaGraph.version)
    if table is None:
        raise Malformed("it has no TOSA version; the file is corrupt")
    slots = (Version.major, Version.minor, Version.patch)
    major, minor, patch = (table.number(slot, packer.int32, -1) for slot in slots)
    version = f"{major}.{minor}.{patch}" + ("-draft" if table.flag(Version.draft, True) else "")
    # Before 0.90 a zero was the default, and so was left out.
    if major < 1:
        raise Malformed(
            f"this is a TOSA 0.{max(minor, 0)} file, whose operators and types differ from 1.0's;"
            " export the model again with a tool that writes TOSA 1.0"
        )
    newest = "{}.{}".format(*NEWEST_VERSION)
    if (major, minor) > NEWEST_VERSION:
        raise Malformed(f"this is a TOSA {version} file, newer than the {newest} that tosa-deploy reads")
    compatibility = root.table(TosaGraph.compatibility)
    features = (
        compatibility.number(SerializationCompatibility.features, packer.uint64) if compatibility else 0
    )
    if unknown := features & ~sum(Feature) & ~1:
        raise Malformed(f"it needs features ({unknown:#x}) of a TOSA newer than tosa-deploy's {newest} draft")
    return version


class _GraphReader:
    """What the blocks of one file share: their names, the variables and the limits."""

    def __init__(self, root: Table, source: str) -> None:
        self.source = source
        self._blocks: list[tuple[str, Table]] = []
        self._by_name: dict[str, Table] = {}
        self._held: set[int] = set()
        self._open: list[int] = []
        # Operators may share one long string, which is then parsed once.
        self.origin = cache(names.location_origin)
        self._variables: dict[tuple[object, ...], tuple[str, Variable]] = {}
        self._left = {"operators": MAX_OPERATORS, "tensors": MAX_TENSORS}
        for region in root.tables(TosaGraph.regions):
            self._index(region)

    def _index(self, region: Table) -> None:
        """An operator names a region or, in files from before 2025, a block of its own region."""
        for position, block in enumerate(region.tables(TosaRegion.blocks)):
            own_name = block.string(TosaBasicBlock.name)
            name = (region.string(TosaRegion.name) if position == 0 else "") or own_name
            if name in self._by_name:
                raise Malformed(f"two regions are named '{name}'")
            self._by_name[name] = block
            self._blocks.append((name, block))

    def read_functions(self) -> list[Block]:
        """The first block, and every other that no operator holds."""
        if not self._blocks:
            raise Malformed("it holds no graph: there is no region with a block")
        for _, block in self._blocks:
            self._by_name.setdefault(block.string(TosaBasicBlock.name), block)
        if len(self._blocks) > 1:
            self._find_held_blocks()
        return [
            self.read_block(name, ChainMap())
            for position, (name, block) in enumerate(self._blocks)
            if position == 0 or block.position not in self._held
        ]

    def _find_held_blocks(self) -> None:
        for name, block in self._blocks:
            try:
                for table in block.tables(TosaBasicBlock.operators):
                    spec = _BY_OPCODE.get(table.number(TosaOperator.op))
                    held = _region_names(table, spec) if spec else []
                    self._held.update(self._by_name[one].position for one in held if one in self._by_name)
            except Malformed as error:
                raise error.at(name) from None

    def read_block(self, name: str, outer: ChainMap[str, Tensor]) -> Block:
        table = self._by_name.get(name)
        if table is None:
            raise Malformed(f"there is no region '{name}'")
        if table.position in self._open:
            raise Malformed(f"a cycle: region '{name}' contains itself")
        if len(self._open) > MAX_NESTING:
            raise ReadError(f"{self.source}: regions nest deeper than the limit of {MAX_NESTING}")
        self._open.append(table.position)
        try:
            self._count("operators", table.length(TosaBasicBlock.operators), MAX_OPERATORS)
            tensors = table.length(TosaBasicBlock.tensors) + table.length(TosaBasicBlock.shapes)
            self._count("tensors", tensors, MAX_TENSORS)
            return _BlockReader(self, name, table, outer).read()
        except Malformed as error:
            raise error.at(name) from None
        finally:
            self._open.pop()

    def _count(self, what: str, number: int, limit: int) -> None:
        self._left[what] -= number
        if self._left[what] < 0:
            raise Malformed(f"the file has more {what} than the limit of {limit:,}")

    def declare_variable(self, declaration: Declaration) -> str:
        """Each block repeats the declarations. One that differs is kept apart, for the checker to report."""
        tensor = declaration.tensor
        name = declaration.table.string(TosaTensor.variable_name) or names.split_uid(tensor.name)[0]
        key = (tensor.name, name, tensor.shape, tensor.element)
        if key not in self._variables:
            location = Location(self.source, item=f"variable '{name}'")
            self._variables[key] = (
                tensor.name,
                Variable(name, 0, tensor.shape, tensor.element, None, location),
            )
        variable = self._variables[key][1]
        if variable.initial is None and declaration.has_layout:
            raw = declaration.stored()
            variable.initial = declaration.decode(raw, tensor.element, tensor.shape) if raw.size else None
        return name

    def variables(self) -> list[Variable]:
        """In the order of declaration. One whose name carries no uid gets the smallest that is free."""
        declared = sorted(
            self._variables.values(), key=lambda item: names.arm_declaration_index(item[0]) or 0
        )
        uids = [names.split_uid(tensor_name)[1] for tensor_name, _ in declared]
        taken = set(uids)
        free = (uid for uid in count() if uid not in taken)
        for (_, variable), uid in zip(declared, uids, strict=True):
            variable.uid = next(free) if uid is None else uid
        return [variable for _, variable in declared]


def _attribute_table(table: Table, spec: OperatorSpec) -> Table | None:
    tag = table.number(TosaOperator.attribute_type, packer.uint8)
    if tag and tag != spec.opcode:
        raise Malformed(f"it has the attributes of {_BY_OPCODE[tag].name if tag in _BY_OPCODE else tag}")
    return table.table(TosaOperator.attribute) if tag else None


def _region_names(table: Table, spec: OperatorSpec) -> list[str]:
    attributes = _attribute_table(table, spec) if spec.regions else None
    return [attributes.string(slot) for slot in range(len(spec.regions))] if attributes else []


class _BlockReader:
    def __init__(self, graph: _GraphReader, name: str, table: Table, outer: ChainMap[str, Tensor]) -> None:
        self._graph = graph
        self._name = name
        self._table = table
        self._declared: dict[str, Declaration] = {}
        self._variables: dict[str, str] = {}
        """The variable that each variable tensor stands for."""
        self._scope = outer.new_child()
        self._operators: list[Operator] = []

    def read(self) -> Block:
        self._declare(TosaBasicBlock.tensors, "tensor")
        self._declare(TosaBasicBlock.shapes, "shape")
        location = Location(self._graph.source, item=self._name)
        inputs = [self._define(name) for name in self._table.strings(TosaBasicBlock.inputs)]
        tables = list(self._table.tables(TosaBasicBlock.operators))
        # Results come first: an operand may be the result of a later operator.
        for index, (table, spec, results) in enumerate([self._head(*item) for item in enumerate(tables)]):
            place = f"operator {index} ({spec.name})"
            try:
                self._read_operator(table, spec, results, self._location(table, place))
            except Malformed as error:
                raise error.at(place) from None
        outputs = [self._use(name, location) for name in self._table.strings(TosaBasicBlock.outputs)]
        return Block(self._name, inputs, run_order(self._operators), outputs, location)

    def _declare(self, slot: int, kind: str) -> None:
        read = read_shape if kind == "shape" else read_tensor
        index = 0
        try:
            for table in self._table.tables(slot):
                declaration = read(table, self._graph.source)
                name = declaration.tensor.name
                if self._declared.setdefault(name, declaration) is not declaration:
                    raise Malformed(f"the name '{name}' is declared twice")
                if declaration.is_variable:
                    self._variables[name] = self._graph.declare_variable(declaration)
                index += 1
        except Malformed as error:
            raise error.at(f"{kind} {index}") from None

    def _head(self, index: int, table: Table) -> tuple[Table, OperatorSpec, list[str]]:
        try:
            opcode = table.number(TosaOperator.op)
            if opcode not in _BY_OPCODE:
                raise Malformed(f"opcode {opcode} is unknown; the file is corrupt or from a newer TOSA")
            spec, results = _BY_OPCODE[opcode], table.strings(TosaOperator.outputs)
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
            self._variables[name] = self._graph.declare_variable(self._declared[name])

    def _location(self, table: Table, place: str) -> Location:
        stored = table.table(TosaOperator.location)
        origin = self._graph.origin(stored.string(OpLocation.text)) if stored else None
        return Location(self._graph.source, item=f"{self._name}: {place}", origin=origin)

    def _define(self, name: str) -> Tensor:
        self._scope[name] = tensor = self._scope.maps[0].get(name) or self._declared_tensor(name)
        return tensor

    def _declared_tensor(self, name: str) -> Tensor:
        if name in self._declared:
            return self._declared[name].tensor
        location = Location(self._graph.source, item=f"tensor '{name}'")
        return Tensor(name, (), Element.FOREIGN, ranked=False, foreign_type="undeclared", location=location)

    def _use(self, name: str, location: Location) -> Tensor:
        """An operand. A variable that is used directly is read first."""
        if name in self._variables:
            value = self._value_of(name)
            self._access("VARIABLE_READ", name, [], [value], location)
            return value
        return self._scope.get(name) or self._declared_tensor(name)

    def _value_of(self, variable_tensor: str) -> Tensor:
        tensor = self._declared[variable_tensor].tensor
        return Tensor(
            self._variables[variable_tensor], tensor.shape, tensor.element, location=tensor.location
        )

    def _access(
        self, operator: str, variable: str, inputs: list[Tensor], outputs: list[Tensor], location: Location
    ) -> None:
        attrs = {"name": self._variables.get(variable, variable)}
        self._operators.append(Operator(operator, inputs, outputs, attrs, location=location))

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
        outputs = [self._value_of(name) if name in self._variables else self._scope[name] for name in results]
        attrs = read_attributes(_attribute_table(table, spec), spec, inputs) if spec.attributes else {}
        blocks = [self._graph.read_block(name, self._scope) for name in _region_names(table, spec)]
        self._operators.append(Operator(spec.name, inputs, outputs, attrs, blocks, location))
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
                self._access("VARIABLE_READ", source, [], [self._scope[target]], location)
        else:
            return False
        return True
