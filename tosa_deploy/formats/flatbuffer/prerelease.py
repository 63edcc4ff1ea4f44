"""Tells files from before the release of TOSA 1.0 by their content, since their stamps are still in use.

Arm's serializer stamped 1.0.0 or 1.1.0 draft from April 2024, and renumbered its operators and then its types
after that. A file with such a stamp is read under each numbering, to see under which it makes the most sense.
"""

from collections.abc import Callable, Iterator, Mapping
from enum import Enum, auto
from itertools import islice
from math import prod
from typing import NamedTuple

from flatbuffers import packer

from tosa_deploy.formats.flatbuffer.checked_access import Buffer, FlatBuffer, Malformed, Table
from tosa_deploy.formats.flatbuffer.schema import (
    DATA_ALIGNMENT,
    TosaBasicBlock,
    TosaGraph,
    TosaOperator,
    TosaRegion,
    TosaShape,
    TosaTensor,
)
from tosa_deploy.formats.limits import MAX_DIMENSIONS
from tosa_deploy.formats.value_bytes import packed_size
from tosa_deploy.graph import BlockScaling, Operator, Tensor
from tosa_deploy.graph.site import RuleError, Site
from tosa_deploy.spec.elements import BY_CODE, Element
from tosa_deploy.spec.operators import OPERATORS

_SHARED_STAMPS = ("1.0.0-draft", "1.1.0-draft")
_SAMPLED_BLOCKS, _SAMPLED_OPERATORS, _SAMPLED_TENSORS = 4, 64, 4096

# Unsigned types, at 2 and 9, had numbers of their own. Here they stand as the types that replaced them.
_OLD_TYPES = "BOOL INT8 INT4 INT8 INT16 INT32 INT48 FP32 INT16 FP16 BF16 SHAPE FP8E4M3 FP8E5M2"
_OPCODES_OF_2024 = """
    ARGMAX AVG_POOL2D CONV2D CONV3D DEPTHWISE_CONV2D FULLY_CONNECTED MATMUL MAX_POOL2D TRANSPOSE_CONV2D CLAMP
    RESERVED SIGMOID TANH ADD ARITHMETIC_RIGHT_SHIFT BITWISE_AND BITWISE_OR BITWISE_XOR INTDIV LOGICAL_AND
    LOGICAL_LEFT_SHIFT LOGICAL_RIGHT_SHIFT LOGICAL_OR LOGICAL_XOR MAXIMUM MINIMUM MUL POW SUB TABLE ABS
    BITWISE_NOT CEIL CLZ EXP FLOOR LOG LOGICAL_NOT NEGATE RECIPROCAL RSQRT SELECT EQUAL GREATER GREATER_EQUAL
    REDUCE_ANY REDUCE_ALL REDUCE_MAX REDUCE_MIN REDUCE_PRODUCT REDUCE_SUM CONCAT PAD RESHAPE REVERSE SLICE
    TILE TRANSPOSE GATHER SCATTER RESIZE CAST RESCALE CONST IDENTITY CUSTOM COND_IF WHILE_LOOP FFT2D RFFT2D
    ERF DIM CONST_SHAPE CONCAT_SHAPE ADD_SHAPE SUB_SHAPE MUL_SHAPE DIV_SHAPE COS SIN
"""
_ATTRIBUTE_KINDS_OF_2024 = 23
"""Operators shared these few tables, and no operator's had the number of its opcode."""


class Age(Enum):
    RELEASED = auto()
    UNCERTAIN = auto()
    PRERELEASE = auto()


class _Numbering(NamedTuple):
    operators: Mapping[int, str]
    elements: Mapping[int, Element]
    has_tag: Callable[[int, int], bool]
    """Whether an opcode can have this tag on its attributes."""


def _numbered(names: str) -> dict[int, str]:
    return {number: name for number, name in enumerate(names.split(), start=1) if name != "RESERVED"}


_RELEASED = _Numbering(
    {spec.opcode: name for name, spec in OPERATORS.items()},
    BY_CODE,
    lambda opcode, tag: tag in (0, opcode),
)
_OLD_ELEMENTS = {code: Element[name] for code, name in _numbered(_OLD_TYPES).items()}
_OF_2024 = _Numbering(
    _numbered(_OPCODES_OF_2024), _OLD_ELEMENTS, lambda opcode, tag: opcode != tag <= _ATTRIBUTE_KINDS_OF_2024
)
_LATE_OPCODES = {code: name for code, name in _RELEASED.operators.items() if OPERATORS[name].since == "1.0"}
# For a time a YIELD stood before the variables' operators, which put CONST_SHAPE one place later.
_OF_EARLY_2025 = _Numbering(_LATE_OPCODES | {76: "CONST_SHAPE"}, _OLD_ELEMENTS, _RELEASED.has_tag)


