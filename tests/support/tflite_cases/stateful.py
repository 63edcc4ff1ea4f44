from tests.support.tflite_cases.draw import case
from tests.support.tflite_files import Net, options


def _weights(d, shape, type_="int8", size=0.3):
    if d.type == "float32":
        return d.constant(d.values(shape) * size / 4, "float32"), 0
    scale = d.real(size / 2, size * 2) / (127 if type_ == "int8" else 2000)
    return d.constant(
        d.values(shape, "int8").astype(int) * (1 if type_ == "int8" else 15), type_, (scale, 0)
    ), scale


def _bias(d, count, scale):
    if d.type == "float32":
        return d.constant(d.values([count]) / 3, "float32")
    return d.constant(
        d.rng.normal(0, 0.5 / scale, count), "int64" if d.type == "int16" else "int32", (scale, 0)
    )


@case("UNIDIRECTIONAL_SEQUENCE_LSTM", "int8 int16 float32")
def lstm(d):
    batch, steps, depth, size, time_major = (
        d.number(1, 3),
        d.pick(1, 3, 6),
        d.number(1, 6),
        d.number(1, 7),
        d.flag(),
    )
    outer, source, hidden = [batch, steps][:: 1 - 2 * time_major], d.quantization(), d.quantization(span=1)
    weights = [_weights(d, [size, width]) for width in (depth, size) for _ in range(4)]
    biases = [_bias(d, size, source and scale * source[0]) for _, scale in weights[:4]]
    cell = ("float32", None) if d.type == "float32" else ("int16", (2.0 ** -d.number(9, 15), 0))
    states = [d.tensor([batch, size], *kind, variable=True) for kind in ((d.type, hidden), cell)]
    inputs = [d.fed([*outer, depth], source), *(one for one, _ in weights), *[None] * 3, *biases, None, None]
    fields = {"activation": "TANH", "cell_clip": d.pick(0, 0.8, 10), "time_major": time_major}
    d.finish(
        [*inputs, *states, *[None] * 4],
        [*outer, size],
        hidden,
        options("UnidirectionalSequenceLSTM", **fields),
    )
    d.steps = 8


@case("SVDF", "int8 float32")
def svdf(d):
    (batch, depth, units, memory), rank, wide = d.shape(4, 4), d.number(1, 2), d.pick("int8", "int16")
    state, source = d.quantization(wide) if d.type == "int8" else None, d.quantization()
    (features, _), (times, scale) = (
        _weights(d, [units * rank, depth]),
        _weights(d, [units * rank, memory], wide),
    )
    kept = d.tensor([batch, units * rank * memory], wide if state else d.type, state, variable=True)
    inputs = [
        d.fed([batch, depth], source),
        features,
        times,
        _bias(d, units, state and scale * state[0]),
        kept,
    ]
    table = options("SVDF", rank=rank, activation=d.pick("NONE", "RELU", "RELU6", "TANH"))
    d.finish(inputs, [batch, units], d.quantization(span=3), table)
    d.steps = 8


def handle(net, name):
    table = options("VarHandle", container="", shared_name=name)
    return net.op("VAR_HANDLE", [], net.tensor([], "resource"), table)


@case("VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE CALL_ONCE", "int8 int16 float32")
def delay(d):
    shape, own = d.shape(), d.quantization()
    if d.name == "CALL_ONCE" or d.flag():
        start = Net(d)
        start.op("ASSIGN_VARIABLE", [handle(start, "past"), start.constant(d.values(shape), d.type, own)], [])
        d.op("CALL_ONCE", [], [], options("CallOnce", init_subgraph_index=start.index))
    past = handle(d, "past")
    d.op("READ_VARIABLE", [past], d.output(shape, d.type, own))
    d.op("ASSIGN_VARIABLE", [past, d.fed(shape, own)], [])
    d.steps = 3


@case("IF", "int8 float32")
def branch(d):
    shape, own, sides = d.shape(), d.quantization(), [Net(d), Net(d)]
    for side, name in zip(sides, ("ADD", "MUL"), strict=True):
        inputs = [side.input(shape, d.type, own) for _ in "ab"]
        side.op(name, inputs, side.output(shape, d.type, own), options(name.title()))
    test = d.fed([1], type_="bool") if d.number(0, 3) else d.constant([d.flag()], "bool")
    table = options("If", then_subgraph_index=sides[0].index, else_subgraph_index=sides[1].index)
    d.finish([test, d.fed(shape, own), d.operand(shape, own)], shape, own, table)
    d.steps = 6


@case("WHILE", "int8 float32")
def loop(d):
    shape, own, test, body = d.shape(), d.quantization(), Net(d), Net(d)
    kinds = [([1], "int32"), (shape, d.type, own), (shape, d.type, own)]
    count, *_ = [test.input(*kind) for kind in kinds]
    test.op("LESS", [count, test.constant([3])], test.output([1], "bool"))
    count, total, term = [body.input(*kind) for kind in kinds]
    body.op("ADD", [count, body.constant([1])], body.output(*kinds[0]), options("Add"))
    body.op("SUB", [total, term], body.output(*kinds[1]), options("Sub"))
    body.graph.outputs.append(term)
    inputs = [
        d.fed([1], type_="int32", make=lambda: [d.number(0, 4)]),
        d.fed(shape, own),
        d.operand(shape, own),
    ]
    table = options("While", cond_subgraph_index=test.index, body_subgraph_index=body.index)
    d.op(d.name, inputs, [d.output(*kind) for kind in kinds], table)
    d.steps = 4
