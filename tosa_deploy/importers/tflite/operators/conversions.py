"""From one type or quantization to another."""

import numpy as np

from tosa_deploy.importers.lowerings import quantization
from tosa_deploy.importers.lowerings.arrays.arithmetic import cast, where
from tosa_deploy.importers.lowerings.arrays.dtypes import FLOAT as FLOAT32
from tosa_deploy.importers.lowerings.arrays.dtypes import INT32, Unsupported
from tosa_deploy.importers.lowerings.arrays.value import Value, binary
from tosa_deploy.importers.tflite.model import SourceTensor
from tosa_deploy.importers.tflite.operators.table import BOOL, FLOAT, NUMBERS, QUANTIZED, lowers
from tosa_deploy.importers.tflite.site import Site, dtype_of
from tosa_deploy.spec.elements import Array


def dequantized_constant(site: Site, tensor: SourceTensor, values: Array) -> Value:
    """A quantized constant in float32. It may have a scale for each channel."""
    shape, count = [1] * values.ndim, len(tensor.scales)
    if count != 1:
        axis = tensor.quantized_axis
        if not 0 <= axis < values.ndim or values.shape[axis] != count:
            raise Unsupported(f"'{tensor.name}' has {count} scales for axis {axis} of {list(values.shape)}")
        shape[axis] = count
    builder, scales = site.builder, np.reshape(tensor.scales, shape)
    if values.dtype == np.int8 and values.ndim > 1 and not any(tensor.zero_points):
        # Weights stay int8, in the file and on the device, where the kernels take them so.
        steps = builder.op("CAST", builder.literal(values), result="fp32")
        return Value.of(builder, builder.op("MUL", steps, scales.astype(np.float32)))
    return Value.of(builder, np.asarray((values - np.reshape(tensor.zero_points, shape)) * scales), FLOAT32)


@lowers("QUANTIZE", (*FLOAT, *QUANTIZED, "int32"), "Floats saturate, and NaN gives the least value.")
def _quantize(site: Site) -> Value:
    is_float = site.source().type == "float32"
    if site.result.type not in (QUANTIZED if is_float else (*QUANTIZED, "int32")):
        raise Unsupported(f"{site.source().type} cannot be quantized to {site.result.type}")
    # Converters repeat a QUANTIZE for each CONCATENATION that needs it.
    return site.builder.once((site.input(), site.result.type, site.to), lambda: _quantized(site))


def _quantized(site: Site) -> Value:
    builder = site.builder
    if site.source().type != "float32":
        return site.mapped(
            lambda x: quantization.requantize(builder, x, site.quantization(), site.to, site.element)
        )
    if site.approximates("quantize"):
        site.note_inexact(
            "approximate quantize: a float on or next to a half can give a value that is off by 1"
        )
        return site.mapped(
            lambda x: quantization.quantize_roughly(builder, x, site.to, site.element, takes_nan=False)
        )
    return site.mapped(lambda x: quantization.quantize(builder, x, site.to, site.element))


@lowers("DEQUANTIZE", (*QUANTIZED, "int4", "float16"))
def _dequantize(site: Site) -> Value:
    x = site.input()
    if site.source().type == "float16":
        site.note("its float16 weights run as float32")
        return cast(x, FLOAT32)
    if x.data is not None:
        return dequantized_constant(site, site.source(), x.data)
    if site.result.type != "float32":
        raise Unsupported(f"it gives {site.result.type}, not float32")
    return site.mapped(lambda held: quantization.dequantize(site.builder, held, site.quantization()))


@lowers("CAST", (*NUMBERS, *BOOL, "uint32", "float16"), "Floats are truncated, and integers wrap.")
def _cast(site: Site) -> Value:
    x, dtype = site.input(), dtype_of(site.result)
    # uint32 is held as the int32 of the same bits.
    if site.source().type == "uint32" and dtype.kind == "f":
        high = binary("LOGICAL_RIGHT_SHIFT", x, 16)
        return cast(cast(high, FLOAT32) * 65536 + cast(x & x.constant(65535), FLOAT32), dtype)
    if site.result.type == "uint32" and x.is_float:
        return cast(where(x >= 2**31, x - 2**32, x), INT32)
    return cast(x, dtype)
