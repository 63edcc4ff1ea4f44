"""Reads a block's tensors, shapes and variables, and their data."""

from dataclasses import dataclass, replace
from math import prod

from tosa_deploy.findings import Location
from tosa_deploy.formats.flatbuffer import names
from tosa_deploy.formats.flatbuffer.checked_access import Malformed, Table
from tosa_deploy.formats.flatbuffer.schema import DATA_ALIGNMENT, TosaShape, TosaTensor
from tosa_deploy.formats.limits import MAX_DIMENSIONS
from tosa_deploy.formats.value_bytes import decode_values, packed_size
from tosa_deploy.graph import BlockScaling, Tensor, Variable
from tosa_deploy.graph.uids import assign_uids
from tosa_deploy.spec.elements import BY_CODE, Array, Element

_MAX_ARRAY_SIZE = 1 << 59


@dataclass(slots=True)
class Declaration:
    """A tensor, and the table that holds its data, which counts only for a constant or a variable."""

    tensor: Tensor
    table: Table
    is_shape_table: bool = False

    @property
    def is_variable(self) -> bool:
        return not self.is_shape_table and self.table.flag(TosaTensor.variable)

    @property
    def has_layout(self) -> bool:
        """Whether its type says how many bytes its data takes."""
        tensor = self.tensor
        if tensor.scaling and (not tensor.shape or tensor.shape[-1] % tensor.scaling.size):
            return False
        return tensor.ranked and min(tensor.shape, default=0) >= 0 and tensor.element is not Element.FOREIGN

    def stored(self) -> Array:
        if self.is_shape_table:
            return self.table.raw(TosaShape.data)
        return self.table.raw_anywhere(TosaTensor.data, TosaTensor.offset, TosaTensor.size)

    def load_constant(self) -> None:
        """A constant of an impossible type gets no data: the checker has more to say about the type."""
        tensor = self.tensor
        if not self.has_layout:
            return
        tensor.data = self.decode(self.stored(), tensor.element, tensor.shape)
        if tensor.scaling:
            raw = self.table.raw_anywhere(
                TosaTensor.scale_data, TosaTensor.scale_offset, TosaTensor.scale_size
            )
            shape = (*tensor.shape[:-1], tensor.shape[-1] // tensor.scaling.size)
            tensor.scale_data = self.decode(raw, tensor.scaling.scale_element, shape, "scales")

    def decode(self, raw: Array, element: Element, shape: tuple[int, ...], what: str = "data") -> Array:
        described = f"'{self.tensor.name}', {self.tensor.type_text},"
        if prod(filter(None, shape)) > _MAX_ARRAY_SIZE:
            raise Malformed(f"{described} is too large to be a constant")
        needed = packed_size(element, prod(shape))
        if not self._is_right_length(raw, needed, prod(shape)):
            hint = "" if raw.size else "; Arm's test generator leaves it out under --lazy-data-generation"
            raise Malformed(f"{described} needs {needed:,} bytes of {what} but has {raw.size:,}{hint}")
        if element.bits != 8 * element.dtype.itemsize or element is Element.BOOL:
            self.table.file.charge(needed)
        return decode_values(raw, element, shape)

    def _is_right_length(self, raw: Array, needed: int, count: int) -> bool:
        # Arm's serializer pads data to the alignment, even an empty shape's.
        if needed <= raw.size <= max(needed + -needed % DATA_ALIGNMENT, DATA_ALIGNMENT):
            return True
        if count != 1 or raw.size < needed:
            return False
        # ExecuTorch repeats a single zero point once for each channel.
        self.table.file.charge(raw.size)
        return bool((raw[needed:] == raw[:-needed]).all())


def read_element(code: int) -> Element:
    if code and code not in BY_CODE:
        raise Malformed(f"element type {code} is unknown; the file is corrupt or from a newer TOSA")
    return BY_CODE.get(code, Element.FOREIGN)


def read_tensor(table: Table, source: str) -> Declaration:
    name = table.string(TosaTensor.name)
    if (rank := table.length(TosaTensor.shape)) > MAX_DIMENSIONS:
        raise Malformed(f"'{name}' has {rank:,} dimensions, over the limit of {MAX_DIMENSIONS}")
    shape = table.integers(TosaTensor.shape)
    element = read_element(table.number(TosaTensor.type))
    tensor = Tensor(name, shape, element, location=Location(source, item=f"tensor '{name}'"))
    if table.flag(TosaTensor.is_unranked):
        tensor.ranked, tensor.shape = False, ()
    if element is Element.FOREIGN:
        tensor.foreign_type = "unknown"
    block_size, scale_code = table.number(TosaTensor.block_shape), table.number(TosaTensor.scale_type)
    if scale_code and not block_size:
        raise Malformed(f"'{name}' has a scale type but no block shape")
    if block_size:
        tensor.scaling = BlockScaling(block_size, read_element(scale_code))
    return Declaration(tensor, table)


def read_shape(table: Table, source: str) -> Declaration:
    name = table.string(TosaShape.name)
    location = Location(source, item=f"shape '{name}'")
    tensor = Tensor(name, (table.number(TosaShape.rank),), Element.SHAPE, location=location)
    return Declaration(tensor, table, is_shape_table=True)


class Variables:
    """Each block repeats the declarations. One that differs is kept apart, for the checker to report."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._found: dict[tuple[str, str, tuple[int, ...], Element], Variable] = {}

    def declare(self, declaration: Declaration) -> str:
        """Returns the variable's name."""
        tensor = declaration.tensor
        name = declaration.table.string(TosaTensor.variable_name) or names.split_uid(tensor.name)[0]
        location = Location(self._source, item=f"variable '{name}'")
        variable = self._found.setdefault(
            (tensor.name, name, tensor.shape, tensor.element),
            Variable(name, 0, tensor.shape, tensor.element, location=location),
        )
        if variable.initial is None and declaration.has_layout and (raw := declaration.stored()).size:
            variable.initial = declaration.decode(raw, tensor.element, tensor.shape)
        return name

    def in_order(self) -> list[Variable]:
        """In the order of declaration, with their uids."""
        keys = sorted(self._found, key=lambda key: names.arm_declaration_index(key[0]) or 0)
        uids = assign_uids([names.split_uid(key[0])[1] for key in keys])
        return [replace(self._found[key], uid=uid) for key, uid in zip(keys, uids, strict=True)]
