"""Programs for the kernels that are newer than 0.1.0: compiled today, with the simulator's outputs.

A new kernel needs a graph here that reaches it. A float graph must be exact in any order of its sums.
"""

from functools import cache
from itertools import product

import numpy as np

from tests.support.elementwise import RECIPES
from tests.support.exact_forms import float_ends, quantizer, sigmoid, softmax_rows, truncation
from tests.support.float_networks import FloatNetwork, float_inputs, nan_comparisons
from tests.support.layers import Network, layer_inputs, streaming_step, tuned_graph
from tests.support.lone_operators import LONE_OPERATORS
from tests.support.products import dense_sums, filter_sums, products_graph
from tests.support.stored_programs import StoredProgram, stored_programs
from tests.support.tuned_layers import TUNED
from tosa_deploy.compiler import compile_graph
from tosa_deploy.compiler.program import encode_array
from tosa_deploy.device.simulator import SimulatorDevice
from tosa_deploy.graph.builder import Builder

PLAIN = {"stride": (1, 1), "style": "usual"}


def integer_graphs():
    for seed in range(3):
        yield Network(seed, (1, 5, 7, 5)).convolution(19, (3, 3), **PLAIN).graph()
        yield Network(seed, (1, 1, 3, 20)).convolution(18, (1, 1), **PLAIN).graph()
        yield Network(seed, (1, 6, 5, 19)).depthwise(1, (3, 3), **PLAIN).graph()
        yield Network(seed, (1, 6, 5, 8)).depthwise(1, (5, 2), **PLAIN).graph()
        yield Network(seed, (1, 3, 3, 8)).convolution(5, (3, 3), (1, 1), "offset").graph()
        yield Network(seed, (1, 1, 6, 8)).convolution(7, (1, 1), **PLAIN).graph()
        yield streaming_step(seed).graph()
        yield RECIPES["mean"](seed + 4, "int8").graph()
    for seed in range(4):
        yield from (products_graph(add_sums, seed) for add_sums in (dense_sums, filter_sums))
        for name, element in product(("add", "mul", "maximum"), ("int8", "int16")):
            yield RECIPES[name](seed, element).graph()
    for layer in TUNED:
        yield from (tuned_graph(layer, seed) for seed in range(4))


def float_graphs():
    for element, hybrid in (("fp32", False), ("fp32", True), ("fp16", False)):
        for shape in ((1, 6, 7, 21), (1, 7, 3, 3)):
            yield FloatNetwork(0, shape, element, hybrid).convolution(21, (3, 3), (1, 1)).activated().graph()
        yield FloatNetwork(1, (1, 1, 1, 150), element, hybrid).convolution(21, (1, 1), (1, 1)).graph()
        yield (
            FloatNetwork(1, (1, 1, 2, 11), element, hybrid).convolution(79, (1, 1), (1, 1)).limited().graph()
        )
        yield FloatNetwork(2, (1, 4, 5, 21), element, hybrid).depthwise((3, 3), (1, 1)).limited().graph()
        for kind in () if hybrid else ("pool", "matmul", "binary", "reduction"):
            yield getattr(FloatNetwork(3, (1, 5, 3, 21), element), kind)().activated().graph()


def with_a_local_bound():
    builder = Builder()
    for result in builder.op_results("RFFT2D", builder.input("x", (1, 2, 4), "fp32"), local_bound=True):
        builder.output(result)
    return builder.build()


def graphs_and_inputs():
    reals = [{"x": np.linspace(-20, 20, 321, dtype=np.float32)}]
    yield from ((quantizer(321, 0.25, 3, ties=ties), reals) for ties in ("away", "even"))
    yield truncation(321), reals
    yield with_a_local_bound(), [{"x": np.float32([[[3, 0, 0, 0], [0, 0, 0, 0]]])}]
    yield float_ends(321), reals
    for make in LONE_OPERATORS:
        yield from ((graph, [inputs]) for graph, inputs in map(make, (1, 2)))
    for graph in (sigmoid(100, False), sigmoid(100, True)):
        yield graph, layer_inputs(graph, 0)
    for graph in float_graphs():
        yield graph, [float_inputs(graph, 0)]
    yield from ((graph, [inputs]) for graph, inputs in map(nan_comparisons, ("fp32", "fp16")))
    for graph in integer_graphs():
        yield graph, layer_inputs(graph, 0)
    yield softmax_rows(1, 1024), [{"x": np.zeros((1, 1024), np.int8)}]


@cache
def new_programs(backend):
    stored = {kernel for program in stored_programs() for kernel in program.kernel_ids}
    programs = {}
    for number, (graph, invocations) in enumerate(graphs_and_inputs()):
        for optimize in ("speed", "memory"):
            program = compile_graph(graph, backend, optimize)
            if any(kernel.id not in stored for kernel in program.kernels):
                model = SimulatorDevice().load(graph)
                runs = [[_bytes(inputs), _bytes(model.run(inputs))] for inputs in invocations]
                name = f"{backend}: new graph {number} for {optimize}"
                programs[program.data] = StoredProgram(name, backend, program.data, runs)
    return list(programs.values())


def _bytes(values):
    return [encode_array(array) for array in values.values()]
