"""Small models for an Ethos-U."""

import numpy as np

from tests.support.packages import convolve
from tosa_deploy.graph.builder import Builder


def with_a_step_between(step):
    builder = Builder()
    x = builder.input("x", (1, 2, 2, 4), "int8")
    first = convolve(builder, x)
    builder.output(convolve(builder, step(builder, first), 8), "y")
    builder.output(first, "first")
    return builder.build()


def mixed_bits(builder, x):
    """No table does this, and neither does an Ethos-U55."""
    return builder.op("BITWISE_XOR", x, np.arange(x.size, dtype=np.int8).reshape(x.shape))


def three_parts():
    """A stateful convolution, a step for the CPU, and another convolution."""
    builder = Builder()
    x = builder.input("x", (1, 1, 2, 3), "int8")
    history = builder.variable("history", x.shape, "int8", uid=7, initial=1)
    both = builder.op("CONCAT", builder.read(history), x, axis=1)
    builder.write(history, x)
    builder.output(convolve(builder, mixed_bits(builder, convolve(builder, both)), 8), "y")
    return builder.build()
