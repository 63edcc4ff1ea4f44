"""Replaces groups of operators with the nodes that patterns give for them."""

from collections.abc import Callable

from tosa_deploy.compiler.ir import Body, Node
from tosa_deploy.compiler.passes.dataflow import Dataflow
from tosa_deploy.compiler.passes.patterns import (
    binary,
    chains,
    exact_quantize,
    float_layers,
    integer_layers,
    products,
    quantize,
    sigmoid,
    softmax,
    sums,
    truncate,
)
from tosa_deploy.compiler.passes.rewriting import Options
from tosa_deploy.graph import Operator

Pattern = Callable[[Dataflow, Operator], Node | None]

LAYER_PATTERNS: tuple[Pattern, ...] = (
    integer_layers.match_layer,
    float_layers.match_float_layer,
    products.match_dense,
)
"""Each is given a layer's own operator, from the body's first to its last."""

ELEMENTWISE_PATTERNS: tuple[Pattern, ...] = (
    exact_quantize.match_exact_quantize,
    sigmoid.match_sigmoid,
    truncate.match_truncate,
    quantize.match_quantize,
    quantize.match_dequantize,
    softmax.match_softmax,
    products.match_filters,
    chains.match_wide_chain,
    binary.match_binary,
    sums.match_sum,
    chains.match_chain,
)
"""Each in turn is given the last operator of a group, from the body's last to its first."""


def fuse_layers(body: Body, options: Options) -> list[Node]:
    return _fuse(body, LAYER_PATTERNS, options, direction=1)


def fuse_elementwise(body: Body, options: Options) -> list[Node]:
    return _fuse(body, ELEMENTWISE_PATTERNS, options, direction=-1)


def fuse_floats(body: Body, options: Options) -> list[Node]:
    """After the groups that quantize and dequantize have taken their operators."""
    return _fuse(body, (float_layers.match_float_elementwise,), options, direction=1)


def _fuse(body: Body, patterns: tuple[Pattern, ...], options: Options, direction: int) -> list[Node]:
    flow = Dataflow(body)
    for pattern in patterns:
        for operator in flow.free_operators[::direction]:
            node = pattern(flow, operator) if flow.is_free(operator) else None
            if node and options.is_usable(node):
                flow.replace(node)
    return flow.nodes
