"""Writes a legal graph as a .tosa file. The same graph always gives the same bytes."""

import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import BinaryIO

from flatbuffers import Builder, packer

from tosa_deploy.errors import UsageError
from tosa_deploy.formats.flatbuffer import names
from tosa_deploy.formats.flatbuffer.arrangement import Layout, Region
from tosa_deploy.formats.flatbuffer.attributes import write_attributes
from tosa_deploy.formats.flatbuffer.schema import (
    IDENTIFIER,
    Feature,
    OpLocation,
    SerializationCompatibility,
    SoftwareVersion,
    TosaBasicBlock,
    TosaGraph,
    TosaOperator,
    TosaRegion,
    TosaShape,
    TosaTensor,
    Version,
)
from tosa_deploy.formats.flatbuffer.vectors import (
    Slot,
    StableBuilder,
    TooWide,
    byte_vector,
    integer_vector,
    offset_vector,
    start_table,
)
from tosa_deploy.formats.limits import MAX_WRITTEN_BYTES
from tosa_deploy.formats.value_bytes import encode_values, packed_size
from tosa_deploy.graph import Graph, Operator, Tensor
from tosa_deploy.graph.version import required_version
from tosa_deploy.spec.elements import Array, Element
from tosa_deploy.spec.operators import OPERATORS

MAX_INLINE_BYTES = (1 << 31) - (1 << 28)
"""A flatbuffer ends at 2 GiB. With more constant data than this, the data follows it in the file."""

_OUTSIDE_ALIGNMENT = 16
_FIRST_READER = {Feature.MXFP: (2026, 8), Feature.CAST_INPUT_UNSIGNED: (2026, 11)}
"""The release of Arm's serialization library that first reads each feature."""


def write_tosa(graph: Graph, file: BinaryIO, version: str | None = None) -> None:
    """`version` is `1.0` or `1.1`; by default the oldest that holds the graph."""
    try:
        _Writer(graph).write(file, version or required_version(graph))
    except TooWide as error:
        raise UsageError(
            f"a .tosa file holds dimensions and attributes in 32 bits, too few for {error}"
        ) from None


def tosa_bytes(graph: Graph, version: str | None = None) -> bytes:
    file = io.BytesIO()
    write_tosa(graph, file, version)
    return file.getvalue()


@dataclass
class _Data:
    """The values or the scales of a constant, and the three slots that can say where they are."""

    values: Array
    element: Element
    slots: tuple[int, int, int]
    vector: int = 0
    references: list[int] = field(default_factory=list)
    """The offset fields to fill in once the flatbuffer's length is known, counted from its end."""

    @property
    def size(self) -> int:
        return packed_size(self.element, self.values.size)


def _data_of(tensor: Tensor, values: Array | None) -> Iterator[_Data]:
    if values is not None:
        yield _Data(values, tensor.element, (TosaTensor.data, TosaTensor.offset, TosaTensor.size))
    if tensor.scaling and tensor.scale_data is not None:
        slots = (TosaTensor.scale_data, TosaTensor.scale_offset, TosaTensor.scale_size)
        yield _Data(tensor.scale_data, tensor.scaling.scale_element, slots)


