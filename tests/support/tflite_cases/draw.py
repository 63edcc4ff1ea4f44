"""What the cases share: random shapes, scales and values."""

import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tests.support.tflite_files import Net

QUANTIZED = ("int8", "uint8", "int16")
ACTIVATIONS = ("NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1")


class Case(NamedTuple):
    operator: str
    type: str
    runtime: str
    fill: Callable

    def __str__(self):
        return f"{self.operator}-{self.type}-{self.fill.__name__}"

    def draw(self, seed):
        draw = Draw(self, seed)
        self.fill(draw)
        return draw


CASES = []


def case(operators, micro, litert=""):
    """The types that TFLite Micro is the oracle for, and those that only LiteRT runs."""

    def register(fill):
        for runtime, types in (("micro", micro), ("litert", litert)):
            CASES.extend(
                Case(name, one, runtime, fill) for name in operators.split() for one in types.split()
            )
        return fill

    return register


class Draw(Net):
    """A model that is being drawn, with the inputs that it will be given."""

    def __init__(self, case, seed):
        super().__init__()
        self.name, self.type = case.operator, case.type
        self.rng = np.random.default_rng([zlib.crc32(str(case).encode()), seed])
        self.feeds = []
        self.steps = 2
        self.slack = 0
        """How far an integer result may be off, where the importer says that it can be."""

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def flag(self):
        return self.pick(False, True)

    def number(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def shape(self, low=1, high=4):
        return [self.number(1, 5) for _ in range(self.number(low, high))]

    def broadcasting(self):
        """Two shapes, and the one that they give together."""
        full = self.shape()
        pair = [[self.pick(1, n, n) for n in full][self.number(0, len(full) - 1) :], full][
            :: self.pick(1, -1)
        ]
        return *pair, full

    def real(self, low, high):
        """Now and then a power of two, with which products fall on ties."""
        value = np.exp(self.rng.uniform(np.log(low), np.log(high)))
        return float(np.float32(2 ** np.round(np.log2(value)) if self.number(0, 3) == 0 else value))

    def quantization(self, type_=None, span=8):
        """For real values up to about `span` in size."""
        type_ = type_ or self.type
        if type_ not in QUANTIZED:
            return None
        scale = self.real(span / 3, span * 3) / (32768 if type_ == "int16" else 128)
        return scale, 0 if type_ == "int16" else self.number(-128, 127) + 128 * (type_ == "uint8")

    def values(self, shape, type_=None):
        type_ = type_ or self.type
        if type_ == "bool":
            return self.rng.random(shape) < 0.6
        if "float" in type_:
            return np.asarray(self.rng.normal(0, 3, shape), type_)
        if type_ not in QUANTIZED:
            return np.asarray(self.rng.integers(-1000, 1000, shape), type_)
        limits = np.iinfo(type_)
        return np.asarray(
            self.rng.integers(limits.min * 1.05 - 5, limits.max * 1.05, shape).clip(limits.min, limits.max),
            type_,
        )

    def fed(self, shape, quantization=None, type_=None, make=None):
        """An input. `make` gives its values for one invocation."""
        type_ = type_ or self.type
        self.feeds.append(lambda: np.asarray(make() if make else self.values(shape, type_), type_))
        return self.input(shape, type_, quantization)

    def operand(self, shape, quantization):
        """An input, or now and then a constant."""
        if self.feeds and self.number(0, 2) == 0:
            return self.constant(self.values(shape), self.type, quantization)
        return self.fed(shape, quantization)

    def every_value(self, quantization):
        """An input that has each 8-bit or 16-bit value, or else many floats; and its shape."""
        if self.type not in QUANTIZED:
            return self.fed([3, 50], quantization), [3, 50]
        every, self.steps = np.arange(np.iinfo(self.type).min, np.iinfo(self.type).max + 1).reshape(2, -1), 1
        return self.fed(every.shape, quantization, make=lambda: every), every.shape

    def finish(self, inputs, shape, quantization=None, table=None, type_=None):
        self.op(self.name, inputs, self.output(shape, type_ or self.type, quantization), table)

    def invocations(self):
        return [[feed() for feed in self.feeds] for _ in range(self.steps)]
