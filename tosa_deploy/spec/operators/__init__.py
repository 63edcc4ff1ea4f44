"""One entry per operator."""

from dataclasses import dataclass
from enum import Enum, auto


class AttrKind(Enum):
    """How an attribute's value is held in `Operator.attrs`."""

    INT = auto()
    INTS = auto()  # tuple[int, ...]
    BOOL = auto()
    ELEMENT = auto()  # an Element
    ENUM = auto()  # the choice's name, such as "DOUBLE_ROUND"
    SCALAR = auto()  # an int or float, a value of the first operand's element type
    STRING = auto()
    BYTES = auto()


@dataclass(frozen=True)
class Attribute:
    name: str
    kind: AttrKind
    default: object = None
    """What a file that leaves it out means; None if it must be given."""
    choices: tuple[tuple[str, int], ...] = ()
    """For ENUM: each name with its flatbuffer value."""


@dataclass(frozen=True)
class Operand:
    name: str
    variadic: bool = False


@dataclass(frozen=True)
class OperatorSpec:
    name: str
    opcode: int
    """The flatbuffer's `Op` value, which is also the tag of its `Attribute` union."""
    inputs: tuple[Operand, ...]
    attributes: tuple[Attribute, ...]
    """In the flatbuffer's field order. A variable's `name` is not stored there."""
    outputs: tuple[Operand, ...]
    regions: tuple[str, ...]
    since: str


_ATTRIBUTES = {
    attribute.name: attribute
    for attribute in (
        Attribute("axis", AttrKind.INT),
        *(Attribute(n, AttrKind.INTS) for n in ("kernel", "stride", "pad", "out_pad", "dilation", "perms")),
        *(
            Attribute(n, AttrKind.BOOL)
            for n in ("inverse", "round", "scale32", "per_channel", "allow_broadcast")
        ),
        *(Attribute(n, AttrKind.BOOL, False) for n in ("local_bound", "input_unsigned", "output_unsigned")),
        *(Attribute(n, AttrKind.SCALAR) for n in ("min_val", "max_val")),
        *(Attribute(n, AttrKind.STRING) for n in ("name", "operator_name", "domain_name")),
        Attribute("implementation_attrs", AttrKind.BYTES, b""),
        Attribute("acc_type", AttrKind.ELEMENT),
        Attribute("nan_mode", AttrKind.ENUM, "PROPAGATE", (("PROPAGATE", 1), ("IGNORE", 2))),
        Attribute("mode", AttrKind.ENUM, None, (("NEAREST", 1), ("BILINEAR", 2))),
        Attribute(
            "rounding_mode",
            AttrKind.ENUM,
            None,
            (("SINGLE_ROUND", 1), ("INEXACT_ROUND", 2), ("DOUBLE_ROUND", 3)),
        ),
        Attribute("block_size", AttrKind.ENUM, None, (("BLOCK_SIZE_1", 1), ("BLOCK_SIZE_32", 32))),
    )
}


def _operands(names: str) -> tuple[Operand, ...]:
    return tuple(Operand(name.lstrip("*"), name.startswith("*")) for name in names.split())


def _entry(
    name: str,
    opcode: int,
    inputs: str,
    attributes: str = "",
    outputs: str = "output",
    regions: str = "",
    since: str = "1.0",
) -> OperatorSpec:
    attrs = tuple(_ATTRIBUTES[attribute] for attribute in attributes.split())
    return OperatorSpec(
        name, opcode, _operands(inputs), attrs, _operands(outputs), tuple(regions.split()), since
    )