class _Writer:
    def __init__(self, graph: Graph) -> None:
        self._layout = layout = Layout(graph)
        self._variable_names = {tensor: variable.name for variable, tensor in layout.variables.items()}
        constants = {tensor: variable.initial for variable, tensor in layout.variables.items()}
        for region in layout.regions:
            for operator in region.operators:
                if operator.name == "CONST":
                    constants.update((tensor, tensor.data) for tensor in operator.outputs)
        self._data = {tensor: list(_data_of(tensor, values)) for tensor, values in constants.items()}
        total = sum(data.size for parts in self._data.values() for data in parts)
        if total > MAX_WRITTEN_BYTES:
            raise UsageError(f"the constants take {total:,} bytes, over the limit of {MAX_WRITTEN_BYTES:,}")
        self._inline = total <= MAX_INLINE_BYTES
        # Room for everything, as a rule: the builder grows by doubling.
        tables = 256 * sum(len(region.operators) + 8 for region in layout.regions)
        self._builder = StableBuilder(min(tables + total * self._inline, Builder.MAX_BUFFER_SIZE))
        self._features = Feature(0)
        self._string = cache(lambda text: int(self._builder.CreateString(text, errors="replace")))
        self._no_attributes = self._table(0, {})
        self._shape = cache(lambda shape: integer_vector(self._builder, shape))

    def write(self, file: BinaryIO, version: str) -> None:
        builder = self._builder
        regions = offset_vector(builder, [self._region(region) for region in self._layout.regions])
        fields = {TosaGraph.version: self._version(version), TosaGraph.regions: regions}
        if self._features:
            fields[TosaGraph.compatibility] = self._compatibility()
        builder.Finish(self._table(len(TosaGraph), fields), IDENTIFIER)
        outside = [] if self._inline else [data for parts in self._data.values() for data in parts]
        gaps = self._place_outside(outside)
        file.write(memoryview(builder.Bytes)[builder.Head() :])
        for data, gap in zip(outside, gaps, strict=True):
            file.write(bytes(gap))
            file.writelines(encode_values(data.values, data.element))

    def _place_outside(self, outside: list[_Data]) -> list[int]:
        """Fill in where each piece of data starts, and return the padding that goes before each."""
        end, gaps = self._builder.Offset(), []
        for data in outside:
            gaps.append(-end % _OUTSIDE_ALIGNMENT)
            for reference in data.references:
                packer.uint64.pack_into(
                    self._builder.Bytes, len(self._builder.Bytes) - reference, end + gaps[-1]
                )
            end += gaps[-1] + data.size
        return gaps

    def _table(self, slots: int, offsets: Mapping[Slot, int]) -> int:
        start_table(self._builder, slots, offsets)
        return int(self._builder.EndObject())

    def _version(self, version: str) -> int:
        builder = self._builder
        major, minor = map(int, version.split("."))
        builder.StartObject(len(Version))
        for slot, number in ((Version.major, major), (Version.minor, minor), (Version.patch, 0)):
            builder.PrependInt32Slot(slot, number, -1)
        builder.PrependBoolSlot(Version.draft, version != "1.0", True)
        return int(builder.EndObject())

    def _compatibility(self) -> int:
        builder = self._builder
        release = (*max(_FIRST_READER[feature] for feature in self._features), 0)
        start_table(builder, len(SoftwareVersion), {SoftwareVersion.modifier: self._string("")})
        for slot, number in enumerate(release):
            builder.PrependInt32Slot(slot, number, -1)
        reader = {SerializationCompatibility.min_reader_version: builder.EndObject()}
        start_table(builder, len(SerializationCompatibility), reader)
        builder.PrependUint64Slot(SerializationCompatibility.features, int(self._features), 0)
        return int(builder.EndObject())

    def _region(self, region: Region) -> int:
        builder = self._builder
        declared = dict.fromkeys([*self._variable_names, *region.inputs])
        for operator in region.operators:
            declared.update(dict.fromkeys(operator.outputs))
        tensors = [self._tensor(tensor) for tensor in declared if tensor.element is not Element.SHAPE]
        shapes = [self._shape_table(tensor) for tensor in declared if tensor.element is Element.SHAPE]
        operators = [self._operator(operator) for operator in region.operators]
        fields = {
            TosaBasicBlock.name: self._string(region.name),
            TosaBasicBlock.operators: offset_vector(builder, operators),
            TosaBasicBlock.tensors: offset_vector(builder, tensors),
            TosaBasicBlock.inputs: self._names(region.inputs),
            TosaBasicBlock.outputs: self._names(region.outputs),
            TosaBasicBlock.shapes: offset_vector(builder, shapes),
        }
        blocks = offset_vector(builder, [self._table(len(TosaBasicBlock), fields)])
        return self._table(
            len(TosaRegion), {TosaRegion.name: self._string(region.name), TosaRegion.blocks: blocks}
        )

    def _names(self, tensors: list[Tensor]) -> int:
        return offset_vector(self._builder, [self._string(self._layout.name(tensor)) for tensor in tensors])

    def _vector(self, values: Array, element: Element) -> int:
        return byte_vector(self._builder, encode_values(values, element), packed_size(element, values.size))

    def _tensor(self, tensor: Tensor) -> int:
        builder = self._builder
        if not tensor.element.code:
            raise UsageError(f"a .tosa file cannot hold '{tensor.name}', which is {tensor.type_text}")
        parts = self._data.get(tensor, [])
        fields: dict[int, int] = {
            TosaTensor.name: self._string(self._layout.name(tensor)),
            TosaTensor.shape: self._shape(tensor.shape),
        }
        if tensor in self._variable_names:
            fields[TosaTensor.variable_name] = self._string(self._variable_names[tensor])
        for data in parts if self._inline else ():
            fields[data.slots[0]] = data.vector = data.vector or self._vector(data.values, data.element)
        start_table(builder, len(TosaTensor), fields)
        for data in () if self._inline else parts:
            builder.PrependUint64Slot(data.slots[1], 1, 0)
            data.references.append(builder.Offset())
            builder.PrependUint64Slot(data.slots[2], data.size, 0)
        builder.PrependUint32Slot(TosaTensor.type, tensor.element.code, 0)
        if tensor.scaling:
            self._features |= Feature.MXFP
            builder.PrependUint32Slot(TosaTensor.scale_type, tensor.scaling.scale_element.code, 0)
            builder.PrependUint32Slot(TosaTensor.block_shape, tensor.scaling.size, 0)
        builder.PrependBoolSlot(TosaTensor.variable, tensor in self._variable_names, False)
        builder.PrependBoolSlot(TosaTensor.is_unranked, not tensor.ranked, False)
        return int(builder.EndObject())

    def _shape_table(self, tensor: Tensor) -> int:
        fields = {TosaShape.name: self._string(self._layout.name(tensor))}
        if tensor.data is not None:
            fields[TosaShape.data] = self._vector(tensor.data, Element.SHAPE)
        start_table(self._builder, len(TosaShape), fields)
        self._builder.PrependUint32Slot(TosaShape.rank, tensor.size, 0)
        return int(self._builder.EndObject())

    def _operator(self, operator: Operator) -> int:
        builder = self._builder
        spec = OPERATORS.get(operator.name)
        if spec is None:
            raise UsageError(
                f"{operator.location}: a .tosa file cannot hold '{operator.name}', which is not TOSA"
            )
        if spec.name == "CAST" and operator.attrs.get("input_unsigned"):
            self._features |= Feature.CAST_INPUT_UNSIGNED
        is_access = spec.name.startswith("VARIABLE")
        attributes = self._no_attributes
        if spec.regions or (spec.attributes and not is_access):
            attributes = write_attributes(builder, spec, operator, self._layout.held.get(operator, ()))
        fields = {
            TosaOperator.attribute: attributes,
            TosaOperator.inputs: self._names(operator.inputs),
            TosaOperator.outputs: self._names(operator.outputs),
        }
        if operator.location.origin:
            text = self._string(names.location_text(operator.location.origin))
            fields[TosaOperator.location] = self._table(len(OpLocation), {OpLocation.text: text})
        start_table(builder, len(TosaOperator), fields)
        # Arm's tools refuse the VARIABLE opcodes: an access is a copy, with the access's attribute table.
        opcode = OPERATORS["IDENTITY"].opcode if is_access else spec.opcode
        builder.PrependUint32Slot(TosaOperator.op, opcode, 0)
        builder.PrependUint8Slot(TosaOperator.attribute_type, spec.opcode, 0)
        return int(builder.EndObject())
