"""Counts multiply-accumulates as the specification describes them, those on padding included."""

from math import prod

from tosa_deploy.graph.model import Operator

CONVOLUTIONS = ("CONV2D", "CONV3D", "DEPTHWISE_CONV2D", "TRANSPOSE_CONV2D")


def operator_macs(operator: Operator) -> int:
    """Of a legal operator with static shapes. Those within a loop or a branch are not its own."""
    if operator.name == "MATMUL":
        return operator.outputs[0].size * operator.inputs[0].shape[-1]
    if operator.name not in CONVOLUTIONS:
        return 0
    source, weights, *_ = operator.inputs
    pixels = prod((source if operator.name == "TRANSPOSE_CONV2D" else operator.outputs[0]).shape[:-1])
    return pixels * weights.size
