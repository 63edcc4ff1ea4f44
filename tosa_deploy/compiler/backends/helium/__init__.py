"""Chooses a Helium kernel for each node, and lays its constants out for it."""

from tosa_deploy.compiler import ir
from tosa_deploy.compiler.backends import portable
from tosa_deploy.compiler.backends.binary_params import binary_call
from tosa_deploy.compiler.backends.helium.convolution import (
    lower_band,
    lower_convolution,
    lower_matmul,
    lower_products,
)
from tosa_deploy.compiler.backends.helium.lanes import in_vectors, lower_binary, lower_conversion, lower_table
from tosa_deploy.compiler.backends.helium.operators import lower_operator
from tosa_deploy.compiler.backends.helium.per_channel import lower_depthwise, lower_pool, lower_step
from tosa_deploy.compiler.calls import Call, Lowerings


def _listed(call: Call | None) -> list[Call] | None:
    return [call] if call else None


_SPECIAL: Lowerings = {
    ir.Convolution: lambda layer, spare_bytes: _listed(lower_band(layer, spare_bytes)),
    ir.Depthwise: lambda layer, _: _listed(lower_step(layer)),
}

_GENERAL: Lowerings = {
    ir.Convolution: lambda layer, spare_bytes: _listed(lower_convolution(layer, spare_bytes)),
    ir.Depthwise: lambda layer, spare_bytes: _listed(lower_depthwise(layer, spare_bytes)),
    ir.Pool: lambda layer, _: _listed(lower_pool(layer)),
    ir.Matmul: lambda layer, _: _listed(lower_matmul(layer)),
    ir.Products: lambda node, _: _listed(lower_products(node)),
    ir.Binary: lambda node, _: _listed(lower_binary(node)),
    ir.LinearAdd: lambda node, _: [binary_call("helium_linear_add", node)],
    ir.Table: lambda node, _: [lower_table(node)],
    ir.Sum: lambda node, _: [in_vectors(portable.sum_call(node))],
    ir.Sigmoid: lambda node, _: [in_vectors(portable.sigmoid_call(node))],
    ir.Quantize: lambda node, _: _listed(lower_conversion(node)),
    ir.ExactQuantize: lambda node, _: _listed(lower_conversion(node)),
    ir.Dequantize: lambda node, _: _listed(lower_conversion(node)),
    ir.Generic: lambda node, _: lower_operator(node),
}

TABLES = (_SPECIAL, _GENERAL)
