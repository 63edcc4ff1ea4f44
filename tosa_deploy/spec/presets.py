"""Targets that have a name. Each sets some of `Target`'s fields."""

from typing import Any

from tosa_deploy.spec.cores import CORES
from tosa_deploy.spec.npus import NPUS

_EVERYTHING = {"spec": "1.0", "level": "8k", "profiles": "all", "extensions": "all"}
_INTEGER = {"spec": "1.0", "level": "8k", "profiles": "pro-int", "extensions": "none"}

# What Vela 5.2 compiles. It also refuses some shapes and attributes of the operators that remain.
_ETHOS: dict[str, Any] = {
    **_INTEGER,
    "extensions": ("int16", "int4", "doubleround", "variable"),
    "core": "cortex-m55",
}
_NOT_ON_U55_OR_U65 = (
    *("BITWISE_AND", "BITWISE_OR", "BITWISE_XOR", "BITWISE_NOT", "LOGICAL_RIGHT_SHIFT", "INTDIV"),
    *("LOGICAL_AND", "LOGICAL_OR", "LOGICAL_XOR", "LOGICAL_NOT", "REDUCE_ALL", "REDUCE_ANY"),
    *("SELECT", "EQUAL", "GREATER", "GREATER_EQUAL", "GATHER", "SCATTER"),
    *("ARITHMETIC_RIGHT_SHIFT:int8", "ARITHMETIC_RIGHT_SHIFT:int16"),
    *("LOGICAL_LEFT_SHIFT:int8", "LOGICAL_LEFT_SHIFT:int16"),
    *("REDUCE_MAX:int32", "REDUCE_MIN:int32", "MATMUL:int16", "ARGMAX:int16"),
    *("CAST:bool", "IDENTITY:bool", "CONCAT:bool", "PAD:bool", "RESHAPE:bool"),
    *("REVERSE:bool", "SLICE:bool", "TILE:bool", "TRANSPOSE:bool"),
)

PRESETS: dict[str, dict[str, Any]] = {
    "tosa-1.0": _EVERYTHING,
    "tosa-1.1": {**_EVERYTHING, "spec": "1.1"},
    "pro-int": _INTEGER,
    "pro-fp": {**_INTEGER, "profiles": "pro-fp"},
    **{core: {**_EVERYTHING, "core": core} for core in CORES},
    "ethos-u55": {**_ETHOS, "npu": "ethos-u55-128", "dropped_operators": _NOT_ON_U55_OR_U65},
    "ethos-u65": {**_ETHOS, "npu": "ethos-u65-256", "dropped_operators": _NOT_ON_U55_OR_U65},
    "ethos-u85": {**_ETHOS, "npu": "ethos-u85-256", "extensions": (*_ETHOS["extensions"], "controlflow")},
}
PRESETS |= {name: {**PRESETS[npu.family], "npu": name} for name, npu in NPUS.items()}
