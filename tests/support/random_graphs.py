"""Seeded random graphs of legal TOSA 1.0, with inputs on which no REQUIRE fails."""

from functools import cache

import numpy as np

from tosa_deploy.graph.builder import Builder
from tosa_deploy.spec.elements import Element
from tosa_deploy.spec.operators import OPERATORS
from tosa_deploy.spec.target import Target

INTEGERS = ("bool", "int8", "int16", "int32")
FLOATS = ("fp32",)
_TAME_INT32 = 1000


def random_graph(seed, types=INTEGERS, operators=None, count=6):
    """(graph, inputs by name), with `count` operators picked from `operators`, or from all that take `types`.

    A result that no operator uses is an output. A WHILE_LOOP or COND_IF comes with a small body, and a
    VARIABLE with a read and a write.
    """
    maker = _Maker(np.random.default_rng(seed), types)
    names = operators_on(types, operators)
    for _ in range(count):
        maker.add(maker.choice(names))
    return maker.finish()


def operators_on(types, names=None):
    return [name for name in names or RECIPES if _rows(name, tuple(types))]


@cache
def _rows(name, types):
    """The operator's rows in TOSA 1.0 whose data is all of the given types."""
    table, strict = OPERATORS["REVERSE" if OPERATORS[name].regions else name].types, Target(strict=True)
    rows = [
        dict(zip(table.columns, row, strict=True))
        for row, needs in table.rows.items()
        if any(map(strict.meets, needs))
    ]
    return [row for row in rows if all(row[column] in types for column in "TABU" if column in row)]


class _Maker:
    """Only tame tensors, with small and exact values, go where one could overflow or flip a result."""

    def __init__(self, rng, types):
        self.rng, self.types, self.builder = rng, tuple(types), Builder()
        self.pool, self.tame, self.used, self.inputs = [], set(), set(), {}

    def choice(self, options):
        options = list(options)
        return options[self.rng.integers(len(options))]

    def ints(self, least, most, count=None):
        """From `least` to `most`, both included."""
        return self.rng.integers(least, np.add(most, 1), count).tolist()

    def flip(self):
        return bool(self.ints(0, 1))

    def values(self, shape, name, least=None, most=None):
        element = Element[name.upper()]
        if element.is_float:
            values = self.rng.uniform(-4 if least is None else least, most or 4, shape)
        elif element is Element.BOOL:
            values = self.rng.integers(0, 2, shape)
        else:
            top = _TAME_INT32 if element.bits >= 32 else (1 << (element.bits - 1)) - 1
            bottom = -top if element is Element.INT4 else -top - 1
            values = self.rng.integers(bottom if least is None else least, (most or top) + 1, shape)
        return np.asarray(values).astype(element.dtype)

    def fresh(self, shape, name, least=None, most=None):
        values = self.values(shape, name, least, most)
        if self.inputs and self.ints(0, 2) == 0:
            tensor = self.builder.constant(values, name)
        else:
            tensor = self.builder.input(f"x{len(self.inputs)}", shape, name)
            self.inputs[tensor.name] = values
        self.tame.add(tensor)
        return tensor

    def take(self, name, ranks=range(1, 5), tame=False, fits=lambda shape: True):
        """An earlier result if one suits, else a new tensor."""
        suitable = [
            tensor
            for tensor in self.pool
            if str(tensor.element) == name
            and len(tensor.shape) in ranks
            and tensor.size <= 2000
            and (not tame or tensor in self.tame)
            and fits(tensor.shape)
        ]
        if not suitable:
            rank = self.choice(ranks)
            return self.fresh(self.ints(1, 7 if rank <= 4 else 4, rank), name)
        tensor = self.choice(suitable[-3:])
        self.used.add(tensor)
        return tensor

    def beside(self, tensor, name, least=None, most=None):
        """A new tensor that broadcasts with the given one."""
        shape = [
            self.choice([extent, extent, 1]) if extent > 1 else self.ints(1, 2) for extent in tensor.shape
        ]
        return self.fresh(shape, name, least, most)

    def zero_point(self, name):
        return self.ints(-128, 127) if name == "int8" else 0

    def add(self, name):
        results = RECIPES[name](self, name, self.choice(_rows(name, self.types)))
        for tensor in results if isinstance(results, list) else [results]:
            self.pool.append(tensor)
            if not tensor.element.is_float and tensor.element.bits <= 16:
                self.tame.add(tensor)

    def finish(self):
        for index, tensor in enumerate(tensor for tensor in self.pool if tensor not in self.used):
            self.builder.output(tensor, f"y{index}")
        return self.builder.build(), self.inputs


def _unary(maker, name, row):
    if name in ("LOG", "RSQRT", "RECIPROCAL"):
        return maker.builder.op(name, maker.fresh(maker.ints(1, 5, 2), row["T"], 0.25))
    x = maker.take(row["T"], range(5), tame=name not in ("BITWISE_NOT", "CLZ", "TANH", "SIGMOID", "IDENTITY"))
    if name == "NEGATE":
        return maker.builder.op(name, x, maker.zero_point(row["T"]), maker.zero_point(row["T"]))
    if name == "CLAMP":
        least, most = np.sort(maker.values(2, row["T"])).tolist()
        return maker.builder.op(name, x, min_val=least, max_val=most)
    if name == "TABLE":
        # A slope between two entries must fit in 16 bits.
        table = maker.values(256, "int8") if row["T"] == "int8" else maker.values(513, "int16", -16000, 16000)
        return maker.builder.op(name, x, table)
    return maker.builder.op(name, x, result=row.get("U"))


