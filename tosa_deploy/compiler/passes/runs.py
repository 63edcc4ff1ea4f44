"""Restates each layer's window so that its runs of adjacent bytes are as long as they can be."""

from tosa_deploy.compiler.ir import Body, FloatWeighted, Node, Weighted
from tosa_deploy.compiler.ir.geometry import lengthen_runs
from tosa_deploy.compiler.passes.rewriting import Options, rewrite_each


def lengthen_all_runs(body: Body, options: Options) -> list[Node]:
    return rewrite_each(rewrite_each(body.nodes, Weighted, lengthen_runs), FloatWeighted, lengthen_runs)
