"""Makes RESHAPE and IDENTITY other names for the same bytes."""

from tosa_deploy.compiler.ir import Body, Generic, Node, View
from tosa_deploy.compiler.passes.dataflow import VIEWS
from tosa_deploy.compiler.passes.rewriting import Options


def make_views(body: Body, options: Options) -> list[Node]:
    return [
        View(node.reads[0], node.writes[0], operators=node.operators)
        if isinstance(node, Generic) and node.operator.name in VIEWS
        else node
        for node in body.nodes
    ]
