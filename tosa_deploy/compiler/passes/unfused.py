"""Says why the layer patterns left an operator to its general kernel."""

from tosa_deploy.compiler.ir.build import build_ir
from tosa_deploy.compiler.passes.dataflow import Dataflow
from tosa_deploy.compiler.passes.fold import fold_constants
from tosa_deploy.compiler.passes.fuse import LAYER_PATTERNS
from tosa_deploy.compiler.passes.rewriting import Options
from tosa_deploy.graph import Graph, Operator


def reasons_unfused(graph: Graph) -> dict[Operator, str]:
    """For each operator that a layer pattern took up and then refused."""
    reasons: dict[Operator, str] = {}
    for body in build_ir(graph).walk():
        body.nodes = fold_constants(body, Options("speed"))
        flow = Dataflow(body)
        for pattern in LAYER_PATTERNS:
            for operator in flow.free_operators:
                pattern(flow, operator)
        reasons |= flow.refusals
    return reasons
