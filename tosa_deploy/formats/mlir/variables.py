"""Variable declarations, in every spelling that the dialect has had."""

from tosa_deploy.findings import Location
from tosa_deploy.formats.limits import MAX_DIMENSIONS
from tosa_deploy.formats.mlir import dialect
from tosa_deploy.formats.mlir.attributes import Attributes, Dense
from tosa_deploy.formats.mlir.context import Context
from tosa_deploy.formats.mlir.conversions import as_integer, as_integers, as_string
from tosa_deploy.formats.mlir.syntax import Operation
from tosa_deploy.formats.mlir.types import Type
from tosa_deploy.graph import DYNAMIC, Variable
from tosa_deploy.graph.names import DistinctNames
from tosa_deploy.graph.uids import assign_uids


class Variables:
    """Each module of a file has its own names and uids, and so has a function that declares variables itself.

    The graph keeps them apart.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self._declared: list[tuple[Variable, int | None]] = []
        self._names = DistinctNames()
        self._module_names: dict[str, str] = {}
        self._module_uids: set[int | None] = set()
        self._earlier_uids: set[int | None] = set()
        self._local_names: set[str] = set()
        self._local_uids: set[int | None] = set()
        self._earlier_names: set[str] = set()
        """Those declared inside an earlier function, which a later one may use, or declare for itself."""

    def start_module(self) -> None:
        self._earlier_uids |= self._module_uids
        self._module_names, self._module_uids, self._earlier_names = {}, set(), set()

    def end_function(self) -> None:
        self._earlier_names |= self._local_names
        self._earlier_uids |= self._local_uids
        self._local_names, self._local_uids = set(), set()

    def name(self, attributes: Attributes) -> str | None:
        """The graph's name for the variable that a declaration, read or write is about."""
        name = _written_name(attributes)
        if name is not None and name not in self._module_names:
            self._module_names[name] = self._names.take(name)
        return None if name is None else self._module_names[name]

    def declare(self, operation: Operation, in_function: bool = False) -> None:
        location, written = self._context.location(operation), _written_name(operation.attributes)
        if written in self._earlier_names:
            self._earlier_names.remove(written)
            del self._module_names[written]
        name, declared = self.name(operation.attributes), self._type(operation)
        if written is None or name is None or declared is None:
            raise self._context.scanner.error("a variable needs a name and a type", operation.position)
        tensor = declared.tensor(name, location)
        if declared.of.is_any_quantized:
            self._context.tolerate(f"variable '{name}' is of a !quant.any type, which TOSA lacks", location)
        if not tensor.ranked or tensor.scaling:
            self._context.defect("variable-type", f"variable '{name}' cannot be {declared}", location)
        elif "initial_value" in operation.attributes:
            self._context.fill(tensor, operation.attributes["initial_value"])
        uid = self._uid(operation, location)
        uid = None if uid in self._earlier_uids else uid
        self._module_uids.add(uid)
        if in_function:
            self._local_names.add(written)
            self._local_uids.add(uid)
        self._declared.append((Variable(name, 0, tensor.shape, tensor.element, tensor.data, location), uid))

    def finish(self) -> list[Variable]:
        uids = assign_uids([uid for _, uid in self._declared])
        for (variable, _), uid in zip(self._declared, uids, strict=True):
            variable.uid = uid
        return [variable for variable, _ in self._declared]

    def _uid(self, operation: Operation, location: Location) -> int | None:
        given = operation.attributes.get(dialect.UID, operation.attributes.get("uid"))
        if given is None:
            return as_integer(operation.attributes.get("name"))
        if as_integer(given) is None:
            self._context.defect("attribute-value", f"{dialect.UID} must be an integer", location)
        return as_integer(given)

    def _type(self, operation: Operation) -> Type | None:
        """A tensor type, an element type with a `var_shape`, or else the initial value's type."""
        declared, initial = operation.attributes.get("type"), operation.attributes.get("initial_value")
        if not isinstance(declared, Type):
            return initial.type if isinstance(initial, Dense) else None
        given = operation.attributes.get("var_shape")
        if given is None or not declared.is_scalar:
            return declared
        if isinstance(given, Dense):
            array = self._context.array(given)
            given = array.ravel().tolist() if array is not None and array.size <= MAX_DIMENSIONS else None
        shape = as_integers(given)
        if shape is None or len(shape) > MAX_DIMENSIONS:
            return None
        return Type(tuple(max(extent, DYNAMIC) for extent in shape), declared.of)


def _written_name(attributes: Attributes) -> str | None:
    """The symbol, or else the integer that stands for one."""
    given = attributes.get("sym_name", attributes.get("name", attributes.get("uid")))
    number = as_integer(given)
    return as_string(given) if number is None else str(number)
