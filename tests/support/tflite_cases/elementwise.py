import numpy as np

from tests.support.tflite_cases.draw import ACTIVATIONS, QUANTIZED, case
from tests.support.tflite_files import options


@case("ADD SUB MUL", "int8 int16 int32 float32", "uint8")
def arithmetic(d):
    first, second, shape = d.broadcasting() if d.flag() else [[40, 50]] * 3
    inputs = [d.operand(one, d.quantization()) for one in (first, second)]
    table = options(d.name.title(), activation=d.pick(*ACTIVATIONS))
    d.finish(inputs, shape, d.quantization(span=30 if d.name == "MUL" else 10), table)


@case("DIV", "int8 int32 float32", "uint8")
def quotient(d):
    (first, second, shape), own = d.broadcasting() if d.flag() else [[40, 50]] * 3, d.quantization()
    zero = own[1] if own else 0

    def divisors():
        values = d.values(second)
        return np.where(values == zero, zero ^ 1, values)

    def dividends():
        """TFLite's result is undefined for a quotient well below one step."""
        return source[1] + toward * d.rng.integers(64, 128, first)

    source, to = d.quantization(), d.quantization()
    if own:
        toward = 1 if source[1] < 128 * (d.type == "uint8") else -1
        to = source[0] / own[0] / d.real(4, 60), to[1]
    inputs = [d.fed(first, source, make=own and dividends), d.fed(second, own, make=divisors)]
    d.finish(inputs, shape, to, options("Div", activation=d.pick(*ACTIVATIONS)))


@case("FLOOR_DIV FLOOR_MOD", "float32", "int32")
def floored(d):
    """Many quotients are whole, or would be but for a last bit."""
    step = 0.1 if d.type == "float32" else 1
    x = d.fed([20, 30], make=lambda: d.rng.integers(-300, 300, (20, 30)) * step)
    y = d.fed([30], make=lambda: d.rng.choice([-49, -7, -3, -1, 1, 2, 5, 10, 49], 30) * step)
    d.finish([x, y], [20, 30])


@case("SQUARED_DIFFERENCE", "int8 int16 int32 float32")
def squared(d):
    first, second, shape = d.broadcasting() if d.flag() else [[40, 50]] * 3
    d.finish([d.operand(one, d.quantization()) for one in (first, second)], shape, d.quantization(span=200))


@case("MAXIMUM MINIMUM", "int8 int16 int32 int64 float32", "uint8")
def extreme(d):
    (first, second, shape), own = d.broadcasting(), d.quantization()
    d.finish([d.operand(first, own), d.operand(second, own)], shape, own)


@case("POW", "", "float32")
def power(d):
    d.finish([d.fed([30], make=lambda: d.rng.uniform(0, 3, 30)), d.fed([30])], [30])


@case("ADD_N", "int8 float32", "int32")
def many(d):
    shape, own = d.shape(), d.quantization()
    d.finish([d.fed(shape, own) for _ in range(d.number(2, 4))], shape, d.quantization(span=30))


@case("EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL", "int8 int32 int64 float32", "uint8")
@case("EQUAL NOT_EQUAL LOGICAL_AND LOGICAL_OR", "bool")
def comparison(d):
    shapes = ([60, 1], [60]) if d.type in QUANTIZED else ([9, 1], [9])
    few = None if d.type in (*QUANTIZED, "bool") else lambda shape: d.rng.integers(-2, 2, shape)
    own = d.quantization(span=2)
    inputs = [
        d.fed(shape, d.pick(own, d.quantization(span=2)), make=few and (lambda shape=shape: few(shape)))
        for shape in shapes
    ]
    d.finish(inputs, shapes[1] * 2, type_="bool")


@case("SELECT_V2", "int8 int16 float32", "int32 uint8")
@case("SELECT", "", "float32")
def selection(d):
    (first, second, shape), own = d.broadcasting(), d.quantization()
    first, second, test = (
        (shape, shape, shape[:1]) if d.name == "SELECT" else (first, second, d.pick(first, second))
    )
    d.finish([d.fed(test, type_="bool"), d.fed(first, own), d.fed(second, own)], shape, own)


@case("CEIL FLOOR ROUND", "float32")
def whole(d):
    d.finish(
        [d.fed([64], make=lambda: [*d.rng.integers(-40, 40, 61) / 4, 1e9, -8388607.5, 0.49999997])], [64]
    )


@case("LOG SQRT RSQRT", "float32")
def of_positives(d):
    d.finish([d.fed([50], make=lambda: np.exp(d.values([50])))], [50])


