"""Element types, and how NumPy holds each."""

from enum import Enum
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class Element(Enum):
    """An element type: its flatbuffer code (0 if TOSA lacks it), width, MLIR spelling and NumPy type."""

    BOOL = (1, 8, "i1", np.bool_)
    INT4 = (2, 4, "i4", np.int8)
    INT8 = (3, 8, "i8", np.int8)
    INT16 = (4, 16, "i16", np.int16)
    INT32 = (5, 32, "i32", np.int32)
    INT48 = (6, 48, "i48", np.int64)
    FP32 = (7, 32, "f32", np.float32)
    FP16 = (8, 16, "f16", np.float16)
    BF16 = (9, 16, "bf16", ml_dtypes.bfloat16)
    SHAPE = (10, 64, "index", np.int64)
    FP8E4M3 = (11, 8, "f8E4M3FN", ml_dtypes.float8_e4m3fn)
    FP8E5M2 = (12, 8, "f8E5M2", ml_dtypes.float8_e5m2)
    FP6E2M3 = (13, 6, "f6E2M3FN", ml_dtypes.float6_e2m3fn)
    FP6E3M2 = (14, 6, "f6E3M2FN", ml_dtypes.float6_e3m2fn)
    FP4E2M1 = (15, 4, "f4E2M1FN", ml_dtypes.float4_e2m1fn)
    FP8UE8M0 = (16, 8, "f8E8M0FNU", ml_dtypes.float8_e8m0fnu)
    INT64 = (17, 64, "i64", np.int64)
    MXINT8 = (18, 8, "!tosa.mxint8", np.int8)
    # Not TOSA: read so that the checker can name them.
    FP64 = (0, 64, "f64", np.float64)
    FOREIGN = (0, 8, "?", np.uint8)

    def __init__(self, code: int, bits: int, mlir: str, storage: Any) -> None:
        self.code = code
        self.bits = bits
        self.mlir = mlir
        self.dtype: np.dtype[Any] = np.dtype(storage)
        self.is_float = self.name.startswith(("FP", "BF"))
        self.is_integer = self.name.startswith("INT")

    __hash__ = object.__hash__  # Enum's own is written in Python, and these are looked up for every operand

    def limits(self, unsigned: bool = False) -> tuple[int, int]:
        """The least and the greatest integer of this width."""
        count = 1 << self.bits
        return (0, count - 1) if unsigned else (-count // 2, count // 2 - 1)

    def __str__(self) -> str:
        return self.name.lower()


BY_CODE = {element.code: element for element in Element if element.code}
"""The types that TOSA has."""


def extremes(values: Array) -> tuple[int, int]:
    """The least and greatest integer, without visiting the repeats of a splat."""
    distinct = values[tuple(slice(None) if stride else slice(1) for stride in values.strides)]
    return int(distinct.min()), int(distinct.max())
