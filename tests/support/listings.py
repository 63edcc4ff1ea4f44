"""The compiler's stages, for tests that look between them or damage what they make."""

from tosa_deploy.compiler import pipeline
from tosa_deploy.compiler.backends import KERNEL_SETS
from tosa_deploy.compiler.lowering import lower
from tosa_deploy.compiler.passes.rewriting import Options


def optimized_ir(graph, optimize="speed"):
    return pipeline.run_passes(graph, Options(optimize))


def listing_of(graph, backend="portable", optimize="speed"):
    return lower(optimized_ir(graph, optimize), graph.variables, KERNEL_SETS[backend], optimize)
