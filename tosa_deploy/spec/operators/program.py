"""Control flow, variables, custom operators and arithmetic on shapes."""

from tosa_deploy.spec.operators.entry import OperatorSpec, entry

_LIST_LIMITS = {"max_tensor_list_size": "#input_list #output_list"}
_ALWAYS = ("", "any:")
_CONTROL_FLOW = ("", "any controlflow:")
_SHAPE = ("", "any shape:")


def _on_shapes(name: str, opcode: int, operands: str) -> OperatorSpec:
    return entry(
        name,
        opcode,
        "; ".join(f"const {operand}: shape" for operand in operands.split()),
        "output: shape",
        shape="shape_arithmetic",
        types=_SHAPE,
        limits={"max_shape_len": "#output"},
        since="1.1",
    )


ENTRIES = (
    entry(
        "CUSTOM",
        69,
        "*input_list",
        "*output_list",
        "operator_name domain_name implementation_attrs",
        shape=None,
        types=_ALWAYS,
        limits=_LIST_LIMITS,
    ),
    entry(
        "COND_IF",
        70,
        "condition: bool; *input_list",
        "*output_list",
        regions="then_graph else_graph",
        shape=None,
        types=_CONTROL_FLOW,
        limits=_LIST_LIMITS,
    ),
    entry(
        "WHILE_LOOP",
        71,
        "*input_list",
        "*output_list",
        regions="cond_graph body_graph",
        shape=None,
        types=_CONTROL_FLOW,
        limits=_LIST_LIMITS,
    ),
    entry(
        "VARIABLE",
        72,
        "",
        "",
        shape=None,
        types=("T", "int variable: int8", "fp variable: fp16|fp32", "any variable lenient: int16|int32"),
    ),
    # A read or write has its variable's type, and the declaration answers for that.
    entry("VARIABLE_WRITE", 73, "input1", "", "name", shape=None, types=_ALWAYS),
    entry("VARIABLE_READ", 74, "", "output1", "name", shape=None, types=_ALWAYS),
    entry("CONST_SHAPE", 75, "", "output: shape", shape=None, types=_ALWAYS),
    entry(
        "DIM",
        79,
        "input1: T[+]",
        "output: shape",
        "axis",
        shape="dim",
        types=(
            "T",
            "any shape: bool|INT|int64",
            "fp shape: FLOAT|FP8|SCALED|fp4e2m1|fp6e2m3|fp6e3m2|mxint8|fp8ue8m0",
        ),
        since="1.1",
    ),
    entry(
        "CONCAT_SHAPE",
        80,
        "const *input: shape",
        "output: shape",
        shape="concat_shape",
        types=_SHAPE,
        limits={"max_tensor_list_size": "#input", "max_shape_len": "#output"},
        since="1.1",
    ),
    entry(
        "SLICE_SHAPE",
        84,
        "const input: shape; const start: int32[1]; const size: int32[1]",
        "output: shape",
        shape="slice_shape",
        types=_SHAPE,
        limits={"max_shape_len": "#input"},
        since="1.1",
    ),
    entry(
        "ASSERT_EQUAL_SHAPE",
        93,
        "const input1: shape; const input2: shape",
        "",
        "allow_broadcast",
        shape="equal_shapes",
        types=_SHAPE,
        limits={"max_shape_len": "#input1"},
        since="1.1",
    ),
    _on_shapes("ADD_SHAPE", 81, "input1 input2"),
    _on_shapes("SUB_SHAPE", 82, "input1 input2"),
    _on_shapes("MUL_SHAPE", 83, "input1 input2"),
    _on_shapes("EXP2_SHAPE", 85, "input"),
    _on_shapes("LOG2_CEIL_SHAPE", 86, "input"),
    _on_shapes("LOG2_FLOOR_SHAPE", 87, "input"),
    _on_shapes("MAX_SHAPE", 88, "input1 input2"),
    _on_shapes("MIN_SHAPE", 89, "input1 input2"),
    _on_shapes("MOD_SHAPE", 90, "input1 input2"),
    _on_shapes("DIV_CEIL_SHAPE", 91, "input1 input2"),
    _on_shapes("DIV_FLOOR_SHAPE", 92, "input1 input2"),
)