_ENTRIES = (
    _entry("ARGMAX", 1, "input", "axis nan_mode"),
    _entry("AVG_POOL2D", 2, "input input_zp output_zp", "kernel stride pad acc_type"),
    _entry("CONV2D", 3, "input weight bias input_zp weight_zp", "pad stride dilation local_bound acc_type"),
    _entry("CONV3D", 4, "input weight bias input_zp weight_zp", "pad stride dilation local_bound acc_type"),
    _entry(
        "DEPTHWISE_CONV2D",
        5,
        "input weight bias input_zp weight_zp",
        "pad stride dilation local_bound acc_type",
    ),
    _entry("FFT2D", 6, "input_real input_imag", "inverse local_bound", "output_real output_imag"),
    _entry("MATMUL", 7, "A B A_zp B_zp"),
    _entry("MAX_POOL2D", 8, "input", "kernel stride pad nan_mode"),
    _entry("RFFT2D", 9, "input_real", "local_bound", "output_real output_imag"),
    _entry(
        "TRANSPOSE_CONV2D", 10, "input weight bias input_zp weight_zp", "out_pad stride local_bound acc_type"
    ),
    _entry("CLAMP", 11, "input", "min_val max_val nan_mode"),
    _entry("ERF", 12, "input"),
    _entry("SIGMOID", 13, "input"),
    _entry("TANH", 14, "input"),
    _entry("ADD", 15, "input1 input2"),
    _entry("ARITHMETIC_RIGHT_SHIFT", 16, "input1 input2", "round"),
    _entry("BITWISE_AND", 17, "input1 input2"),
    _entry("BITWISE_OR", 18, "input1 input2"),
    _entry("BITWISE_XOR", 19, "input1 input2"),
    _entry("INTDIV", 20, "input1 input2"),
    _entry("LOGICAL_AND", 21, "input1 input2"),
    _entry("LOGICAL_LEFT_SHIFT", 22, "input1 input2"),
    _entry("LOGICAL_RIGHT_SHIFT", 23, "input1 input2"),
    _entry("LOGICAL_OR", 24, "input1 input2"),
    _entry("LOGICAL_XOR", 25, "input1 input2"),
    _entry("MAXIMUM", 26, "input1 input2", "nan_mode"),
    _entry("MINIMUM", 27, "input1 input2", "nan_mode"),
    _entry("MUL", 28, "input1 input2 shift"),
    _entry("POW", 29, "input1 input2"),
    _entry("SUB", 30, "input1 input2"),
    _entry("TABLE", 31, "input1 table"),
    _entry("ABS", 32, "input1"),
    _entry("BITWISE_NOT", 33, "input1"),
    _entry("CEIL", 34, "input1"),
    _entry("CLZ", 35, "input1"),
    _entry("COS", 36, "input1"),
    _entry("EXP", 37, "input1"),
    _entry("FLOOR", 38, "input1"),
    _entry("LOG", 39, "input1"),
    _entry("LOGICAL_NOT", 40, "input1"),
    _entry("NEGATE", 41, "input1 input1_zp output_zp"),
    _entry("RECIPROCAL", 42, "input1"),
    _entry("RSQRT", 43, "input1"),
    _entry("SIN", 44, "input1"),
    _entry("SELECT", 45, "input1 input2 input3"),
    _entry("EQUAL", 46, "input1 input2"),
    _entry("GREATER", 47, "input1 input2"),
    _entry("GREATER_EQUAL", 48, "input1 input2"),
    _entry("REDUCE_ALL", 49, "input", "axis"),
    _entry("REDUCE_ANY", 50, "input", "axis"),
    _entry("REDUCE_MAX", 51, "input", "axis nan_mode"),
    _entry("REDUCE_MIN", 52, "input", "axis nan_mode"),
    _entry("REDUCE_PRODUCT", 53, "input", "axis"),
    _entry("REDUCE_SUM", 54, "input", "axis"),
    _entry("CONCAT", 55, "*input1", "axis"),
    _entry("PAD", 56, "input1 padding pad_const"),
    _entry("RESHAPE", 57, "input1 shape"),
    _entry("REVERSE", 58, "input1", "axis"),
    _entry("SLICE", 59, "input1 start size"),
    _entry("TILE", 60, "input1 multiples"),
    _entry("TRANSPOSE", 61, "input1", "perms"),
    _entry("GATHER", 62, "values indices"),
    _entry("SCATTER", 63, "values_in indices input", "", "values_out"),
    _entry("RESIZE", 64, "input scale offset border", "mode"),
    _entry("CAST", 65, "input", "input_unsigned"),
    _entry(
        "RESCALE",
        66,
        "input multiplier shift input_zp output_zp",
        "scale32 rounding_mode per_channel input_unsigned output_unsigned",
    ),
    _entry("CONST", 67, ""),
    _entry("IDENTITY", 68, "input1"),
    _entry("CUSTOM", 69, "*input_list", "operator_name domain_name implementation_attrs", "*output_list"),
    _entry("COND_IF", 70, "condition *input_list", "", "*output_list", "then_graph else_graph"),
    _entry("WHILE_LOOP", 71, "*input_list", "", "*output_list", "cond_graph body_graph"),
    _entry("VARIABLE", 72, "", "", ""),
    _entry("VARIABLE_WRITE", 73, "input1", "name", ""),
    _entry("VARIABLE_READ", 74, "", "name", "output1"),
    _entry("CONST_SHAPE", 75, ""),
    _entry(
        "MATMUL_T_BLOCK_SCALED", 76, "A_data A_scale B_data B_scale", "block_size", "output_data", since="1.1"
    ),
    _entry("CAST_FROM_BLOCK_SCALED", 77, "input_data input_scale", "block_size", "output_data", since="1.1"),
    _entry("CAST_TO_BLOCK_SCALED", 78, "input_data", "block_size", "output_data output_scale", since="1.1"),
    _entry("DIM", 79, "input1", "axis", since="1.1"),
    _entry("CONCAT_SHAPE", 80, "*input", since="1.1"),
    _entry("ADD_SHAPE", 81, "input1 input2", since="1.1"),
    _entry("SUB_SHAPE", 82, "input1 input2", since="1.1"),
    _entry("MUL_SHAPE", 83, "input1 input2", since="1.1"),
    _entry("SLICE_SHAPE", 84, "input start size", since="1.1"),
    _entry("EXP2_SHAPE", 85, "input", since="1.1"),
    _entry("LOG2_CEIL_SHAPE", 86, "input", since="1.1"),
    _entry("LOG2_FLOOR_SHAPE", 87, "input", since="1.1"),
    _entry("MAX_SHAPE", 88, "input1 input2", since="1.1"),
    _entry("MIN_SHAPE", 89, "input1 input2", since="1.1"),
    _entry("MOD_SHAPE", 90, "input1 input2", since="1.1"),
    _entry("DIV_CEIL_SHAPE", 91, "input1 input2", since="1.1"),
    _entry("DIV_FLOOR_SHAPE", 92, "input1 input2", since="1.1"),
    _entry("ASSERT_EQUAL_SHAPE", 93, "input1 input2", "allow_broadcast", "", since="1.1"),
    _entry(
        "CONV2D_BLOCK_SCALED",
        94,
        "input_data input_scale weight_data weight_scale bias pad stride dilation",
        "block_size",
        since="1.1",
    ),
    _entry("MAX_POOL2D_ADAPTIVE", 95, "input kernel stride pad", "nan_mode", since="1.1"),
    _entry("AVG_POOL2D_ADAPTIVE", 96, "input input_zp output_zp kernel stride pad", "acc_type", since="1.1"),
    _entry("RESHAPE_BLOCK_SCALED", 97, "*input new_value_shape", "block_size", "*output", since="1.1"),
    _entry("ROW_GATHER_BLOCK_SCALED", 98, "*values indices row_count", "block_size", "*output", since="1.1"),
    _entry("ROW_GATHER", 99, "values indices row_count", since="1.1"),
    _entry("MATMUL_T", 100, "A B A_zp B_zp", since="1.1"),
    _entry("ARGMIN", 101, "input", "axis nan_mode", since="1.1"),
)

OPERATORS = {entry.name: entry for entry in _ENTRIES}
