"""The graph, and what builds and rewrites one."""

from tosa_deploy.graph.model import (
    DYNAMIC,
    Block,
    BlockScaling,
    ChannelQuantization,
    Graph,
    Operator,
    Quantization,
    TargetEnvironment,
    Tensor,
    Variable,
)

__all__ = [
    "DYNAMIC",
    "Block",
    "BlockScaling",
    "ChannelQuantization",
    "Graph",
    "Operator",
    "Quantization",
    "TargetEnvironment",
    "Tensor",
    "Variable",
]
