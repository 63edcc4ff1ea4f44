"""Operators that move values without changing them."""

from tosa_deploy.spec.operators.entry import entry

_PLAIN = ("T", "any: bool|int64", "int: INT", "fp: FLOAT|FP8", "fp 1.1: INT")
_MOVED = (*_PLAIN, "fp: SCALED")
_HELD = ("T", "any: bool|INT|int64", "int: int4|int48", "fp: FLOAT|FP8|SCALED")
_INDEXED = (
    "T I",
    "int: INT int32",
    "fp: FLOAT|FP8|SCALED int32|int64",
    "any 1.1: bool|INT int32|int64",
    "any: int64 int64",
)

ENTRIES = (
    entry(
        "CONCAT",
        55,
        "*input1: T[+]",
        "output: T[+]",
        "axis",
        shape="concat",
        types=(
            "T",
            "any: bool|int64",
            "int: int8|int32",
            "int int16: int16",
            "fp: FLOAT|FP8|SCALED",
            "fp 1.1: int8|int32",
        ),
        limits={"max_tensor_list_size": "#input1"},
    ),
    entry(
        "PAD",
        56,
        "input1: T[+]; const padding: shape; const pad_const: T[1] = 0",
        "output: T[+]",
        shape="pad",
        types=_PLAIN,
    ),
    entry("RESHAPE", 57, "input1: T; const shape: shape", "output: T", shape="reshape", types=_MOVED),
    entry(
        "RESHAPE_BLOCK_SCALED",
        97,
        "*input: T,S; const new_value_shape: shape",
        "*output: T,S",
        "block_size",
        shape="block_scaled_reshape",
        types=("T S", "any: bool|int64 -", "int: INT -", "fp: FLOAT|FP8 -", "fp: MX fp8ue8m0"),
        since="1.1",
    ),
    entry("REVERSE", 58, "input1: T[+]", "output: T[+]", "axis", shape="reverse", types=_MOVED),
    entry(
        "SLICE",
        59,
        "input1: T[+]; const start: shape; const size: shape",
        "output: T[+]",
        shape="slice",
        types=_MOVED,
    ),
    entry("TILE", 60, "input1: T[+]; const multiples: shape", "output: T[+]", shape="tile", types=_MOVED),
    entry("TRANSPOSE", 61, "input1: T[+]", "output: T[+]", "perms", shape="transpose", types=_MOVED),
    entry(
        "GATHER",
        62,
        "values: T[N,K,C]; indices: I[N,W]",
        "output: T[N,W,C]",
        shape="as_declared",
        types=_INDEXED,
    ),
    entry(
        "ROW_GATHER",
        99,
        "values: T[N,K,C]; indices: I[N,W]; const row_count: int32[1]",
        "output: T[N,ROWS,C]",
        shape="row_gather",
        types=(*_INDEXED, "any: int64 int32"),
        since="1.1",
    ),
    entry(
        "ROW_GATHER_BLOCK_SCALED",
        98,
        "*values: T,S; indices: I[N,W]; const row_count: int32[1]",
        "*output: T,S",
        "block_size",
        shape="block_scaled_row_gather",
        types=(
            "T S I",
            "any: bool|INT|int64 - int32|int64",
            "fp: FLOAT|FP8 - int32|int64",
            "fp: MX fp8ue8m0 int32|int64",
        ),
        since="1.1",
    ),
    entry(
        "SCATTER",
        63,
        "values_in: T[N,K,C]; indices: I[N,W]; input: T[N,W,C]",
        "values_out: T[N,K,C]",
        shape="scatter",
        types=_INDEXED,
    ),
    entry(
        "CONST",
        67,
        "",
        "output: T",
        shape=None,
        types=(*_HELD, "fp: fp4e2m1|fp6e2m3|fp6e3m2|mxint8|fp8ue8m0", "fp: MX"),
    ),
    entry("IDENTITY", 68, "input1: T", "output: T", shape="same", types=_HELD),
)
