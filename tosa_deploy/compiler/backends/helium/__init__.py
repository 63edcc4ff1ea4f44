"""Chooses a Helium kernel for each node, and lays its constants out for it."""

from tosa_deploy.compiler import ir
from tosa_deploy.compiler.backends.binary_params import binary_call
from tosa_deploy.compiler.backends.helium.convolution import lower_band, lower_convolution, lower_matmul
from tosa_deploy.compiler.backends.helium.lanes import lower_binary, lower_table
from tosa_deploy.compiler.backends.helium.per_channel import lower_depthwise, lower_pool
from tosa_deploy.compiler.calls import Call, Lowerings


def _listed(call: Call | None) -> list[Call] | None:
    return [call] if call else None


_SPECIAL: Lowerings = {
    ir.Convolution: lambda layer, spare_bytes: _listed(lower_band(layer, spare_bytes)),
}

_GENERAL: Lowerings = {
    ir.Convolution: lambda layer, spare_bytes: _listed(lower_convolution(layer, spare_bytes)),
    ir.Depthwise: lambda layer, spare_bytes: _listed(lower_depthwise(layer, spare_bytes)),
    ir.Pool: lambda layer, _: _listed(lower_pool(layer)),
    ir.Matmul: lambda layer, _: _listed(lower_matmul(layer)),
    ir.Binary: lambda node, _: _listed(lower_binary(node)),
    ir.LinearAdd: lambda node, _: [binary_call("helium_linear_add", node)],
    ir.Table: lambda node, _: [lower_table(node)],
}

TABLES = (_SPECIAL, _GENERAL)
