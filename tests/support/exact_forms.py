"""The importers' spellings that have kernels of their own."""

import numpy as np

from tosa_deploy.graph import Quantization
from tosa_deploy.graph.builder import Builder
from tosa_deploy.importers.lowerings.arrays.arithmetic import cast
from tosa_deploy.importers.lowerings.arrays.dtypes import INT32
from tosa_deploy.importers.lowerings.arrays.emitter import Emitter
from tosa_deploy.importers.lowerings.arrays.value import Value
from tosa_deploy.importers.lowerings.quantization import quantize
from tosa_deploy.importers.lowerings.quantized_softmax import softmax
from tosa_deploy.importers.lowerings.sigmoids import Sigmoid
from tosa_deploy.spec.elements import Element


def quantizer(count, scale, zero_point, element=Element.INT8, ties="away"):
    builder = Builder()
    x = builder.input("x", (count,), "fp32")
    builder.output(quantize(builder, x, Quantization(scale, zero_point), element, ties), "y")
    return builder.build()


def float_ends(count):
    """A converter's quantization, then its dequantization."""
    builder = Builder()
    scaled = builder.op("MUL", builder.input("x", (count,), "fp32"), np.float32([7.3]))
    reals = builder.op("CAST", builder.op("CAST", scaled, result="int8"), result="fp32")
    builder.output(builder.op("MUL", reals, np.float32([0.25])), "y")
    return builder.build()


def sigmoid(count, is_tanh, multiplier=3, shift=0):
    builder = Builder()
    builder.output(
        Sigmoid(is_tanh, multiplier, shift).exact(builder, builder.input("x", (count,), "int16")), "y"
    )
    return builder.build()


def softmax_rows(rows, length):
    builder = Builder()
    builder.output(softmax(builder, builder.input("x", (rows, length), "int8"), 0.1), "y")
    return builder.build()


def truncation(count):
    emitter = Emitter()
    emitter.output(cast(Value.of(emitter, emitter.input("x", (count,), "fp32")), INT32).tensor(), "y")
    return emitter.build()
