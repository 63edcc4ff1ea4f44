"""Makes a float layer's CLAMP a node of its own, since convolve_float has no epilogue."""

from dataclasses import replace

from tosa_deploy.compiler.ir import Body, FloatEpilogue, FloatWeighted, Generic, Node
from tosa_deploy.compiler.passes.rewriting import Options


def split_float_clamps(body: Body, options: Options) -> list[Node]:
    nodes: list[Node] = []
    for node in body.nodes:
        if isinstance(node, FloatWeighted) and node.epilogue != FloatEpilogue():
            *operators, clamp = node.operators
            bare = replace(node, output=clamp.inputs[0], epilogue=FloatEpilogue(), operators=tuple(operators))
            nodes += bare, Generic(operators=(clamp,))
        else:
            nodes.append(node)
    return nodes