def age_of(buffer: Buffer, stamp: str) -> Age:
    if stamp not in _SHARED_STAMPS:
        return Age.RELEASED
    try:
        root = FlatBuffer(buffer).root()
        if root.has(TosaGraph.software_version) or root.has(TosaGraph.compatibility):
            return Age.RELEASED
        blocks = [_Sample(block) for block in islice(_blocks(root), _SAMPLED_BLOCKS)]
        released, *older = (
            sum(block.misfits(numbering) for block in blocks)
            for numbering in (_RELEASED, _OF_2024, _OF_EARLY_2025)
        )
    except Malformed:
        return Age.UNCERTAIN  # The reader says where.
    return (
        Age.RELEASED if released < min(older) else Age.PRERELEASE if released > min(older) else Age.UNCERTAIN
    )


def _blocks(root: Table) -> Iterator[Table]:
    return (block for region in root.tables(TosaGraph.regions) for block in region.tables(TosaRegion.blocks))


class _Sample:
    """The start of one block."""

    def __init__(self, block: Table) -> None:
        tensors = islice(block.tables(TosaBasicBlock.tensors), _SAMPLED_TENSORS)
        shapes = islice(block.tables(TosaBasicBlock.shapes), _SAMPLED_TENSORS)
        self._tensors = {table.string(TosaTensor.name): table for table in tensors}
        self._shapes = {table.string(TosaShape.name) for table in shapes}
        # A graph may start with all its constants, and end with what tells the most.
        self._operators = list(islice(block.tables(TosaBasicBlock.operators), _SAMPLED_TENSORS))
        del self._operators[_SAMPLED_OPERATORS // 2 : -_SAMPLED_OPERATORS // 2]

    def misfits(self, numbering: _Numbering) -> int:
        count = sum(not _has_right_size(table, numbering) for table in self._tensors.values())
        for table in self._operators:
            opcode = table.number(TosaOperator.op)
            count += not numbering.has_tag(opcode, table.number(TosaOperator.attribute_type, packer.uint8))
            count += opcode not in numbering.operators or not self._has_right_types(table, numbering)
        return count

    def _has_right_types(self, table: Table, numbering: _Numbering) -> bool:
        name = numbering.operators[table.number(TosaOperator.op)]
        if name not in OPERATORS or name.startswith("VARIABLE"):
            return True
        sides = [table.strings(slot) for slot in (TosaOperator.inputs, TosaOperator.outputs)]
        if any(one not in self._tensors and one not in self._shapes for side in sides for one in side):
            return True  # They are declared in another block.
        inputs, outputs = ([self._tensor(one, numbering) for one in side] for side in sides)
        try:
            site = Site(Operator(name, inputs, outputs), {})
        except RuleError:
            return False
        bound, types = site.bind_types().items(), site.spec.types
        rows = (dict(zip(types.columns, row, strict=True)) for row in types.rows)
        return not site.faults and any(bound <= row.items() for row in rows)

    def _tensor(self, name: str, numbering: _Numbering) -> Tensor:
        if name in self._shapes:
            return Tensor(name, (), Element.SHAPE)
        table = self._tensors[name]
        element = numbering.elements.get(table.number(TosaTensor.type), Element.FOREIGN)
        return Tensor(
            name, (), element, scaling=BlockScaling() if table.has(TosaTensor.block_shape) else None
        )


def _has_right_size(tensor: Table, numbering: _Numbering) -> bool:
    element = numbering.elements.get(tensor.number(TosaTensor.type))
    size = tensor.raw(TosaTensor.data).size
    if element is None or not size or tensor.length(TosaTensor.shape) > MAX_DIMENSIONS:
        return element is not None
    needed = packed_size(element, abs(prod(tensor.integers(TosaTensor.shape))))
    # A single value may be repeated, and any data padded.
    is_single = needed == packed_size(element, 1)
    return size in (needed, needed + -needed % DATA_ALIGNMENT) or (is_single and size > needed)
