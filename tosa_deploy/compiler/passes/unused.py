"""Drops the nodes whose results nothing needs."""

from tosa_deploy.compiler.ir import Body, Node
from tosa_deploy.compiler.passes.rewriting import Options


def drop_unused(body: Body, options: Options) -> list[Node]:
    needed, kept = set(body.outputs), []
    for node in reversed(body.nodes):
        if node.has_effects or not needed.isdisjoint(node.writes):
            needed.update(node.reads)
            kept.append(node)
    return kept[::-1]
