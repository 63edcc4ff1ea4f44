"""An operator seen through its entry: operands by name, types by column, dimensions by symbol."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tosa_deploy.graph.model import DYNAMIC, Operator, Tensor
from tosa_deploy.spec.elements import Element
from tosa_deploy.spec.features import VERSIONS, Need
from tosa_deploy.spec.operators import OPERATORS, Attribute, AttrKind, Operand
from tosa_deploy.spec.operators.types import ABSENT, SCALED_PREFIX, TYPE_NAMES

Shape = tuple[int, ...]
ShapeValues = Mapping[Tensor, Shape]
"""What the results of shape operators are known to hold."""

LONGEST_SHAPE = 1024
"""Far past any level's ranks. Longer shape values are never read, so that a hostile one costs nothing."""


class RuleError(Exception):
    """An operator breaks a rule of the specification. `code` is a key of the checker's codes."""

    def __init__(self, code: str, message: str, value: int | None = None, limit: int | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.value = value
        self.limit = limit


def type_name(tensor: Tensor) -> str:
    """The tensor's element type as type rows spell it."""
    return SCALED_PREFIX + str(tensor.element) if tensor.scaling else str(tensor.element)


def zero_point_type(name: str) -> str:
    return str(Element.FP32) if name.startswith(SCALED_PREFIX) else name


def shape_text(shape: Sequence[int]) -> str:
    return f"[{', '.join('?' if extent == DYNAMIC else str(extent) for extent in shape)}]"


def differ(first: int, second: int) -> bool:
    """Whether two extents are known not to be equal."""
    return first != second and first != DYNAMIC and second != DYNAMIC


def shapes_differ(first: Shape, second: Shape) -> bool:
    return first != second and (len(first) != len(second) or any(map(differ, first, second)))


class Site:
    """Raises RuleError where the operator has the wrong number of operands to be seen so.

    Every other broken rule is added to `faults`. What it involves is unknown from then on, so that the
    remaining rules find only what is wrong besides.
    """

    def __init__(self, operator: Operator, shape_values: ShapeValues, with_results: bool = True) -> None:
        self.operator = operator
        self.spec = OPERATORS[operator.name]
        self.inputs = _pair(self.spec.inputs, operator.inputs, "operand")
        self.outputs = _pair(self.spec.outputs, operator.outputs, "result") if with_results else {}
        self.dims: dict[str, int] = {}
        """Filled by `graph.shapes.infer_shapes`."""
        self.value: Shape | None = None
        """What a shape operator's result holds, where `infer_shapes` could tell."""
        self.faults: list[RuleError] = []
        self.doubted: set[str] = set()
        """The operands and attributes whose shape or value is at fault, and tells nothing."""
        self.mistyped: set[str] = set()
        """The operands, results and columns whose element type is."""
        self._shape_values = shape_values

    def fault(self, code: str, message: str, value: int | None = None, limit: int | None = None) -> None:
        self.faults.append(RuleError(code, message, value, limit))

    def raise_first_fault(self) -> None:
        if self.faults:
            raise self.faults[0]

    def attribute(self, name: str) -> Any:
        """None if it is at fault."""
        return None if name in self.doubted else self.operator.attrs.get(name)

    def tensor(self, name: str) -> Tensor:
        return self.inputs[name][0]

    def ints(self, name: str) -> Shape | None:
        """An attribute's or a short operand's integers; None if at fault, or known only at run time."""
        if name in self.doubted:
            return None
        return self.values_of(self.tensor(name)) if name in self.inputs else tuple(self.operator.attrs[name])

    def values_of(self, tensor: Tensor) -> Shape | None:
        data = tensor.data
        if data is None or data.shape != tensor.shape or data.ndim != 1 or data.size > LONGEST_SHAPE:
            return self._shape_values.get(tensor)
        return tuple(data.tolist()) if data.dtype.kind == "i" else None

    def operands(self) -> Iterator[tuple[Operand, int, Tensor]]:
        """Each operand and result, with its place in its list."""
        for declared, given in ((self.spec.inputs, self.inputs), (self.spec.outputs, self.outputs)):
            for operand in declared:
                for position, tensor in enumerate(given.get(operand.name, ())):
                    yield operand, position, tensor

    def check_attributes(self) -> None:
        faults = attribute_faults(self.operator)
        self.faults += faults.values()
        self.doubted.update(faults)

    def bind_types(self) -> dict[str, str]:
        """The type in each column that the operator fills. Operands that share a column must agree."""
        attrs = self.operator.attrs
        bound = {column: str(attrs[column]) for column in self.spec.types.columns if column in attrs}
        setters: dict[str, str] = {}
        zero_points = []
        for operand, position, tensor in self.operands():
            name, column, actual = operand.name, operand.type_at(position), type_name(tensor)
            if name in self.mistyped:
                self.mistyped.add(name if operand.zero_point else column or name)
            elif column is None:
                if tensor.element is Element.SHAPE:
                    self._type_fault(f"{name} is a shape, but must be a tensor", name)
            elif operand.zero_point:
                zero_points.append((name, column, actual))
            elif column in TYPE_NAMES:
                if actual != column:
                    self._type_fault(f"{name} is {actual}, but must be {column}", name)
            elif bound.setdefault(column, actual) == actual:
                setters.setdefault(column, name)
            elif column not in self.mistyped:
                message = f"{name} is {actual}, but must be {bound[column]} like {setters[column]}"
                self._type_fault(message, name, setters[column], column)
        for name, column, actual in zero_points:
            if column in self.mistyped:
                self.mistyped.add(name)
            elif column in bound and actual != (wanted := zero_point_type(bound[column])):
                message = f"{name} is {actual}, but must be {wanted} to go with {setters[column]}"
                self._type_fault(message, name, setters[column], column)
        return bound

    def type_row(self) -> tuple[str, ...] | None:
        """None if a fault leaves one of its columns open."""
        bound, columns = self.bind_types(), self.spec.types.columns
        if self.mistyped.isdisjoint(columns) and self.doubted.isdisjoint(columns):
            return tuple(bound.get(column, ABSENT) for column in columns)
        return None

    def _type_fault(self, message: str, *involved: str) -> None:
        self.fault("operand-type", message)
        self.mistyped.update(involved)

    def option_needs(self) -> Iterator[tuple[str, Need]]:
        """The forms in use that need more of the target than the operator does, each with its text."""
        for (name, value), need in self.spec.options.items():
            if self.operator.attrs.get(name) == value:
                yield (name if value is True else f"{name} {value}"), need
        if self.spec.name == "MATMUL" and self.doubted.isdisjoint(("A", "B")):
            left, right = self.tensor("A").shape, self.tensor("B").shape
            if len(left) != 3 or len(right) != 3 or differ(left[0], right[0]):
                yield "ranks other than 3 or unequal batches", Need(since=VERSIONS[1])


def arity_faults(operator: Operator) -> list[RuleError]:
    spec = OPERATORS[operator.name]
    faults = [
        _count_fault(spec.inputs, len(operator.inputs), "operand"),
        _count_fault(spec.outputs, len(operator.outputs), "result"),
    ]
    if len(operator.blocks) != len(spec.regions):
        message = f"the number of regions is {len(operator.blocks)}, but must be {len(spec.regions)}"
        faults.append(RuleError("arity", message))
    return [fault for fault in faults if fault]


def attribute_faults(operator: Operator) -> dict[str, RuleError]:
    """By name, the attributes that are missing or of the wrong kind."""
    faults = {}
    for attribute in OPERATORS[operator.name].attributes:
        name, value = attribute.name, operator.attrs.get(attribute.name, attribute.default)
        if value is None:
            faults[name] = RuleError("attribute-value", f"the attribute {name} is missing")
        elif expected := _expected_instead(attribute, value):
            faults[name] = RuleError("attribute-value", f"{name} is {value!r}, but must be {expected}")
    return faults


def _count_fault(declared: Sequence[Operand], count: int, role: str) -> RuleError | None:
    if count == len(declared):
        return None
    fixed = sum(not operand.variadic for operand in declared)
    if fixed < len(declared) and count >= fixed:
        return None
    names = ", ".join(operand.name for operand in declared)
    wanted = f"{'at least ' * (fixed < len(declared))}{fixed}" + (f" ({names})" if names else "")
    return RuleError("arity", f"the number of {role}s is {count}, but must be {wanted}")


def _pair(declared: Sequence[Operand], given: Sequence[Tensor], role: str) -> dict[str, Sequence[Tensor]]:
    if fault := _count_fault(declared, len(given), role):
        raise fault
    spare = len(given) - len(declared) + 1  # For the one operand that may be a list.
    paired, start = {}, 0
    for operand in declared:
        end = start + (spare if operand.variadic else 1)
        paired[operand.name], start = given[start:end], end
    return paired


_PYTHON_TYPES: dict[AttrKind, tuple[type | tuple[type, ...], str]] = {
    AttrKind.INT: (int, "an integer"),
    AttrKind.BOOL: (bool, "true or false"),
    AttrKind.ELEMENT: (Element, "an element type"),
    AttrKind.SCALAR: ((int, float), "a number"),
    AttrKind.STRING: (str, "a string"),
    AttrKind.BYTES: (bytes, "bytes"),
}


def _expected_instead(attribute: Attribute, value: object) -> str | None:
    if attribute.kind is AttrKind.ENUM:
        names = [name for name, _ in attribute.choices]
        return None if value in names else " or ".join(names)
    if attribute.kind is AttrKind.INTS:
        integers = isinstance(value, tuple | list) and all(isinstance(item, int) for item in value)
        return None if integers else "a list of integers"
    accepted, description = _PYTHON_TYPES[attribute.kind]
    return None if isinstance(value, accepted) else description