def _binary(maker, name, row):
    kind, options = row["T"], {}
    x = maker.take(kind, range(5), tame=name not in ("MAXIMUM", "MINIMUM") and "BITWISE" not in name)
    if name.endswith("SHIFT"):
        y = maker.beside(x, kind, 0, x.element.bits - 1)
        options = {"round": maker.flip()} if name.startswith("ARITHMETIC") else {}
    elif name == "POW":
        x, y = maker.beside(x, kind, 0.25), x
    else:
        y = maker.beside(x, kind, 1 if name == "INTDIV" else None)
    if name == "SELECT":
        return maker.builder.op(name, maker.fresh(x.shape, "bool"), x, y)
    if name == "MUL" and kind == "int32":
        options = {"shift": maker.ints(0, 12)}
    return maker.builder.op(name, x, y, **options)


def _along_axis(maker, name, row):
    x = maker.take(
        row["T"], tame=name in ("ARGMAX", "REDUCE_SUM", "REDUCE_PRODUCT"), fits=lambda s: max(s) < 9
    )
    return maker.builder.op(name, x, axis=maker.ints(0, len(x.shape) - 1))


def _rescale(maker, name, row):
    x = maker.take(row["T"], tame=row["M"] == "int16")
    channels = x.shape[-1] if maker.flip() else 1
    bits = 31 if row["M"] == "int32" else 15
    # A shift of 32 or more takes any int32; below that the value must fit in shift - 1 bits.
    shift = maker.ints(bits + (-3 if x in maker.tame and bits == 31 else 1), bits + 9, channels)
    modes = ["SINGLE_ROUND", "DOUBLE_ROUND"] if bits == 31 else ["SINGLE_ROUND"]
    return maker.builder.op(
        name,
        x,
        maker.ints(1 << (bits - 1), (1 << bits) - 1000, channels),
        shift,
        maker.zero_point(row["T"]),
        maker.zero_point(row["U"]),
        result=row["U"],
        scale32=bits == 31,
        rounding_mode=maker.choice(modes),
    )


def _window(maker, extents, pooling):
    """Kernel, stride, dilation and padding that step exactly across the extents."""
    axes = []
    for extent in extents:
        while True:
            kernel, stride, dilation = maker.ints(1, [3, 3, 1 if pooling else 2])
            low, high = maker.ints(0, kernel - 1 if pooling else 2, 2)
            span = extent - 1 + low + high - (kernel - 1) * dilation
            if span >= 0 and span % stride == 0:
                axes.append((kernel, stride, dilation, low, high))
                break
    kernel, stride, dilation, low, high = zip(*axes, strict=True)
    return kernel, stride, dilation, [side for pair in zip(low, high, strict=True) for side in pair]


def _pool(maker, name, row):
    x = maker.take(row["T"], [4])
    kernel, stride, _, pad = _window(maker, x.shape[1:3], pooling=True)
    zero_points = [maker.zero_point(row["T"]) for _ in range(2 * (name == "AVG_POOL2D"))]
    options = {"acc_type": row["acc_type"]} if zero_points else {}
    return maker.builder.op(name, x, *zero_points, kernel=kernel, stride=stride, pad=pad, **options)


def _convolution(maker, name, row):
    x = maker.take(row["T"], [5 if name == "CONV3D" else 4])
    kernel, stride, dilation, pad = _window(maker, x.shape[1:-1], pooling=False)
    count, depth = maker.ints(1, 5), x.shape[-1]
    shape, channels = (count, *kernel, depth), count
    if name == "DEPTHWISE_CONV2D":
        shape, channels = (*kernel, depth, count), depth * count
    options = {"out_pad": pad} if name == "TRANSPOSE_CONV2D" else {"pad": pad, "dilation": dilation}
    return maker.builder.op(
        name,
        x,
        maker.builder.constant(maker.values(shape, row["W"]), row["W"]),
        maker.values(maker.choice([channels, channels, 1]), row["U"]),
        maker.zero_point(row["T"]),
        maker.zero_point(row["W"]),
        stride=stride,
        acc_type=row["acc_type"],
        result=row["U"],
        **options,
    )


def _matmul(maker, name, row):
    a = maker.take(row["A"], [3])
    b = maker.fresh((a.shape[0], a.shape[2], maker.ints(1, 6)), row["B"])
    return maker.builder.op(
        name, a, b, maker.zero_point(row["A"]), maker.zero_point(row["B"]), result=row["U"]
    )


