"""Activations, arithmetic, comparisons, reductions and conversions."""

from tosa_deploy.spec.operators.entry import OperatorSpec, entry

_BOOL = "any: bool"
_FLOAT = "fp: FLOAT"
_INT64 = "any: int64"
_BITS = ("int: INT", _INT64)
_NUMBERS = ("int: int32", _INT64, _FLOAT)


def _unary(name: str, opcode: int, *rows: str, operand: str = "input1") -> OperatorSpec:
    return entry(name, opcode, f"{operand}: T", "output: T", shape="same", types=("T", *rows))


def _binary(name: str, opcode: int, *rows: str, attributes: str = "", result: str = "T") -> OperatorSpec:
    inputs = "input1: T; input2: T"
    return entry(name, opcode, inputs, f"output: {result}", attributes, shape="broadcast", types=("T", *rows))


def _reduction(name: str, opcode: int, *rows: str, attributes: str = "axis") -> OperatorSpec:
    return entry(name, opcode, "input: T[+]", "output: T[+]", attributes, shape="reduce", types=("T", *rows))


ENTRIES = (
    entry(
        "CLAMP",
        11,
        "input: T",
        "output: T",
        "min_val max_val nan_mode",
        shape="same",
        types=("T", "int: int8", "int int16: int16", _FLOAT),
    ),
    _unary("ERF", 12, _FLOAT, operand="input"),
    _unary("SIGMOID", 13, _FLOAT, operand="input"),
    _unary("TANH", 14, _FLOAT, operand="input"),
    _binary("ADD", 15, "any: int32|int64", _FLOAT),
    _binary("ARITHMETIC_RIGHT_SHIFT", 16, *_BITS, attributes="round"),
    _binary("BITWISE_AND", 17, *_BITS),
    _binary("BITWISE_OR", 18, *_BITS),
    _binary("BITWISE_XOR", 19, *_BITS),
    _binary("INTDIV", 20, "any: int32|int64"),
    _binary("LOGICAL_AND", 21, _BOOL),
    _binary("LOGICAL_LEFT_SHIFT", 22, "any: INT|int64"),
    _binary("LOGICAL_RIGHT_SHIFT", 23, "any: INT|int64"),
    _binary("LOGICAL_OR", 24, _BOOL),
    _binary("LOGICAL_XOR", 25, _BOOL),
    _binary("MAXIMUM", 26, *_NUMBERS, attributes="nan_mode"),
    _binary("MINIMUM", 27, *_NUMBERS, attributes="nan_mode"),
    entry(
        "MUL",
        28,
        "input1: T; input2: T; const shift: int8[1] = 0",
        "output: U",
        shape="broadcast",
        types=("T U", "int: int8|int16 int32", "any: int32|int64 =", "fp: FLOAT ="),
    ),
    _binary("POW", 29, _FLOAT),
    _binary("SUB", 30, "any: int32|int64", _FLOAT),
    entry(
        "TABLE",
        31,
        "input1: T; const table: T[SIZE]",
        "output: U",
        shape="table",
        types=("T U", "int: int8 int8", "int int16: int16 int32"),
    ),
    _unary("ABS", 32, *_NUMBERS),
    _unary("BITWISE_NOT", 33, *_BITS),
    _unary("CEIL", 34, _FLOAT),
    _unary("CLZ", 35, "int: int32", _INT64),
    _unary("COS", 36, _FLOAT),
    _unary("EXP", 37, _FLOAT),
    _unary("FLOOR", 38, _FLOAT),
    _unary("LOG", 39, _FLOAT),
    _unary("LOGICAL_NOT", 40, _BOOL),
    entry(
        "NEGATE",
        41,
        "input1: T; const input1_zp: zp(T)[1] = 0; const output_zp: zp(T)[1] = 0",
        "output: T",
        shape="same",
        types=("T", *_BITS, _FLOAT),
    ),
    _unary("RECIPROCAL", 42, _FLOAT),
    _unary("RSQRT", 43, _FLOAT),
    _unary("SIN", 44, _FLOAT),
    entry(
        "SELECT",
        45,
        "input1: bool; input2: T; input3: T",
        "output: T",
        shape="broadcast",
        types=("T", _BOOL, *_BITS, _FLOAT),
    ),
    _binary("EQUAL", 46, *_NUMBERS, result="bool"),
    _binary("GREATER", 47, *_NUMBERS, result="bool"),
    _binary("GREATER_EQUAL", 48, *_NUMBERS, result="bool"),
    _reduction("REDUCE_ALL", 49, _BOOL),
    _reduction("REDUCE_ANY", 50, _BOOL),
    _reduction("REDUCE_MAX", 51, *_BITS, _FLOAT, attributes="axis nan_mode"),
    _reduction("REDUCE_MIN", 52, *_BITS, _FLOAT, attributes="axis nan_mode"),
    _reduction("REDUCE_PRODUCT", 53, _FLOAT),
    _reduction("REDUCE_SUM", 54, *_NUMBERS),
    entry(
        "CAST",
        65,
        "input: T",
        "output: U",
        "input_unsigned",
        shape="same",
        types=(
            "T U",
            "int: bool INT",
            "int: int8 bool|int16|int32",
            "int: int16 bool|int8|int32",
            "int: int32 bool|int8|int16",
            "any: bool|int32 int64",
            "any: int64 bool|int32",
            "fp: INT|FP8 FLOAT",
            "fp: FLOAT INT|FP8",
            "fp: fp32 fp16|bf16",
            "fp: fp16|bf16 fp32",
            "fp 1.1: bool fp32",
            "fp 1.1: fp32 bool",
            "fp: FLOAT|FP8 SCALED",
            "fp: SCALED FLOAT|FP8",
            "any lenient: bool|INT|int4|int48|int64 =",
            "fp lenient: FLOAT|FP8 =",
        ),
        options={("input_unsigned", True): "any 1.1"},
    ),
    entry(
        "CAST_FROM_BLOCK_SCALED",
        77,
        "input_data: T[+]; input_scale: fp8ue8m0[+]",
        "output_data: U[+]",
        "block_size",
        shape="from_blocks",
        types=("T U", "fp: MX fp32|bf16"),
        since="1.1",
    ),
    entry(
        "CAST_TO_BLOCK_SCALED",
        78,
        "input_data: T[+]",
        "output_data: U[+]; output_scale: fp8ue8m0[+]",
        "block_size",
        shape="to_blocks",
        types=("T U", "fp: fp32|bf16 MX"),
        since="1.1",
    ),
    entry(
        "RESCALE",
        66,
        "input: T; const multiplier: M[NC]; const shift: int8[NC];"
        "const input_zp: zp(T)[1] = 0; const output_zp: zp(U)[1] = 0",
        "output: U",
        "scale32 rounding_mode per_channel input_unsigned output_unsigned",
        shape="rescale",
        types=("T M U", "int: INT int32|int16 INT", "int: int48 int16 INT"),
        options={
            ("rounding_mode", "DOUBLE_ROUND"): "int doubleround",
            ("rounding_mode", "INEXACT_ROUND"): "int inexactround",
        },
    ),
)
