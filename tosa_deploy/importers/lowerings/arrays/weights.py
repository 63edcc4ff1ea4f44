"""Keeps a float layer's weights as narrow as the model stored them.

By the time that a layer gets them they have been restored, rearranged and perhaps scaled by a normalization,
so the steps are found again from the values.
"""

import numpy as np

from tosa_deploy.graph import Tensor
from tosa_deploy.importers.lowerings.arrays.emitter import Emitter
from tosa_deploy.spec.elements import Array, Element

_FEWEST_TAPS = 4
"""With fewer weights in a channel, its scale takes the room that they save."""
_ROUNDING = 2.0**-21
"""The relative error of the few float32 products that a weight has been through."""
_SAMPLE = 32


def compact(emitter: Emitter, kernel: Tensor, is_depthwise: bool) -> Tensor:
    """The same weights as CAST and MUL of int8, or as CAST of fp16, if they have such a form."""
    if (values := kernel.data) is None:
        return kernel

    def restored() -> Tensor:
        rows = values.reshape(-1, np.prod(values.shape[2:])).T if is_depthwise else values
        if Element.INT8 in emitter.weight_elements and (found := _in_steps(rows.reshape(len(rows), -1))):
            steps, scales = found
            shape = (1, 1, *values.shape[2:]) if is_depthwise else (-1, *[1] * (values.ndim - 1))
            narrow = emitter.literal((steps.T if is_depthwise else steps).reshape(values.shape))
            wide = emitter.op("CAST", narrow, result=Element.FP32)
            return emitter.op("MUL", wide, emitter.literal(scales.reshape(shape)))
        if Element.FP16 in emitter.weight_elements and np.array_equal(values.astype(np.float16), values):
            return emitter.op("CAST", emitter.literal(values.astype(np.float16)), result=Element.FP32)
        return kernel

    return emitter.once((kernel, is_depthwise), restored)


def _in_steps(rows: Array) -> tuple[Array, Array] | None:
    """int8 rows, and a scale for each."""
    if rows.shape[1] < _FEWEST_TAPS or not np.isfinite(rows).all():
        return None
    scales = []
    for row in rows:
        if (scale := _scale(row)) is None:
            return None
        scales.append(scale)
    column = np.array(scales, np.float32)[:, None]
    return np.rint(rows / column).astype(np.int8), column


def _scale(row: Array) -> float | None:
    """The largest weight is one of -1 to -128 steps, so a scale may be negative."""
    if not row.any():
        return 1.0
    largest = row[np.abs(row).argmax()]
    scales = largest / -np.arange(1, 129, dtype=np.float32)
    for part in (row[row != 0][:_SAMPLE], row):
        steps = np.rint(part / scales[:, None]).clip(-128, 127)
        scales = scales[(np.abs(steps * scales[:, None] - part) <= np.abs(part) * _ROUNDING).all(1)]
    return float(scales[0]) if scales.size else None