@case("RSQRT", "int8 int16")
def inverse_root(d):
    (scale, zero), d.steps = d.quantization(), 1
    allowed = np.arange(zero, np.iinfo(d.type).max + 1)
    x = d.fed(allowed.shape, (scale, zero), make=lambda: allowed)
    d.finish([x], allowed.shape, d.quantization(span=2))


@case("COS SIN EXP NEG SQUARE", "float32")
@case("NEG", "", "int32")
@case("LOGICAL_NOT", "bool")
@case("ABS RELU RELU6", "int8 int16 float32")
@case("RELU RELU6 HARD_SWISH", "", "uint8")
@case("RELU_N1_TO_1 RELU_0_TO_1", "", "int8 uint8 float32")
@case("ELU HARD_SWISH", "int8 float32")
def unary(d):
    own = d.quantization(span=d.pick(1, 8, 40))
    x, shape = d.every_value(own)
    d.finish([x], shape, d.pick(own, d.quantization(), d.quantization()))


@case("GELU", "", "float32")
def gelu(d):
    d.finish([d.fed([50])], [50], table=options("Gelu", approximate=d.flag()))


@case("LEAKY_RELU", "int8 int16 float32", "uint8")
def leaky(d):
    x, shape = d.every_value(d.quantization())
    d.finish(
        [x], shape, d.quantization(), options("LeakyRelu", alpha=d.pick(0.01, 0.2, 0.5, 0.999, 0, 1.7, -0.3))
    )


@case("PRELU", "int8 int16 float32", "uint8")
def prelu(d):
    type_ = "int8" if d.type == "int16" else d.type
    slopes = d.constant(d.values([1, 1, 9], type_), type_, d.quantization(type_, span=1))
    d.finish([d.fed([2, 9, 9, 9], d.quantization()), slopes], [2, 9, 9, 9], d.quantization())


@case("LOGISTIC TANH", "int8 int16 float32", "uint8")
def sigmoid(d):
    x, shape = d.every_value(d.quantization(span=d.pick(1, 8, 8, 16, 60)))
    step, zero = (1 / 128, 0) if d.name == "TANH" else (1 / 256, -128)
    d.finish(
        [x], shape, {"int8": (step, zero), "uint8": (step, zero + 128), "int16": (2**-15, 0)}.get(d.type)
    )


@case("QUANTIZE", "int8 int16 int32 uint8")
def requantize(d):
    results = {
        "int8": "int8 uint8 int16 int32",
        "int16": "int8 int16 int32",
        "int32": "int8 int16",
        "uint8": "int8",
    }
    result = d.pick(*results[d.type].split())
    x, shape = d.every_value(d.quantization() or (0.01, d.number(-9, 9)))
    to = d.quantization(result) or (d.real(1e-4, 1e-2), 5)
    d.finish([x], shape, (to[0], d.pick(0, -32768, 77)) if result == "int16" else to, type_=result)


def near_halves(rng, scale, count):
    """Floats on and around the halves between quantized values, and far beyond their range."""
    halves = ((rng.integers(-count, count, 600) + 0.5) * scale).astype(np.float32)
    near = (halves.view(np.int32) + np.arange(-2, 3, dtype=np.int32)[:, None]).view(np.float32)
    return np.append(near, [0, 1e-40, 1e6 * scale, -1e6 * scale, *rng.normal(0, count * scale, 96)])


@case("QUANTIZE", "float32")
def quantize(d):
    result = d.pick("int8", "int16")
    to = d.quantization(result)
    x = d.fed([3100], make=lambda: near_halves(d.rng, to[0], 300 if result == "int8" else 34000))
    d.finish([x], [3100], to, type_=result)


@case("DEQUANTIZE", "int8 int16 uint8")
def dequantize(d):
    x, shape = d.every_value(d.quantization())
    d.finish([x], shape, type_="float32")


@case("CAST", "int8 int16 int32 float32 bool", "uint8 int64")
def cast(d):
    result = d.pick("int8", "int16", "int32", "float32")
    d.finish([d.fed([90])], [90], type_=result)


@case("CAST", "int32")
def through_uint32(d):
    x = d.fed([90], make=lambda: d.rng.integers(-(2**31), 2**31, 90))
    real = d.op("CAST", [d.op("CAST", [x], d.tensor([90], "uint32"))], d.output([90], "float32"))
    d.finish([d.op("CAST", [real], d.tensor([90], "uint32"))], [90])
