"""What the .tosa fuzzer and the mutation test start from, and what they do with each file."""

import numpy as np

from tosa_deploy.checker import check
from tosa_deploy.errors import ReadError, UsageError
from tosa_deploy.formats.flatbuffer import read_tosa, tosa_bytes
from tosa_deploy.graph.builder import Builder
from tosa_deploy.spec.target import Target

_WIDEST = Target(spec="1.1", level="none")


def exercise(content):
    """Whether the file is legal. Any exception is a fault."""
    try:
        graph = read_tosa(content)
    except ReadError:
        return False
    if not check(graph, _WIDEST).ok:
        return False
    try:
        written = tosa_bytes(graph)
    except UsageError:
        return False
    assert tosa_bytes(read_tosa(written)) == written
    return True


def seeds():
    graphs = []
    for make in (_convolution, _stateful_loop, _draft):
        builder = Builder()
        builder.output(make(builder))
        graphs.append(builder.build())
    return [tosa_bytes(graph) for graph in graphs]


def _convolution(builder):
    x = builder.input("x", (1, 4, 4, 1), "int8")
    y = builder.op("CONV2D", x, builder.constant(np.ones((2, 3, 3, 1), np.int8), "int4"))
    y = builder.op("RESCALE", y, [1 << 30], [31], result="int8")
    return builder.op("RESHAPE", builder.op("CLAMP", y, min_val=0, max_val=6), [8])


def _stateful_loop(builder):
    total = builder.variable("total", (1,), "int32", uid=7, initial=0)

    def body(count):
        builder.write(total, builder.op("ADD", builder.read(total), count))
        return builder.op("SUB", count, 1)

    x = builder.input("x", (1,), "int32")
    (y,) = builder.while_loop([x], lambda count: builder.op("GREATER", count, 0), body)
    return builder.custom("twice", [y], [((1,), "fp32")], options=b"\2")[0]


def _draft(builder):
    x = builder.input("x", (None, 32), "fp32")
    shape = builder.op("CONCAT_SHAPE", builder.op("DIM", x, axis=0), [32])
    values, scales = builder.op_results(
        "CAST_TO_BLOCK_SCALED", builder.op("RESHAPE", x, shape), result="fp4e2m1"
    )
    return builder.op("CAST_FROM_BLOCK_SCALED", values, scales, result="fp32")
