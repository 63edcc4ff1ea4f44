"""Counts what one call of a kernel does."""

from math import prod

from tosa_deploy.compiler import ir
from tosa_deploy.compiler.calls import Call
from tosa_deploy.compiler.program import Work
from tosa_deploy.graph import Tensor
from tosa_deploy.graph.macs import operator_macs


def work_of(call: Call) -> Work:
    node, source = call.node, next((item for item in call.inputs if isinstance(item, Tensor)), None)
    elements, runs = sum(tensor.size for tensor in call.writes), source.size if source else 0
    if call.kernel.name == "copy":
        elements, runs = _copied(call)
    elif isinstance(node, ir.Windowed):
        runs = node.window.pixels
    return Work(
        call.kernel,
        node.operators if node else (),
        _products(node),
        elements,
        runs,
        call.scratch,
        call.cycles,
        isinstance(node, ir.Weighted) and node.weight_offset != 0,
    )


def _products(node: ir.Node | None) -> int:
    if isinstance(node, ir.Weighted | ir.FloatWeighted):
        return node.window.pixels * node.weights.size
    if isinstance(node, ir.Windowed):
        return node.window.taps * node.output.size
    if isinstance(node, ir.Matmul | ir.FloatMatmul):
        return node.depth * node.output.size
    if isinstance(node, ir.Products):
        return node.rows * node.weights.size
    return operator_macs(node.operator) if isinstance(node, ir.Generic) else 0


def _copied(call: Call) -> tuple[int, int]:
    """The bytes, and the stretches that they are in."""
    words = memoryview(call.params).cast("i")
    run, extents = words[2], words[4::3]  # as in abi.COPY
    return run * prod(extents), prod(extents)
