"""Short ways to ask the checker about a graph."""

from tosa_deploy.checker import check
from tosa_deploy.formats.mlir import read_mlir
from tosa_deploy.graph.builder import Builder
from tosa_deploy.spec.target import Target


def findings(graph, **target):
    """`graph` may be MLIR text or a builder."""
    if isinstance(graph, str):
        graph = read_mlir(graph, "test.mlir")
    return check(graph.build() if isinstance(graph, Builder) else graph, Target(**target)).findings


def codes(graph, **target):
    return [finding.code for finding in findings(graph, **target)]


def one_operator(name, shape, element, *operands, **named):
    """A graph of one operator, whose first operand is the input `x`."""
    builder = Builder()
    for result in builder.op_results(name, builder.input("x", shape, element), *operands, **named):
        builder.output(result)
    return builder.build()
