"""Chooses a Helium kernel for each layer, and lays its constants out for it."""

from tosa_deploy.compiler.fusion.helium.convolution import lower_convolution, lower_matmul
from tosa_deploy.compiler.fusion.helium.kernels import BINARY, KERNELS, LINEAR_ADD, TABLE
from tosa_deploy.compiler.fusion.helium.layout import can_rescale, window_fits
from tosa_deploy.compiler.fusion.helium.per_channel import lower_depthwise, lower_pool
from tosa_deploy.compiler.fusion.layers import Convolution, Layer, Matmul, Pool
from tosa_deploy.compiler.steps import Call

__all__ = ["BINARY", "KERNELS", "LINEAR_ADD", "TABLE", "lower"]


def lower(layer: Layer, spare_bytes: int) -> list[Call] | None:
    """None where no Helium kernel is known to give the exact result.

    `spare_bytes` is how much of the arena the layer may spend on speed, beyond its larger tensor.
    """
    if not isinstance(layer, Pool) and not can_rescale(layer):
        call = None
    elif isinstance(layer, Matmul):
        call = lower_matmul(layer)
    elif not window_fits(layer.window):
        call = None
    elif isinstance(layer, Pool):
        call = lower_pool(layer)
    elif layer.weights.min() < -128 or layer.weights.max() > 127:
        call = None
    elif isinstance(layer, Convolution):
        call = lower_convolution(layer, spare_bytes)
    else:
        call = lower_depthwise(layer, spare_bytes)
    return [call] if call else None