def _fourier(maker, name, row):
    shape = (maker.ints(1, 2), maker.choice([1, 2, 4]), maker.choice([2, 4, 8]))
    if name == "RFFT2D":
        return maker.builder.op_results(name, maker.fresh(shape, "fp32"))
    parts = [maker.fresh(shape, "fp32") for _ in range(2)]
    return maker.builder.op_results(name, *parts, inverse=maker.flip())


def _resize(maker, name, row):
    x = maker.take(row["T"], [4])
    scale, offset, border = [], [], []
    for extent in x.shape[1:3]:
        numerator, denominator = maker.choice([(2, 1), (4, 1), (4, 2), (2, 3), (1, 1)])
        start = maker.ints(1 - numerator, 0)
        scale += [numerator, denominator]
        offset.append(start)
        border.append(-(((extent - 1) * numerator - start) % denominator))
    return maker.builder.op(name, x, scale, offset, border, mode=row["mode"])


def _layout(maker, name, row):
    x, op = maker.take(row["T"]), maker.builder.op
    rank = len(x.shape)
    if name == "CONCAT":
        axis = maker.ints(0, rank - 1)
        others = [
            maker.fresh((*x.shape[:axis], maker.ints(1, 3), *x.shape[axis + 1 :]), row["T"])
            for _ in range(maker.ints(1, 2))
        ]
        result = op(name, x, *others, axis=axis)
    elif name == "PAD":
        result = op(name, x, maker.ints(0, 2, 2 * rank), maker.values(1, row["T"]))
    elif name == "RESHAPE":
        extents = [*maker.rng.permutation(x.shape).tolist(), 1, 1, 1]
        kept = maker.ints(0, 3)
        result = op(name, x, [*extents[:kept], int(np.prod(extents[kept:]))])
    elif name == "SLICE":
        start = maker.ints(0, np.subtract(x.shape, 1))
        result = op(name, x, start, maker.ints(1, np.subtract(x.shape, start)))
    elif name == "TILE":
        result = op(name, x, maker.ints(1, 2, rank))
    else:
        result = op(name, x, perms=maker.rng.permutation(rank))
    if x in maker.tame:
        maker.tame.add(result)
    return result


def _indexed(maker, name, row):
    x = maker.take(row["T"], [3])
    batch, rows, depth = x.shape
    count = maker.ints(1, rows)
    indices = np.array([maker.rng.permutation(rows)[:count] for _ in range(batch)], np.int32)
    updates = [maker.fresh((batch, count, depth), row["T"])] if name == "SCATTER" else []
    return maker.builder.op(name, x, indices, *updates)


def _control_flow(maker, name, row):
    builder, x = maker.builder, maker.take(row["T"])

    def mirrored(tensor):
        return builder.op("REVERSE", tensor, axis=0)

    if name == "COND_IF":
        return builder.cond_if(maker.fresh((), "bool"), [x], mirrored, lambda t: builder.op("IDENTITY", t))
    return builder.while_loop(
        [maker.fresh((), "int32", 0, 3), x],
        lambda left, _: builder.op("GREATER", left, 0),
        lambda left, tensor: [builder.op("SUB", left, 1), mirrored(tensor)],
    )


def _variable(maker, name, row):
    x = maker.take(row["T"])
    state = maker.builder.variable(
        f"v{len(maker.pool)}", x.shape, row["T"], initial=maker.values(x.shape, row["T"])
    )
    before = maker.builder.read(state)
    maker.builder.write(state, x)
    return maker.builder.op("CONCAT", before, x, axis=0)


def _recipes(recipe, names):
    return dict.fromkeys(names.split(), recipe)


RECIPES = {
    **_recipes(_unary, "ABS BITWISE_NOT CEIL CLZ COS EXP FLOOR LOG LOGICAL_NOT NEGATE RECIPROCAL RSQRT SIN"),
    **_recipes(_unary, "CLAMP ERF SIGMOID TANH TABLE CAST IDENTITY"),
    **_recipes(_binary, "ADD SUB MUL POW INTDIV MAXIMUM MINIMUM EQUAL GREATER GREATER_EQUAL SELECT"),
    **_recipes(_binary, "BITWISE_AND BITWISE_OR BITWISE_XOR LOGICAL_AND LOGICAL_OR LOGICAL_XOR"),
    **_recipes(_binary, "ARITHMETIC_RIGHT_SHIFT LOGICAL_LEFT_SHIFT LOGICAL_RIGHT_SHIFT"),
    **_recipes(_along_axis, "REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PRODUCT REDUCE_SUM"),
    **_recipes(_along_axis, "ARGMAX REVERSE"),
    **_recipes(_pool, "AVG_POOL2D MAX_POOL2D"),
    **_recipes(_convolution, "CONV2D CONV3D DEPTHWISE_CONV2D TRANSPOSE_CONV2D"),
    **_recipes(_fourier, "FFT2D RFFT2D"),
    **_recipes(_layout, "CONCAT PAD RESHAPE SLICE TILE TRANSPOSE"),
    **_recipes(_indexed, "GATHER SCATTER"),
    **_recipes(_control_flow, "COND_IF WHILE_LOOP"),
    "MATMUL": _matmul,
    "RESIZE": _resize,
    "RESCALE": _rescale,
    "VARIABLE": _variable,
}
